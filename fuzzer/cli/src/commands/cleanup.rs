//! `spanfuzz cleanup`: deletes the objects that a campaign created, and lists those that remain.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use spanfuzz_api::Model;
use spanfuzz_executor::Runtime;
use spanfuzz_observation::text::grouped;
use spanfuzz_safety::ObjectLog;

use crate::failure::{Failure, Outcome, found};
use crate::saved::require_campaign;
use crate::settings::Flags;
use crate::sweep::{self, Tally};
use crate::terminal::{count, say};
use crate::{Extensions, model, plan};

/// At most this many of the remaining objects are listed.
const MAX_LISTED: usize = 50;

#[derive(clap::Args)]
#[command(after_help = "\
The exit code is 1 if an object could not be deleted.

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
    let permissions = ObjectLog::stored_permissions(out).map_err(Failure::input)?.unwrap_or_default();
    if is_dry_run {
        let of_target = logs.iter().filter(|log| log.target() == setup.target.authority());
        let objects: Vec<_> = of_target.flat_map(|log| log.objects().values().rev()).collect();
        for object in &objects {
            say!("{object}");
        }
        say!("{} would be deleted", count(objects.len(), "object"));
        return found(false);
    }

    let deletion = sweep::delete_all(&setup, settings.campaign.rate()?, &mut logs, permissions);
    let Tally { deleted, not_found, remaining } = Runtime::new()?.block_on(deletion)?;
    for line in remaining.iter().take(MAX_LISTED) {
        say!("left: {line}");
    }
    if remaining.len() > MAX_LISTED {
        say!("and {} more, which --dry-run lists", remaining.len() - MAX_LISTED);
    }
    print_untracked(&logs, &setup.safety.model);
    let not_found = if not_found > 0 { format!(", {} not found", grouped(not_found)) } else { String::new() };
    say!("{} deleted{not_found}, {} could not be deleted", count(deleted, "object"), remaining.len());
    found(!remaining.is_empty())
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
