//! Runs jobs, and holds what they share besides the [`TaskContext`].

use std::cell::RefCell;
use std::future::poll_fn;
use std::panic::resume_unwind;
use std::rc::Rc;
use std::time::Duration;

use ahash::AHashSet;
use spanfuzz_executor::{ExecOptions, Execute, ObjectSource};
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::MutatorNames;
use spanfuzz_observation::Observation;
use spanfuzz_oracle::Fault;
use tokio::sync::Semaphore;
use tokio::task::{JoinError, JoinSet};
use tokio::time::sleep;

use super::group::Grouping;
use super::outage::Health;
use crate::backend::Backend;
use crate::components::observer::faults;
use crate::context::TaskContext;
use crate::controls::Controls;
use crate::priority::{CONCURRENT_MINIMISATIONS, Priorities};
use crate::procedure::leftovers::{Literal, literals};
use crate::recent_writes::RecentWrites;
use crate::round::Round;
use crate::stats::Stats;

/// How often a job that waits looks whether it can go on.
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Runner<B> {
    pub backend: B,
    pub context: Rc<TaskContext>,
    /// What a finding names as its service when no agent saw it.
    pub default_service: String,
    pub stats: RefCell<Stats>,
    pub priorities: Priorities,
    pub recent_writes: RefCell<RecentWrites>,
    pub controls: RefCell<Controls>,
    pub health: RefCell<Health>,
    /// The IDs of the notes that have been reported.
    pub notes: RefCell<AHashSet<u64>>,
    pub grouping: RefCell<Grouping>,
    /// Limits how many findings are minimised at once.
    pub minimising: Semaphore,
    jobs: RefCell<JoinSet<()>>,
}

impl<B: Backend> Runner<B> {
    pub fn new(backend: B, context: Rc<TaskContext>, default_service: String) -> Self {
        Self {
            backend,
            context,
            default_service,
            stats: RefCell::default(),
            priorities: Priorities::default(),
            recent_writes: RefCell::default(),
            controls: RefCell::default(),
            health: RefCell::default(),
            notes: RefCell::default(),
            grouping: RefCell::default(),
            minimising: Semaphore::new(CONCURRENT_MINIMISATIONS),
            jobs: RefCell::default(),
        }
    }

    pub fn spawn(&self, job: impl Future<Output = ()> + 'static) {
        self.jobs.borrow_mut().spawn_local(job);
    }

    /// How many jobs have not ended.
    pub fn job_count(&self) -> usize {
        let mut jobs = self.jobs.borrow_mut();
        while let Some(ended) = jobs.try_join_next() {
            propagate_panic(ended);
        }
        jobs.len()
    }

    /// Waits for a job to end. If there is none, it waits for ever.
    pub async fn next_job_end(&self) {
        match poll_fn(|waker| self.jobs.borrow_mut().poll_join_next(waker)).await {
            Some(ended) => propagate_panic(ended),
            None => std::future::pending().await,
        }
    }

    pub fn abort_jobs(&self) {
        self.jobs.borrow_mut().abort_all();
    }

    /// Whether requests may still be sent.
    pub fn is_running(&self) -> bool {
        self.backend.requests_left() > 0 && !self.backend.is_stopped()
    }

    /// Returns false if the run ends before the condition holds.
    pub async fn wait_until(&self, condition: impl Fn() -> bool) -> bool {
        while !condition() {
            if !self.is_running() {
                return false;
            }
            sleep(POLL_INTERVAL).await;
        }
        true
    }

    pub fn faults(&self, run: &Observation) -> Vec<Fault> {
        faults(run, &self.context.oracles, &self.backend.edges().borrow())
    }

    /// The values in a run that may be keys of objects which it did not create.
    pub fn literals(&self, run: &Observation) -> Vec<Literal> {
        literals(run, &self.context.knowledge.borrow().grammar, &self.backend.model().borrow())
    }

    /// Records the run of a mutant in the statistics and the shares.
    pub fn charge(&self, round: &Round, mutators: MutatorNames, run: &Observation) {
        self.stats.borrow_mut().record_mutant(round, mutators, run);
        self.priorities.charge_round(run.cost);
    }

    /// Sends a sequence that belongs to no round, and records it in the statistics under `name`.
    pub async fn run(&self, name: &'static str, sequence: &Sequence, options: ExecOptions) -> Observation {
        let _in_flight = self.priorities.runs_in_flight.start();
        let run = self.backend.run(self.backend.slot().await, sequence, options).await;
        self.stats.borrow_mut().record_job(name, &run);
        run
    }

    pub fn executor(&self, name: &'static str, objects: ObjectSource) -> JobExecutor<'_, B> {
        JobExecutor { runner: self, name, objects, is_charged: true }
    }

    /// Its runs are not charged to mutation's share of the time, which confirming many faults would use up.
    pub fn fault_executor(&self, name: &'static str) -> JobExecutor<'_, B> {
        JobExecutor { runner: self, name, objects: ObjectSource::New, is_charged: false }
    }
}

/// A panic in a job is a bug, and must end the client as any other panic would.
fn propagate_panic(ended: Result<(), JoinError>) {
    if let Err(error) = ended
        && let Ok(panic) = error.try_into_panic()
    {
        resume_unwind(panic);
    }
}

/// The executor that a job gives to a procedure.
pub struct JobExecutor<'a, B> {
    runner: &'a Runner<B>,
    name: &'static str,
    objects: ObjectSource,
    is_charged: bool,
}

impl<B: Backend> Execute for JobExecutor<'_, B> {
    async fn execute(&self, sequence: &Sequence) -> Observation {
        let options = ExecOptions { objects: self.objects, ..ExecOptions::THOROUGH };
        let run = self.runner.run(self.name, sequence, options).await;
        if self.is_charged {
            self.runner.priorities.charge_job(run.cost);
        }
        run
    }

    async fn execute_in_isolation(&self, sequence: &Sequence) -> Observation {
        let run = self.runner.backend.run_in_isolation(sequence).await;
        self.runner.stats.borrow_mut().record_job(self.name, &run);
        run
    }
}
