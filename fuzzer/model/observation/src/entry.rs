//! Corpus entries and coverage, in a form that is valid in any process.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use spanfuzz_ir::Sequence;
use spanfuzz_ir::stored::Stored;

use crate::Fingerprint;

/// The edges of each service, each with a bit set of its hit-count buckets.
pub type Coverage = BTreeMap<String, Vec<(Fingerprint, u8)>>;

/// A sequence with its stable coverage, so that a client can import it without running it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub sequence: Sequence,
    pub coverage: Coverage,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// Whether it comes from the user's files and not from a mutation.
    pub is_seed: bool,
    /// Whether it succeeded when it was kept: in any step for a seed, or in the last step for a mutant.
    pub succeeded: bool,
}

impl Stored for Entry {
    const MAGIC: [u8; 8] = *b"SPFZ-ENT";
    const VERSION: u8 = 1;
}

/// The edges that a campaign has reached, stable or not, by service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReachedEdges {
    pub all: BTreeMap<String, BTreeSet<Fingerprint>>,
    pub by_seeds: BTreeMap<String, BTreeSet<Fingerprint>>,
}

impl ReachedEdges {
    pub fn add(&mut self, coverage: &Coverage, by_seeds: bool) {
        for (service, edges) in coverage {
            let fingerprints = edges.iter().map(|(fingerprint, _)| *fingerprint);
            if by_seeds {
                self.by_seeds.entry(service.clone()).or_default().extend(fingerprints.clone());
            }
            self.all.entry(service.clone()).or_default().extend(fingerprints);
        }
    }
}

impl Stored for ReachedEdges {
    const MAGIC: [u8; 8] = *b"SPFZ-CMP";
    const VERSION: u8 = 1;
}
