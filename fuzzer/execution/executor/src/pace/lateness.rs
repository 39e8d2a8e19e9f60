//! Which answers are late, and when so many are that the service is in trouble.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ahash::AHashMap;

/// With no limit given, an answer is late if it takes this long, and this many times as long as its operation can.
const UNUSUAL: (Duration, u32) = (Duration::from_secs(1), 10);

/// What an operation can do is remembered for between one and two of these. So a service that stays slow, whatever
/// we do, sets a new norm, and the campaign goes on.
const MEMORY: Duration = Duration::from_secs(30);

/// A swamped service still refuses bad input at once, so a quick refusal has one vote, and any other answer these.
const VOTES: u64 = 8;
const QUORUM: u64 = 3 * VOTES;

/// Unless a limit is given, most operations must be late, or this many.
const LATE_OPERATIONS: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Lateness {
    Never,
    Unusual,
    Over(Duration),
}

/// One client's memory of each operation's quickest answers: in this stretch of time, and in the last.
#[derive(Default)]
pub struct Norms(AHashMap<(u64, bool), (u64, [Duration; 2])>);

impl Norms {
    pub fn is_unusual(&mut self, operation: u64, is_refusal: bool, took: Duration, now: Duration) -> bool {
        let stretch = now.as_secs() / MEMORY.as_secs();
        let (latest, quickest) = self.0.entry((operation, is_refusal)).or_insert((stretch, [took; 2]));
        *quickest = match stretch - std::mem::replace(latest, stretch) {
            0 => [quickest[0].min(took), quickest[1]],
            1 => [took, quickest[0]],
            _ => [took; 2],
        };
        took > UNUSUAL.0 && took > quickest[0].min(quickest[1]) * UNUSUAL.1
    }
}

/// The votes of all clients since the last verdict.
#[derive(Default)]
pub struct Votes {
    late: AtomicU64,
    timely: AtomicU64,
    /// A bit for each operation: those that were late, and those that have ever answered.
    late_operations: AtomicU64,
    operations: AtomicU64,
}

impl Votes {
    pub fn cast(&self, operation: u64, is_refusal: bool, is_late: bool) {
        let bit = 1 << (operation % 64);
        if self.operations.load(Relaxed) & bit == 0 {
            self.operations.fetch_or(bit, Relaxed);
        }
        if is_late {
            self.late.fetch_add(VOTES, Relaxed);
            self.late_operations.fetch_or(bit, Relaxed);
        } else {
            self.timely.fetch_add(if is_refusal { 1 } else { VOTES }, Relaxed);
        }
    }

    /// Whether the service is late. Nothing while too few have voted.
    pub fn verdict(&self, lateness: Lateness) -> Option<bool> {
        if self.late.load(Relaxed) + self.timely.load(Relaxed) < QUORUM {
            return None;
        }
        let (late, timely) = (self.late.swap(0, Relaxed), self.timely.swap(0, Relaxed));
        let needed = LATE_OPERATIONS.min(self.operations.load(Relaxed).count_ones() / 2 + 1);
        let is_widespread = self.late_operations.swap(0, Relaxed).count_ones() >= needed;
        Some(if lateness == Lateness::Unusual { late > 3 * timely && is_widespread } else { late > timely })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_unusual_only_beside_its_own_operations_recent_ones() {
        let mut norms = Norms::default();
        let mut is_unusual = |operation, millis, seconds| {
            norms.is_unusual(operation, false, Duration::from_millis(millis), Duration::from_secs(seconds))
        };
        assert!(!is_unusual(1, 2, 0) && !is_unusual(1, 900, 1) && is_unusual(1, 1500, 2));
        assert!(!is_unusual(2, 5000, 2) && !is_unusual(2, 5000, 3), "it always hangs");
        assert!(is_unusual(1, 1500, 45) && !is_unusual(1, 1500, 61), "it has stayed slow");
    }

    #[test]
    fn a_few_late_operations_are_no_trouble_and_quick_refusals_hide_none() {
        let votes = Votes::default();
        let verdict = |lateness, late: &[u64], refused| {
            late.iter().for_each(|&operation| votes.cast(operation, false, true));
            (0..refused).for_each(|operation| votes.cast(operation, true, false));
            votes.verdict(lateness)
        };
        assert_eq!(verdict(Lateness::Unusual, &[], 10), None);
        assert_eq!(verdict(Lateness::Unusual, &[], 20), Some(false));
        assert_eq!(verdict(Lateness::Unusual, &[1, 2, 1, 2, 1, 2], 0), Some(false));
        assert_eq!(verdict(Lateness::Unusual, &[1, 2, 3, 1, 2, 3], 12), Some(true));
        assert_eq!(verdict(Lateness::Over(Duration::ZERO), &[1, 1, 1], 12), Some(true));
    }
}
