//! Counts the requests that were sent or withheld, and the statuses of their responses.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ahash::AHashSet;
use serde::{Deserialize, Serialize};
use spanfuzz_api::UNLISTED;
use spanfuzz_ir::Operation;
use spanfuzz_observation::{Observation, Trace};
use spanfuzz_safety::Reason;

use crate::redact::Redactor;

/// The agents count as silent once this many traces in a row are incomplete, over at least this time.
const SILENT_TRACES: u64 = 4;
const SILENT_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub sequences: u64,
    pub requests: u64,
    pub incomplete_traces: u64,
    /// The requests on which an agent has reported.
    pub traced: u64,
    /// Whether the agents have stopped sending the reports that their services promise.
    pub are_agents_silent: bool,
    pub dropped_reports: u64,
    pub withheld: BTreeMap<Reason, u64>,
    /// Why the first step of each operation was withheld.
    pub withheld_operations: BTreeMap<Operation, Reason>,
    /// The requests whose method and path matched no known operation, by status.
    pub unmatched: BTreeMap<u16, u64>,
    pub operations: BTreeMap<Operation, OperationCounts>,
    /// Corrections to these counts or to earlier ones.
    pub miscounted: Vec<Miscounted>,
    /// Whether the service has stopped accepting the credentials, and no new login has helped.
    pub is_locked_out: bool,
    /// The error, if a target has turned out to speak another protocol.
    pub wrong_protocol: Option<String>,
}

/// Redirects that were counted under their own status, before their destination was known to be a login page.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Miscounted {
    pub operation: Operation,
    pub status: u16,
    pub requests: u64,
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
    silence: Cell<Option<Silence>>,
}

/// The incomplete traces since the last complete one.
#[derive(Clone, Copy)]
struct Silence {
    traces: u64,
    first: Instant,
    last: Instant,
}

impl Counters {
    pub fn take(&self, total_dropped_reports: u64) -> Counts {
        let dropped_reports = total_dropped_reports - self.counted_drops.replace(total_dropped_reports);
        let are_agents_silent = self
            .silence
            .get()
            .is_some_and(|it| it.traces >= SILENT_TRACES && it.last - it.first >= SILENT_TIME);
        Counts { dropped_reports, are_agents_silent, ..self.counts.take() }
    }

    pub fn correct(&self, miscounted: Miscounted) {
        self.counts.borrow_mut().miscounted.push(miscounted);
    }

    pub fn report_wrong_protocol(&self, error: String) {
        self.counts.borrow_mut().wrong_protocol = Some(error);
    }

    pub fn count_request(&self) {
        self.counts.borrow_mut().requests += 1;
    }

    pub fn count_trace(&self, trace: &Trace) {
        let mut counts = self.counts.borrow_mut();
        counts.traced += u64::from(!trace.spans.is_empty());
        if !trace.is_complete() {
            counts.incomplete_traces += 1;
            let now = Instant::now();
            let earlier = self.silence.get().unwrap_or(Silence { traces: 0, first: now, last: now });
            self.silence.set(Some(Silence { traces: earlier.traces + 1, last: now, ..earlier }));
        } else if !trace.spans.is_empty() {
            self.silence.set(None);
        }
    }

    pub fn count_withheld(&self, operation: &Operation, reason: Reason) {
        let mut counts = self.counts.borrow_mut();
        *counts.withheld.entry(reason).or_default() += 1;
        counts.withheld_operations.entry(operation.clone()).or_insert(reason);
        // This lists an operation that is never sent among those that never succeeded.
        if reason.name() == Reason::ForeignData.name() {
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
