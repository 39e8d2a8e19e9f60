//! Primes the user's seeds and offers them to the corpus, and retires those that the service has come to reject.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use libafl::corpus::CorpusId;
use spanfuzz_executor::ObjectSource;
use spanfuzz_ir::{Sequence, Step};
use spanfuzz_observation::Origin;
use tracing::debug;

use super::evaluate::{check_unmutated, offer};
use super::runner::Runner;
use crate::backend::Backend;
use crate::event::Event;
use crate::priority::CONCURRENT_SEEDS;
use crate::procedure::bind::confirm_bindings;
use crate::procedure::prime::{is_stale, prime};
use crate::procedure::stable::Stable;

#[derive(Default)]
pub struct SeedQueue {
    waiting: RefCell<VecDeque<Sequence>>,
    running: Cell<usize>,
    /// The seeds of which no step succeeded. They are offered after all others.
    failed: RefCell<Vec<Stable>>,
}

impl SeedQueue {
    pub fn add(&self, seed: Sequence) {
        self.waiting.borrow_mut().push_back(seed);
    }

    pub fn is_busy(&self) -> bool {
        self.running.get() > 0 || !self.waiting.borrow().is_empty()
    }

    /// Takes a request that kills the service out of the seeds that wait.
    pub fn remove_request(&self, fatal: &Step) {
        for seed in &mut *self.waiting.borrow_mut() {
            seed.steps.retain(|step| step.request != fatal.request);
        }
    }

    pub fn start_jobs<B: Backend>(self: &Rc<Self>, runner: &Rc<Runner<B>>) {
        while self.running.get() < CONCURRENT_SEEDS
            && let Some(seed) = self.waiting.borrow_mut().pop_front()
        {
            self.running.update(|count| count + 1);
            runner.spawn(self.clone().prime_seed(runner.clone(), seed));
        }
    }

    async fn prime_seed<B: Backend>(self: Rc<Self>, runner: Rc<Runner<B>>, seed: Sequence) {
        let executor = runner.executor("prime", ObjectSource::New);
        if let Some(primed) = prime(&executor, &seed).await {
            confirm_bindings(&executor, &runner.context, runner.backend.model(), &primed).await;
            if primed.succeeded {
                offer(&runner, &primed.stable, Origin { is_seed: true, succeeded: true });
            } else {
                self.failed.borrow_mut().push(primed.stable);
            }
            check_unmutated(&runner, seed, &primed.first_run, true);
        } else {
            self.waiting.borrow_mut().push_front(seed);
        }
        self.running.update(|count| count - 1);
        if !self.is_busy() {
            self.offer_failed(&runner);
        }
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

pub async fn retire_if_stale<B: Backend>(runner: Rc<Runner<B>>, id: CorpusId, seed: Sequence) {
    if is_stale(&runner.executor("prime", ObjectSource::New), &seed).await == Some(true)
        && let Some(retired) = runner.context.corpus.borrow_mut().retire(id)
    {
        debug!(entry = id.0, "seed retired: the service now rejects all its steps");
        runner.context.emit(Event::Retired(id, retired));
    }
}
