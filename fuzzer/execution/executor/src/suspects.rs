//! The last sequences that were sent, in case a service dies of one.

use std::collections::VecDeque;

use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Exchange, Level, Observation};

use crate::pace::WIDEST;

pub struct Suspects {
    /// Those that were out when something went wrong, with how much speaks against each.
    disturbed: VecDeque<(u8, Sequence, Observation)>,
    /// A service may also die just after it has answered.
    finished: VecDeque<Sequence>,
    limit: usize,
}

impl Suspects {
    pub fn new(window: u32) -> Self {
        Self { disturbed: VecDeque::new(), finished: VecDeque::new(), limit: 2 * window as usize + 8 }
    }

    pub fn note(&mut self, sequence: &Sequence, run: &Observation) {
        let was_dropped = run.exchanges.iter().any(Exchange::was_dropped);
        if run.exchanges.is_empty() {
            return;
        }
        if was_dropped || run.cut_short {
            let mut spans = run.exchanges.iter().flat_map(|exchange| &exchange.trace.spans);
            let has_last_words = spans
                .any(|span| !span.panics.is_empty() || span.logs.iter().any(|log| log.level == Level::Fatal));
            let suspicion = 2 * u8::from(has_last_words) + u8::from(was_dropped);
            // A window that adapts may have grown, and all that was in it is disturbed.
            let limit = (4 * self.limit).max(2 * WIDEST as usize);
            push(&mut self.disturbed, (suspicion, sequence.clone(), run.clone()), limit);
        } else {
            push(&mut self.finished, sequence.clone(), self.limit);
        }
    }

    /// The likeliest first, and with its run if that was disturbed.
    pub fn take(&mut self) -> Vec<(Sequence, Option<Observation>)> {
        let mut disturbed = Vec::from(std::mem::take(&mut self.disturbed));
        disturbed.sort_by_key(|(suspicion, ..)| std::cmp::Reverse(*suspicion));
        let disturbed = disturbed.into_iter().map(|(_, sequence, run)| (sequence, Some(run)));
        disturbed.chain(self.finished.drain(..).rev().map(|sequence| (sequence, None))).collect()
    }
}

fn push<T>(ring: &mut VecDeque<T>, item: T, limit: usize) {
    if ring.len() >= limit {
        ring.pop_front();
    }
    ring.push_back(item);
}
