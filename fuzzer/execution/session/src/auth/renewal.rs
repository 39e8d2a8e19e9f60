//! Decides when to log in again. This module reads no clock and sends nothing.
//!
//! A login whose lifetime is known is renewed early, so that no step is sent with expired credentials. A 401 is weaker
//! evidence of expiry, because mutation also causes them, so 401s trigger at most one login per second.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use spanfuzz_ir::Operation;

/// The minimum time between logins that are triggered by 401s or by failed logins.
const PAUSE: Duration = Duration::from_secs(1);

/// The minimum time between logins for 401s from an operation that also rejected the credentials when they were new.
const LONG_PAUSE: Duration = Duration::from_secs(30);

/// A shorter lifetime that a service reports is raised to this.
const SHORTEST_LIFETIME: Duration = Duration::from_millis(300);

/// This many 401s in a row are unlikely to be caused by mutation.
const REJECTION_STREAK: u32 = 16;

/// This many renewals may fail in a row, since a service that is being fuzzed is often down for a moment.
const MAX_FAILURES: u32 = 30;

#[derive(Default)]
pub struct Renewal {
    logins: u64,
    current: Option<CurrentLogin>,
    failures: u32,
    not_before: Option<Instant>,
    /// The ages at which the latest logins were first rejected.
    expiry_ages: Vec<Duration>,
}

struct CurrentLogin {
    since: Instant,
    due: Option<Instant>,
    /// When the login expires, or when it appeared to expire.
    end: Option<Instant>,
    has_expired: bool,
    rejections_in_a_row: u32,
    /// The operations that responded with 401 too early for expiry to be the cause.
    always_rejecting: HashSet<Operation>,
}

impl Renewal {
    /// Returns the number of successful logins, which also identifies the current one.
    pub fn logins(&self) -> u64 {
        self.logins
    }

    pub fn is_due(&self, now: Instant) -> bool {
        self.current.as_ref().is_none_or(|current| {
            current.due.is_some_and(|due| due <= now)
                && self.not_before.is_none_or(|earliest| earliest <= now)
        })
    }

    pub fn is_usable(&self, now: Instant) -> bool {
        self.current.as_ref().is_some_and(|current| current.end.is_none_or(|end| now < end))
    }

    /// Whether the latest failure should end the campaign.
    pub fn should_give_up(&self) -> bool {
        self.current.is_none() || self.failures >= MAX_FAILURES
    }

    pub fn granted(&mut self, since: Instant, lifetime: Option<Duration>) {
        let lifetime =
            lifetime.or_else(|| self.learned_lifetime()).map(|lifetime| lifetime.max(SHORTEST_LIFETIME));
        self.current = Some(CurrentLogin {
            since,
            due: lifetime.and_then(|lifetime| since.checked_add(lifetime - (lifetime / 3).min(LONG_PAUSE))),
            end: lifetime.and_then(|lifetime| since.checked_add(lifetime)),
            has_expired: false,
            rejections_in_a_row: 0,
            always_rejecting: HashSet::new(),
        });
        self.logins += 1;
        self.failures = 0;
        self.not_before = None;
    }

    pub fn failed(&mut self, now: Instant) {
        self.failures += 1;
        self.not_before = Some(now + PAUSE);
    }

    /// Ends the current login, unless that is only a guess and the login is new. Returns whether it has ended.
    pub fn expire(&mut self, is_certain: bool, now: Instant) -> bool {
        let Some(current) = &mut self.current else { return false };
        if !is_certain && now - current.since < PAUSE {
            return false;
        }
        current.due = Some(now);
        current.end = Some(now);
        true
    }

