//! `spanfuzz run`.

use spanfuzz_engine::Plan;
use spanfuzz_gate::Gate;

use crate::failure::{Outcome, found};
use crate::gate;
use crate::settings::Settings;
use crate::status::{self, Status};

pub fn run(settings: Settings) -> Outcome {
    let mut settings = settings.with_config()?;
    let gate = settings.gate()?;
    let is_dry = std::mem::take(&mut settings.dry_run);
    let setup = settings.setup()?;
    let seeds = settings.load_seeds(&setup)?;
    let plan = settings.plan(setup, seeds)?;
    if is_dry {
        return crate::dry_run::show(&plan);
    }
    let urls: String = plan.setup.targets().map(|target| format!(" --url {target}")).collect();
    let agents: String = settings.agent.iter().map(|agent| format!(" --agent {agent}")).collect();
    let config =
        settings.config.as_ref().map(|file| format!(" --config {}", file.display())).unwrap_or_default();
    gated(&plan, &gate, &format!("spanfuzz replay FOLDER{config}{urls}{agents}"))
}

/// Runs a plan with its status and closing summary. `next` is the command that shows more of a finding.
pub fn campaign(plan: &Plan, next: &str) -> Outcome {
    gated(plan, &Gate::default(), next)
}

fn gated(plan: &Plan, gate: &Gate, next: &str) -> Outcome {
    let mut status = Status::new(plan.metrics.as_deref())?;
    let ending = spanfuzz_engine::run(plan, gate, &mut |event| status.show(event))?;
    status::closing(plan, &ending);
    let fails = ending.error.is_none() && gate::verdict(gate, &ending);
    status::next(plan, &ending, next);
    ending.error.map_or(found(fails), |error| Err(error.into()))
}
