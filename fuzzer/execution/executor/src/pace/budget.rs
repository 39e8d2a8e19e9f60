//! How many requests may be sent, and how fast.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::gauges::Gauges;
use super::health::HealthState;
use super::holds::Holds;
use super::latency::{LatencyRule, Votes};
use super::resets::ResetState;
use super::settings::Pace;
use super::time::AtomicDuration;

/// A process cannot wake the tasks of another, so a task that waits for shared state checks it this often.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// After a stop, a request is abandoned if its turn is further away than this.
const GRACE_PERIOD: Duration = Duration::from_millis(250);
/// The brake's interval while no request may be sent.
const NEVER: Duration = Duration::from_nanos(u64::MAX);

/// The request limit and the pacing state of a campaign. All its times count from its creation.
///
/// It contains no pointer and no lock, so clients can share it in shared memory, and any of them may be killed.
pub struct Budget {
    left: AtomicU64,
    is_stopped: AtomicBool,
    /// Whether the service has been shown to throttle with a 503 that names no wait.
    pub(super) throttles_with_503: AtomicBool,
    start: Instant,
    /// The time between requests that `--rate` asks for.
    interval: Duration,
    /// The time between requests that the brake asks for.
    brake_interval: AtomicDuration,
    next_turn: AtomicDuration,
    /// The width of every client's window, or 0 while each client keeps its own.
    pub(super) width: AtomicU32,
    pub(crate) is_governed: bool,
    pub(super) latency_rule: LatencyRule,
    pub(super) votes: Votes,
    pub(super) gauges: Gauges,
    pub(super) health: HealthState,
    pub(crate) holds: Holds,
    pub(crate) resets: ResetState,
}

impl Budget {
    /// `rate` is in requests per second.
    pub fn new(requests: Option<u64>, rate: Option<f64>) -> Self {
        Self {
            left: AtomicU64::new(requests.unwrap_or(u64::MAX / 2)),
            is_stopped: AtomicBool::new(false),
            throttles_with_503: AtomicBool::new(false),
            start: Instant::now(),
            interval: interval(rate),
            brake_interval: AtomicDuration::default(),
            next_turn: AtomicDuration::default(),
            width: AtomicU32::new(0),
            is_governed: false,
            latency_rule: LatencyRule::Off,
            votes: Votes::default(),
            gauges: Gauges::default(),
            health: HealthState::default(),
            holds: Holds::default(),
            resets: ResetState::default(),
        }
    }

    /// Prepares the budget for a [`Governor`](super::Governor). With a health URL, nothing is sent until a check passes.
    pub fn governed(self, pace: &Pace) -> Self {
        let has_probe = pace.health.is_some();
        self.set_brake(has_probe.then_some(0.0));
        Self {
            is_governed: true,
            latency_rule: pace.latency_rule(),
            health: HealthState::new(has_probe),
            ..self
        }
    }

    pub fn left(&self) -> u64 {
        self.left.load(Relaxed)
    }

    /// Ends all long waits. It only stores to an atomic, so a signal handler may call it.
    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    /// From now on, a 503 from an operation that has recently succeeded is treated like a 429.
    pub fn treat_503_as_throttling(&self) {
        self.throttles_with_503.store(true, Relaxed);
    }

    pub(crate) fn now(&self) -> Duration {
        self.start.elapsed()
    }

    /// Limits the requests per second, in addition to `--rate`.
    pub(super) fn set_brake(&self, rate: Option<f64>) {
        let brake = interval(rate);
        if self.brake_interval.replace(brake) != brake {
            // The turns that were reserved at the old rate are cancelled.
            self.next_turn.lower_to(self.now() + self.interval);
        }
    }

    /// Waits for a request's turn. Returns `Some(true)` if it had to wait, and `None` if the turn will never come.
    pub(super) async fn await_turn(&self) -> Option<bool> {
        let mut has_waited = false;
        loop {
            let brake = self.brake_interval.get();
            let interval = brake.max(self.interval);
            if interval.is_zero() {
                return Some(has_waited);
            }
            let now = self.now();
            let turn = if brake == NEVER { NEVER } else { self.next_turn.reserve(now, interval) };
            has_waited |= turn > now;
            self.wait(turn, || self.brake_interval.get() != brake).await?;
            if self.brake_interval.get() == brake {
                self.gauges.queued.add(turn - now);
                return Some(has_waited);
            }
        }
    }

    /// Waits until a time, or until `has_changed` is true. Returns `None` if the campaign ends first.
    pub(super) async fn wait(&self, until: Duration, has_changed: impl Fn() -> bool) -> Option<()> {
        loop {
            let remaining = until.saturating_sub(self.now());
            if remaining.is_zero() || has_changed() {
                return Some(());
            }
            if self.left() == 0 || (self.is_stopped() && remaining > GRACE_PERIOD) {
                return None;
            }
            sleep(remaining.min(POLL_INTERVAL)).await;
        }
    }

    /// Takes one request from the budget. Returns `false` if none is left.
    pub(super) fn take(&self) -> bool {
        self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }

    /// Gives back a request that could not be sent.
    pub(super) fn refund(&self) {
        self.left.fetch_add(1, Relaxed);
    }
}

/// A rate of 0 gives [`NEVER`].
fn interval(rate: Option<f64>) -> Duration {
    rate.map_or(Duration::ZERO, |rate| Duration::from_nanos((1e9 / rate) as u64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Runtime;

    /// Whether a request that waits is sent after `change` has happened.
    fn is_sent_after(budget: &Budget, change: impl FnOnce()) -> bool {
        let both = async { tokio::join!(biased; budget.await_turn(), async { change() }) };
        Runtime::new().unwrap().block_on(both).0.is_some() && budget.take()
    }

    #[test]
    fn a_wait_of_hours_ends_with_a_stop_or_with_the_budget() {
        let budget = Budget::new(None, Some(1e-4));
        assert!(is_sent_after(&budget, || ()));
        assert!(!is_sent_after(&budget, || budget.stop()));

        let budget = Budget::new(Some(2), Some(1e-4));
        assert!(is_sent_after(&budget, || ()));
        assert!(!is_sent_after(&budget, || assert!(budget.take())));
    }

    #[test]
    fn releasing_the_brake_frees_waiting_requests() {
        let budget = Budget::new(None, Some(1000.0));
        budget.set_brake(Some(1e-4));
        assert!(is_sent_after(&budget, || ()));
        assert!(is_sent_after(&budget, || budget.set_brake(None)));
        budget.set_brake(Some(0.0));
        assert!(is_sent_after(&budget, || budget.set_brake(Some(1000.0))));
        budget.set_brake(Some(0.0));
        assert!(!is_sent_after(&budget, || budget.stop()));
    }

    #[test]
    fn turns_that_were_not_used_are_not_saved_up() {
        let (next, second) = (AtomicDuration::default(), Duration::from_secs(1));
        assert_eq!([0, 0, 1, 9, 9].map(|now| next.reserve(now * second, second).as_secs()), [0, 1, 2, 9, 10]);
    }
}
