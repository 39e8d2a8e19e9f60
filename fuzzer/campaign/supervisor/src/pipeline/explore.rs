//! Explores API descriptions against the live service, beside mutation and for as long as an operation has not
//! succeeded. Its runs are judged like any other, and what it finds joins the corpus as seeds.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ahash::AHashSet;
use libafl::Error;
use libafl::corpus::Corpus;
use libafl::state::HasCorpus;
use spanfuzz_api::request;
use spanfuzz_executor::{Budget, ExecOptions, Objects};
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::flatten_nested;
use spanfuzz_observation::{EdgeId, Feature, Observation, Origin};
use spanfuzz_openapi::{Description, Reply, Run, RunOptions, Service, explore};
use tokio::time::{Instant, sleep};

use super::books::Metered;
use super::share::TimeShare;
use super::{Done, Parts, Pipeline, TURN};
use crate::Part;
use crate::task::Stable;
use crate::wiring::LiveExecutor;

/// Mutation starts after this long at the latest, once there is a seed.
const HEAD_START: Duration = Duration::from_secs(2);
/// The coverage of this many seeds is measured at once.
const MEASURING: usize = 3;

/// What the explorer and the pipeline share.
pub struct Exploration {
    runs: Metered,
    budget: &'static Budget,
    share: Rc<TimeShare>,
    /// The runs that wait to be judged.
    unjudged: RefCell<VecDeque<(Sequence, Observation)>>,
    /// The seeds whose coverage waits to be measured, each with a first run if it has one.
    unmeasured: RefCell<VecDeque<(Sequence, Option<Observation>)>>,
    measuring: Cell<usize>,
    /// The edges of the seeds so far. A seed that adds none is not worth measuring.
    seeded: RefCell<AHashSet<EdgeId>>,
    began: Instant,
    /// The number of requests left at which the head start ends: half of those at the beginning.
    half_of_budget: u64,
    /// Whether it has run out of ideas at least once.
    has_paused: Cell<bool>,
    has_seed: Cell<bool>,
}

impl Pipeline {
    pub fn explore(
        &mut self,
        executor: &LiveExecutor,
        descriptions: Vec<Arc<Description>>,
        traffic: Vec<Sequence>,
    ) {
        let traffic = Rc::new(traffic);
        for description in descriptions {
            let exploration = Rc::new(Exploration {
                runs: self.metered("explore"),
                budget: self.budget,
                share: self.books.borrow().share.clone(),
                unjudged: RefCell::default(),
                unmeasured: RefCell::default(),
                measuring: Cell::new(0),
                seeded: RefCell::default(),
                began: Instant::now(),
                half_of_budget: self.budget.left() / 2,
                has_paused: Cell::new(false),
                has_seed: Cell::new(false),
            });
            self.explorations.push(exploration.clone());
            let traffic = traffic.clone();
            let job = async move {
                explore(&description, &traffic, exploration.runs.system.model(), &*exploration).await;
                exploration.has_paused.set(true);
                Done::Explored
            };
            executor.runtime.block_on(async { self.jobs.spawn_local(job) });
        }
    }

    /// Judges the explorers' runs, and starts to measure their seeds.
    pub(super) fn take_explored(&mut self, parts: &mut Parts) -> Result<(), Error> {
        for exploration in self.explorations.clone() {
            exploration.has_seed.set(!parts.state.corpus().is_empty());
            for (sequence, run) in exploration.unjudged.take() {
                self.judge_seed_run(sequence, &run, parts)?;
            }
            while exploration.measuring.get() < MEASURING
                && exploration.is_running()
                && let Some((mut seed, first)) = exploration.unmeasured.borrow_mut().pop_front()
            {
                if self.strategy.without.contains(&Part::Nesting) {
                    flatten_nested(&mut seed);
                }
                exploration.measuring.update(|count| count + 1);
                let exploration = exploration.clone();
                self.jobs.spawn_local(async move {
                    Done::Measured(exploration.measure(seed, first).await, exploration)
                });
            }
        }
        Ok(())
    }

    pub(super) fn finish_measuring(
        &mut self,
        stable: Option<Stable>,
        exploration: &Exploration,
        parts: &mut Parts,
    ) -> Result<(), Error> {
        exploration.measuring.update(|count| count - 1);
        if let Some(stable) = stable {
            let last = stable.sequence.steps.last().and_then(|step| stable.last_run.exchange(step.id));
            let succeeded = last.is_some_and(|exchange| exchange.succeeded());
            self.offer(&stable, Origin { is_seed: true, succeeded }, parts)?;
        }
        self.take_explored(parts)
    }
}

