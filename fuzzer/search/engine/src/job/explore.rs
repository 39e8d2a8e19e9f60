//! Explores an API description against the live service, beside mutation and for as long as an operation has not
//! succeeded. Its runs are checked like any other, and what it finds joins the corpus as seeds.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use ahash::AHashSet;
use spanfuzz_api::request;
use spanfuzz_executor::{ExecOptions, ObjectSource};
use spanfuzz_ir::{Sequence, Value};
use spanfuzz_mutate::flatten_nested;
use spanfuzz_observation::{EdgeId, Exchange, Feature, Observation, Origin};
use spanfuzz_openapi::{Description, Reply, Run, RunOptions, Service, explore};
use tokio::time::{Instant, sleep};

use super::evaluate::{check_unmutated, offer};
use super::runner::Runner;
use crate::backend::Backend;
use crate::priority::HEAD_START;
use crate::procedure::stable::Stable;

/// The coverage of this many seeds is measured at once.
const CONCURRENT_MEASUREMENTS: usize = 3;

/// How often it looks whether its turn has come, and whether a longer wait is over.
const TURN_POLL: Duration = Duration::from_millis(2);
const POLL: Duration = Duration::from_millis(50);

pub struct Exploration<B> {
    this: Weak<Self>,
    runner: Rc<Runner<B>>,
    /// The seeds whose coverage is yet to be measured, each with its first run if it has had one.
    unmeasured: RefCell<VecDeque<(Sequence, Option<Observation>)>>,
    measuring_jobs: Cell<usize>,
    /// The edges of the seeds so far. A seed that adds none is not worth measuring.
    seed_edges: RefCell<AHashSet<EdgeId>>,
    began: Instant,
    /// The head start also ends when only this many requests are left.
    half_of_budget: u64,
    /// Whether it has run out of ideas at least once.
    has_paused: Cell<bool>,
}

impl<B: Backend> Exploration<B> {
    pub fn start(runner: &Rc<Runner<B>>, description: Arc<Description>, traffic: Rc<[Sequence]>) -> Rc<Self> {
        let exploration = Rc::new_cyclic(|this| Self {
            this: this.clone(),
            runner: runner.clone(),
            unmeasured: RefCell::default(),
            measuring_jobs: Cell::new(0),
            seed_edges: RefCell::default(),
            began: Instant::now(),
            half_of_budget: runner.backend.requests_left() / 2,
            has_paused: Cell::new(false),
        });
        let job = exploration.clone();
        runner.spawn(async move {
            explore(&description, &traffic, job.runner.backend.model(), &*job).await;
            job.has_paused.set(true);
        });
        exploration
    }

    /// Whether mutation should still wait for seeds.
    pub fn has_head_start(&self) -> bool {
        let has_work = !self.has_paused.get() || self.measuring_jobs.get() > 0;
        let is_early =
            self.began.elapsed() < HEAD_START && self.runner.backend.requests_left() > self.half_of_budget;
        has_work && self.runner.is_running() && (is_early || self.runner.context.corpus.borrow().count() == 0)
    }

    async fn send(&self, sequence: &Sequence, options: RunOptions) -> Observation {
        let priorities = &self.runner.priorities;
        let _counted = options.is_urgent.then(|| priorities.urgent_explorations.start());
        while !priorities.may_explore() && self.runner.is_running() {
            sleep(TURN_POLL).await;
        }
        let objects = if options.needs_new_objects { ObjectSource::New } else { ObjectSource::Seed };
        let exec_options =
            ExecOptions { objects, awaits_change: options.awaits_change, ..ExecOptions::THOROUGH };
        let run = self.runner.run("explore", sequence, exec_options).await;
        priorities.charge_exploration(run.cost, options.is_urgent);
        run
    }

    /// The job that offers the seeds which have been found to the corpus.
    async fn measure_seeds(self: Rc<Self>) {
        while self.runner.is_running() {
            let Some((seed, first_run)) = self.unmeasured.borrow_mut().pop_front() else { break };
            if let Some(stable) = self.measure(seed, first_run).await {
                let last = stable.sequence.steps.last().and_then(|step| stable.last_run.exchange(step.id));
                offer(
                    &self.runner,
                    &stable,
                    Origin { is_seed: true, succeeded: last.is_some_and(Exchange::succeeded) },
                );
            }
        }
        self.measuring_jobs.update(|count| count - 1);
    }

