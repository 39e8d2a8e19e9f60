//! `spanfuzz baseline`: creates, updates and prunes the file of known findings.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use spanfuzz_gate::{Baseline, Day, Justification, Staleness};
use spanfuzz_observation::text::grouped;
use spanfuzz_store::Saved;

use crate::Extensions;
use crate::failure::{Failure, Outcome};
use crate::saved::{read_baseline, report_unusable, require_campaign};
use crate::settings::Settings;
use crate::terminal::{count, say, tell};

const DEFAULT: &str = "spanfuzz-baseline.toml";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  spanfuzz baseline create
  spanfuzz baseline update --reason SHOP-12 --expires 30d
  spanfuzz baseline prune --unseen

Then give the file to `spanfuzz run --baseline`.")]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The baseline file [default: spanfuzz-baseline.toml]
    #[arg(long, value_name = "FILE", global = true)]
    baseline: Option<PathBuf>,
    /// The campaign's folder [default: spanfuzz-out]
    #[arg(long, value_name = "DIR", global = true)]
    out: Option<PathBuf>,
    /// The configuration file to read `baseline` and `out` from [default: spanfuzz.toml]
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write a new file with the campaign's findings
    Create(Addition),
    /// Add the new findings to the file, and keep all of its entries, comments, reasons and dates
    Update(Addition),
    /// Drop the entries that are fixed, or that have expired and were not found
    Prune {
        /// Also drop the entries that the campaign did not find, although it sent their operation
        #[arg(long)]
        unseen: bool,
    },
}

#[derive(clap::Args)]
struct Addition {
    /// Why the added findings are accepted
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// The last day on which they are accepted, such as 2027-01-31, or a time from now, such as 30d
    #[arg(long, value_name = "DATE")]
    expires: Option<Day>,
}

pub fn run(Arguments { command, baseline, out, config }: Arguments, extensions: &Extensions) -> Outcome {
    let settings = Settings::from_file(config.as_deref(), extensions)?;
    let out = out.unwrap_or(settings.campaign.out);
    let path = baseline.or(settings.gate.baseline).unwrap_or(DEFAULT.into());
    let mut baseline = match command {
        Command::Create(_) if path.exists() => {
            let fix = "Add to it with `spanfuzz baseline update`, or delete it first.";
            return Err(Failure::input(format!("{} already exists\n{fix}", path.display())));
        }
        Command::Create(_) => Baseline::default(),
        Command::Update(_) | Command::Prune { .. } => read_baseline(&path)?,
    };
    require_campaign(&out)?;
    let saved = Saved::read(&out)?;
    for error in &saved.unusable {
        report_unusable(error);
    }
    let changes = match command {
        Command::Create(addition) | Command::Update(addition) => add(&mut baseline, &saved, addition),
        Command::Prune { unseen } => prune(&mut baseline, &saved, unseen),
    };
    write(&path, &baseline)?;
    say!("{} has {}: {changes}", path.display(), count(baseline.entries().len(), "known finding"));
    Ok(ExitCode::SUCCESS)
}

fn add(baseline: &mut Baseline, saved: &Saved, Addition { reason, expires }: Addition) -> String {
    let (added, moved) =
        baseline.update(&saved.findings, &Justification { reason: reason.unwrap_or_default(), expires });
    for finding in &added {
        say!("added  {}: {}", finding.title(), finding.headline());
    }
    let today = Day::today();
    for entry in baseline.entries().iter().filter(|entry| entry.has_expired(&today)) {
        tell!("note: {} has expired; change its date to accept it again", entry.title());
    }
    format!("{} added, {} moved", grouped(added.len()), grouped(moved))
}

fn prune(baseline: &mut Baseline, saved: &Saved, drops_unseen: bool) -> String {
    let mut dropped = 0;
    let mut kept = 0;
    baseline.prune(&saved.findings, &Day::today(), |entry, staleness| {
        let was_sent = saved.summary.operations.contains_key(&entry.operation);
        let (drops, why) = match staleness {
            Staleness::Fixed => (true, "fixed"),
            Staleness::Expired => (true, "expired, and not found"),
            Staleness::Unseen if !was_sent => (false, "its operation was never sent"),
            Staleness::Unseen if drops_unseen => (true, "not found"),
            Staleness::Unseen => (false, "not found, but a run can miss a fault; --unseen drops it"),
        };
        if drops {
            dropped += 1;
            say!("dropped  {} ({why})", entry.title());
        } else {
            kept += 1;
            say!("kept     {} ({why})", entry.title());
        }
        drops
    });
    format!("{} dropped, {} kept though not found", grouped(dropped), grouped(kept))
}

/// Replaces the file atomically, because its comments exist nowhere else. A symbolic link is followed, not replaced.
fn write(path: &Path, baseline: &Baseline) -> Result<(), Failure> {
    spanfuzz_files::write_shared(&path.canonicalize().unwrap_or(path.into()), baseline.to_string())
        .map_err(|error| Failure::input(format!("cannot write {}: {error}", path.display())))
}
