//! What the engine tells its supervisor.

use libafl::corpus::CorpusId;
use serde::{Deserialize, Serialize};
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Entry, Finding, FindingStatus};

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// This client has added an entry to its corpus.
    Kept(Entry),
    /// An entry has been minimised.
    Replaced {
        original: Sequence,
        by: Entry,
    },
    /// An entry of an earlier build has been run again, and has this coverage now.
    Remeasured(Entry),
    /// The service now rejects a seed, so it has left the corpus.
    Retired(CorpusId, Sequence),
    Finding {
        finding: Box<Finding>,
        sequence: Sequence,
        status: FindingStatus,
    },
    /// A message for the user.
    Notice(String),
}
