//! `spanfuzz run`.

use spanfuzz_engine::Plan;

use crate::failure::{Outcome, found};
use crate::settings::Settings;
use crate::status::{self, Status};

pub fn run(settings: Settings) -> Outcome {
    let mut settings = settings.with_config()?;
    let setup = settings.setup()?;
    let seeds = settings.load_seeds(&setup)?;
    let plan = settings.plan(setup, seeds)?;
    let urls: String = plan.setup.targets().map(|target| format!(" --url {target}")).collect();
    let agents: String = settings.agent.iter().map(|agent| format!(" --agent {agent}")).collect();
    let config =
        settings.config.as_ref().map(|file| format!(" --config {}", file.display())).unwrap_or_default();
    campaign(&plan, &format!("spanfuzz replay FOLDER{config}{urls}{agents}"))
}

/// Runs a plan with its status and closing summary. `next` is the command that shows more of a finding.
pub fn campaign(plan: &Plan, next: &str) -> Outcome {
    let mut status = Status::new(plan.metrics.as_deref())?;
    let ending = spanfuzz_engine::run(plan, &mut |event| status.show(event))?;
    status::closing(plan, &ending);
    status::next(plan, &ending, next);
    ending.error.map_or(found(!ending.findings.is_empty()), |error| Err(error.into()))
}
