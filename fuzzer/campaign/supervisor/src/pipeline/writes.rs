//! The last writes that the service accepted, among which is the cause of a read that starts to fail.

use std::collections::VecDeque;

use spanfuzz_ir::{Sequence, StepId};
use spanfuzz_mutate::after_related;
use spanfuzz_observation::{Exchange, Observation};

const MAX_RUNS: usize = 2048;

/// Of their bodies, as they were sent.
const MAX_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Writes {
    /// Oldest first.
    runs: VecDeque<Run>,
    bytes: usize,
    /// How many there have been, which is the clock here.
    count: u64,
}

struct Run {
    sequence: Sequence,
    /// The steps that were accepted writes.
    steps: Vec<StepId>,
    bytes: usize,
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
        let bytes = run.exchanges.iter().filter_map(|it| it.request.body.as_ref()).map(Vec::len).sum();
        while (self.runs.len() >= MAX_RUNS || self.bytes > MAX_BYTES)
            && let Some(oldest) = self.runs.pop_front()
        {
            self.bytes -= oldest.bytes;
        }
        self.runs.push_back(Run { sequence, steps, bytes });
        self.bytes += bytes;
        self.count += 1;
    }

    /// The sequence, after the writes nearest to the time when it failed. Those that were in flight beside it were
    /// noted a little later.
    pub fn before(&self, sequence: &Sequence, failed: u64) -> Sequence {
        let mut runs: Vec<_> = (self.count - self.runs.len() as u64..).zip(&self.runs).collect();
        runs.sort_by_key(|(time, _)| time.abs_diff(failed));
        let writes = runs.into_iter().map(|(time, run)| (time, run.sequence.with_needs(run.steps.clone())));
        after_related(writes, sequence)
    }
}
