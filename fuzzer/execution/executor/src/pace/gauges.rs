//! Counters that all clients add their responses to, and that the governor reads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::time::AtomicDuration;

/// Responses are counted in buckets by a hash of their operation and status, so that like is compared with like.
pub const BUCKETS: usize = 128;

pub struct Gauges {
    /// The number of responses in each bucket, and the total time that they took.
    buckets: [(AtomicU64, AtomicDuration); BUCKETS],
    /// The requests that the service rejected because of load.
    pub shed: AtomicU64,
    /// The total time that requests waited for their turn.
    pub queued: AtomicDuration,
    /// The responses that came while a window had more stragglers than extra slots.
    pub clogged: AtomicU64,
}

/// The gauges at one moment, or their change between two moments. Times are in seconds.
#[derive(Clone)]
pub struct Snapshot {
    pub buckets: [Bucket; BUCKETS],
    pub shed: f64,
    pub queued: f64,
    pub clogged: f64,
}

#[derive(Clone, Copy)]
pub struct Bucket {
    pub responses: f64,
    pub time: f64,
}

impl Default for Gauges {
    fn default() -> Self {
        let buckets = std::array::from_fn(|_| Default::default());
        Self { buckets, shed: 0.into(), queued: AtomicDuration::default(), clogged: 0.into() }
    }
}

impl Gauges {
    pub fn record_response(&self, operation: u64, status: u16, took: Duration) {
        let (responses, time) = &self.buckets[operation.wrapping_add(status.into()) as usize % BUCKETS];
        responses.fetch_add(1, Relaxed);
        time.add(took);
    }

    pub fn snapshot(&self) -> Snapshot {
        let load = |count: &AtomicU64| count.load(Relaxed) as f64;
        let buckets = self.buckets.each_ref();
        Snapshot {
            buckets: buckets
                .map(|(count, time)| Bucket { responses: load(count), time: time.get().as_secs_f64() }),
            shed: load(&self.shed),
            queued: self.queued.get().as_secs_f64(),
            clogged: load(&self.clogged),
        }
    }
}

impl Snapshot {
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            buckets: std::array::from_fn(|index| Bucket {
                responses: self.buckets[index].responses - earlier.buckets[index].responses,
                time: self.buckets[index].time - earlier.buckets[index].time,
            }),
            shed: self.shed - earlier.shed,
            queued: self.queued - earlier.queued,
            clogged: self.clogged - earlier.clogged,
        }
    }

    pub fn responses(&self) -> f64 {
        self.buckets.iter().map(|bucket| bucket.responses).sum()
    }

    pub fn time(&self) -> f64 {
        self.buckets.iter().map(|bucket| bucket.time).sum()
    }

    pub fn shed_share(&self) -> f64 {
        self.shed / (self.shed + self.responses()).max(1.0)
    }
}
