//! Opens the out folder of an earlier run, for the commands that work on one.

use std::path::Path;

use spanfuzz_store::{Error, OutFolder, Saved};

use crate::failure::Failure;
use crate::terminal::tell;

/// A folder that has any of these is a campaign's, even if its run was killed early.
const SIGNS: [&str; 3] = ["summary.json", "findings", "objects"];

pub fn require_campaign(out: &Path) -> Result<(), Failure> {
    if SIGNS.iter().any(|name| out.join(name).exists()) {
        return Ok(());
    }
    Err(Failure::input(format!("there is no campaign in {}\nGive the --out of a run.", out.display())))
}

/// A campaign that has a corpus. No run can use its folder until that is dropped.
pub fn open_corpus(out: &Path) -> Result<(OutFolder, Saved), Failure> {
    if !spanfuzz_supervisor::has_corpus(out) {
        return Err(Failure::input(format!("{} holds no corpus\nGive the --out of a run.", out.display())));
    }
    let folder = OutFolder::open(out)?;
    let saved = folder.load()?;
    saved.unusable.iter().for_each(pass_over);
    Ok((folder, saved))
}

/// Tells of a file that cannot be used.
pub fn pass_over(error: &Error) {
    tell!("note: {error}; going on without it");
}
