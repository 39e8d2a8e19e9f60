//! What a service has asked us to leave alone, by 429 or Retry-After. All clients share it. It has no clock.
//!
//! A refusal holds its own operation. Everything is held only when different operations are refused in a row, and
//! then not for long: a limit on one operation, or a mock that answers what the fuzzer told it to, must not stall the
//! rest. Clients may race here, which costs at most a request too many or a hold too many.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::budget::Time;

const LONGEST: Duration = Duration::from_secs(60);
const LONGEST_FOR_ALL: Duration = Duration::from_secs(5);

/// Where no time is named, this many refusals in a row start a hold. One alone may be for the request's size.
const STREAK: u32 = 4;

/// That hold doubles while the refusals go on.
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_DOUBLINGS: u32 = 6;

/// Past this many refused operations, some share a hold.
const OPERATIONS: usize = 512;
const PROBES: usize = 8;

pub struct Holds {
    operations: [Hold; OPERATIONS],
    all_until: Time,
    has_refusals: AtomicBool,
    /// The operation that was last refused, or 0 if another answer has come since.
    last_refused: AtomicU64,
    /// When the latest request left that was not refused.
    last_served: Time,
    /// When the last hold ends.
    until: Time,
}

#[derive(Default)]
struct Hold {
    operation: AtomicU64,
    since: Time,
    until: Time,
    /// Refusals in a row, and holds in a row.
    streak: AtomicU32,
    repeats: AtomicU32,
    /// Whether others were served during its last hold.
    is_alone: AtomicBool,
}

#[derive(Debug, PartialEq)]
pub struct Held {
    pub since: Duration,
    pub until: Duration,
    /// Other operations are being served.
    pub is_alone: bool,
    /// Waiting has not helped before.
    pub is_repeat: bool,
}

impl Default for Holds {
    fn default() -> Self {
        let (all_until, has_refusals, last_refused, last_served, until) = Default::default();
        let operations = std::array::from_fn(|_| Hold::default());
        Self { operations, all_until, has_refusals, last_refused, last_served, until }
    }
}

impl Holds {
    pub fn has_refusals(&self) -> bool {
        self.has_refusals.load(Relaxed)
    }

    pub fn all_until(&self) -> Duration {
        self.all_until.get()
    }

    /// How many operations are held.
    pub fn count(&self, now: Duration) -> usize {
        let holds = if self.until.get() > now { &self.operations[..] } else { &[] };
        holds.iter().filter(|hold| hold.until.get() > now).count()
    }

    pub fn of(&self, operation: u64, now: Duration) -> Option<Held> {
        let hold = self.find(operation).filter(|hold| hold.until.get() > now)?;
        let since = hold.since.get();
        let is_alone = self.last_served.get() > since;
        hold.is_alone.store(is_alone, Relaxed);
        Some(Held { since, until: hold.until.get(), is_alone, is_repeat: hold.repeats.load(Relaxed) > 1 })
    }

    pub fn note_served(&self, operation: u64, sent: Duration) {
        if !self.has_refusals() {
            return;
        }
        self.last_refused.store(0, Relaxed);
        self.last_served.raise(sent);
        if let Some(hold) = self.find(operation) {
            hold.streak.store(0, Relaxed);
            hold.repeats.store(0, Relaxed);
        }
    }

    /// `asked` is the wait that the service named.
    pub fn note_refused(&self, operation: u64, asked: Option<Duration>, now: Duration) {
        self.has_refusals.store(true, Relaxed);
        let hold = self.claim(operation);
        let streak = hold.streak.fetch_add(1, Relaxed).saturating_add(1);
        let is_new = hold.until.get() <= now;
        let backoff = FIRST_BACKOFF * (1 << hold.repeats.load(Relaxed).min(MAX_DOUBLINGS));
        let asked = asked.filter(|asked| !asked.is_zero());
        let Some(wait) = asked.or((is_new && streak >= STREAK).then_some(backoff)) else { return };
        if is_new {
            hold.since.replace(now);
            hold.repeats.fetch_add(1, Relaxed);
        }
        hold.until.raise(now + wait.min(LONGEST));
        self.until.raise(hold.until.get());
        if !hold.is_alone.load(Relaxed)
            && ![0, operation].contains(&self.last_refused.swap(operation, Relaxed))
        {
            self.all_until.raise(now + wait.min(LONGEST_FOR_ALL));
        }
    }

    fn places(&self, operation: u64) -> impl Iterator<Item = &Hold> {
        (0..PROBES).map(move |probe| &self.operations[(operation as usize % OPERATIONS + probe) % OPERATIONS])
    }

    fn find(&self, operation: u64) -> Option<&Hold> {
        for hold in self.places(operation) {
            match hold.operation.load(Relaxed) {
                0 => return None,
                owner if owner == operation => return Some(hold),
                _ => {}
            }
        }
        self.places(operation).next()
    }

    fn claim(&self, operation: u64) -> &Hold {
        let is_ours = |hold: &&Hold| {
            let taken = hold.operation.compare_exchange(0, operation, Relaxed, Relaxed);
            taken.is_ok() || taken == Err(operation)
        };
        self.places(operation).find(is_ours).unwrap_or(&self.operations[operation as usize % OPERATIONS])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn one_operation_is_held_alone_and_for_no_more_than_the_cap() {
        let holds = Holds::default();
        (0..9).for_each(|_| holds.note_refused(1, Some(Duration::MAX), at(1)));
        assert_eq!(holds.of(1, at(2)).map(|held| held.until), Some(at(61)));
        assert_eq!((holds.of(2, at(2)), holds.of(1, at(61)), holds.all_until()), (None, None, at(0)));
        assert_eq!((holds.count(at(2)), holds.count(at(61))), (1, 0));
    }

    #[test]
    fn different_operations_in_a_row_hold_all_until_others_prove_to_be_served() {
        let holds = Holds::default();
        let refuse = |now| [1, 2].map(|operation| holds.note_refused(operation, Some(at(30)), at(now)));
        refuse(1);
        assert_eq!(holds.all_until(), at(6));
        holds.note_served(3, at(7));
        assert!([1, 2].iter().all(|&operation| holds.of(operation, at(8)).unwrap().is_alone));
        refuse(31);
        assert_eq!(holds.all_until(), at(6));
        assert!(holds.of(1, at(32)).unwrap().is_repeat);
    }

    #[test]
    fn with_no_time_named_only_a_streak_holds_and_the_hold_doubles() {
        let holds = Holds::default();
        let refuse = |times, now| {
            (0..times).for_each(|_| holds.note_refused(1, None, at(now)));
            holds.of(1, at(now)).map(|held| (held.until - at(now)).as_millis())
        };
        assert_eq!(refuse(3, 1), None);
        holds.note_served(1, at(1));
        assert_eq!(
            [refuse(3, 2), refuse(9, 3), refuse(1, 4), refuse(1, 5)],
            [None, Some(100), Some(200), Some(400)]
        );
        assert_eq!((1..50).map(|tens| refuse(1, tens * 10)).max(), Some(Some(6400)));
    }

    #[test]
    fn more_operations_than_places_are_all_held() {
        let (holds, mut rng) = (Holds::default(), fastrand::Rng::with_seed(1));
        let operations: Vec<u64> = (0..2 * OPERATIONS).map(|_| rng.u64(1..)).collect();
        operations.iter().for_each(|&operation| holds.note_refused(operation, Some(at(9)), at(1)));
        assert!(operations.iter().all(|&operation| holds.of(operation, at(2)).is_some()));
    }
}
