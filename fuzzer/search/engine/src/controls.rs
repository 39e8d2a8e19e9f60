//! The controls: for each operation, a request that is known to succeed. When one fails, the service is down,
//! throttled or logged out, and what other requests show at that time is not their doing.

use ahash::AHashMap;
use spanfuzz_ir::http::was_handled;
use spanfuzz_ir::{Operation, Sequence, is_transient_rejection};
use spanfuzz_observation::{Exchange, Observation};
use spanfuzz_oracle::Fault;
use tokio::time::Instant;

#[derive(Default)]
pub struct Controls(AHashMap<Operation, Known>);

#[derive(Clone)]
pub struct Control {
    pub operation: Operation,
    /// A step of that operation, after the steps that it depends on.
    pub sequence: Sequence,
    /// Whether it had no fault when it succeeded. Some services log an error for every request.
    pub is_clean: bool,
}

struct Known {
    control: Control,
    /// A primed seed can be sent many times, which a mutant may not.
    is_primed: bool,
    /// How often it has failed in a row.
    failures: u32,
    /// When any request of the operation last succeeded.
    last_success: Instant,
}

impl Controls {
    /// Takes the successful steps of a run with these faults. `is_primed` says that it is the run of a primed seed.
    pub fn learn(&mut self, run: &Observation, faults: &[Fault], is_primed: bool) {
        let now = Instant::now();
        for (position, exchange) in run.exchanges.iter().enumerate() {
            if !exchange.succeeded() || exchange.is_borrowed || exchange.request.malformed {
                continue;
            }
            let operation = &exchange.step.operation;
            let is_clean = faults.iter().all(|fault| fault.step != exchange.step.id);
            if let Some(known) = self.0.get_mut(operation) {
                known.last_success = now;
                if (known.is_primed, known.control.is_clean) >= (is_primed, is_clean) {
                    continue;
                }
            }
            let sequence = run.as_sent(&Sequence::default()).slice(position);
            if sequence.steps.iter().all(|step| run.exchange(step.id).is_some_and(Exchange::succeeded)) {
                let control = Control { operation: operation.clone(), sequence, is_clean };
                self.0
                    .insert(operation.clone(), Known { control, is_primed, failures: 0, last_success: now });
            }
        }
    }

    /// Records a run of a control. Returns whether the service handled all its steps.
    pub fn record(&mut self, control: &Control, run: &Observation) -> bool {
        let is_handled = |exchange: &Exchange| {
            was_handled(exchange.status()) && !is_transient_rejection(exchange.status())
        };
        let passes =
            run.exchanges.len() == control.sequence.steps.len() && run.exchanges.iter().all(is_handled);
        if passes && !run.exchanges.iter().all(Exchange::succeeded) {
            // The service is up, but the control has gone stale. The operation's next success replaces it.
            self.0.remove(&control.operation);
        } else if let Some(known) = self.0.get_mut(&control.operation) {
            known.failures = if passes { 0 } else { known.failures + 1 };
        }
        passes
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn of(&self, operation: &Operation) -> Option<&Control> {
        self.0.get(operation).map(|known| &known.control)
    }

    /// The cheapest of the controls that have failed least. So an outage tries all of them in turn.
    pub fn best(&self) -> Option<&Control> {
        let best = self.0.values().min_by_key(|Known { control, is_primed, failures, .. }| {
            let Control { operation, sequence, .. } = control;
            (*failures, !is_primed, !operation.is_read(), sequence.steps.len(), operation.name())
        });
        best.map(|known| &known.control)
    }

    pub fn all(&self) -> impl Iterator<Item = &Control> {
        self.0.values().map(|known| &known.control)
    }

    pub fn has_succeeded_since(&self, operation: &Operation, time: Instant) -> bool {
        self.0.get(operation).is_some_and(|known| known.last_success > time)
    }
}
