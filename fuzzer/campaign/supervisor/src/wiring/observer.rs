//! What LibAFL is shown of a sequence.

use std::time::Duration;

use libafl::observers::Observer;
use serde::{Deserialize, Serialize};
use spanfuzz_observation::{Coverage, EdgeTable, Feature, Observation, Origin};
use spanfuzz_oracle::Fault;

pub type Observers = (TraceObserver, ());

/// Only `Stable` leaves its client, with the entry that it describes. It names edges by fingerprint, since
/// dense IDs differ between clients.
#[derive(Debug, Serialize, Deserialize)]
pub enum TraceObserver {
    /// What several runs agreed on.
    Stable {
        coverage: Coverage,
        origin: Origin,
        /// The path and the time of its last run, in the client that made it.
        #[serde(skip)]
        measured: Option<(u64, Duration)>,
    },
    /// One run: enough to start triage or a confirmation, never to be kept.
    #[serde(skip)]
    Run { features: Vec<Feature>, faults: Vec<Fault> },
    /// A fault that came again.
    #[serde(skip)]
    Reproduced,
}

impl TraceObserver {
    /// Joins what all agents reported, for all steps.
    pub fn features(run: &Observation) -> Vec<Feature> {
        let mut features = Vec::with_capacity(256);
        if run.is_sound() {
            run.features().for_each(|feature| features.push(feature));
        }
        features
    }
}

/// Features of one edge share an item if they come together.
pub fn portable(features: &[Feature], edges: &EdgeTable) -> Coverage {
    let mut coverage = Coverage::new();
    for same in features.chunk_by(|a, b| a.edge == b.edge) {
        let (service, fingerprint) = edges.identity(same[0].edge);
        let buckets = same.iter().fold(0, |buckets, feature| buckets | feature.bucket);
        coverage.entry(edges.name(service).to_string()).or_default().push((fingerprint, buckets));
    }
    coverage
}

super::named!(TraceObserver);

impl<I, S> Observer<I, S> for TraceObserver {}
