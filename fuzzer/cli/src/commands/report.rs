//! `spanfuzz report`.

use std::path::PathBuf;
use std::process::ExitCode;

use spanfuzz_cluster::Given;
use spanfuzz_store::OutFolder;

use crate::broker::Broker;
use crate::failure::{Failure, Outcome};
use crate::saved::{pass_over, require_campaign};
use crate::settings::Settings;
use crate::terminal::{count, say, tell};

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder [default: spanfuzz-out]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Where the services' source files are
    #[arg(long, value_name = "DIR", default_value = ".")]
    source: PathBuf,
    /// Where to read `out` from [default: spanfuzz.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    broker: Broker,
}

pub fn run(Arguments { out, source, config, broker }: Arguments) -> Outcome {
    // The rest of the file may need credentials from the environment, so it is read only if it must be.
    let out = match out {
        Some(out) => out,
        None => Settings { config, ..Settings::default() }.with_config()?.out(),
    };
    if let Some(access) = Given::from(broker).check()? {
        spanfuzz_supervisor::gather(&access, &out, &mut |text| tell!("note: {text}"))?;
    }
    require_campaign(&out)?;
    if !source.is_dir() {
        let fix = "Give --source the folder that holds the services' code.";
        return Err(Failure::input(format!("{} is not a folder\n{fix}", source.display())));
    }

    let folder = OutFolder::open(&out)?.with_source(&source);
    let saved = folder.load()?;
    let all = || saved.findings.iter().chain(&saved.notes);
    let summary = spanfuzz_supervisor::whole_summary(&out, &saved.summary);
    folder.renew_reports(&summary, all(), &saved.reach, &saved.source_map)?;
    let failed: Vec<_> = all().filter_map(|finding| folder.renew_replays(finding).err()).collect();
    saved.unusable.iter().chain(&failed).for_each(pass_over);

    if out.join("fleet").exists() {
        say!("all boxes together sent {}", count(summary.requests, "request"));
    }
    say!("{} and {}, written to:", count(saved.findings.len(), "finding"), count(saved.notes.len(), "note"));
    for name in ["report.html", "junit.xml", "findings.sarif", "coverage.lcov"] {
        say!("  {}", out.join(name).display());
    }
    Ok(ExitCode::SUCCESS)
}
