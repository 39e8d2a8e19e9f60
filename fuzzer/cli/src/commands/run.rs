//! `spanfuzz run`.

use spanfuzz_gate::Gate;
use spanfuzz_supervisor::Plan;

use crate::failure::{Outcome, found};
use crate::gate;
use crate::settings::Settings;
use crate::status::{self, Status};
use crate::terminal::quoted;

pub fn run(settings: Settings) -> Outcome {
    let mut settings = settings.with_config()?;
    let gate = settings.gate()?;
    let is_dry = std::mem::take(&mut settings.dry_run);
    let setup = settings.setup()?;
    let seeds = settings.load_seeds(&setup)?;
    if !is_dry {
        settings.detect_base_path(&setup)?;
    }
    let plan = settings.plan(setup, seeds)?;
    if is_dry {
        return crate::dry_run::show(&plan);
    }
    gated(&plan, &gate, &replay_command(&settings, &plan))
}

fn replay_command(settings: &Settings, plan: &Plan) -> String {
    let config = settings.config.iter().map(|file| ("config", file.display().to_string()));
    let urls = plan.setup.targets().map(|target| ("url", target.to_string()));
    let agents = settings.agent.iter().map(|agent| ("agent", agent.clone()));
    let flags = config.chain(urls).chain(agents).map(|(flag, value)| format!(" --{flag} {}", quoted(&value)));
    format!("spanfuzz replay FOLDER{}", flags.collect::<String>())
}

/// Runs a plan with its status and closing summary. `next` is the command that shows more of a finding.
pub fn campaign(plan: &Plan, next: &str) -> Outcome {
    gated(plan, &Gate::default(), next)
}

fn gated(plan: &Plan, gate: &Gate, next: &str) -> Outcome {
    let mut status = Status::new(plan.metrics.as_deref())?;
    status.is_exploring = !plan.descriptions.is_empty();
    let ending = spanfuzz_supervisor::run(plan, gate, &mut |event| status.show(event))?;
    status::closing(plan, &ending);
    let fails = ending.error.is_none() && gate::verdict(gate, &ending);
    status::next(plan, &ending, next);
    ending.error.map_or(found(fails), |error| Err(error.into()))
}
