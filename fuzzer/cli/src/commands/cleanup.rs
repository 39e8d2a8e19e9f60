//! `spanfuzz cleanup`: deletes the objects that a campaign created, and lists those that remain.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use spanfuzz_api::Model;
use spanfuzz_executor::{Executor, Runtime, SweepError, Tally};
use spanfuzz_observation::text::grouped;
use spanfuzz_safety::ObjectLog;

use crate::failure::{Failure, Outcome, found};
use crate::saved::require_campaign;
use crate::settings::Flags;
use crate::terminal::{count, say};
use crate::{Extensions, model, plan};

/// At most this many of the remaining objects are listed.
const MAX_LISTED: usize = 50;

#[derive(clap::Args)]
#[command(after_help = "\
An object is deleted only if it can be shown to be the campaign's. With --disposable, it is
deleted unless it is shown not to be. The exit code is 1 if an object may be left.

Examples:
  spanfuzz cleanup --url http://127.0.0.1:8080
  spanfuzz cleanup nightly-out --config staging.toml --dry-run")]
pub struct Arguments {
    /// The campaign's folder; the same as --out
    #[arg(value_name = "DIR", conflicts_with = "out")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(Arguments { folder, flags }: Arguments, extensions: &Extensions) -> Outcome {
    let mut settings = flags.load(extensions)?;
    settings.agents.agent.clear();
    let is_dry_run = std::mem::take(&mut settings.safety.dry_run);
    let mut setup = plan::setup(&settings, extensions)?;
    let out = folder.as_ref().unwrap_or(&settings.campaign.out);
    require_campaign(out)?;
    if let Some(stored) = model::stored(out)? {
        Arc::make_mut(&mut setup.safety.model).merge(&stored);
    }
    let mut logs = ObjectLog::all(out).map_err(Failure::input)?;
    for log in &mut logs {
        log.set_pins(&setup.safety.pins);
    }
    let permissions = ObjectLog::stored_permissions(out).map_err(Failure::input)?.unwrap_or_default();
    if is_dry_run {
        let of_target = logs.iter().filter(|log| log.is_for(&setup.object_location()));
        let objects: Vec<_> = of_target.flat_map(|log| log.objects().values().rev()).collect();
        for object in &objects {
            say!("{object}");
        }
        say!(
            "{} would be deleted, each after a check that it is the campaign's",
            count(objects.len(), "object")
        );
        return found(false);
    }

    let tally = Runtime::new()?.block_on(async {
        let executor = Executor::limited(&setup, settings.campaign.rate()?).await?;
        executor.sweep(&mut logs, &permissions).await.map_err(|error| match error {
            SweepError::Target(error) => Failure::from(error),
            SweepError::Log(error) => Failure::input(error),
        })
    })?;
    for line in tally.remaining.iter().take(MAX_LISTED) {
        say!("left: {line}");
    }
    if tally.remaining.len() > MAX_LISTED {
        say!("and {} more, which --dry-run lists", tally.remaining.len() - MAX_LISTED);
    }
    print_untracked(&logs, &setup.safety.model);
    print_totals(&tally, out);
    found(!tally.remaining.is_empty())
}

fn print_totals(tally: &Tally, out: &Path) {
    let Tally { deleted, marked, unverified, not_found, ref remaining, unproven, displaced } = *tally;
    let not_found = if not_found > 0 { format!(", {} not found", grouped(not_found)) } else { String::new() };
    say!("{} deleted{not_found}, {} could not be deleted", count(deleted, "object"), remaining.len());
    if marked > 0 {
        say!("The service only marked {} as deleted, and still returns them.", count(marked, "object"));
    }
    if unverified > 0 {
        say!("For {}, the delete was accepted, but no read can confirm it.", count(unverified, "object"));
    }
    if unproven > 0 {
        say!(
            "There is no proof of ownership for {}. If nobody else's data is at this URL, add --disposable.",
            count(unproven, "object")
        );
    }
    if displaced > 0 {
        say!(
            "Check --url and the credentials. If the service has been wiped since the run, delete the .jsonl files in {}.",
            out.join("objects").display()
        );
    }
}

/// Lists the writes that created something which no known request deletes.
fn print_untracked(logs: &[ObjectLog], model: &Model) {
    let mut untracked = BTreeMap::<&str, u64>::new();
    for (operation, requests) in
        logs.iter().flat_map(ObjectLog::undeletable).filter(|(_, requests)| **requests > 0)
    {
        let sum = untracked.entry(operation).or_default();
        *sum = sum.saturating_add(*requests);
    }
    for (operation, requests) in untracked {
        let requests = count(requests, "request");
        let parent = model.id_of(operation).and_then(|id| model.resources_of(id).first().copied());
        let has_own_parent = parent.is_some_and(|parent| {
            model.key_bindings(parent).any(|binding| binding.creating_status.is_some())
        });
        if has_own_parent {
            say!(
                "not tracked: what {requests} to {operation} created, unless it was deleted with its parent"
            );
        } else {
            say!("left: what {requests} to {operation} created, since no way to delete it is known");
        }
    }
}
