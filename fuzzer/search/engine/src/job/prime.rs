//! Primes the user's seeds and offers them to the corpus, and retires those that the service has come to reject.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use libafl::corpus::CorpusId;
use spanfuzz_executor::ObjectSource;
use spanfuzz_ir::http::was_handled;
use spanfuzz_ir::{Operation, Sequence, Step};
use spanfuzz_observation::{Exchange, Origin};
use tokio::time::Instant;
use tracing::debug;

use super::evaluate::{check_unmutated, offer};
use super::runner::Runner;
use crate::backend::Backend;
use crate::event::Event;
use crate::priority::CONCURRENT_SEEDS;
use crate::procedure::bind::confirm_bindings;
use crate::procedure::prime::{Primed, is_stale, prime};
use crate::procedure::stable::{Stable, run_complete};

/// While nothing has succeeded yet, a seed that times out is tried again for this long. The service may be starting.
const WARM_UP_TIMEOUT: Duration = Duration::from_secs(30);

/// A seed with steps that the service failed on is primed at most this many more times.
const MAX_REPEATS: u8 = 2;

#[derive(Default)]
pub struct SeedQueue {
    waiting: RefCell<VecDeque<Seed>>,
    running: Cell<usize>,
    /// The seeds of which no step succeeded. They are offered after all others.
    failed: RefCell<Vec<Stable>>,
    disturbed: RefCell<Vec<Disturbed>>,
    /// The number of controls and recoveries when those were last looked at.
    checked_at: Cell<usize>,
}

struct Seed {
    sequence: Sequence,
    first_tried: Option<Instant>,
    repeats: u8,
}

/// A seed that may have been primed during an outage. It is primed again when the service has recovered from one, or
/// when one of the `operations` that failed first succeeds.
struct Disturbed {
    seed: Seed,
    recoveries: usize,
    operations: Vec<Operation>,
}

impl SeedQueue {
    pub fn add(&self, sequence: Sequence) {
        self.waiting.borrow_mut().push_back(Seed { sequence, first_tried: None, repeats: 0 });
    }

    pub fn is_busy(&self) -> bool {
        self.running.get() > 0 || !self.waiting.borrow().is_empty()
    }

    /// Takes a request that kills the service out of the seeds that wait.
    pub fn remove_request(&self, fatal: &Step) {
        let (mut waiting, mut disturbed) = (self.waiting.borrow_mut(), self.disturbed.borrow_mut());
        for seed in waiting.iter_mut().chain(disturbed.iter_mut().map(|disturbed| &mut disturbed.seed)) {
            seed.sequence.steps.retain(|step| step.request != fatal.request);
        }
    }

    pub fn start_jobs<B: Backend>(self: &Rc<Self>, runner: &Rc<Runner<B>>) {
        self.requeue_disturbed(runner);
        while self.running.get() < CONCURRENT_SEEDS
            && let Some(seed) = self.waiting.borrow_mut().pop_front()
        {
            self.running.update(|count| count + 1);
            runner.spawn(self.clone().prime_seed(runner.clone(), seed));
        }
    }

    fn requeue_disturbed<B: Backend>(&self, runner: &Runner<B>) {
        let (controls, recoveries) = (runner.controls.borrow(), runner.health.borrow().recoveries);
        if self.checked_at.replace(controls.count() + recoveries) == controls.count() + recoveries {
            return;
        }
        let is_due = |it: &mut Disturbed| {
            it.recoveries != recoveries
                || it.operations.iter().any(|operation| controls.of(operation).is_some())
        };
        self.waiting
            .borrow_mut()
            .extend(self.disturbed.borrow_mut().extract_if(.., is_due).map(|it| it.seed));
    }

    async fn prime_seed<B: Backend>(self: Rc<Self>, runner: Rc<Runner<B>>, mut seed: Seed) {
        let recoveries = runner.health.borrow().recoveries;
        let mut untested: Vec<Operation> =
            seed.sequence.steps.iter().map(|step| step.operation.clone()).collect();
        untested.retain(|operation| runner.controls.borrow().of(operation).is_none());
        match self.try_to_prime(&runner, &mut seed).await {
            Some(mut failed) if !failed.is_empty() && seed.repeats < MAX_REPEATS => {
                seed.repeats += 1;
                failed.retain(|operation| untested.contains(operation));
                self.disturbed.borrow_mut().push(Disturbed { seed, recoveries, operations: failed });
                self.checked_at.set(usize::MAX);
            }
            Some(_) => {}
            None => self.waiting.borrow_mut().push_back(seed),
        }
        self.running.update(|count| count - 1);
        if !self.is_busy() {
            self.offer_failed(&runner);
        }
    }

    /// Returns the operations that the service failed on, or `None` if the seed must be tried again.
    async fn try_to_prime<B: Backend>(
        &self,
        runner: &Rc<Runner<B>>,
        seed: &mut Seed,
    ) -> Option<Vec<Operation>> {
        let executor = runner.executor("prime", ObjectSource::New);
        let first_tried = *seed.first_tried.get_or_insert_with(Instant::now);
        let first_run = run_complete(&executor, &seed.sequence).await?;
        let has_timeout = first_run.exchanges.iter().any(Exchange::timed_out);
        if has_timeout {
            // Priming such a seed takes long, and the run may end first.
            check_unmutated(runner, seed.sequence.clone(), &first_run, true);
            if runner.controls.borrow().count() == 0 && first_tried.elapsed() < WARM_UP_TIMEOUT {
                return None;
            }
        }

        let primed = prime(&executor, &seed.sequence, &first_run).await?;
        confirm_bindings(&executor, &runner.context, runner.backend.model(), &primed).await;
        let failed = failed_operations(&primed);
        if primed.succeeded {
            offer(runner, &primed.stable, Origin { is_seed: true, succeeded: true });
        } else {
            self.failed.borrow_mut().push(primed.stable);
        }
        if !has_timeout {
            check_unmutated(runner, seed.sequence.clone(), &first_run, true);
        }
        Some(failed)
    }

    /// A seed that only fails is useful if it is the only way to an operation, because a mutation may repair it.
    fn offer_failed<B: Backend>(&self, runner: &Runner<B>) {
        while let Some(failed) = self.failed.borrow_mut().pop() {
            let is_missing = |step: &Step| !runner.context.corpus.borrow().has_operation(&step.operation);
            if failed.sequence.steps.iter().any(is_missing) {
                offer(runner, &failed, Origin { is_seed: true, succeeded: false });
            }
        }
    }
}

/// The operations of the steps that still fail once the seed is primed, or that priming has dropped.
fn failed_operations(Primed { stable, first_run, .. }: &Primed) -> Vec<Operation> {
    let dropped = first_run
        .exchanges
        .iter()
        .filter(|it| stable.sequence.steps.iter().all(|step| step.id != it.step.id));
    let failing = stable.last_run.exchanges.iter().filter(|it| !was_handled(it.status()));
    dropped.chain(failing).map(|exchange| exchange.step.operation.clone()).collect()
}

pub async fn retire_if_stale<B: Backend>(runner: Rc<Runner<B>>, id: CorpusId, seed: Sequence) {
    if is_stale(&runner.executor("prime", ObjectSource::New), &seed).await == Some(true)
        && let Some(retired) = runner.context.corpus.borrow_mut().retire(id)
    {
        debug!(entry = id.0, "seed retired: the service now rejects all its steps");
        runner.context.emit(Event::Retired(id, retired));
    }
}
