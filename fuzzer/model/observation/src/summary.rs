//! `summary.json`. Except in `last_run`, the figures cover all runs of the campaign.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Severity;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub format: u32,
    pub seconds: f64,
    pub sequences: u64,
    pub requests: u64,
    /// The edges that any request reached, by service.
    pub edges: BTreeMap<String, usize>,
    /// The edges that the unmutated seeds reached, by service.
    pub seed_edges: BTreeMap<String, usize>,
    /// The share of the reached edges that some corpus entry reaches reliably.
    pub stability: f64,
    pub corpus: usize,
    pub findings: usize,
    pub incomplete_traces: u64,
    /// The reports that agents dropped because their buffers were full.
    pub dropped_reports: u64,
    /// The number of steps that were not sent, by reason.
    pub withheld: BTreeMap<String, u64>,
    /// The operations of which the guard has withheld every request.
    pub withheld_operations: BTreeMap<String, WithheldOperation>,
    /// The constants that a field is compared with, and that are never sent because they name a host. They are listed
    /// by operation and field.
    pub unsent_hosts: BTreeMap<String, BTreeSet<String>>,
    /// The CPU time of the fuzzer's own processes.
    pub cpu_seconds: f64,
    pub operations: BTreeMap<String, OperationSummary>,
    /// The operations that only a service's code declares. They do not count toward `--require-success`.
    pub undocumented_operations: BTreeSet<String>,
    /// The number of requests that matched no known operation, by status.
    pub unmatched: BTreeMap<u16, u64>,
    /// The number of notes, which `findings` does not include.
    pub notes: usize,
    /// Coverage over time. Points are dropped as it grows.
    pub timeline: Vec<TimelinePoint>,
    /// Statistics by task and by mutator. A mutant counts for each mutator that made it.
    pub tasks: BTreeMap<String, WorkStats>,
    pub mutators: BTreeMap<String, WorkStats>,
    /// Statistics by the corpus entry that was scheduled, grouped by its last operation.
    pub drawn: BTreeMap<String, WorkStats>,
    /// The number of calls by caller and then by callee. The fuzzer has the empty name.
    pub calls: BTreeMap<String, BTreeMap<String, u64>>,
    pub last_run: RunSummary,
    pub gate: GateSummary,
}

/// The conditions that the last run had to meet, other than its baseline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GateSummary {
    /// Findings below this severity did not fail the run.
    pub fail_on: Option<Severity>,
    /// The message for missing `--require-success`, if the run missed it.
    pub shortfall: Option<String>,
    /// Why the run says nothing about the service, and what to do about it. Such a run does not pass.
    pub inconclusive: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TimelinePoint {
    pub seconds: f64,
    pub requests: u64,
    pub edges: BTreeMap<String, usize>,
}

/// The cost and the yield of one task, mutator or group of entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkStats {
    /// Its share of the clients' time.
    pub seconds: f64,
    pub runs: u64,
    pub requests: u64,
    /// The requests that succeeded.
    pub accepted: u64,
    pub new_edges: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperationSummary {
    /// The number of requests by status. 0 means no response.
    pub statuses: BTreeMap<u16, u64>,
    /// Its first response, if it has never succeeded.
    #[serde(rename = "refusal")]
    pub first_response: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WithheldOperation {
    /// Completes the sentence "it was withheld, since ...".
    pub reason: String,
    /// The setting or the input with which it would be sent.
    pub allowed_by: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunSummary {
    pub seed: u64,
    pub scheduler: String,
    pub seconds: f64,
    pub requests: u64,
    pub clients: Vec<ClientSummary>,
    /// How many sequences each client may send at once.
    pub window: u32,
    /// Why the run is currently slowed or paused, if it is.
    pub brake: Option<String>,
    /// How long it has been slowed or paused.
    pub braked_seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientSummary {
    pub requests: u64,
    pub corpus: usize,
    /// The number of entries that it imported from other clients.
    pub imported: usize,
}

impl WorkStats {
    /// Sorts by time spent, most first.
    pub fn ranked(by_name: &BTreeMap<String, Self>) -> Vec<(&str, &Self)> {
        let mut ranked: Vec<_> = by_name.iter().map(|(name, stats)| (name.as_str(), stats)).collect();
        ranked.sort_by(|one, other| other.1.seconds.total_cmp(&one.1.seconds));
        ranked
    }

    /// Returns the share of its requests that succeeded, such as `62%`.
    pub fn acceptance(&self) -> String {
        match self.requests {
            0 => "-".into(),
            requests => format!("{:.0}%", self.accepted as f64 / requests as f64 * 100.0),
        }
    }
}

impl Summary {
    /// Returns a service's coverage as pairs of seconds and edges, from the start of the campaign until now.
    pub fn edges_over_time(&self, service: &str) -> Vec<(f64, f64)> {
        let edges = |all: &BTreeMap<String, usize>| all.get(service).copied().unwrap_or_default() as f64;
        let mut curve = vec![(0.0, 0.0)];
        if self.timeline.is_empty() {
            curve.push((0.0, edges(&self.seed_edges)));
        }
        curve.extend(self.timeline.iter().map(|point| (point.seconds, edges(&point.edges))));
        curve.push((self.seconds, edges(&self.edges)));
        curve
    }

    /// Returns the operations of the seeds and descriptions that never succeeded, each with its first response.
    pub fn never_succeeded(&self) -> impl Iterator<Item = (&str, &str)> {
        self.operations
            .iter()
            .filter(|(name, _)| !self.undocumented_operations.contains(*name))
            .filter_map(|(name, counts)| Some((name.as_str(), counts.first_response.as_deref()?)))
    }
}
