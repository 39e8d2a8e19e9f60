//! How many requests may be sent, and how fast.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::executor::Resets;
use crate::pace::{Gauges, HealthState, Holds, Lateness, Pace};

/// No process can wake another's tasks, so one that waits looks up this often.
pub(crate) const NAP: Duration = Duration::from_millis(25);

/// After a stop, a request whose turn is further off than this is given up.
const LAST_CALL: Duration = Duration::from_millis(250);

/// As the brake's interval: nothing may go.
const SHUT: Duration = Duration::from_nanos(u64::MAX);

/// It holds no pointer and no lock, so clients can share one in shared memory, and any of them may be killed.
/// Its times count from its making.
pub struct Budget {
    left: AtomicU64,
    is_stopped: AtomicBool,
    start: Instant,
    /// The time between requests that the user asked for, and the one that the brake does.
    interval: Duration,
    brake: Time,
    /// When the next request may go.
    next: Time,
    /// Every client's window, or 0 while each keeps its own.
    pub(crate) width: AtomicU32,
    pub(crate) is_governed: bool,
    pub(crate) lateness: Lateness,
    pub(crate) gauges: Gauges,
    pub(crate) holds: Holds,
    pub(crate) vigil: HealthState,
    pub(crate) resets: Resets,
}

impl Budget {
    /// `rate` is in requests a second.
    pub fn new(requests: Option<u64>, rate: Option<f64>) -> Self {
        Self {
            left: AtomicU64::new(requests.unwrap_or(u64::MAX / 2)),
            is_stopped: AtomicBool::new(false),
            start: Instant::now(),
            interval: rate.map_or(Duration::ZERO, interval),
            brake: Time::default(),
            next: Time::default(),
            width: AtomicU32::new(0),
            is_governed: false,
            lateness: Lateness::Never,
            gauges: Gauges::default(),
            holds: Holds::default(),
            vigil: HealthState::default(),
            resets: Resets::default(),
        }
    }

    /// The same, for a [`Governor`](crate::pace::Governor) to steer. With a health URL, nothing is sent until that
    /// has passed.
    pub fn governed(self, pace: &Pace) -> Self {
        self.set_brake(pace.health.as_ref().map(|_| 0.0));
        Self {
            is_governed: true,
            lateness: pace.lateness(),
            vigil: HealthState::new(pace.health.is_some()),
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

    pub(crate) fn now(&self) -> Duration {
        self.start.elapsed()
    }

    /// Limits the requests a second, beside the user's limit.
    pub(crate) fn set_brake(&self, rate: Option<f64>) {
        let brake = rate.map_or(Duration::ZERO, interval);
        if self.brake.replace(brake) != brake {
            // The turns that were given out are void.
            self.next.lower(self.now() + self.interval);
        }
    }

    /// Waits for a request's turn. Returns whether it had to, or nothing if the turn will never come.
    pub(crate) async fn await_turn(&self) -> Option<bool> {
        let mut has_waited = false;
        loop {
            let brake = self.brake.get();
            let interval = brake.max(self.interval);
            if interval.is_zero() {
                return Some(has_waited);
            }
            let now = self.now();
            let turn = if brake == SHUT { SHUT } else { self.next.book(now, interval) };
            has_waited |= turn > now;
            self.wait(turn, || self.brake.get() != brake).await?;
            if self.brake.get() == brake {
                self.gauges.note_queueing(turn - now);
                return Some(has_waited);
            }
        }
    }

    /// Waits until a time, or until something has changed. Nothing if there is no point in waiting any more.
    pub(crate) async fn wait(&self, until: Duration, has_changed: impl Fn() -> bool) -> Option<()> {
        loop {
            let rest = until.saturating_sub(self.now());
            if rest.is_zero() || has_changed() {
                return Some(());
            }
            if self.left() == 0 || (self.is_stopped() && rest > LAST_CALL) {
                return None;
            }
            sleep(rest.min(NAP)).await;
        }
    }

    pub(crate) fn take(&self) -> bool {
        self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }

    /// For a request that never left.
    pub(crate) fn refund(&self) {
        self.left.fetch_add(1, Relaxed);
    }
}

/// A rate of 0 gives [`SHUT`].
fn interval(rate: f64) -> Duration {
    Duration::from_nanos((1e9 / rate) as u64)
}

/// A time that processes share.
#[derive(Default)]
pub(crate) struct Time(AtomicU64);

impl Time {
    pub fn get(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }

    pub fn replace(&self, time: Duration) -> Duration {
        Duration::from_nanos(self.0.swap(nanos(time), Relaxed))
    }

    pub fn add(&self, time: Duration) {
        self.0.fetch_add(nanos(time), Relaxed);
    }

    pub fn raise(&self, time: Duration) {
        self.0.fetch_max(nanos(time), Relaxed);
    }

    pub fn lower(&self, time: Duration) {
        self.0.fetch_min(nanos(time), Relaxed);
    }

    /// Returns this time, or `now` if that is later, and moves it on.
    fn book(&self, now: Duration, length: Duration) -> Duration {
        let later = |next: u64| Some(next.max(nanos(now)).saturating_add(nanos(length)));
        now.max(Duration::from_nanos(self.0.fetch_update(Relaxed, Relaxed, later).unwrap_or_default()))
    }
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Runtime;

    /// Whether a request that waits is sent, once `change` has happened.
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
    fn a_brake_that_is_released_frees_those_who_wait() {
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
        let (next, second) = (Time::default(), Duration::from_secs(1));
        assert_eq!([0, 0, 1, 9, 9].map(|now| next.book(now * second, second).as_secs()), [0, 1, 2, 9, 10]);
    }
}
