//! Controls: sequences whose last step is known to succeed. If a control fails too, the cause is the state of the
//! system, and not the finding's input.

use std::collections::BTreeMap;

use spanfuzz_executor::{Execute, Executor};
use spanfuzz_ir::http::{succeeded, was_handled};
use spanfuzz_ir::{Operation, Sequence, StatusClass, Step};
use spanfuzz_observation::{Exchange, Finding};
use spanfuzz_store::Saved;

/// An operation has up to this many controls from seeds, and one more from the corpus, since any one may be outdated.
const MAX_FROM_SEEDS: usize = 3;
/// The health of the system is judged by at most this many operations.
const MAX_HEALTH_CHECKS: usize = 3;

#[derive(Default)]
pub struct Controls(BTreeMap<Operation, Vec<Sequence>>);

/// How the system treats the controls of any operation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    /// No control could be sent.
    Unknown,
    /// Each got a 5xx or no response.
    Failing,
    Rejecting,
    Healthy,
}

/// How the system treats the controls of one operation.
pub(super) enum ControlResult {
    Unavailable,
    Failed,
    Passed(Box<Exchange>),
}

impl Controls {
    /// Takes the operations that have succeeded in a campaign from its corpus.
    pub fn add_campaign(&mut self, saved: &Saved) {
        let has_succeeded = |step: &Step| {
            let summary = saved.summary.operations.get(&*step.operation);
            summary.is_some_and(|summary| summary.statuses.keys().any(|&status| succeeded(status)))
        };
        let entries = saved.entries.iter().chain(&saved.outdated).filter(|entry| entry.origin.succeeded);
        let (seeds, mutants): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.origin.is_seed);
        for entry in seeds {
            self.add_seed(&entry.sequence, has_succeeded);
        }
        for entry in mutants {
            self.add(&entry.sequence.steps, MAX_FROM_SEEDS + 1);
        }
    }

    /// Takes the steps that succeeded when they were recorded.
    pub fn add_recorded(&mut self, seeds: &[Sequence]) {
        for seed in seeds {
            self.add_seed(seed, |step| succeeded(step.recorded_status));
        }
    }

    fn add_seed(&mut self, seed: &Sequence, has_succeeded: impl Fn(&Step) -> bool) {
        for (position, step) in seed.steps.iter().enumerate() {
            if has_succeeded(step) {
                self.add(&seed.steps[..=position], MAX_FROM_SEEDS);
            }
        }
    }

    fn add(&mut self, steps: &[Step], limit: usize) {
        let Some(last) = steps.last() else { return };
        let controls = self.0.entry(last.operation.clone()).or_default();
        if controls.len() < limit {
            controls.push(Sequence { steps: steps.to_vec() });
        }
    }

    /// Sends short controls, reads first, until one succeeds. Those of the finding's operation come last, since they may
    /// have its fault too. If a seed is known to have it, they are left out.
    pub(super) async fn health(&self, executor: &Executor, finding: &Finding) -> Health {
        let mut controls: Vec<_> =
            self.0.iter().map(|(operation, controls)| (operation, &controls[0])).collect();
        controls.retain(|(operation, _)| !finding.in_seeds || operation.name() != finding.operation);
        controls.sort_by_key(|(operation, control)| {
            (
                operation.name() == finding.operation,
                !control.steps.iter().all(Step::is_read),
                control.steps.len(),
            )
        });
        let mut health = Health::Unknown;
        for (_, control) in controls.into_iter().take(MAX_HEALTH_CHECKS) {
            for exchange in executor.execute(control).await.exchanges {
                if is_accepted(&exchange, exchange.step.recorded_status) {
                    return Health::Healthy;
                }
                let status = exchange.status();
                health = health.max(if was_handled(status) { Health::Rejecting } else { Health::Failing });
            }
        }
        health
    }

    /// Sends the controls of an operation until one succeeds.
    pub(super) async fn send(&self, executor: &Executor, operation: &Operation) -> ControlResult {
        let mut result = ControlResult::Unavailable;
        for control in self.0.get(operation).into_iter().flatten() {
            let run = executor.execute(control).await;
            match control.steps.last().and_then(|last| run.exchange(last.id)) {
                Some(last) if is_accepted(last, last.step.recorded_status) => {
                    return ControlResult::Passed(Box::new(last.clone()));
                }
                // The guard or the user's patterns left the step out.
                None if !run.cut_short && run.exchanges.iter().all(Exchange::succeeded) => {}
                _ => result = ControlResult::Failed,
            }
        }
        result
    }
}

/// Whether a request that once got the status `then` succeeds now. A redirect in place of a 2xx is no success, since
/// it probably leads to a login page.
pub(super) fn is_accepted(exchange: &Exchange, then: u16) -> bool {
    exchange.succeeded()
        && !(StatusClass::Success.contains(then) && StatusClass::Redirect.contains(exchange.status()))
}
