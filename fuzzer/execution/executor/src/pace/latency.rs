//! Decides which responses are late, and when so many are late that the service counts as unhealthy.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ahash::AHashMap;

/// Without a limit, a response is late if it takes longer than this, and this many times its operation's baseline.
const MIN_LATE: Duration = Duration::from_secs(1);
const LATE_FACTOR: u32 = 10;
/// A baseline is the fastest response of the current and the previous period. So a service that stays slow whatever
/// we do sets a new baseline, and the campaign continues.
const BASELINE_PERIOD: Duration = Duration::from_secs(30);

/// An overloaded service still rejects bad input at once. So a fast rejection has one vote, and any other response
/// has this many.
const VOTES: u64 = 8;
const QUORUM: u64 = 3 * VOTES;
/// Without a limit, most operations must be late, or at least this many.
const LATE_OPERATIONS: u32 = 3;

/// What makes a response late.
#[derive(Clone, Copy, PartialEq)]
pub enum LatencyRule {
    Off,
    /// It is far slower than its operation has recently been.
    Baseline,
    Limit(Duration),
}

/// One client's baselines, by operation and by whether the response is a rejection.
#[derive(Default)]
pub struct Baselines(AHashMap<(u64, bool), Baseline>);

struct Baseline {
    period: u64,
    fastest: Duration,
    previous_fastest: Duration,
}

impl Baselines {
    /// Records a response. Returns `true` if it is late.
    pub fn record(&mut self, operation: u64, is_rejection: bool, took: Duration, now: Duration) -> bool {
        let period = now.as_secs() / BASELINE_PERIOD.as_secs();
        let new = || Baseline { period, fastest: took, previous_fastest: took };
        let baseline = self.0.entry((operation, is_rejection)).or_insert_with(new);
        match period - baseline.period {
            0 => baseline.fastest = baseline.fastest.min(took),
            1 => *baseline = Baseline { previous_fastest: baseline.fastest, ..new() },
            _ => *baseline = new(),
        }
        took > MIN_LATE && took > baseline.fastest.min(baseline.previous_fastest) * LATE_FACTOR
    }
}

/// The votes of all clients since the last verdict.
#[derive(Default)]
pub struct Votes {
    late: AtomicU64,
    timely: AtomicU64,
    /// One bit for each operation that was late.
    late_operations: AtomicU64,
    /// One bit for each operation that has ever voted.
    operations: AtomicU64,
}

impl Votes {
    pub fn cast(&self, operation: u64, is_rejection: bool, is_late: bool) {
        let bit = 1 << (operation % 64);
        if self.operations.load(Relaxed) & bit == 0 {
            self.operations.fetch_or(bit, Relaxed);
        }
        if is_late {
            self.late.fetch_add(VOTES, Relaxed);
            self.late_operations.fetch_or(bit, Relaxed);
        } else {
            self.timely.fetch_add(if is_rejection { 1 } else { VOTES }, Relaxed);
        }
    }

    /// Returns `Some(true)` if the service is late, and `None` while there are too few votes.
    pub fn verdict(&self, rule: LatencyRule) -> Option<bool> {
        if self.late.load(Relaxed) + self.timely.load(Relaxed) < QUORUM {
            return None;
        }
        let late = self.late.swap(0, Relaxed);
        let timely = self.timely.swap(0, Relaxed);
        let needed = LATE_OPERATIONS.min(self.operations.load(Relaxed).count_ones() / 2 + 1);
        let is_widespread = self.late_operations.swap(0, Relaxed).count_ones() >= needed;
        Some(if rule == LatencyRule::Baseline { late > 3 * timely && is_widespread } else { late > timely })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_is_compared_only_with_recent_ones_of_its_operation() {
        let mut baselines = Baselines::default();
        let mut is_late = |operation, millis, seconds| {
            baselines.record(operation, false, Duration::from_millis(millis), Duration::from_secs(seconds))
        };
        assert!(!is_late(1, 2, 0) && !is_late(1, 900, 1) && is_late(1, 1500, 2));
        assert!(!is_late(2, 5000, 2) && !is_late(2, 5000, 3), "it always hangs");
        assert!(is_late(1, 1500, 45) && !is_late(1, 1500, 61), "it has stayed slow");
    }

    #[test]
    fn a_few_late_operations_are_tolerated_and_fast_rejections_do_not_hide_many() {
        let votes = Votes::default();
        let verdict = |rule, late: &[u64], rejections| {
            for &operation in late {
                votes.cast(operation, false, true);
            }
            for operation in 0..rejections {
                votes.cast(operation, true, false);
            }
            votes.verdict(rule)
        };
        assert_eq!(verdict(LatencyRule::Baseline, &[], 10), None);
        assert_eq!(verdict(LatencyRule::Baseline, &[], 20), Some(false));
        assert_eq!(verdict(LatencyRule::Baseline, &[1, 2, 1, 2, 1, 2], 0), Some(false));
        assert_eq!(verdict(LatencyRule::Baseline, &[1, 2, 3, 1, 2, 3], 12), Some(true));
        assert_eq!(verdict(LatencyRule::Limit(Duration::ZERO), &[1, 1, 1], 12), Some(true));
    }
}
