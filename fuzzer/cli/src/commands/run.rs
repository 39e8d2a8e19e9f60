//! `spanfuzz run`: fuzzes a system, and prints the status and the results.

use spanfuzz_gate::Gate;
use spanfuzz_observation::Finding;
use spanfuzz_supervisor::Campaign;

use crate::failure::{Failure, Outcome, found};
use crate::replay_command::replay_command;
use crate::seeds::Seeds;
use crate::settings::Flags;
use crate::status::{self, Status};
use crate::{Extensions, dry_run, plan};

pub fn run(flags: &Flags, extensions: &Extensions) -> Outcome {
    let mut settings = flags.load(extensions)?;
    let gate = settings.gate.build()?;
    let is_dry_run = std::mem::take(&mut settings.safety.dry_run);
    let setup = plan::setup(&settings, extensions)?;
    if !is_dry_run {
        // Loading the seeds may already send requests.
        spanfuzz_store::check_writable(&settings.campaign.out)?;
    }
    let mut seeds = Seeds::load(&settings, &setup)?;
    if is_dry_run {
        return dry_run::show(&plan::campaign(&settings, setup, seeds, extensions)?);
    }
    seeds.detect_base_path(&settings, &setup)?;
    let campaign = plan::campaign(&settings, setup, seeds, extensions)?;
    fuzz(&campaign, &gate, settings.campaign.metrics.as_deref(), |folder, finding| {
        replay_command(folder, finding, flags, &settings)
    })
}

/// Runs a campaign. `next_command` returns the command line that shows more of the finding in a given folder.
pub fn fuzz(
    campaign: &Campaign,
    gate: &Gate,
    metrics_address: Option<&str>,
    next_command: impl Fn(&str, &Finding) -> String,
) -> Outcome {
    let mut status = Status::new(metrics_address, !campaign.descriptions.is_empty())?;
    let ending = spanfuzz_supervisor::run(campaign, gate, &mut |event| status.show(event))?;
    status::print_summary(&campaign.out, &ending);
    let fails = ending.error.is_none() && status::print_verdict(gate, &ending);
    status::print_next_step(&campaign.out, &ending, next_command);
    if let Some(error) = ending.error {
        return Err(error.into());
    }
    let Some(why) = ending.summary.gate.inconclusive else { return found(fails) };
    // Findings are the more definite result, so they decide the exit code.
    let code = Failure::input(why).report();
    if fails { found(true) } else { Ok(code) }
}
