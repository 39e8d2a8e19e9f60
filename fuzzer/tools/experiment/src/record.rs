//! `trial.json`: all that is known of one trial.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub format: u32,
    pub target: String,
    pub arm: String,
    /// From 1.
    pub number: u32,
    pub seed: u64,
    pub digests: Digests,
    pub budget_seconds: Option<f64>,
    pub budget_requests: Option<u64>,
    pub started: String,
    pub failure: Option<String>,
    /// The seconds since the tool was started, and the edges by then, at each change. Empty if it never was.
    pub coverage: Vec<(f64, usize)>,
    /// How long the tool ran, overtime included.
    pub seconds: f64,
    pub requests: Option<u64>,
    pub corpus: Option<usize>,
    pub tool_cpu_seconds: f64,
    pub service_cpu_seconds: f64,
    pub restarts: u32,
    /// By service, as its agent names it.
    pub service_builds: BTreeMap<String, String>,
    /// By what makes a fault the same in every trial.
    pub faults: BTreeMap<String, Fault>,
}

/// Trials may be pooled only if these are equal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Digests {
    /// With the budget, and all else that the arms have in common.
    pub target: String,
    pub arm: String,
    /// Empty for another tool.
    pub binary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub title: String,
    pub seconds: f64,
    /// What a client sees of it, if spanfuzz reported it. The others were seen from outside, as for any tool.
    pub symptom: Option<String>,
    /// Whether an agent told where in the code it is.
    pub is_located: bool,
}

impl Fault {
    pub(crate) fn is_finding(&self) -> bool {
        self.symptom.is_some()
    }
}

impl Record {
    pub(crate) const FORMAT: u32 = 1;

    /// At the end, if the tool was started.
    pub fn edges(&self) -> Option<usize> {
        self.coverage.last().map(|&(_, edges)| edges)
    }

    pub(crate) fn edges_at(&self, seconds: f64) -> usize {
        self.coverage.iter().take_while(|moment| moment.0 <= seconds).last().map_or(0, |moment| moment.1)
    }

    /// Infinite if it never had so many edges.
    pub(crate) fn seconds_to(&self, edges: f64) -> f64 {
        self.coverage.iter().find(|moment| moment.1 as f64 >= edges).map_or(f64::INFINITY, |moment| moment.0)
    }
}
