//! `summary.json`. Figures are for the whole campaign, over all its runs, except in `last_run`.

use std::collections::BTreeMap;

use crate::Severity;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub format: u32,
    pub seconds: f64,
    pub sequences: u64,
    pub requests: u64,
    /// The edges that any request reached, by service.
    pub edges: BTreeMap<String, usize>,
    /// Those that the unmutated seeds reached.
    pub seed_edges: BTreeMap<String, usize>,
    /// The share of the reached edges that some corpus entry reaches reliably.
    pub stability: f64,
    pub corpus: usize,
    pub findings: usize,
    pub incomplete_traces: u64,
    /// Reports that agents had no room for.
    pub dropped_reports: u64,
    /// The steps that were not sent, by the reason.
    pub withheld: BTreeMap<String, u64>,
    /// Of the fuzzer's own processes.
    pub cpu_seconds: f64,
    pub operations: BTreeMap<String, OperationSummary>,
    /// The requests whose method and path led to no known operation, by status.
    pub unmatched: BTreeMap<u16, u64>,
    /// What `findings` does not count, and `notes/` holds.
    pub notes: usize,
    /// Coverage over time. It is thinned as it grows.
    pub timeline: Vec<Moment>,
    /// By task, and by mutator. A mutant counts for each mutator that made it.
    pub tasks: BTreeMap<String, Effort>,
    pub mutators: BTreeMap<String, Effort>,
    /// The same by the seeds that were drawn, each named by its last operation.
    pub drawn: BTreeMap<String, Effort>,
    /// How often each service called each other: by caller, then by callee. The fuzzer is the empty name.
    pub calls: BTreeMap<String, BTreeMap<String, u64>>,
    pub last_run: RunSummary,
    pub gate: GateSummary,
}

/// What the last run was held to, besides its baseline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GateSummary {
    /// Lesser findings did not fail it.
    pub fail_on: Option<Severity>,
    /// How it fell short of `--require-success`, if it did.
    pub shortfall: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Moment {
    pub seconds: f64,
    pub requests: u64,
    pub edges: BTreeMap<String, usize>,
}

/// What some part of the campaign has cost and brought.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Effort {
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
    /// Requests by status. 0 stands for no answer.
    pub statuses: BTreeMap<u16, u64>,
    /// Its first answer, if it has never succeeded.
    pub refusal: Option<String>,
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
    /// What holds the run back now, if anything does.
    pub brake: Option<String>,
    /// How long it has been slowed or paused.
    pub braked_seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientSummary {
    pub requests: u64,
    pub corpus: usize,
    /// Entries that it took in from other clients.
    pub imported: usize,
}

impl Effort {
    /// Those that took the most time first.
    pub fn ranked(efforts: &BTreeMap<String, Self>) -> Vec<(&str, &Self)> {
        let mut ranked: Vec<_> = efforts.iter().map(|(name, effort)| (name.as_str(), effort)).collect();
        ranked.sort_by(|one, other| other.1.seconds.total_cmp(&one.1.seconds));
        ranked
    }

    /// The share of its requests that succeeded, as in `62%`.
    pub fn acceptance(&self) -> String {
        match self.requests {
            0 => "-".into(),
            requests => format!("{:.0}%", self.accepted as f64 / requests as f64 * 100.0),
        }
    }
}

impl Summary {
    /// A service's curve, as seconds and edges, from the campaign's start up to now.
    pub fn edges_over_time(&self, service: &str) -> Vec<(f64, f64)> {
        let moments = self.timeline.iter().map(|moment| (moment.seconds, &moment.edges));
        let moments =
            [(0.0, &self.seed_edges)].into_iter().filter(|_| self.timeline.is_empty()).chain(moments);
        let edges = |edges: &BTreeMap<String, usize>| edges.get(service).copied().unwrap_or_default() as f64;
        let moments =
            moments.chain([(self.seconds, &self.edges)]).map(|(seconds, all)| (seconds, edges(all)));
        [(0.0, 0.0)].into_iter().chain(moments).collect()
    }

    /// The operations that never succeeded, each with the answer that it got.
    pub fn never_succeeded(&self) -> impl Iterator<Item = (&str, &str)> {
        self.operations.iter().filter_map(|(name, counts)| Some((name.as_str(), counts.refusal.as_deref()?)))
    }
}
