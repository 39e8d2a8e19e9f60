//! One client's part in the pace: it waits for each request's turn, and reports each answer.

use std::cell::RefCell;
use std::time::Duration;

use ahash::AHashMap;
use spanfuzz_agents::TraceWait;
use spanfuzz_ir::ProtocolId;
use tokio::time::sleep;

use super::holds::Held;
use super::lateness::Norms;
use super::{Lateness, health, key, retry};
use crate::Budget;
use crate::budget::NAP;
use crate::window::Flight;
use spanfuzz_observation::{Exchange, Observation};

/// A run that matters, such as a seed's first, waits this long for a held operation.
const THOROUGH_WAIT: Duration = Duration::from_secs(3);

/// Keeps a client from spinning on steps that it leaves out.
const LEAST_WAIT: Duration = Duration::from_millis(1);

/// A 503 is taken for load if its operation has succeeded within this time. Otherwise the operation may just be down,
/// and a narrower window would not help.
const LATELY: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub enum Turn {
    Go,
    /// The service wants no more of this operation for now.
    LeaveOut,
    /// The run is over, or out of requests.
    GiveUp,
}

pub struct Pacer {
    budget: &'static Budget,
    norms: RefCell<Norms>,
    /// When each operation last succeeded.
    successes: RefCell<AHashMap<u64, Duration>>,
}

impl Pacer {
    pub fn new(budget: &'static Budget) -> Self {
        Self { budget, norms: RefCell::default(), successes: RefCell::default() }
    }

    /// A request that may go is taken from the budget.
    pub async fn turn(&self, operation: &str, care: TraceWait) -> Turn {
        self.wait(operation, care).await.unwrap_or(Turn::GiveUp)
    }

    async fn wait(&self, operation: &str, care: TraceWait) -> Option<Turn> {
        let (budget, holds) = (self.budget, &self.budget.holds);
        let held = || holds.of(key(operation), budget.now());
        let is_free = || !holds.has_refusals() || (holds.all_until() <= budget.now() && held().is_none());
        loop {
            while !is_free() {
                budget.wait(holds.all_until(), || false).await?;
                let Some(hold) = held() else { continue };
                // Outside a campaign, as in a replay, every step matters and nothing else waits to be sent.
                let until = if budget.is_governed { patience(&hold, care, budget.now()) } else { hold.until };
                budget.wait(until, || false).await?;
                if budget.is_governed && held().is_some() {
                    return Some(Turn::LeaveOut);
                }
            }
            // A hold may begin while the request waits for its turn.
            if !budget.await_turn().await? || is_free() {
                return budget.take().then_some(Turn::Go);
            }
        }
    }

    /// Takes note of a run's last exchange.
    pub fn note(&self, run: &Observation, flight: Flight) {
        let Some(exchange) = run.exchanges.last() else { return };
        let Budget { gauges, holds, lateness, .. } = self.budget;
        let (operation, status, now) = (key(&exchange.step.operation), exchange.status(), self.budget.now());
        let took = exchange.took;

        let is_shed = matches!(status, 429 | 503);
        let asked = exchange.answer.as_ref().ok().filter(|_| is_shed).and_then(retry::asked_wait);
        let is_dictated = || run.exchanges.iter().any(|it| retry::may_dictate(&it.request, status));
        let Exchange { step, request, .. } = exchange;
        let has_strayed =
            || step.protocol == ProtocolId::Http && retry::has_strayed(request, &step.operation);
        let asked = asked.filter(|_| !is_dictated() && !has_strayed());
        if status == 429 || asked.is_some() {
            holds.note_refused(operation, asked, now);
        } else {
            holds.note_served(operation, now.saturating_sub(took));
        }

        if self.is_overload(operation, status, now) || asked.is_some() {
            flight.shed();
        } else {
            let counted = flight.end(took);
            if !exchange.timed_out() {
                gauges.note_answer(operation, status, counted);
            }
        }

        let is_refusal = is_shed || (400..500).contains(&status);
        let is_late = match *lateness {
            Lateness::Never => return,
            Lateness::Over(limit) => took > limit,
            Lateness::Unusual => self.norms.borrow_mut().is_unusual(operation, is_refusal, took, now),
        };
        gauges.votes.cast(operation, is_refusal, is_late);
    }

    /// Takes note of an answer, and says whether it shows that the service is full.
    fn is_overload(&self, operation: u64, status: u16, now: Duration) -> bool {
        let mut successes = self.successes.borrow_mut();
        if (200..300).contains(&status) {
            successes.insert(operation, now);
        }
        status == 429 || (status == 503 && successes.get(&operation).is_some_and(|&then| now < then + LATELY))
    }

    /// Whether a run that began at a time went wrong while the service was unwell. A service fails requests before
    /// the next check sees it, so this waits for one.
    pub async fn was_swamped(&self, run: &Observation, began: Duration) -> bool {
        if !run.exchanges.iter().any(went_wrong) {
            return false;
        }
        let (vigil, ended) = (&self.budget.vigil, self.budget.now());
        while !vigil.was_unwell_since(began)
            && !vigil.knows(ended)
            && self.budget.now() < ended + 2 * health::PATIENCE
        {
            sleep(NAP).await;
        }
        vigil.was_unwell_since(began)
    }
}

/// Until when a step waits for its operation, before it is left out. It keeps its place in the window meanwhile, so a
/// mutant waits only while nothing else is served, and the longer the more that goes on.
fn patience(hold: &Held, care: TraceWait, now: Duration) -> Duration {
    if matches!(care, TraceWait::Thorough) && !hold.is_repeat && hold.until <= now + THOROUGH_WAIT {
        return hold.until;
    }
    let idle = if hold.is_alone { Duration::ZERO } else { now.saturating_sub(hold.since) };
    hold.until.min(now + idle.max(LEAST_WAIT))
}

fn went_wrong(exchange: &Exchange) -> bool {
    !(1..500).contains(&exchange.status())
        || exchange.trace.spans.iter().any(|span| {
            !span.panics.is_empty()
                || !span.logs.is_empty()
                || span.calls.iter().any(|call| !(1..500).contains(&call.status))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operation_that_is_down_is_no_sign_of_load() {
        let pacer = Pacer::new(Box::leak(Box::new(Budget::new(None, None))));
        let answers =
            [(1, 503, 0), (1, 400, 1), (1, 503, 2), (2, 200, 3), (2, 503, 4), (1, 503, 5), (2, 503, 60)];
        let verdicts = answers
            .map(|(operation, status, at)| pacer.is_overload(operation, status, Duration::from_secs(at)));
        assert_eq!(verdicts, [false, false, false, false, true, false, false]);
        assert!(pacer.is_overload(1, 429, Duration::ZERO));
    }
}
