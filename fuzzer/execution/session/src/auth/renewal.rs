//! Decides when to log in again. It reads no clock, and sends nothing.
//!
//! A login whose lifetime is known is renewed ahead of time, so that no step meets its expiry. A 401 is weaker
//! evidence, because mutation causes them too: it never brings more than one login a second.

use spanfuzz_ir::Operation;
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// The least time between logins that 401s or failures bring about.
const PAUSE: Duration = Duration::from_secs(1);

/// The same for the 401s of an operation that refused the credentials while they were new.
const LONG_PAUSE: Duration = Duration::from_secs(30);

/// However short a lifetime the service claims.
const SHORTEST_LIFETIME: Duration = Duration::from_millis(300);

/// So many 401s in a row are not the work of mutation.
const STREAK: u32 = 16;

/// Failed renewals in a row that are borne, since a service under fuzzing is often down for a moment.
const PATIENCE: u32 = 30;

#[derive(Default)]
pub struct Renewal {
    logins: u64,
    current: Option<Current>,
    failures: u32,
    not_before: Option<Instant>,
    /// The ages at which the latest logins were first refused.
    deaths: Vec<Duration>,
}

struct Current {
    since: Instant,
    due: Option<Instant>,
    /// When it expires, or when it seemed to.
    end: Option<Instant>,
    has_died: bool,
    refused_in_a_row: u32,
    /// Operations that answered 401 when expiry could not be the reason.
    always_refusing: HashSet<Operation>,
}

impl Renewal {
    /// How many logins have succeeded, which is also the number of the current one.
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
    pub fn is_hopeless(&self) -> bool {
        self.current.is_none() || self.failures >= PATIENCE
    }

    pub fn granted(&mut self, since: Instant, lifetime: Option<Duration>) {
        let lifetime =
            lifetime.or_else(|| self.learned_lifetime()).map(|lifetime| lifetime.max(SHORTEST_LIFETIME));
        self.current = Some(Current {
            since,
            due: lifetime.and_then(|lifetime| since.checked_add(lifetime - (lifetime / 3).min(LONG_PAUSE))),
            end: lifetime.and_then(|lifetime| since.checked_add(lifetime)),
            has_died: false,
            refused_in_a_row: 0,
            always_refusing: HashSet::new(),
        });
        self.logins += 1;
        self.failures = 0;
        self.not_before = None;
    }

    pub fn failed(&mut self, now: Instant) {
        self.failures += 1;
        self.not_before = Some(now + PAUSE);
    }

    /// Takes note of the answer to a step that carried the credentials of this login.
    pub fn observe(&mut self, login: u64, operation: &Operation, status: u16, now: Instant) {
        let Some(current) = self.current.as_mut().filter(|_| login == self.logins) else { return };
        // Some frameworks respond with 419 when the session behind a CSRF token has expired.
        if !matches!(status, 401 | 419) {
            current.refused_in_a_row = 0;
            return;
        }
        current.refused_in_a_row += 1;
        let age = now - current.since;
        if age < PAUSE {
            current.always_refusing.insert(operation.clone());
        }
        let is_telling = current.refused_in_a_row >= STREAK || !current.always_refusing.contains(operation);
        let due = current.since + if is_telling { PAUSE } else { LONG_PAUSE };
        current.due = Some(current.due.map_or(due, |planned| planned.min(due)));
        if is_telling && age >= PAUSE && !current.has_died {
            (current.has_died, current.end) = (true, Some(now));
            self.deaths.insert(0, age);
            self.deaths.truncate(3);
        }
    }

    /// Three logins that died at about one age give away a lifetime that the service does not tell.
    fn learned_lifetime(&self) -> Option<Duration> {
        let (&shortest, &longest) = (self.deaths.iter().min()?, self.deaths.iter().max()?);
        (self.deaths.len() == 3 && longest - shortest < shortest / 10).then(|| shortest.max(PAUSE * 3 / 2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends a step each 10 ms for 100 s. Returns the count of logins, and of steps with an expired token.
    fn campaign(lifetime_s: u64, is_told: bool, mut is_spoiled: impl FnMut(usize) -> bool) -> (u64, usize) {
        let lifetime = Duration::from_secs(lifetime_s);
        let operations: [Operation; 3] = ["GET /a".into(), "GET /b".into(), "POST /login".into()];
        let (mut renewal, start) = (Renewal::default(), Instant::now());
        let (mut since, mut expired) = (start, 0);
        for tick in 0..10_000 {
            let now = start + Duration::from_millis(10 * tick as u64);
            if renewal.is_due(now) {
                renewal.granted(now, is_told.then_some(lifetime));
                since = now;
            }
            let is_expired = now - since >= lifetime;
            expired += usize::from(is_expired);
            let status = if is_expired || is_spoiled(tick % 3) { 401 } else { 200 };
            renewal.observe(renewal.logins(), &operations[tick % 3], status, now);
        }
        (renewal.logins(), expired)
    }

    #[test]
    fn no_step_meets_an_expiry_that_was_announced() {
        assert_eq!(campaign(3, true, |_| false), (50, 0));
    }

    #[test]
    fn an_unannounced_expiry_costs_a_step_until_the_lifetime_is_learned() {
        assert_eq!(campaign(5, false, |_| false).1, 3);
    }

    #[test]
    fn refusals_that_mutation_causes_bring_no_storm_and_hide_no_expiry() {
        let mut rng = fastrand::Rng::with_seed(8);
        assert_eq!(campaign(1000, false, |operation| operation == 2 && rng.bool()), (4, 0));
        assert_eq!(campaign(1000, true, |_| true), (100, 0));
        assert!(campaign(5, false, |operation| operation == 2).1 <= 6);
    }

    #[test]
    fn a_late_refusal_of_an_old_login_is_ignored() {
        let (mut renewal, start) = (Renewal::default(), Instant::now());
        renewal.granted(start, None);
        renewal.granted(start, None);
        renewal.observe(1, &"GET /a".into(), 401, start + PAUSE * 2);
        assert!(!renewal.is_due(start + LONG_PAUSE * 2));
    }

    #[test]
    fn failed_renewals_are_spaced_and_borne_for_a_while() {
        let (mut renewal, start) = (Renewal::default(), Instant::now());
        renewal.granted(start, Some(Duration::ZERO));
        for second in 1..=PATIENCE {
            let now = start + PAUSE * second;
            assert!(renewal.is_due(now) && !renewal.is_hopeless());
            renewal.failed(now);
            assert!(!renewal.is_due(now + PAUSE / 2));
        }
        assert!(renewal.is_hopeless());
    }
}
