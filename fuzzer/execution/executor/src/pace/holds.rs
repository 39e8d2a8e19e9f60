//! Holds back the operations that a service has throttled with 429 or Retry-After. All clients share this state, and
//! it reads no clock.
//!
//! A throttled response holds its own operation. All operations are held only when different ones are throttled in a
//! row, and then only briefly: a limit on one operation, or a mock that returns what the fuzzer told it to, must not
//! stall the rest. Clients may race here, which costs at most one request or one hold too many.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::time::AtomicDuration;

const MAX_HOLD: Duration = Duration::from_secs(60);
const MAX_HOLD_OF_ALL: Duration = Duration::from_secs(5);

/// If the service names no wait, this many 429s in a row start a hold. A single one may be about the request's size.
const MIN_STREAK: u32 = 4;
/// Such a hold doubles for as long as the operation stays throttled.
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_DOUBLINGS: u32 = 6;

/// The holds are a hash table with linear probing. Operations that find no free entry share one.
const TABLE_SIZE: usize = 512;
const MAX_PROBES: usize = 8;

pub struct Holds {
    table: [Entry; TABLE_SIZE],
    all_held_until: AtomicDuration,
    /// When the last hold of any single operation ends.
    any_held_until: AtomicDuration,
    was_ever_throttled: AtomicBool,
    /// The operation that was last throttled, or 0 if a request has been served since.
    last_throttled: AtomicU64,
    /// When the latest request that was served had been sent.
    last_served: AtomicDuration,
}

#[derive(Default)]
struct Entry {
    operation: AtomicU64,
    since: AtomicDuration,
    until: AtomicDuration,
    /// The throttled responses in a row.
    streak: AtomicU32,
    /// The holds in a row.
    repeats: AtomicU32,
    others_were_served: AtomicBool,
}

#[derive(Debug, PartialEq)]
pub struct Hold {
    pub since: Duration,
    pub until: Duration,
    /// Whether other operations have been served during the hold.
    pub others_are_served: bool,
    /// Whether the operation was throttled again right after its last hold.
    pub is_repeat: bool,
}

impl Default for Holds {
    fn default() -> Self {
        Self {
            table: std::array::from_fn(|_| Entry::default()),
            all_held_until: AtomicDuration::default(),
            any_held_until: AtomicDuration::default(),
            was_ever_throttled: false.into(),
            last_throttled: 0.into(),
            last_served: AtomicDuration::default(),
        }
    }
}

impl Holds {
    pub fn was_ever_throttled(&self) -> bool {
        self.was_ever_throttled.load(Relaxed)
    }

    pub fn all_held_until(&self) -> Duration {
        self.all_held_until.get()
    }

    /// How many operations are held.
    pub fn count(&self, now: Duration) -> usize {
        if self.any_held_until.get() <= now {
            return 0;
        }
        self.table.iter().filter(|entry| entry.until.get() > now).count()
    }

    pub fn get(&self, operation: u64, now: Duration) -> Option<Hold> {
        let entry = self.find(operation).filter(|entry| entry.until.get() > now)?;
        let since = entry.since.get();
        let others_are_served = self.last_served.get() > since;
        entry.others_were_served.store(others_are_served, Relaxed);
        Some(Hold {
            since,
            until: entry.until.get(),
            others_are_served,
            is_repeat: entry.repeats.load(Relaxed) > 1,
        })
    }

    pub fn record_served(&self, operation: u64, sent_at: Duration) {
        if !self.was_ever_throttled() {
            return;
        }
        self.last_throttled.store(0, Relaxed);
        self.last_served.raise_to(sent_at);
        if let Some(entry) = self.find(operation) {
            entry.streak.store(0, Relaxed);
            entry.repeats.store(0, Relaxed);
        }
    }

