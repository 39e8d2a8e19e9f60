//! Measures the CPU time of one thread, so that a stalled machine does not make a script exceed its time limit.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Copy)]
pub struct Stopwatch {
    started: Instant,
    used_before: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { started: Instant::now(), used_before: thread_time() }
    }

    /// Checks the wall clock first, because that needs no system call.
    pub fn has_used(&self, limit: Duration) -> bool {
        self.started.elapsed() > limit && thread_time().saturating_sub(self.used_before) > limit
    }
}

fn thread_time() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_counts_and_waiting_does_not() {
        let (now, minute) = (Stopwatch::start(), Duration::from_secs(60));
        let stalled = Stopwatch { started: now.started - 2 * minute, ..now };
        assert!(!stalled.has_used(minute));
        while !now.has_used(Duration::from_millis(1)) {
            assert!(now.started.elapsed() < minute);
        }
    }
}