    /// A seed's coverage is what two runs agree on. More runs would cost a large API much of its time for exploring.
    async fn measure(&self, mut seed: Sequence, first_run: Option<Observation>) -> Option<Stable> {
        if !self.runner.context.strategy.uses_nesting() {
            flatten_nested(&mut seed);
        }
        let options = RunOptions { is_urgent: true, ..RunOptions::default() };
        let first_run = match first_run {
            Some(run) => run,
            None => self.send(&seed, options).await,
        };
        if !first_run.is_usable() {
            return None;
        }
        let last_run = self.send(&seed, options).await;
        let seen: AHashSet<Feature> = first_run.features().collect();
        let mut features: Vec<Feature> =
            last_run.features().filter(|feature| seen.contains(feature)).collect();
        features.sort_unstable();
        features.dedup();
        last_run.is_usable().then_some(Stable { sequence: seed, features, last_run })
    }

    /// The responses as the explorer may see them. Words of a rejection may go into a seed or the stored model.
    fn replies(&self, sequence: &Sequence, run: &Observation) -> Vec<Reply> {
        let mut replies = Vec::new();
        for exchange in &run.exchanges {
            let Some(planned) = sequence.steps.iter().find(|step| step.id == exchange.step.id) else {
                continue;
            };
            // A request whose path the guard has amended, or that led to another operation, tested nothing.
            if planned.operation != exchange.step.operation
                || request::segments(&planned.request) != request::segments(&exchange.step.request)
            {
                continue;
            }
            let mut response = exchange.response.clone().ok();
            if let Some(response) = &mut response
                && !exchange.succeeded()
            {
                response.body = self.runner.context.redactor.redact(&response.body.to_string(), run).into();
            }
            let is_amended = exchange.step != *planned;
            replies.push(Reply { step: planned.id, sent: exchange.bound.clone(), response, is_amended });
        }
        replies
    }
}

impl<B: Backend> Service for Exploration<B> {
    type Record = Observation;

    async fn run(&self, sequence: &Sequence, options: RunOptions) -> Option<Run<Observation>> {
        let runner = &self.runner;
        if !runner.is_running() {
            return None;
        }
        let mut run = self.send(sequence, options).await;
        if run.cut_short {
            // It is sent only once more, since it may be what kills the service.
            while runner.is_running() && !runner.backend.is_reachable().await {
                sleep(POLL).await;
            }
            run = self.send(sequence, options).await;
        }
        check_unmutated(runner, sequence.clone(), &run, true);
        let took = run.exchanges.iter().map(|exchange| exchange.took).sum();
        runner.is_running().then(|| Run { replies: self.replies(sequence, &run), took, record: run })
    }

    fn keep(&self, seed: Sequence, record: Option<Observation>) {
        let mut is_new = record.is_none();
        if let Some(last) = record.as_ref().and_then(|run| run.exchanges.last()) {
            for feature in last.features() {
                is_new |= self.seed_edges.borrow_mut().insert(feature.edge);
            }
        }
        if !is_new {
            return;
        }
        self.unmeasured.borrow_mut().push_back((seed, record));
        if self.measuring_jobs.get() < CONCURRENT_MEASUREMENTS
            && let Some(this) = self.this.upgrade()
        {
            self.measuring_jobs.update(|count| count + 1);
            self.runner.spawn(this.measure_seeds());
        }
    }

    fn accepted_request(&self, operation: &str) -> Option<Value> {
        let knowledge = self.runner.context.knowledge.borrow();
        Some(knowledge.grammar.example(operation)?.steps.last()?.request.clone())
    }

    async fn pause(&self, length: Duration) -> bool {
        self.has_paused.set(true);
        let _counted = self.runner.priorities.paused_explorations.start();
        let until = Instant::now() + length;
        while self.runner.is_running() && Instant::now() < until {
            sleep(POLL).await;
        }
        self.runner.is_running()
    }
}
