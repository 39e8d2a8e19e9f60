//! Corpus entries and coverage, in a form that holds in any process.

use std::collections::{BTreeMap, BTreeSet};

use crate::Fingerprint;
use serde::{Deserialize, Serialize};
use spanfuzz_ir::Sequence;
use spanfuzz_ir::stored::Stored;

/// By service, each edge with the bits of its hit-count buckets.
pub type Coverage = BTreeMap<String, Vec<(Fingerprint, u8)>>;

/// A sequence with its stable coverage, so that whoever takes it in need not run it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub sequence: Sequence,
    pub coverage: Coverage,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// From the user's files, not from a mutation.
    pub is_seed: bool,
    /// Whether the service accepted it when it was kept: any step of a seed, the last step of a mutant.
    pub succeeded: bool,
}

impl Stored for Entry {
    const MAGIC: [u8; 8] = *b"SPFZ-ENT";
    const VERSION: u8 = 1;
}

/// The edges that a campaign has reached, stable or not, by service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    pub all: BTreeMap<String, BTreeSet<Fingerprint>>,
    pub by_seeds: BTreeMap<String, BTreeSet<Fingerprint>>,
}

impl Reach {
    pub fn add(&mut self, coverage: &Coverage, by_seeds: bool) {
        for map in [&mut self.all].into_iter().chain(by_seeds.then_some(&mut self.by_seeds)) {
            for (service, edges) in coverage {
                map.entry(service.clone()).or_default().extend(edges.iter().map(|edge| edge.0));
            }
        }
    }
}

impl Stored for Reach {
    const MAGIC: [u8; 8] = *b"SPFZ-CMP";
    const VERSION: u8 = 1;
}
