//! `spanfuzz cmin`: reduces a corpus to the entries that its coverage needs.

use std::path::PathBuf;
use std::process::ExitCode;

use spanfuzz_store::OutFolder;

use crate::Extensions;
use crate::failure::{Failure, Outcome};
use crate::saved::open_corpus;
use crate::settings::Settings;
use crate::terminal::{count, say};

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder; the same as --out
    #[arg(value_name = "DIR", conflicts_with = "out")]
    campaign: Option<PathBuf>,
    /// The campaign's folder [default: spanfuzz-out, or `out` of spanfuzz.toml]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write the reduced corpus to a new campaign in this folder, and leave the original unchanged
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
}

pub fn run(Arguments { campaign, out, to }: Arguments, extensions: &Extensions) -> Outcome {
    let out = campaign.or(out).unwrap_or(Settings::from_file(None, extensions)?.campaign.out);
    let (folder, saved) = open_corpus(&out)?;
    if !saved.outdated.is_empty() {
        return Err(Failure::input(format!(
            "the coverage of {} was measured on an earlier build\nResume the campaign first, so that it is measured again.",
            count(saved.outdated.len(), "sequence")
        )));
    }
    let needed = spanfuzz_engine::distil(&saved.entries);
    let copy = to.as_deref().map(OutFolder::open).transpose()?;
    for (entry, &is_needed) in saved.entries.iter().zip(&needed) {
        if is_needed && let Some(copy) = &copy {
            copy.add_entry(entry)?;
        } else if !is_needed && copy.is_none() {
            folder.retire(&entry.sequence)?;
        }
    }
    let kept = needed.iter().filter(|&&is_needed| is_needed).count();
    let rest = match to {
        Some(to) => format!("they are in {}", to.display()),
        None => format!("the rest are in {}", out.join("retired").display()),
    };
    say!("{kept} of {} have all the coverage; {rest}", count(needed.len(), "sequence"));
    Ok(ExitCode::SUCCESS)
}
