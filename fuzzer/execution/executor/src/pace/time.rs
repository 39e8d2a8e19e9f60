use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// A duration, or a time since the start of the campaign, that processes can share.
#[derive(Default)]
pub struct AtomicDuration(AtomicU64);

impl AtomicDuration {
    pub fn get(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }

    pub fn replace(&self, time: Duration) -> Duration {
        Duration::from_nanos(self.0.swap(nanos(time), Relaxed))
    }

    pub fn add(&self, time: Duration) {
        self.0.fetch_add(nanos(time), Relaxed);
    }

    pub fn raise_to(&self, time: Duration) {
        self.0.fetch_max(nanos(time), Relaxed);
    }

    pub fn lower_to(&self, time: Duration) {
        self.0.fetch_min(nanos(time), Relaxed);
    }

    /// Reserves a span that starts at the stored time, or at `now` if that is later. Returns its start, and stores its end.
    pub fn reserve(&self, now: Duration, length: Duration) -> Duration {
        let end = |next: u64| Some(next.max(nanos(now)).saturating_add(nanos(length)));
        now.max(Duration::from_nanos(self.0.fetch_update(Relaxed, Relaxed, end).unwrap_or_default()))
    }
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
