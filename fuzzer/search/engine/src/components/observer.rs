//! What the feedback and the objective see of a sequence.

use libafl::observers::Observer;
use serde::{Deserialize, Serialize};
use spanfuzz_observation::{EdgeTable, Exchange, Feature, Observation, Origin};
use spanfuzz_oracle::{Fault, Oracles};

use crate::entry::Measurement;

pub type Observers = (RunObserver, ());

/// LibAFL requires an observer to be serialisable. This one stays in its process, because its edge IDs are local.
#[derive(Debug, Serialize, Deserialize)]
pub struct RunObserver {
    /// What all agents reported, for all steps.
    #[serde(skip)]
    pub features: Vec<Feature>,
    #[serde(skip)]
    pub faults: Vec<Fault>,
    pub origin: Origin,
    /// Whether several runs agreed on the features.
    pub is_stable: bool,
    pub measurement: Option<Measurement>,
}

impl RunObserver {
    /// Observes one run of a mutant, and applies the oracles to it.
    pub fn of_run(run: &Observation, oracles: &Oracles, edges: &EdgeTable) -> Self {
        let mut features = Vec::with_capacity(256);
        if run.is_usable() {
            // `for_each` runs the nested iterators as plain loops, which is much faster than `extend`.
            run.features().for_each(|feature| features.push(feature));
        }
        let origin =
            Origin { is_seed: false, succeeded: run.exchanges.last().is_some_and(Exchange::succeeded) };
        Self { features, faults: faults(run, oracles, edges), origin, is_stable: false, measurement: None }
    }

    pub fn of_stable(features: Vec<Feature>, origin: Origin, last_run: Option<&Observation>) -> Self {
        let measurement = last_run.map(|run| Measurement {
            path: run.path_hash(),
            took: run.exchanges.iter().map(|exchange| exchange.took).sum(),
        });
        Self { features, faults: Vec::new(), origin, is_stable: true, measurement }
    }
}

/// A run that was cut short has no faults: what fails beside a dead service is not the sequence's doing.
pub fn faults(run: &Observation, oracles: &Oracles, edges: &EdgeTable) -> Vec<Fault> {
    if run.cut_short { Vec::new() } else { oracles.faults(run, edges) }
}

named!(RunObserver);

impl<I, S> Observer<I, S> for RunObserver {}
