//! Remembers the last sequences that were sent, in case one of them kills a service.

use std::cmp::Reverse;
use std::collections::VecDeque;

use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Exchange, Level, Observation};

use crate::pace::MAX_WIDTH;

pub struct Suspects {
    /// The runs that were cut short or lost a connection.
    disturbed: VecDeque<(Sequence, Observation)>,
    /// The runs that ended normally. A service may also die just after it has responded.
    finished: VecDeque<Sequence>,
    limit: usize,
}

impl Suspects {
    pub fn new(window: u32) -> Self {
        Self { disturbed: VecDeque::new(), finished: VecDeque::new(), limit: 2 * window as usize + 8 }
    }

    pub fn record(&mut self, sequence: &Sequence, run: &Observation) {
        if run.exchanges.is_empty() {
            return;
        }
        if run.cut_short || run.exchanges.iter().any(Exchange::was_dropped) {
            // An adaptive window may have grown, and a death disturbs every run in it.
            let limit = (4 * self.limit).max(2 * MAX_WIDTH as usize);
            push_bounded(&mut self.disturbed, (sequence.clone(), run.clone()), limit);
        } else {
            push_bounded(&mut self.finished, sequence.clone(), self.limit);
        }
    }

    /// Returns the likeliest sequence first.
    pub fn take(&mut self) -> Vec<(Sequence, Option<Observation>)> {
        let mut disturbed = Vec::from(std::mem::take(&mut self.disturbed));
        disturbed.sort_by_cached_key(|(_, run)| Reverse(suspicion(run)));
        let disturbed = disturbed.into_iter().map(|(sequence, run)| (sequence, Some(run)));
        disturbed.chain(self.finished.drain(..).rev().map(|sequence| (sequence, None))).collect()
    }
}

/// A panic or a fatal log message is stronger evidence than a dropped connection.
fn suspicion(run: &Observation) -> u8 {
    let mut spans = run.exchanges.iter().flat_map(|exchange| &exchange.trace.spans);
    let is_fatal =
        spans.any(|span| !span.panics.is_empty() || span.logs.iter().any(|log| log.level == Level::Fatal));
    2 * u8::from(is_fatal) + u8::from(run.exchanges.iter().any(Exchange::was_dropped))
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, limit: usize) {
    if queue.len() >= limit {
        queue.pop_front();
    }
    queue.push_back(item);
}
