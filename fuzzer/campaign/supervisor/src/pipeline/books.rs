//! Where the time went, and what it brought.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use ahash::AHashMap;
use libafl::corpus::CorpusId;
use serde::{Deserialize, Serialize};
use spanfuzz_executor::{ExecOptions, Execute, Executor, Objects};
use spanfuzz_ir::{Operation, Sequence};
use spanfuzz_mutate::Mutators;
use spanfuzz_observation::{EdgeTable, Effort, Observation, ROOT_CALL, ServiceId, Summary};
use spanfuzz_schedule::{Draw, Work};

use super::share::TimeShare;
use crate::task::Task;

/// One draw of a seed and a task. Each job that stems from it holds a share, and the last to finish pays the reward.
pub struct Round {
    pub task: Task,
    pub task_draw: Draw,
    pub seed: CorpusId,
    /// Nothing if the task had work only on other entries.
    pub seed_draw: Cell<Option<Draw>>,
    /// The seed's last operation.
    pub name: Operation,
    pub work: Cell<Work>,
    pub runs: Cell<u32>,
}

/// Travels with a run, and with the triage of what it found.
#[derive(Clone, Default)]
pub struct Ticket {
    pub round: Option<Rc<Round>>,
    pub mutators: Mutators,
}

#[derive(Default)]
pub struct Books {
    pub share: Rc<TimeShare>,
    tasks: AHashMap<&'static str, Effort>,
    mutators: AHashMap<&'static str, Effort>,
    drawn: AHashMap<Operation, Effort>,
    /// By caller and callee. The fuzzer is no service.
    calls: AHashMap<(Option<ServiceId>, ServiceId), u64>,
}

/// The books since they were last taken, as the launcher gets them.
#[derive(Serialize, Deserialize)]
pub struct Page {
    /// Of tasks, mutators and drawn seeds.
    efforts: [Vec<(String, Effort)>; 3],
    calls: Vec<(String, String, u64)>,
}

impl Books {
    pub fn charge(&mut self, ticket: &Ticket, run: &Observation) {
        self.enter(ticket, effort(run));
        if let Some(round) = &ticket.round {
            round.work.update(|work| Work { execution: work.execution + run.cost, ..work });
            round.runs.update(|runs| runs + 1);
        }
        self.share.charge_others(run.cost);
        self.count_calls(run);
    }

    pub fn count_calls(&mut self, run: &Observation) {
        for trace in run.exchanges.iter().map(|exchange| &exchange.trace) {
            let made = trace
                .spans
                .iter()
                .flat_map(|span| span.calls.iter().map(|call| (Some(span.service), call.id)));
            for (caller, call) in made.chain([(None, ROOT_CALL)]) {
                trace
                    .callees(call)
                    .for_each(|callee| *self.calls.entry((caller, callee.service)).or_default() += 1);
            }
        }
    }

    pub fn credit(&mut self, ticket: &Ticket, new_edges: usize) {
        self.enter(ticket, Effort { new_edges: new_edges as u64, ..Effort::default() });
        ticket.round.iter().for_each(|round| {
            round.work.update(|work| Work { edges: work.edges + new_edges as f64, ..work })
        });
    }

    fn enter(&mut self, ticket: &Ticket, effort: Effort) {
        let Some(round) = &ticket.round else { return };
        add(self.tasks.entry(round.task.name()).or_default(), effort);
        ticket.mutators.names().for_each(|name| add(self.mutators.entry(name).or_default(), effort));
        if !Task::STUDIES.contains(&round.task) {
            add(self.drawn.entry(round.name.clone()).or_default(), effort);
        }
    }

    pub fn take(&mut self, edges: &EdgeTable) -> Page {
        fn named(efforts: AHashMap<impl ToString, Effort>) -> Vec<(String, Effort)> {
            efforts.into_iter().map(|(name, effort)| (name.to_string(), effort)).collect()
        }
        let empty = Self { share: self.share.clone(), ..Self::default() };
        let Self { tasks, mutators, drawn, calls, .. } = std::mem::replace(self, empty);
        let name = |service| edges.name(service).to_string();
        let calls = calls
            .into_iter()
            .map(|((caller, callee), count)| (caller.map(name).unwrap_or_default(), name(callee), count));
        Page { efforts: [named(tasks), named(mutators), named(drawn)], calls: calls.collect() }
    }
}

impl Page {
    pub fn add_to(self, summary: &mut Summary) {
        let totals: [&mut BTreeMap<String, Effort>; 3] =
            [&mut summary.tasks, &mut summary.mutators, &mut summary.drawn];
        for (total, efforts) in totals.into_iter().zip(self.efforts) {
            efforts.into_iter().for_each(|(name, effort)| add(total.entry(name).or_default(), effort));
        }
        for (caller, callee, count) in self.calls {
            *summary.calls.entry(caller).or_default().entry(callee).or_default() += count;
        }
    }
}

fn effort(run: &Observation) -> Effort {
    let accepted =
        run.exchanges.iter().filter(|exchange| exchange.succeeded() && !exchange.is_borrowed).count() as u64;
    Effort { seconds: run.cost, runs: 1, requests: run.requests() as u64, accepted, new_edges: 0 }
}

fn add(total: &mut Effort, more: Effort) {
    total.seconds += more.seconds;
    total.runs += more.runs;
    total.requests += more.requests;
    total.accepted += more.accepted;
    total.new_edges += more.new_edges;
}

/// The executor of a task that no bandit draws, which books its runs under that task's name.
pub struct Metered {
    pub system: Rc<Executor>,
    pub books: Rc<RefCell<Books>>,
    pub task: &'static str,
    pub objects: Objects,
}

impl Metered {
    /// A run for whose share of the time the caller accounts.
    pub async fn run(&self, sequence: &Sequence, order: ExecOptions) -> Observation {
        let run = self.system.run(self.system.window().slot().await, sequence, order).await;
        self.book(&run);
        run
    }

    fn book(&self, run: &Observation) {
        add(self.books.borrow_mut().tasks.entry(self.task).or_default(), effort(run));
    }
}

impl Execute for Metered {
    async fn execute(&self, sequence: &Sequence) -> Observation {
        let run = self.run(sequence, ExecOptions { objects: self.objects, ..ExecOptions::THOROUGH }).await;
        self.books.borrow().share.charge_others(run.cost);
        run
    }

    async fn execute_alone(&self, sequence: &Sequence) -> Observation {
        let run = self.system.execute_alone(sequence).await;
        self.book(&run);
        run
    }
}
