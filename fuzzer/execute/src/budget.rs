//! How many requests may be sent, and how fast.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// It holds no pointer, so clients can share one in shared memory.
pub struct Budget {
    left: AtomicU64,
    start: Instant,
    /// Nanoseconds between requests, or 0.
    interval: u64,
    /// Nanoseconds from `start` to when the next request may go.
    next: AtomicU64,
}

impl Budget {
    /// `rate` is in requests a second.
    pub fn new(requests: Option<u64>, rate: Option<f64>) -> Self {
        Self {
            left: AtomicU64::new(requests.unwrap_or(u64::MAX / 2)),
            start: Instant::now(),
            interval: rate.map_or(0, |rate| (1e9 / rate) as u64),
            next: AtomicU64::new(0),
        }
    }

    pub fn left(&self) -> u64 {
        self.left.load(Relaxed)
    }

    /// Waits for a request's turn, and returns whether it may be sent.
    pub(crate) async fn spend(&self) -> bool {
        if self.interval > 0 && self.left() > 0 {
            let now = self.start.elapsed().as_nanos() as u64;
            let earlier = self
                .next
                .fetch_update(Relaxed, Relaxed, |next| Some(next.max(now).saturating_add(self.interval)));
            sleep_until(self.start + Duration::from_nanos(earlier.unwrap_or(now))).await;
        }
        self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }

    /// For a request that never left.
    pub(crate) fn refund(&self) {
        self.left.fetch_add(1, Relaxed);
    }
}
