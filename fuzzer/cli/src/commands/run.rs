//! `spanfuzz run`: fuzzes a system, and prints the status and the results.

use spanfuzz_gate::Gate;
use spanfuzz_supervisor::Plan;

use crate::failure::{Outcome, found};
use crate::seeds::Seeds;
use crate::settings::{Flags, Settings};
use crate::status::{self, Status};
use crate::terminal::quoted;
use crate::{Extensions, dry_run, plan};

pub fn run(flags: &Flags, extensions: &Extensions) -> Outcome {
    let mut settings = flags.load(extensions)?;
    let gate = settings.gate.build()?;
    let is_dry_run = std::mem::take(&mut settings.safety.dry_run);
    let setup = plan::setup(&settings, extensions)?;
    let mut seeds = Seeds::load(&settings, &setup)?;
    if is_dry_run {
        return dry_run::show(&plan::campaign(&settings, setup, seeds, extensions)?);
    }
    seeds.detect_base_path(&settings, &setup)?;
    let plan = plan::campaign(&settings, setup, seeds, extensions)?;
    fuzz(&plan, &gate, |folder| replay_command(folder, &settings, &plan))
}

/// Runs a campaign. `next_command` returns the command line that shows more of the finding in a given folder.
pub fn fuzz(plan: &Plan, gate: &Gate, next_command: impl Fn(&str) -> String) -> Outcome {
    let mut status = Status::new(plan.metrics.as_deref(), !plan.descriptions.is_empty())?;
    let ending = spanfuzz_supervisor::run(plan, gate, &mut |event| status.show(event))?;
    status::print_summary(&plan.out, &ending);
    let fails = ending.error.is_none() && status::print_verdict(gate, &ending);
    status::print_next_step(&plan.out, &ending, next_command);
    match ending.error {
        Some(error) => Err(error.into()),
        None => found(fails),
    }
}

fn replay_command(folder: &str, settings: &Settings, plan: &Plan) -> String {
    let mut command = format!("spanfuzz replay {folder}");
    if let Some(config) = &settings.config {
        command += &format!(" --config {}", quoted(&config.display().to_string()));
    }
    for target in plan.setup.targets() {
        command += &format!(" --url {}", quoted(&target.to_string()));
    }
    for agent in &settings.agents.agent {
        command += &format!(" --agent {}", quoted(agent));
    }
    command
}
