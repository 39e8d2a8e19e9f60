//! What the engine tells its supervisor.

use libafl::corpus::CorpusId;
use serde::{Deserialize, Serialize};
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Entry, Finding, FindingStatus, Sighting};
use spanfuzz_redact::Redactor;

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// This client has added an entry to its corpus.
    Kept(Entry),
    /// The fault with this ID has occurred in a way that this client has not reported before.
    Sighting {
        id: String,
        sighting: Sighting,
    },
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
    /// A finding that this client has reported with this status was caused by load or by an outage.
    Withdrawn {
        id: String,
        status: FindingStatus,
    },
    /// A field is compared with a constant that is never sent, because it names a host.
    UnsentHost {
        field: String,
        constant: String,
    },
    /// This operation is sent although only a service's code declares it.
    Undocumented(String),
    /// A message for the user.
    Notice(String),
}

impl Event {
    /// Takes the secrets out of its sequences, since every event ends up in a file or on the cluster's broker.
    pub(crate) fn masked(self, redactor: &Redactor) -> Self {
        let masked = |entry: Entry| Entry { sequence: redactor.sequence(&entry.sequence), ..entry };
        match self {
            Self::Kept(entry) => Self::Kept(masked(entry)),
            Self::Replaced { original, by } => {
                Self::Replaced { original: redactor.sequence(&original), by: masked(by) }
            }
            Self::Remeasured(entry) => Self::Remeasured(masked(entry)),
            Self::Retired(id, seed) => Self::Retired(id, redactor.sequence(&seed)),
            Self::Finding { mut finding, sequence, status } => {
                finding.masked = redactor.masked_values(&sequence);
                Self::Finding { finding, sequence: redactor.for_finding(status).sequence(&sequence), status }
            }
            Self::Sighting { .. }
            | Self::Withdrawn { .. }
            | Self::UnsentHost { .. }
            | Self::Undocumented(_)
            | Self::Notice(_) => self,
        }
    }
}
