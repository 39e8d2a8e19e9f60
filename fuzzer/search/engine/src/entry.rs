//! A corpus entry, and what was measured about it when it was kept.

use std::time::Duration;

use libafl::corpus::CorpusId;
use libafl_bolts::impl_serdeany;
use serde::{Deserialize, Serialize};
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Feature, Origin};

/// A copy of an entry, as tasks get it.
#[derive(Clone, Debug)]
pub struct CorpusEntry {
    pub id: CorpusId,
    pub sequence: Sequence,
    pub origin: Origin,
    /// The features for which it was kept.
    pub own_features: Vec<Feature>,
    /// How many of its edges no entry had before it.
    pub new_edges: usize,
}

/// An entry's coverage and cost. LibAFL holds it as metadata of the test case.
///
/// Features are not serialised, because the IDs of their edges mean nothing in another process.
#[derive(Debug, Serialize, Deserialize)]
pub struct EntryInfo {
    pub origin: Origin,
    /// Its stable coverage. Once the policy has seen it, it is kept only for seeds.
    #[serde(skip)]
    pub features: Vec<Feature>,
    /// The features for which it was kept.
    #[serde(skip)]
    pub own_features: Vec<Feature>,
    /// How many distinct edges it runs.
    pub edges: usize,
    /// How many of them no entry had before it.
    pub new_edges: usize,
    /// About how many edges a run takes, with repeats. Unlike its time, this does not depend on the load.
    pub hits: u32,
    /// Known only if this client ran it.
    pub measurement: Option<Measurement>,
}

/// The last run of an entry before it was kept.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Measurement {
    /// A hash of the edges that it ran.
    pub path: u64,
    pub took: Duration,
}

impl_serdeany!(EntryInfo);
