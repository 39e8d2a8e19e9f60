//! Counts the requests that were sent or withheld, and the statuses of their responses.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use ahash::AHashSet;
use serde::{Deserialize, Serialize};
use spanfuzz_api::UNLISTED;
use spanfuzz_ir::Operation;
use spanfuzz_observation::Observation;
use spanfuzz_safety::Reason;

use crate::redact::Redactor;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub sequences: u64,
    pub requests: u64,
    pub incomplete_traces: u64,
    pub dropped_reports: u64,
    pub withheld: BTreeMap<Reason, u64>,
    /// The requests whose method and path matched no known operation, by status.
    pub unmatched: BTreeMap<u16, u64>,
    pub operations: BTreeMap<Operation, OperationCounts>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OperationCounts {
    /// Status 0 stands for no response.
    pub statuses: BTreeMap<u16, u64>,
    /// An excerpt of the first response that was not a success.
    pub rejection: Option<String>,
}

/// Accumulates [`Counts`] between two calls of `take`.
#[derive(Default)]
pub(crate) struct Counters {
    counts: RefCell<Counts>,
    /// How many of the agents' dropped reports earlier counts have included.
    counted_drops: Cell<u64>,
    /// The operations whose first rejection has been recorded.
    rejected: RefCell<AHashSet<Operation>>,
}

impl Counters {
    pub fn take(&self, total_dropped_reports: u64) -> Counts {
        let dropped_reports = total_dropped_reports - self.counted_drops.replace(total_dropped_reports);
        Counts { dropped_reports, ..self.counts.take() }
    }

    pub fn count_request(&self) {
        self.counts.borrow_mut().requests += 1;
    }

    pub fn count_incomplete_trace(&self) {
        self.counts.borrow_mut().incomplete_traces += 1;
    }

    pub fn count_withheld(&self, operation: &Operation, reason: Reason) {
        let mut counts = self.counts.borrow_mut();
        *counts.withheld.entry(reason).or_default() += 1;
        // This lists an operation that is never sent among those that never succeeded.
        if reason == Reason::ForeignData {
            let operation = counts.operations.entry(operation.clone()).or_default();
            operation.rejection.get_or_insert_with(|| format!("withheld, since {}", reason.why()));
        }
    }

    /// Counts the status of the run's last exchange. `is_matched` says whether it was for a known operation.
    pub fn count_response(&self, run: &Observation, is_matched: bool, redactor: &Redactor) {
        let Some(exchange) = run.exchanges.last() else { return };
        let mut counts = self.counts.borrow_mut();
        counts.sequences += u64::from(run.requests() == 1);
        let name = &exchange.step.operation;
        // The paths that only the service's code names are reported as one operation, if they turn out to exist.
        let is_discovered = exchange.succeeded() && name.name() == UNLISTED;
        if !is_matched && !is_discovered {
            *counts.unmatched.entry(exchange.status()).or_default() += 1;
            return;
        }
        let operation = counts.operations.entry(name.clone()).or_default();
        *operation.statuses.entry(exchange.status()).or_default() += 1;
        if !exchange.succeeded() && self.rejected.borrow_mut().insert(name.clone()) {
            operation.rejection = Some(redactor.excerpt(exchange, run));
        }
    }
}
