//! `spanfuzz run`.

use spanfuzz_engine::Plan;
use spanfuzz_seeds::Options;

use super::import;
use crate::failure::{Outcome, found};
use crate::settings::Settings;
use crate::status::{self, Status};
use crate::terminal::say;

pub fn run(settings: Settings) -> Outcome {
    let settings = settings.with_config()?;
    let setup = settings.setup()?;
    let plan = settings.plan(setup, import::seeds(&settings.seeds, &Options::default())?)?;
    campaign(&plan, &format!("spanfuzz replay FOLDER --url {}", plan.setup.target))
}

/// Runs a plan with its status and closing summary. `next` is the command that shows more of a finding.
pub fn campaign(plan: &Plan, next: &str) -> Outcome {
    let mut status = Status::default();
    let ending = spanfuzz_engine::run(plan, &mut |event| status.show(event))?;
    status::closing(plan, &ending);
    if !ending.findings.is_empty() {
        say!("Next: {next}");
    }
    ending.error.map_or(found(!ending.findings.is_empty()), |error| Err(error.into()))
}