    /// Records the status of a step that carried the credentials of login number `login`.
    pub fn observe(&mut self, login: u64, operation: &Operation, status: u16, now: Instant) {
        let Some(current) = &mut self.current else { return };
        if login != self.logins {
            return;
        }
        // Some frameworks respond with 419 when the session behind a CSRF token has expired.
        if !matches!(status, 401 | 419) {
            current.rejections_in_a_row = 0;
            return;
        }
        current.rejections_in_a_row += 1;
        let age = now - current.since;
        if age < PAUSE {
            current.always_rejecting.insert(operation.clone());
        }
        let suggests_expiry =
            current.rejections_in_a_row >= REJECTION_STREAK || !current.always_rejecting.contains(operation);
        let due = current.since + if suggests_expiry { PAUSE } else { LONG_PAUSE };
        current.due = Some(current.due.map_or(due, |planned| planned.min(due)));
        if suggests_expiry && age >= PAUSE && !current.has_expired {
            current.has_expired = true;
            current.end = Some(now);
            self.expiry_ages.insert(0, age);
            self.expiry_ages.truncate(3);
        }
    }

    /// Infers the lifetime, if the last three logins expired at about the same age.
    fn learned_lifetime(&self) -> Option<Duration> {
        let (&shortest, &longest) = (self.expiry_ages.iter().min()?, self.expiry_ages.iter().max()?);
        (self.expiry_ages.len() == 3 && longest - shortest < shortest / 10)
            .then(|| shortest.max(PAUSE * 3 / 2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Simulates a step every 10 ms for 100 s. Returns the number of logins, and the number of steps with an expired
    /// token.
    fn campaign(
        lifetime_s: u64,
        is_announced: bool,
        mut is_broken_by_mutation: impl FnMut(usize) -> bool,
    ) -> (u64, usize) {
        let lifetime = Duration::from_secs(lifetime_s);
        let operations: [Operation; 3] = ["GET /a".into(), "GET /b".into(), "POST /login".into()];
        let (mut renewal, start) = (Renewal::default(), Instant::now());
        let (mut since, mut expired) = (start, 0);
        for tick in 0..10_000 {
            let now = start + Duration::from_millis(10 * tick as u64);
            if renewal.is_due(now) {
                renewal.granted(now, is_announced.then_some(lifetime));
                since = now;
            }
            let is_expired = now - since >= lifetime;
            expired += usize::from(is_expired);
            let status = if is_expired || is_broken_by_mutation(tick % 3) { 401 } else { 200 };
            renewal.observe(renewal.logins(), &operations[tick % 3], status, now);
        }
        (renewal.logins(), expired)
    }

    #[test]
    fn no_step_uses_a_token_after_its_announced_expiry() {
        assert_eq!(campaign(3, true, |_| false), (50, 0));
    }

    #[test]
    fn an_unannounced_expiry_costs_a_step_until_the_lifetime_is_learned() {
        assert_eq!(campaign(5, false, |_| false).1, 3);
    }

    #[test]
    fn rejections_from_mutation_cause_few_logins_and_hide_no_expiry() {
        let mut rng = fastrand::Rng::with_seed(8);
        assert_eq!(campaign(1000, false, |operation| operation == 2 && rng.bool()), (4, 0));
        assert_eq!(campaign(1000, true, |_| true), (100, 0));
        assert!(campaign(5, false, |operation| operation == 2).1 <= 6);
    }

    #[test]
    fn a_new_login_is_replaced_at_once_only_if_its_expiry_is_certain() {
        let (mut renewal, start) = (Renewal::default(), Instant::now());
        renewal.granted(start, None);
        assert!(!renewal.expire(false, start) && !renewal.is_due(start));
        assert!(renewal.expire(true, start) && renewal.is_due(start) && !renewal.is_usable(start));
    }

    #[test]
    fn a_late_rejection_of_an_old_login_is_ignored() {
        let (mut renewal, start) = (Renewal::default(), Instant::now());
        renewal.granted(start, None);
        renewal.granted(start, None);
        renewal.observe(1, &"GET /a".into(), 401, start + PAUSE * 2);
        assert!(!renewal.is_due(start + LONG_PAUSE * 2));
    }

    #[test]
    fn failed_renewals_are_spaced_out_and_tolerated_for_a_while() {
        let (mut renewal, start) = (Renewal::default(), Instant::now());
        renewal.granted(start, Some(Duration::ZERO));
        for second in 1..=MAX_FAILURES {
            let now = start + PAUSE * second;
            assert!(renewal.is_due(now) && !renewal.should_give_up());
            renewal.failed(now);
            assert!(!renewal.is_due(now + PAUSE / 2));
        }
        assert!(renewal.should_give_up());
    }
}
