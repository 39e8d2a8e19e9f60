//! Decides whether a run passes. Nothing here opens a file.
//!
//! - `baseline` reads and edits the file of known findings, and `entry` is one of its tables.
//! - `pairing` matches findings to entries.
//! - `success` counts the operations that succeeded at least once, and `untested` recognises a run in which hardly any did.

mod baseline;
mod day;
mod entry;
mod pairing;
mod success;
#[cfg(test)]
mod tests;
mod untested;

use spanfuzz_observation::{Finding, Severity};

pub use baseline::{Baseline, Error, Justification, Staleness};
pub use day::Day;
pub use entry::Entry;
pub use success::{Share, SuccessRate};
pub use untested::RunResponses;

/// The conditions for a run to pass. By default, any open finding fails it.
#[derive(Default)]
pub struct Gate {
    pub baseline: Baseline,
    pub fail_on: Option<Severity>,
    pub require_success: Option<Share>,
}

impl Gate {
    /// Returns, for each open finding, the reason in its baseline entry, if it has one that has not expired.
    pub fn reasons(&self, findings: &[&Finding]) -> Vec<Option<String>> {
        let today = Day::today();
        let entries = self.baseline.entries_of(findings).into_iter();
        entries.map(|entry| Some(entry.filter(|entry| !entry.has_expired(&today))?.reason.clone())).collect()
    }

    /// Returns whether the finding fails the run. Its `known` field must already be set from [`Self::reasons`].
    pub fn is_failed_by(&self, finding: &Finding) -> bool {
        finding.is_open()
            && finding.known.is_none()
            && self.fail_on.is_none_or(|least| finding.severity >= least)
    }
}
