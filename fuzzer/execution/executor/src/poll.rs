//! Waits for work that a service has accepted with 202 and finishes later.
//!
//! After a 202, a step is sent again while its response shows that the work is not done. How long that may take is
//! learned for each operation, so that a step which fails for another reason is not delayed.

use std::cell::RefCell;
use std::time::Duration;

use ahash::AHashMap;
use spanfuzz_api::candidate;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Descend, Mark, Operation, Step, StepId, Value};
use spanfuzz_observation::Exchange;
use tokio::time::Instant;

const FIRST_DELAY: Duration = Duration::from_millis(20);
const MAX_DELAY: Duration = Duration::from_millis(500);
/// If this many waits for an operation's work have timed out and none has succeeded, it is no longer waited for.
const MAX_TIMEOUTS: u32 = 3;
/// Once a wait has succeeded, later ones last up to this many times as long as the longest successful one.
const MARGIN: u32 = 3;

/// What shows that the work is not done.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Symptom {
    /// The new object is not found, or is locked.
    NotReady,
    /// The response lacks a value that a later step needs.
    MissingValue,
    /// The response has no more values than at first. Only exploration waits for that to change.
    Unchanged,
}

#[derive(Clone, Copy, Default)]
struct History {
    longest_success: Option<Duration>,
    timeouts: u32,
}

pub struct Poller {
    max_wait: Duration,
    histories: RefCell<AHashMap<(Operation, Symptom), History>>,
}

/// The last work that the service has accepted from a run.
pub struct PendingWork {
    operation: Operation,
    accepted_at: Instant,
    delay: Duration,
    /// Why the current step has been sent again.
    waiting_for: Option<Symptom>,
    first_value_count: Option<usize>,
}

impl PendingWork {
    pub fn started_by(exchange: &Exchange) -> Option<Self> {
        (exchange.status() == 202).then(|| Self {
            operation: exchange.step.operation.clone(),
            accepted_at: Instant::now(),
            delay: FIRST_DELAY,
            waiting_for: None,
            first_value_count: None,
        })
    }

    fn symptom(&mut self, exchange: &Exchange, later: &[Step], awaits_change: bool) -> Option<Symptom> {
        let response = exchange.response.as_ref().ok()?;
        if matches!(response.status, 404 | 409 | 423) && !exchange.step.objects().is_empty() {
            return Some(Symptom::NotReady);
        }
        if !exchange.succeeded() || !exchange.step.is_read() {
            return None;
        }
        if later.iter().any(|step| lacks_value_for(response, exchange.step.id, step)) {
            return Some(Symptom::MissingValue);
        }
        if awaits_change && later.is_empty() {
            let values = candidate::in_response(response).len();
            return (values <= *self.first_value_count.get_or_insert(values)).then_some(Symptom::Unchanged);
        }
        None
    }
}

/// Whether the response to step `source` lacks a value that a later step refers to.
fn lacks_value_for(response: &Response, source: StepId, later: &Step) -> bool {
    let mut lacks = false;
    later.request.walk(|node, _| {
        if let Value::Marked(marked) = node
            && let Mark::Reference(reference) = &marked.mark
            && reference.step == source
        {
            lacks |= response.follow(&reference.hops).is_none_or(|value| value.bytes().is_empty());
        }
        Descend::Yes
    });
    lacks
}

impl Poller {
    pub fn new(max_wait: Duration) -> Self {
        Self { max_wait, histories: RefCell::default() }
    }

    /// How long to wait before the step of this exchange is sent again, or `None` if its response is final.
    pub fn next_delay(
        &self,
        work: &mut PendingWork,
        exchange: &Exchange,
        later: &[Step],
        awaits_change: bool,
    ) -> Option<Duration> {
        let mut histories = self.histories.borrow_mut();
        let waited = work.accepted_at.elapsed();
        let Some(symptom) = work.symptom(exchange, later, awaits_change) else {
            if let Some(symptom) = work.waiting_for.take()
                && exchange.succeeded()
            {
                let history = histories.entry((work.operation.clone(), symptom)).or_default();
                history.longest_success = history.longest_success.max(Some(waited));
            }
            return None;
        };

        let history = histories.entry((work.operation.clone(), symptom)).or_default();
        let limit = match history.longest_success {
            Some(longest) => self.max_wait.min(longest * MARGIN),
            None if history.timeouts < MAX_TIMEOUTS => self.max_wait,
            None => Duration::ZERO,
        };
        if waited >= limit {
            history.timeouts += u32::from(work.waiting_for.take().is_some());
            return None;
        }
        work.waiting_for = Some(symptom);
        let delay = work.delay;
        work.delay = MAX_DELAY.min(delay * 2);
        Some(delay)
    }
}
