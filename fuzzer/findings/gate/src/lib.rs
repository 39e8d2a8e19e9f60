//! Decides whether a run passes.
//!
//! - `baseline` reads and edits the file of known findings, `entry` is one of them, and `pairing` says which
//!   finding is which entry.
//! - `success` counts the operations that a run got past their checks.
//!
//! Nothing here opens a file.

mod baseline;
mod day;
mod entry;
mod pairing;
mod success;
#[cfg(test)]
mod tests;

use spanfuzz_observation::{Finding, Severity};

pub use baseline::{Baseline, Error, Excuse, Staleness};
pub use day::Day;
pub use entry::Entry;
pub use success::{Share, Success};

/// What a run is held to. With nothing set, any open finding fails it.
#[derive(Default)]
pub struct Gate {
    pub baseline: Baseline,
    pub fail_on: Option<Severity>,
    pub require_success: Option<Share>,
}

impl Gate {
    /// For each of the open findings, the baseline's reason for it, if it has an entry that holds today.
    pub fn reasons(&self, findings: &[&Finding]) -> Vec<Option<String>> {
        let today = Day::today();
        let entries = self.baseline.entries_of(findings).into_iter();
        entries.map(|entry| Some(entry.filter(|entry| !entry.has_expired(&today))?.reason.clone())).collect()
    }

    /// Of a finding that has been marked with its reason.
    pub fn is_failed_by(&self, finding: &Finding) -> bool {
        finding.is_open()
            && finding.known.is_none()
            && self.fail_on.is_none_or(|least| finding.severity >= least)
    }
}
