//! Where the time went, and what it found.

use std::collections::BTreeMap;
use std::fmt::Display;

use ahash::AHashMap;
use serde::{Deserialize, Serialize};
use spanfuzz_ir::Operation;
use spanfuzz_mutate::MutatorNames;
use spanfuzz_observation::{
    Coverage, EdgeTable, Feature, Observation, ROOT_CALL, ServiceId, Summary, WorkStats,
};

use crate::corpus::to_coverage;
use crate::policy::interface::TaskKind;
use crate::round::Round;

#[derive(Default)]
pub struct Stats {
    tasks: AHashMap<&'static str, WorkStats>,
    mutators: AHashMap<&'static str, WorkStats>,
    entries: AHashMap<Operation, WorkStats>,
    /// By caller and callee. The fuzzer's own requests have no caller.
    calls: AHashMap<(Option<ServiceId>, ServiceId), u64>,
    /// A feature of each edge that has been reached for the first time.
    pub reached: Vec<Feature>,
}

/// The statistics since they were last taken, in a form that holds in any process.
#[derive(Serialize, Deserialize)]
pub struct StatsDelta {
    tasks: BTreeMap<String, WorkStats>,
    mutators: BTreeMap<String, WorkStats>,
    entries: BTreeMap<String, WorkStats>,
    calls: BTreeMap<(String, String), u64>,
    /// The edges that have been reached for the first time.
    pub reached: Coverage,
}

impl Stats {
    /// Records a run that belongs to no round.
    pub fn record_job(&mut self, name: &'static str, run: &Observation) {
        add(self.tasks.entry(name).or_default(), effort(run));
    }

    pub fn record_mutant(&mut self, round: &Round, mutators: MutatorNames, run: &Observation) {
        self.add_to_round(round, mutators, effort(run));
        round.record(|work| work.execution += run.cost);
        round.runs.update(|runs| runs + 1);
    }

    pub fn record_new_edges(&mut self, round: &Round, mutators: MutatorNames, new_edges: usize) {
        self.add_to_round(round, mutators, WorkStats { new_edges: new_edges as u64, ..WorkStats::default() });
        round.record(|work| work.edges += new_edges as f64);
    }

    pub fn record_calls(&mut self, run: &Observation) {
        for trace in run.exchanges.iter().map(|exchange| &exchange.trace) {
            let made = trace
                .spans
                .iter()
                .flat_map(|span| span.calls.iter().map(|call| (Some(span.service), call.id)));
            for (caller, call) in made.chain([(None, ROOT_CALL)]) {
                for callee in trace.callees(call) {
                    *self.calls.entry((caller, callee.service)).or_default() += 1;
                }
            }
        }
    }

    pub fn into_delta(self, edges: &EdgeTable) -> StatsDelta {
        fn by_name(efforts: AHashMap<impl Display, WorkStats>) -> BTreeMap<String, WorkStats> {
            efforts.into_iter().map(|(name, effort)| (name.to_string(), effort)).collect()
        }
        let name = |service| edges.name(service).to_string();
        let mut calls = BTreeMap::new();
        for ((caller, callee), count) in self.calls {
            calls.insert((caller.map(name).unwrap_or_default(), name(callee)), count);
        }
        StatsDelta {
            tasks: by_name(self.tasks),
            mutators: by_name(self.mutators),
            entries: by_name(self.entries),
            calls,
            reached: to_coverage(&self.reached, edges),
        }
    }

    fn add_to_round(&mut self, round: &Round, mutators: MutatorNames, effort: WorkStats) {
        add(self.tasks.entry(round.task.name).or_default(), effort);
        for name in mutators.names() {
            add(self.mutators.entry(name).or_default(), effort);
        }
        if round.task.kind == TaskKind::Mutation {
            add(self.entries.entry(round.operation.clone()).or_default(), effort);
        }
    }
}

impl StatsDelta {
    /// Adds the efforts and the calls.
    pub fn add_to(self, summary: &mut Summary) {
        let tables = [
            (&mut summary.tasks, self.tasks),
            (&mut summary.mutators, self.mutators),
            (&mut summary.drawn, self.entries),
        ];
        for (totals, efforts) in tables {
            for (name, effort) in efforts {
                add(totals.entry(name).or_default(), effort);
            }
        }
        for ((caller, callee), count) in self.calls {
            *summary.calls.entry(caller).or_default().entry(callee).or_default() += count;
        }
    }
}

fn effort(run: &Observation) -> WorkStats {
    let accepted =
        run.exchanges.iter().filter(|exchange| exchange.succeeded() && !exchange.is_borrowed).count();
    WorkStats {
        seconds: run.cost,
        runs: 1,
        requests: run.requests() as u64,
        accepted: accepted as u64,
        new_edges: 0,
    }
}

fn add(total: &mut WorkStats, more: WorkStats) {
    total.seconds += more.seconds;
    total.runs += more.runs;
    total.requests += more.requests;
    total.accepted += more.accepted;
    total.new_edges += more.new_edges;
}
