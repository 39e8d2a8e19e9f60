//! `spanfuzz cleanup`: deletes what a campaign has created, and lists what stays.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use clap::Arg;
use spanfuzz_api::Model;
use spanfuzz_executor::{Deletion, Executor, Record, Runtime};
use spanfuzz_ir::Operation;
use spanfuzz_observation::text::grouped;
use spanfuzz_safety::{ObjectLog, Seeded};

use crate::failure::{Failure, Outcome, found};
use crate::saved::require_campaign;
use crate::settings::{Settings, without_campaign_flags};
use crate::terminal::{count, say};

/// An object may be refused until its children are gone, so the list is gone through while that helps.
const MAX_PASSES: usize = 4;

/// Of the objects that stay, this many are listed.
const LISTED: usize = 50;

#[derive(clap::Args)]
#[command(after_help = "\
It exits with 1 if an object could not be deleted.

Examples:
  spanfuzz cleanup --url http://127.0.0.1:8080
  spanfuzz cleanup nightly-out --config staging.toml --dry-run")]
pub struct Arguments {
    /// The campaign, as with --out [default: spanfuzz-out]
    #[arg(value_name = "DIR", conflicts_with = "out")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

pub fn with_its_flags(flag: Arg) -> Arg {
    let is_used = ["out", "rate", "dry_run"].contains(&flag.get_id().as_str());
    if is_used { flag } else { without_campaign_flags(flag) }
}

pub fn run(Arguments { folder, mut settings }: Arguments) -> Outcome {
    settings.out = folder.or(settings.out);
    let mut settings = Settings { black_box: true, ..settings }.with_config()?;
    let is_dry = std::mem::take(&mut settings.dry_run);
    let (mut setup, out) = (settings.setup()?, settings.out());
    require_campaign(&out)?;
    if let Some(stored) = crate::model::stored(&out)? {
        Arc::make_mut(&mut setup.safety.model).merge(&stored);
    }
    let mut ledgers = ObjectLog::all(&out).map_err(Failure::input)?;
    let seeded = ObjectLog::seeded(&out).map_err(Failure::input)?.unwrap_or_default();
    let is_here = |ledger: &ObjectLog| ledger.target() == setup.target.authority();
    if is_dry {
        let objects = ledgers.iter().filter(|it| is_here(it)).flat_map(|it| it.objects().values().rev());
        say!("{} would be deleted", count(objects.inspect(|object| say!("{object}")).count(), "object"));
        return found(false);
    }

    let (mut tally, mut left) = (Tally::default(), Vec::new());
    Runtime::new()?.block_on(async {
        let system = Executor::limited(&setup, settings.rate()?).await?;
        let mut sweep = Sweep { system, seeded, records: HashMap::new(), tally: &mut tally };
        for ledger in &mut ledgers {
            left.extend(if is_here(ledger) { sweep.empty(ledger).await? } else { elsewhere(ledger) });
        }
        Ok::<_, Failure>(())
    })?;

    left.iter().take(LISTED).for_each(|line| say!("left: {line}"));
    if left.len() > LISTED {
        say!("and {} more, which --dry-run lists", left.len() - LISTED);
    }
    list_untracked(&ledgers, &setup.safety.model);
    let absent =
        if tally.not_found > 0 { format!(", {} not found", grouped(tally.not_found)) } else { String::new() };
    say!("{} deleted{absent}, {} could not be", count(tally.deleted, "object"), left.len());
    found(!left.is_empty())
}

/// Lists the writes that have added something which no request is known to delete.
fn list_untracked(ledgers: &[ObjectLog], model: &Model) {
    let mut lasting = BTreeMap::<&str, u64>::new();
    for (operation, made) in ledgers.iter().flat_map(ObjectLog::lasting).filter(|(_, made)| **made > 0) {
        let sum = lasting.entry(operation).or_default();
        *sum = sum.saturating_add(*made);
    }
    for (operation, made) in lasting {
        let parent = model.id_of(operation).and_then(|id| model.resources_of(id).first().copied());
        let requests = count(made, "request");
        if parent
            .is_some_and(|parent| model.key_bindings(parent).any(|binding| binding.creating_status.is_some()))
        {
            say!("not tracked: what {requests} to {operation} made, unless it went with its parent");
        } else {
            say!("left: what {requests} to {operation} made, since no way to delete it is known");
        }
    }
}

fn elsewhere(ledger: &ObjectLog) -> Vec<String> {
    let line = |object| format!("{object}: it was made at {}; give that as --url", ledger.target());
    ledger.objects().values().map(line).collect()
}

#[derive(Default)]
struct Tally {
    deleted: usize,
    /// The objects that were gone already, with their parent or by another request.
    not_found: usize,
}

struct Sweep<'a> {
    tally: &'a mut Tally,
    system: Executor,
    seeded: Seeded,
    records: HashMap<Operation, Record>,
}

impl Sweep<'_> {
    /// Returns a line for each object that stays.
    async fn empty(&mut self, ledger: &mut ObjectLog) -> Result<Vec<String>, Failure> {
        let mut left = Vec::new();
        for _ in 0..MAX_PASSES {
            left.clear();
            let objects = ledger.objects().clone();
            for (&number, object) in objects.iter().rev() {
                let deletion = self.system.delete(object, &self.seeded).await;
                self.system.reach().await?;
                if self.records.entry(object.operation.clone()).or_default().note(object, &deletion) {
                    match deletion {
                        Deletion::Done => self.tally.deleted += 1,
                        _ => self.tally.not_found += 1,
                    }
                    ledger.strike(number);
                    ledger.flush().map_err(Failure::input)?;
                } else if let Deletion::Refused(why) | Deletion::Postponed(why) = deletion {
                    left.push(format!("{object}: {}", why.lines().next().unwrap_or_default()));
                } else {
                    left.push(format!("{object}: not found, and the service may have no such operation"));
                }
            }
            if left.is_empty() || left.len() == objects.len() {
                break;
            }
        }
        Ok(left)
    }
}
