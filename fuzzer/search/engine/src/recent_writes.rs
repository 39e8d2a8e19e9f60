//! The last writes that the service accepted. When a read starts to fail, its cause is likely among them.

use std::collections::VecDeque;

use spanfuzz_ir::{Sequence, StepId};
use spanfuzz_mutate::with_related_history;
use spanfuzz_observation::{Exchange, Observation};

const MAX_RUNS: usize = 2048;

/// The limit on the size of all their bodies.
const MAX_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct RecentWrites {
    /// Oldest first.
    runs: VecDeque<Run>,
    bytes: usize,
    /// How many runs have been recorded. It serves as the clock.
    count: u64,
}

struct Run {
    sequence: Sequence,
    /// The steps that were accepted writes.
    steps: Vec<StepId>,
    bytes: usize,
}

impl RecentWrites {
    pub fn now(&self) -> u64 {
        self.count
    }

    pub fn record(&mut self, sequence: Sequence, run: &Observation) {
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

    /// Puts the writes nearest to the time of a failure before the sequence. That includes slightly later ones,
    /// because a write that was in flight beside it is recorded only when its own run ends.
    pub fn prepend_to(&self, sequence: &Sequence, failed_at: u64) -> Sequence {
        let mut runs: Vec<_> = (self.count - self.runs.len() as u64..).zip(&self.runs).collect();
        runs.sort_by_key(|(time, _)| time.abs_diff(failed_at));
        let writes =
            runs.into_iter().map(|(time, run)| (time, run.sequence.with_dependencies(run.steps.clone())));
        with_related_history(writes, sequence)
    }
}
