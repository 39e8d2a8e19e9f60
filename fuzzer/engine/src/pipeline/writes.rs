//! The last writes that the service accepted, among which is the cause of a read that starts to fail.

use std::collections::VecDeque;

use spanfuzz_execute::{Exchange, Observation};
use spanfuzz_ir::{Sequence, StepId};
use spanfuzz_mutate::after_related;

const MAX_RUNS: usize = 2048;

#[derive(Default)]
pub struct Writes {
    /// Each with the steps of it that were accepted writes, oldest first.
    runs: VecDeque<(Sequence, Vec<StepId>)>,
    /// How many there have been, which is the clock here.
    count: u64,
}

impl Writes {
    pub fn now(&self) -> u64 {
        self.count
    }

    pub fn note(&mut self, sequence: Sequence, run: &Observation) {
        let wrote = |exchange: &&Exchange| exchange.succeeded() && !exchange.step.is_read();
        let steps: Vec<StepId> =
            run.exchanges.iter().filter(wrote).map(|exchange| exchange.step.id).collect();
        if steps.is_empty() {
            return;
        }
        if self.runs.len() == MAX_RUNS {
            self.runs.pop_front();
        }
        self.runs.push_back((sequence, steps));
        self.count += 1;
    }

    /// The sequence, after the writes nearest to the time when it failed. Those that were in flight beside it were
    /// noted a little later.
    pub fn before(&self, sequence: &Sequence, failed: u64) -> Sequence {
        let mut runs: Vec<_> = (self.count - self.runs.len() as u64..).zip(&self.runs).collect();
        runs.sort_by_key(|(time, _)| time.abs_diff(failed));
        let writes = runs.into_iter().map(|(time, (run, steps))| (time, run.with_needs(steps.clone())));
        after_related(writes, sequence)
    }
}