impl Exploration {
    /// Whether mutation should still wait for seeds.
    pub fn has_head_start(&self) -> bool {
        let has_work =
            !self.has_paused.get() || self.measuring.get() > 0 || !self.unmeasured.borrow().is_empty();
        let is_early = self.began.elapsed() < HEAD_START && self.budget.left() > self.half_of_budget;
        has_work && self.is_running() && (is_early || !self.has_seed.get())
    }

    fn is_running(&self) -> bool {
        self.budget.left() > 0 && !self.budget.is_stopped()
    }

    async fn send(&self, sequence: &Sequence, options: RunOptions) -> Observation {
        let objects = if options.needs_new_objects { Objects::New } else { Objects::Seed };
        let order = ExecOptions { objects, awaits_change: options.awaits_change, ..ExecOptions::THOROUGH };
        let turn = self.share.explorers_turn(options.is_urgent, self.budget).await;
        let run = self.runs.run(sequence, order).await;
        turn.end(run.cost);
        run
    }

    /// A seed's coverage is what two runs agree on. More runs would cost a large API much of its time for exploring.
    async fn measure(&self, seed: Sequence, first: Option<Observation>) -> Option<Stable> {
        let options = RunOptions { is_urgent: true, ..RunOptions::default() };
        let first = match first {
            Some(first) => first,
            None => self.send(&seed, options).await,
        };
        if !first.is_sound() {
            return None;
        }
        let last_run = self.send(&seed, options).await;
        let seen: AHashSet<Feature> = first.features().collect();
        let mut features: Vec<Feature> =
            last_run.features().filter(|feature| seen.contains(feature)).collect();
        features.sort_unstable();
        features.dedup();
        last_run.is_sound().then_some(Stable { sequence: seed, features, last_run })
    }

    /// A response as the explorer may see it. Words of a rejection may go into a seed or into the stored model.
    fn replies(&self, sequence: &Sequence, run: &Observation) -> Vec<Reply> {
        let mut replies = Vec::new();
        for exchange in &run.exchanges {
            let Some(planned) = sequence.steps.iter().find(|step| step.id == exchange.step.id) else {
                continue;
            };
            // A request whose path the guard has amended, or that led to another operation, tested nothing.
            let is_as_planned = planned.operation == exchange.step.operation
                && request::segments(&planned.request) == request::segments(&exchange.step.request);
            let mut response = exchange.answer.clone().ok();
            if let Some(response) = response.as_mut().filter(|_| !exchange.succeeded()) {
                response.body = self.runs.system.redact(&response.body.to_string(), run).into();
            }
            if is_as_planned {
                replies.push(Reply {
                    step: planned.id,
                    sent: exchange.bound.clone(),
                    response,
                    is_amended: exchange.step != *planned,
                });
            }
        }
        replies
    }
}

impl Service for Exploration {
    type Record = Observation;

    async fn run(&self, sequence: &Sequence, options: RunOptions) -> Option<Run<Observation>> {
        if !self.is_running() {
            return None;
        }
        let system = &self.runs.system;
        let mut run = self.send(sequence, options).await;
        if run.cut_short {
            // Once more only, since it may be this sequence that the service dies of.
            while self.is_running() && (system.reach().await.is_err() || !system.agents().lost().is_empty()) {
                sleep(TURN).await;
            }
            run = self.send(sequence, options).await;
        }
        self.unjudged.borrow_mut().push_back((sequence.clone(), run.clone()));
        let took = run.exchanges.iter().map(|exchange| exchange.took).sum();
        self.is_running().then(|| Run { replies: self.replies(sequence, &run), took, record: run })
    }

    fn keep(&self, seed: Sequence, record: Option<Observation>) {
        let mut is_new = record.is_none();
        if let Some(last) = record.as_ref().and_then(|run| run.exchanges.last()) {
            for feature in last.features() {
                is_new |= self.seeded.borrow_mut().insert(feature.edge);
            }
        }
        if is_new {
            self.unmeasured.borrow_mut().push_back((seed, record));
        }
    }

    async fn pause(&self, length: Duration) -> bool {
        self.has_paused.set(true);
        let until = Instant::now() + length;
        while self.is_running() && Instant::now() < until {
            sleep(TURN).await;
        }
        self.is_running()
    }
}
