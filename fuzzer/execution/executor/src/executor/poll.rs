//! Waits for work that a service has accepted with 202 and finishes later.
//!
//! After a 202, a step is sent again while its response shows that the work is not done. How long that may take is
//! learned for each operation, so that a step which fails for another reason is not held up.

use std::cell::RefCell;
use std::time::Duration;

use ahash::AHashMap;
use spanfuzz_api::candidate;
use spanfuzz_ir::{Descend, Mark, Operation, Step, StepId, Value};
use tokio::time::Instant;

use spanfuzz_observation::Exchange;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// After this many waits that ran out, and none that helped, an operation's work is not waited for any more.
const MAX_FAILURES: u32 = 3;
/// Once waiting has helped, it lasts up to this many times the longest wait that did.
const MARGIN: u32 = 3;

/// What shows that the work is not done.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Sign {
    /// The new object is not found, or is locked.
    NotReady,
    /// The response lacks a value that a later step needs.
    MissingValue,
    /// The response has no more values than at first. Only exploration waits for that.
    Unchanged,
}

#[derive(Clone, Copy, Default)]
struct History {
    longest: Option<Duration>,
    failures: u32,
}

pub(super) struct Polls {
    limit: Duration,
    history: RefCell<AHashMap<(Operation, Sign), History>>,
}

/// Work that one run has started.
pub(super) struct Accepted {
    operation: Operation,
    at: Instant,
    pause: Duration,
    /// Why the current step has been sent again.
    waiting_for: Option<Sign>,
    first_values: Option<usize>,
}

impl Accepted {
    pub fn by(exchange: &Exchange) -> Option<Self> {
        let operation = (exchange.status() == 202).then(|| exchange.step.operation.clone())?;
        Some(Self {
            operation,
            at: Instant::now(),
            pause: FIRST_PAUSE,
            waiting_for: None,
            first_values: None,
        })
    }

    fn sign(&mut self, exchange: &Exchange, later: &[Step], awaits_change: bool) -> Option<Sign> {
        let response = exchange.answer.as_ref().ok()?;
        if matches!(response.status, 404 | 409 | 423) && !exchange.step.objects().is_empty() {
            return Some(Sign::NotReady);
        }
        if !exchange.succeeded() || !exchange.step.is_read() {
            return None;
        }
        if later.iter().any(|step| lacks_value_for(exchange, exchange.step.id, step)) {
            return Some(Sign::MissingValue);
        }
        if awaits_change && later.is_empty() {
            let values = candidate::in_response(response).len();
            return (values <= *self.first_values.get_or_insert(values)).then_some(Sign::Unchanged);
        }
        None
    }
}

fn lacks_value_for(exchange: &Exchange, id: StepId, later: &Step) -> bool {
    let mut lacks = false;
    later.request.walk(|node, _| {
        if let Value::Marked(marked) = node
            && let Mark::Reference(reference) = &marked.mark
            && let Ok(response) = &exchange.answer
        {
            lacks |= reference.step == id
                && response.follow(&reference.hops).is_none_or(|value| value.bytes().is_empty());
        }
        Descend::Yes
    });
    lacks
}

impl Polls {
    /// No wait lasts longer than `limit`.
    pub fn new(limit: Duration) -> Self {
        Self { limit, history: RefCell::default() }
    }

    /// How long to pause before the step of this exchange is sent again, or `None` if its response stands.
    pub fn pause(
        &self,
        work: &mut Accepted,
        exchange: &Exchange,
        later: &[Step],
        awaits_change: bool,
    ) -> Option<Duration> {
        let (histories, waited) = (&mut *self.history.borrow_mut(), work.at.elapsed());
        let Some(sign) = work.sign(exchange, later, awaits_change) else {
            if let Some(sign) = work.waiting_for.take().filter(|_| exchange.succeeded()) {
                let history = histories.entry((work.operation.clone(), sign)).or_default();
                history.longest = history.longest.max(Some(waited));
            }
            return None;
        };

        let history = histories.entry((work.operation.clone(), sign)).or_default();
        let limit = match history.longest {
            Some(longest) => self.limit.min(longest * MARGIN),
            None if history.failures < MAX_FAILURES => self.limit,
            None => Duration::ZERO,
        };
        if waited >= limit {
            history.failures += u32::from(work.waiting_for.take().is_some());
            return None;
        }
        work.waiting_for = Some(sign);
        let pause = work.pause;
        work.pause = LONGEST_PAUSE.min(pause * 2);
        Some(pause)
    }
}
