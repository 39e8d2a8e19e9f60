//! `spanfuzz report`: regenerates the reports of a stored campaign.

use std::path::PathBuf;
use std::process::ExitCode;

use spanfuzz_store::OutFolder;

use crate::Extensions;
use crate::failure::{Failure, Outcome};
use crate::saved::{report_unusable, require_campaign};
use crate::settings::{ClusterSettings, Settings};
use crate::terminal::{count, say, tell};

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder [default: spanfuzz-out]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The folder that holds the services' source files
    #[arg(long, value_name = "DIR", default_value = ".")]
    source: PathBuf,
    /// The configuration file to read `out` from [default: spanfuzz.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    cluster: ClusterSettings,
}

pub fn run(Arguments { out, source, config, cluster }: Arguments, extensions: &Extensions) -> Outcome {
    // The file is read only if it must be, so that an error in it cannot stop a report.
    let out = match out {
        Some(out) => out,
        None => Settings::from_file(config.as_deref(), extensions)?.campaign.out,
    };
    if let Some(access) = cluster.access()? {
        spanfuzz_supervisor::download_campaign(&access, &out, &mut |text| tell!("note: {text}"))?;
    }
    require_campaign(&out)?;
    if !source.is_dir() {
        let fix = "Give --source the folder that holds the services' code.";
        return Err(Failure::input(format!("{} is not a folder\n{fix}", source.display())));
    }

    let folder = OutFolder::open(&out)?.with_source(&source);
    let saved = folder.load()?;
    let all = || saved.findings.iter().chain(&saved.notes);
    let summary = spanfuzz_supervisor::cluster_summary(&out, &saved.summary);
    folder.rewrite_reports(&summary, all(), &saved.reach, &saved.source_map)?;
    let failed: Vec<_> = all().filter_map(|finding| folder.rewrite_replay_files(finding).err()).collect();
    for error in saved.unusable.iter().chain(&failed) {
        report_unusable(error);
    }

    if out.join("fleet").exists() {
        say!("all nodes together sent {}", count(summary.requests, "request"));
    }
    say!("{} and {}, written to:", count(saved.findings.len(), "finding"), count(saved.notes.len(), "note"));
    for name in ["report.html", "junit.xml", "findings.sarif", "coverage.lcov"] {
        say!("  {}", out.join(name).display());
    }
    Ok(ExitCode::SUCCESS)
}
