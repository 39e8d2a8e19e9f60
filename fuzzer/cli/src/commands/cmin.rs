//! `spanfuzz cmin`.

use std::path::PathBuf;
use std::process::ExitCode;

use spanfuzz_store::OutFolder;

use crate::failure::{Failure, Outcome};
use crate::saved::open_corpus;
use crate::settings::Settings;
use crate::terminal::{count, say};

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign, as with --out
    #[arg(value_name = "DIR", conflicts_with = "out")]
    campaign: Option<PathBuf>,
    /// The campaign [default: spanfuzz-out, or `out` of spanfuzz.toml]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write the small corpus to this new campaign, and leave the given one as it is
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
}

pub fn run(Arguments { campaign, out, to }: Arguments) -> Outcome {
    let out = Settings { out: campaign.or(out), ..Settings::default() }.with_config()?.out();
    let (folder, saved) = open_corpus(&out)?;
    if !saved.outdated.is_empty() {
        return Err(Failure::input(format!(
            "the coverage of {} is that of an earlier build\nResume the campaign first, which measures it again.",
            count(saved.outdated.len(), "sequence")
        )));
    }
    let needed = spanfuzz_supervisor::distil(&saved.entries);
    let copy = to.as_deref().map(OutFolder::open).transpose()?;
    for (entry, &is_needed) in saved.entries.iter().zip(&needed) {
        match &copy {
            Some(copy) if is_needed => _ = copy.add_entry(entry)?,
            None if !is_needed => _ = folder.retire(&entry.sequence)?,
            _ => {}
        }
    }
    let kept = needed.iter().filter(|&&is_needed| is_needed).count();
    let rest = to.map_or(format!("the rest are in {}", out.join("retired").display()), |to| {
        format!("they are in {}", to.display())
    });
    say!("{kept} of {} have all the coverage; {rest}", count(needed.len(), "sequence"));
    Ok(ExitCode::SUCCESS)
}
