//! Opens what earlier runs have left: an out folder, or a baseline.

use std::path::Path;

use spanfuzz_gate::Baseline;
use spanfuzz_store::{Error, OutFolder, Saved};

use crate::failure::{Failure, require};
use crate::files::read_text;
use crate::terminal::tell;

/// A folder that has any of these belongs to a campaign, even if its run was killed early.
const CAMPAIGN_FILES: [&str; 3] = ["summary.json", "findings", "objects"];

const MAX_BASELINE_SIZE: u64 = 16 << 20;

pub fn require_campaign(out: &Path) -> Result<(), Failure> {
    let is_campaign = CAMPAIGN_FILES.iter().any(|name| out.join(name).exists());
    require(is_campaign, format!("there is no campaign in {}\nGive the --out of a run.", out.display()))
}

/// Opens a campaign that has a corpus. The folder stays locked against runs until the `OutFolder` is dropped.
pub fn open_corpus(out: &Path) -> Result<(OutFolder, Saved), Failure> {
    let has_corpus = spanfuzz_supervisor::has_corpus(out);
    require(has_corpus, format!("{} holds no corpus\nGive the --out of a run.", out.display()))?;
    let folder = OutFolder::open(out)?;
    let saved = folder.load()?;
    for error in &saved.unusable {
        report_unusable(error);
    }
    Ok((folder, saved))
}

pub fn report_unusable(error: &Error) {
    tell!("note: {error}; continuing without it");
}

pub fn read_baseline(path: &Path) -> Result<Baseline, Failure> {
    let name = path.display();
    let text = read_text(path, MAX_BASELINE_SIZE).map_err(|error| {
        let fix = if path.exists() { "" } else { "\nCreate it with `spanfuzz baseline create` after a run." };
        Failure::input(format!("cannot read {name}: {error}{fix}"))
    })?;
    text.parse().map_err(|error| Failure::input(format!("{name}:{error}")))
}
