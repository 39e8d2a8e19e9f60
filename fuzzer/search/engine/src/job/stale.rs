//! Sends the seeds again now and then, and retires those that the service has come to reject.

use std::collections::VecDeque;
use std::rc::Rc;

use libafl::corpus::CorpusId;
use spanfuzz_executor::ObjectSource;
use tracing::debug;

use super::runner::Runner;
use crate::backend::Backend;
use crate::event::Event;
use crate::procedure::prime::is_stale;

/// Takes the seeds that once succeeded in turn.
#[derive(Default)]
pub struct StaleSeedChecker {
    /// The next to check comes first.
    seeds: VecDeque<CorpusId>,
}

impl StaleSeedChecker {
    pub fn add(&mut self, seed: CorpusId) {
        self.seeds.push_back(seed);
    }

    pub fn check_next<B: Backend>(&mut self, runner: &Rc<Runner<B>>) {
        let Some(id) = self.seeds.pop_front() else { return };
        let Some(seed) = runner.context.corpus.borrow().sequence(id) else { return };
        self.seeds.push_back(id);
        let job_runner = runner.clone();
        runner.spawn(async move {
            let context = &job_runner.context;
            if is_stale(&job_runner.executor("prime", ObjectSource::New), &seed).await == Some(true)
                && let Some(retired) = context.corpus.borrow_mut().retire(id)
            {
                debug!(entry = id.0, "seed retired: the service now rejects all its steps");
                context.emit(Event::Retired(id, retired));
            }
        });
    }
}
