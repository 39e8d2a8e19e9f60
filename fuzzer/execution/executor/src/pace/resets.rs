//! The state through which all clients pause for the user's reset command.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use super::time::AtomicDuration;

#[derive(Default)]
pub struct ResetState {
    epoch: AtomicU64,
    /// When the last reset began or ended.
    changed_at: AtomicDuration,
    permits: AtomicU32,
}

/// A run holds one while it sends. A reset waits until all have been dropped.
pub struct SendPermit(&'static ResetState);

impl ResetState {
    /// Counts the beginnings and the ends of resets, so it is odd during one.
    pub fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    pub fn last_finished(&self) -> u64 {
        self.epoch() & !1
    }

    /// Returns `true` if a reset is due and the caller must run it. One that has lasted `timeout` is taken over.
    pub fn try_begin(&self, every: Duration, timeout: Duration, now: Duration) -> bool {
        let epoch = self.epoch();
        let (wait, next) = if epoch.is_multiple_of(2) { (every, epoch + 1) } else { (timeout, epoch + 2) };
        if now.saturating_sub(self.changed_at.get()) < wait {
            return false;
        }
        // The time is set first, so that no other client sees the new reset as overdue.
        self.changed_at.replace(now);
        self.epoch.compare_exchange(epoch, next, SeqCst, SeqCst).is_ok()
    }

    pub fn finish(&self, now: Duration) {
        self.changed_at.replace(now);
        self.epoch.fetch_add(1, SeqCst);
    }

    pub fn permit(&'static self) -> SendPermit {
        self.permits.fetch_add(1, SeqCst);
        SendPermit(self)
    }

    pub fn is_drained(&self) -> bool {
        self.permits.load(SeqCst) == 0
    }
}

impl Drop for SendPermit {
    fn drop(&mut self) {
        self.0.permits.fetch_sub(1, SeqCst);
    }
}
