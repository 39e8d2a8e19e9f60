//! What all clients count of their answers, for the governor to read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::lateness::Votes;
use crate::budget::Time;

/// Answers are counted by kind, which is an operation and a status, so that like is compared with like. Kinds that
/// hash alike share a count.
pub const KINDS: usize = 128;

pub struct Gauges {
    kinds: [(AtomicU64, Time); KINDS],
    shed: AtomicU64,
    queued: Time,
    clogs: AtomicU64,
    pub(super) votes: Votes,
}

/// The gauges at one moment, or their change between two. Times are in seconds.
#[derive(Clone)]
pub struct Tally {
    /// How many answers there were, and the time that they took.
    pub kinds: [(f64, f64); KINDS],
    /// Requests that the service turned away as too many.
    pub shed: f64,
    /// The time that requests waited for their turn.
    pub queued: f64,
    /// Answers that came while hanging requests took up places in a window.
    pub clogs: f64,
}

impl Default for Gauges {
    fn default() -> Self {
        let (shed, queued, clogs, votes) = Default::default();
        Self { kinds: std::array::from_fn(|_| Default::default()), shed, queued, clogs, votes }
    }
}

impl Gauges {
    pub fn note_answer(&self, operation: u64, status: u16, took: Duration) {
        let (count, time) = &self.kinds[operation.wrapping_add(status.into()) as usize % KINDS];
        count.fetch_add(1, Relaxed);
        time.add(took);
    }

    pub fn note_shedding(&self) {
        self.shed.fetch_add(1, Relaxed);
    }

    pub fn note_queueing(&self, time: Duration) {
        self.queued.add(time);
    }

    pub fn note_clog(&self) {
        self.clogs.fetch_add(1, Relaxed);
    }

    pub(super) fn tally(&self) -> Tally {
        let count = |count: &AtomicU64| count.load(Relaxed) as f64;
        Tally {
            kinds: self.kinds.each_ref().map(|(answers, time)| (count(answers), time.get().as_secs_f64())),
            shed: count(&self.shed),
            queued: self.queued.get().as_secs_f64(),
            clogs: count(&self.clogs),
        }
    }
}

impl Tally {
    pub fn since(&self, earlier: &Self) -> Self {
        let kind = |kind: usize| {
            let (now, then) = (self.kinds[kind], earlier.kinds[kind]);
            (now.0 - then.0, now.1 - then.1)
        };
        Self {
            kinds: std::array::from_fn(kind),
            shed: self.shed - earlier.shed,
            queued: self.queued - earlier.queued,
            clogs: self.clogs - earlier.clogs,
        }
    }

    pub fn answers(&self) -> f64 {
        self.kinds.iter().map(|kind| kind.0).sum()
    }

    pub fn time(&self) -> f64 {
        self.kinds.iter().map(|kind| kind.1).sum()
    }

    pub fn shed_share(&self) -> f64 {
        self.shed / (self.shed + self.answers()).max(1.0)
    }
}
