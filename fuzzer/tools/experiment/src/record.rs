//! `trial.json`: everything that is known about one trial.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub format: u32,
    pub target: String,
    pub arm: String,
    /// Trials are numbered from 1.
    pub number: u32,
    pub seed: u64,
    pub digests: Digests,
    pub budget_seconds: Option<f64>,
    pub budget_requests: Option<u64>,
    pub started: String,
    pub failure: Option<String>,
    /// A pair of seconds and edge count for each change in coverage. This is empty if the tool never started.
    pub coverage: Vec<(f64, usize)>,
    /// How long the tool ran, overtime included.
    pub seconds: f64,
    pub requests: Option<u64>,
    pub corpus: Option<usize>,
    pub tool_cpu_seconds: f64,
    pub service_cpu_seconds: f64,
    pub restarts: u32,
    /// The build of each service, as its agent reports it.
    pub service_builds: BTreeMap<String, String>,
    /// The keys identify the same fault across trials.
    pub faults: BTreeMap<String, Fault>,
}

/// Trials may be pooled only if these are equal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Digests {
    /// This also covers the budget, and everything else that the arms have in common.
    pub target: String,
    pub arm: String,
    /// This is empty if the arm runs another tool.
    pub binary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub title: String,
    pub seconds: f64,
    /// The failing response, for a finding of spanfuzz. The experiment detects other faults itself, for any tool.
    pub symptom: Option<String>,
    /// Whether an agent reported the fault's location in the code.
    pub is_located: bool,
}

impl Fault {
    pub(crate) fn is_finding(&self) -> bool {
        self.symptom.is_some()
    }
}

impl Record {
    pub(crate) const FORMAT: u32 = 1;

    /// Returns the final edge count, if the tool was started.
    pub fn edges(&self) -> Option<usize> {
        self.coverage.last().map(|&(_, edges)| edges)
    }

    pub(crate) fn edges_at(&self, seconds: f64) -> usize {
        self.coverage.iter().take_while(|point| point.0 <= seconds).last().map_or(0, |point| point.1)
    }

    /// Returns how long the trial took to reach this many edges, or infinity if it never did.
    pub(crate) fn seconds_to(&self, edges: f64) -> f64 {
        self.coverage.iter().find(|point| point.1 as f64 >= edges).map_or(f64::INFINITY, |point| point.0)
    }
}
