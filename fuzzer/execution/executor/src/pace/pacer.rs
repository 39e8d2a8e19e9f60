//! One client's part in pacing: it waits for each request's turn, and reports each response to the shared budget.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ahash::AHashMap;
use spanfuzz_agents::TraceWait;
use spanfuzz_ir::StatusClass;
use spanfuzz_ir::http::was_handled;
use spanfuzz_observation::{Exchange, Observation};
use tokio::time::sleep;
use tracing::debug;

use super::budget::{Budget, POLL_INTERVAL};
use super::health::CHECK_TIMEOUT;
use super::holds::Hold;
use super::latency::{Baselines, LatencyRule};
use super::retry;
use super::window::{InFlight, Window};

/// An important run, such as a seed's first, waits this long for a held operation.
const THOROUGH_WAIT: Duration = Duration::from_secs(3);
/// This keeps a client from spinning on steps that it skips.
const MIN_WAIT: Duration = Duration::from_millis(1);
/// A 503 counts as overload if its operation has succeeded within this time. Otherwise the operation may just be
/// down, and a narrower window would not help.
const RECENT_SUCCESS: Duration = Duration::from_secs(10);

pub enum Turn {
    Go,
    /// The service has throttled this operation.
    Skip,
}

pub struct Pacer {
    pub window: Window,
    budget: &'static Budget,
    baselines: RefCell<Baselines>,
    last_success: RefCell<AHashMap<u64, Duration>>,
}

impl Pacer {
    pub fn new(width: u32, budget: &'static Budget) -> Self {
        let window = Window::new(width, budget);
        Self { window, budget, baselines: RefCell::default(), last_success: RefCell::default() }
    }

    /// Gives back a request that had its turn but could not be sent.
    pub fn refund(&self) {
        self.budget.refund();
    }

    /// Waits until a request may be sent, and then takes it from the budget. Returns `None` if the campaign has been
    /// stopped, or has used up its requests.
    pub async fn turn(&self, operation: &str, wait: TraceWait) -> Option<Turn> {
        let budget = self.budget;
        let holds = &budget.holds;
        let current_hold = || holds.get(key(operation), budget.now());
        let is_free = || {
            !holds.was_ever_throttled()
                || (holds.all_held_until() <= budget.now() && current_hold().is_none())
        };
        loop {
            while !is_free() {
                budget.wait(holds.all_held_until(), || false).await?;
                let Some(hold) = current_hold() else { continue };
                // Outside a campaign, as in a replay, every step matters and nothing else waits to be sent.
                let until = if budget.is_governed { deadline(&hold, wait, budget.now()) } else { hold.until };
                budget.wait(until, || false).await?;
                if budget.is_governed && current_hold().is_some() {
                    debug!(operation, "skipped a step, since its operation is held");
                    return Some(Turn::Skip);
                }
            }
            // A hold may begin while the request waits for its turn.
            let has_waited = budget.await_turn().await?;
            if !has_waited || is_free() {
                return budget.take().then_some(Turn::Go);
            }
        }
    }

    /// Records the last exchange of a run.
    pub fn record(&self, run: &Observation, in_flight: InFlight) {
        let Some(exchange @ Exchange { step, took, .. }) = run.exchanges.last() else { return };
        let Budget { gauges, holds, latency_rule, votes, .. } = self.budget;
        let operation = key(&step.operation);
        let status = exchange.status();
        let now = self.budget.now();

        let is_shed = matches!(status, 429 | 503);
        let requested_wait = if is_shed { retry::trusted_wait(exchange, run) } else { None };
        let is_overload = self.is_overload(operation, status, now);
        let is_throttled = status == 429 || (is_overload && self.budget.throttles_with_503.load(Relaxed));
        if !is_throttled && requested_wait.is_none() {
            holds.record_served(operation, now.saturating_sub(*took));
        } else if let Some(wait) = holds.record_throttled(operation, requested_wait, now) {
            let reason =
                if requested_wait.is_some() { "the service asked us to wait" } else { "repeated rejections" };
            debug!(operation = %step.operation, status, ?wait, reason, "held an operation");
        }

        if is_overload || requested_wait.is_some() {
            in_flight.shed();
        } else {
            let occupied = in_flight.end(*took);
            if !exchange.timed_out() {
                gauges.record_response(operation, status, occupied);
            }
        }

        let is_rejection = is_shed || StatusClass::Rejection.contains(status);
        let is_late = match latency_rule {
            LatencyRule::Off => return,
            LatencyRule::Limit(limit) => took > limit,
            LatencyRule::Baseline => self.baselines.borrow_mut().record(operation, is_rejection, *took, now),
        };
        votes.cast(operation, is_rejection, is_late);
    }

    /// Records a status. Returns `true` if it shows that the service is overloaded.
    fn is_overload(&self, operation: u64, status: u16, now: Duration) -> bool {
        let mut last_success = self.last_success.borrow_mut();
        if StatusClass::Success.contains(status) {
            last_success.insert(operation, now);
        }
        status == 429
            || (status == 503
                && last_success.get(&operation).is_some_and(|&then| now < then + RECENT_SUCCESS))
    }

    /// Whether something in a run went wrong while the service was unhealthy. A service fails requests before the next
    /// health check shows it, so this waits for one.
    pub async fn failed_while_unhealthy(&self, run: &Observation, began: Duration) -> bool {
        if !run.exchanges.iter().any(went_wrong) {
            return false;
        }
        let health = &self.budget.health;
        let ended = self.budget.now();
        while !health.was_unhealthy_since(began)
            && !health.is_known_until(ended)
            && self.budget.now() < ended + 2 * CHECK_TIMEOUT
        {
            sleep(POLL_INTERVAL).await;
        }
        health.was_unhealthy_since(began)
    }
}

/// A hash of an operation that is the same in all clients, and is never 0.
fn key(operation: &str) -> u64 {
    ahash::RandomState::with_seeds(1, 2, 3, 4).hash_one(operation).max(1)
}

/// How long a step waits for its held operation before it is skipped. It keeps its slot in the window meanwhile. So a
/// mutant waits only while no other operation is served, and then for as long as the hold has lasted so far.
fn deadline(hold: &Hold, wait: TraceWait, now: Duration) -> Duration {
    if wait == TraceWait::Thorough && !hold.is_repeat && hold.until <= now + THOROUGH_WAIT {
        return hold.until;
    }
    let idle = if hold.others_are_served { Duration::ZERO } else { now.saturating_sub(hold.since) };
    hold.until.min(now + idle.max(MIN_WAIT))
}

fn went_wrong(exchange: &Exchange) -> bool {
    !was_handled(exchange.status())
        || exchange.trace.spans.iter().any(|span| {
            !span.panics.is_empty()
                || !span.handled.is_empty()
                || !span.logs.is_empty()
                || span.calls.iter().any(|call| !was_handled(call.status))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operation_that_is_down_is_not_a_sign_of_overload() {
        let pacer = Pacer::new(1, Box::leak(Box::new(Budget::new(None, None))));
        let responses =
            [(1, 503, 0), (1, 400, 1), (1, 503, 2), (2, 200, 3), (2, 503, 4), (1, 503, 5), (2, 503, 60)];
        let verdicts = responses
            .map(|(operation, status, at)| pacer.is_overload(operation, status, Duration::from_secs(at)));
        assert_eq!(verdicts, [false, false, false, false, true, false, false]);
        assert!(pacer.is_overload(1, 429, Duration::ZERO));
    }
}