    /// `requested` is the wait that the service named. Returns the length of the operation's hold, if it is held.
    pub fn record_throttled(
        &self,
        operation: u64,
        requested: Option<Duration>,
        now: Duration,
    ) -> Option<Duration> {
        self.was_ever_throttled.store(true, Relaxed);
        let entry = self.find_or_insert(operation);
        let streak = entry.streak.fetch_add(1, Relaxed).saturating_add(1);
        let is_new = entry.until.get() <= now;
        let wait = match requested {
            Some(wait) if !wait.is_zero() => wait.min(MAX_HOLD),
            _ if is_new && streak >= MIN_STREAK => {
                FIRST_BACKOFF * (1 << entry.repeats.load(Relaxed).min(MAX_DOUBLINGS))
            }
            _ => return None,
        };
        if is_new {
            entry.since.replace(now);
            entry.repeats.fetch_add(1, Relaxed);
        }
        entry.until.raise_to(now + wait);
        self.any_held_until.raise_to(entry.until.get());
        if !entry.others_were_served.load(Relaxed) {
            let previous = self.last_throttled.swap(operation, Relaxed);
            if previous != 0 && previous != operation {
                self.all_held_until.raise_to(now + wait.min(MAX_HOLD_OF_ALL));
            }
        }
        Some(wait)
    }

    fn probe(&self, operation: u64) -> impl Iterator<Item = &Entry> {
        (0..MAX_PROBES).map(move |probe| &self.table[(operation as usize % TABLE_SIZE + probe) % TABLE_SIZE])
    }

    fn find(&self, operation: u64) -> Option<&Entry> {
        for entry in self.probe(operation) {
            match entry.operation.load(Relaxed) {
                0 => return None,
                owner if owner == operation => return Some(entry),
                _ => {}
            }
        }
        self.probe(operation).next()
    }

    fn find_or_insert(&self, operation: u64) -> &Entry {
        for entry in self.probe(operation) {
            let claim = entry.operation.compare_exchange(0, operation, Relaxed, Relaxed);
            if claim.is_ok() || claim == Err(operation) {
                return entry;
            }
        }
        &self.table[operation as usize % TABLE_SIZE]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn only_the_throttled_operation_is_held_and_no_longer_than_the_limit() {
        let holds = Holds::default();
        for _ in 0..9 {
            holds.record_throttled(1, Some(Duration::MAX), at(1));
        }
        assert_eq!(holds.get(1, at(2)).map(|hold| hold.until), Some(at(61)));
        assert_eq!((holds.get(2, at(2)), holds.get(1, at(61)), holds.all_held_until()), (None, None, at(0)));
        assert_eq!((holds.count(at(2)), holds.count(at(61))), (1, 0));
    }

    #[test]
    fn different_operations_in_a_row_hold_all_unless_others_are_served() {
        let holds = Holds::default();
        let throttle = |now| [1, 2].map(|operation| holds.record_throttled(operation, Some(at(30)), at(now)));
        throttle(1);
        assert_eq!(holds.all_held_until(), at(6));
        holds.record_served(3, at(7));
        assert!([1, 2].iter().all(|&operation| holds.get(operation, at(8)).unwrap().others_are_served));
        throttle(31);
        assert_eq!(holds.all_held_until(), at(6));
        assert!(holds.get(1, at(32)).unwrap().is_repeat);
    }

    #[test]
    fn without_a_named_wait_a_streak_starts_a_hold_that_doubles() {
        let holds = Holds::default();
        let throttle = |times, now| {
            for _ in 0..times {
                holds.record_throttled(1, None, at(now));
            }
            holds.get(1, at(now)).map(|hold| (hold.until - at(now)).as_millis())
        };
        assert_eq!(throttle(3, 1), None);
        holds.record_served(1, at(1));
        assert_eq!(
            [throttle(3, 2), throttle(9, 3), throttle(1, 4), throttle(1, 5)],
            [None, Some(100), Some(200), Some(400)]
        );
        assert_eq!((1..50).map(|tens| throttle(1, tens * 10)).max(), Some(Some(6400)));
    }

    #[test]
    fn all_operations_are_held_when_the_table_is_full() {
        let (holds, mut rng) = (Holds::default(), fastrand::Rng::with_seed(1));
        let operations: Vec<u64> = (0..2 * TABLE_SIZE).map(|_| rng.u64(1..)).collect();
        for &operation in &operations {
            holds.record_throttled(operation, Some(at(9)), at(1));
        }
        assert!(operations.iter().all(|&operation| holds.get(operation, at(2)).is_some()));
    }
}
