//! Tracks streaks of denied requests. This module reads no clock and sends nothing.
//!
//! Mutants are denied too, and some operations always are, so only the operations that have succeeded before count.
//! A public operation, such as a health check, goes on succeeding after a session has expired. So only the success
//! of an operation that has also been denied ends a streak.

use std::time::Instant;

use ahash::{AHashMap, AHashSet};
use spanfuzz_ir::Operation;

/// The session is checked when a streak reaches this length, and then whenever the length has doubled.
const FIRST_CHECK: u64 = 16;
const MAX_CHECK_INTERVAL: u64 = 1024;
/// A streak of this length needs no control to confirm it.
const CONCLUSIVE: u64 = 64;

#[derive(Default)]
pub struct Denials {
    /// The operations that have succeeded, and whether each has been denied since.
    has_been_denied: AHashMap<Operation, bool>,
    streak: Streak,
}

#[derive(Default)]
struct Streak {
    length: u64,
    /// When its first request was sent.
    since: Option<Instant>,
    denied: AHashSet<Operation>,
    /// The operations that have succeeded meanwhile.
    unaffected: AHashSet<Operation>,
    /// A 403 may be about one object or value, while the other denials are always about the credentials.
    has_403: bool,
    renewed_at: Option<Instant>,
}

/// Some frameworks respond with 419 when the session behind a CSRF token has expired.
pub fn is_denial(status: u16) -> bool {
    matches!(status, 401 | 403 | 419)
}

impl Denials {
    /// Returns whether the success shows that the credentials are accepted.
    pub fn record_success(&mut self, operation: &Operation) -> bool {
        let has_been_denied = self.has_been_denied.get(operation).copied();
        if has_been_denied.is_none() {
            self.has_been_denied.insert(operation.clone(), false);
        }
        let is_protected = has_been_denied == Some(true);
        if self.streak.length > 0 {
            if is_protected {
                self.end_streak();
            } else {
                self.streak.unaffected.insert(operation.clone());
            }
        }
        is_protected
    }

    /// Returns whether it is time to check the session.
    pub fn record_failure(&mut self, operation: &Operation, status: u16, sent_at: Instant) -> bool {
        let streak = &mut self.streak;
        // A request that was in flight during a renewal had the old credentials.
        if !is_denial(status) || streak.renewed_at.is_some_and(|renewed_at| sent_at < renewed_at) {
            return false;
        }
        let Some(has_been_denied) = self.has_been_denied.get_mut(operation) else { return false };
        *has_been_denied = true;
        streak.length += 1;
        streak.since.get_or_insert(sent_at);
        streak.has_403 |= status == 403;
        streak.denied.insert(operation.clone());
        streak.unaffected.remove(operation);
        streak.length >= FIRST_CHECK
            && (streak.length.is_power_of_two() || streak.length.is_multiple_of(MAX_CHECK_INTERVAL))
    }

    pub fn end_streak(&mut self) {
        self.streak = Streak::default();
    }

    pub fn record_renewal(&mut self, now: Instant) {
        self.streak.renewed_at = Some(now);
    }

    pub fn was_renewed(&self) -> bool {
        self.streak.renewed_at.is_some()
    }

    pub fn is_in_streak(&self, operation: &Operation) -> bool {
        self.streak.denied.contains(operation)
    }

    /// Whether the current streak began before this time, and has had no renewal after it.
    pub fn has_streak_since(&self, time: Instant) -> bool {
        self.streak.since.is_some_and(|since| since <= time) && self.streak.renewed_at < Some(time)
    }

    /// Whether the streak alone shows an expiry. The mutants of one operation may all be denied, as those of a login are.
    pub fn is_conclusive(&self, has_credentials: bool) -> bool {
        let Streak { length, denied, has_403, .. } = &self.streak;
        *length >= CONCLUSIVE
            && (denied.len() > 1 || (has_credentials && !has_403))
            && denied.len() * 2 >= self.has_been_denied.len()
    }

    /// Whether the operations that still succeed are few enough to be the public ones.
    pub fn is_widespread(&self) -> bool {
        self.streak.unaffected.len() <= self.streak.denied.len()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Records `NAME STATUS` pairs this many times over, and returns how many checks they ask for.
    fn record(denials: &mut Denials, responses: &[(&str, u16)], times: usize) -> usize {
        let mut checks = 0;
        for &(name, status) in responses.iter().cycle().take(times * responses.len()) {
            if status == 200 {
                denials.record_success(&name.into());
            } else {
                checks += usize::from(denials.record_failure(&name.into(), status, Instant::now()));
            }
        }
        checks
    }

    fn after_successes() -> Denials {
        let mut denials = Denials::default();
        record(&mut denials, &[("a", 200), ("b", 200), ("health", 200)], 1);
        denials
    }

    #[test]
    fn a_public_operation_and_other_rejections_do_not_hide_an_expiry() {
        for status in [401, 403, 419] {
            let mut denials = after_successes();
            let responses = [("a", status), ("health", 200), ("b", status), ("a", 400)];
            assert_eq!(record(&mut denials, &responses, 32), 3);
            assert!(denials.is_conclusive(false) && denials.is_widespread());
            assert!(denials.record_success(&"b".into()) && !denials.is_conclusive(true));
        }
    }

    #[test]
    fn denied_mutants_and_forbidden_operations_are_no_expiry() {
        let mut denials = after_successes();
        assert_eq!(record(&mut denials, &[("admin", 403)], 500), 0);
        assert_eq!(record(&mut denials, &[("a", 403), ("a", 403), ("b", 401), ("a", 200)], 500), 0);
        record(&mut denials, &[("a", 403), ("b", 400)], 500);
        assert!(!denials.is_conclusive(true));
    }

    #[test]
    fn requests_with_the_old_credentials_do_not_count_against_a_renewal() {
        let mut denials = after_successes();
        assert_eq!(record(&mut denials, &[("a", 401)], 16), 1);
        denials.record_renewal(Instant::now() + Duration::from_secs(3600));
        assert_eq!(record(&mut denials, &[("a", 401), ("b", 401)], 500), 0);
    }
}
