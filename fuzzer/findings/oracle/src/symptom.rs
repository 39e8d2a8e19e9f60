//! What an oracle reports.

use std::time::Duration;

use spanfuzz_ir::{Operation, StepId};
use spanfuzz_observation::{Exchange, FindingKind, MatchedCode, ROOT_CALL, ServiceId, Severity};

use crate::site::Site;

/// Something wrong that an oracle saw in one run. Symptoms with the same kind and site are one fault.
#[derive(Clone, Debug)]
pub struct Symptom {
    pub kind: FindingKind,
    pub severity: Severity,
    /// The last step that is needed to show it.
    pub step: StepId,
    /// The operation that is to blame.
    pub operation: Operation,
    /// The service that is to blame, if it has an agent.
    pub service: Option<ServiceId>,
    /// The status that the failing service returned, or 0.
    pub status: u16,
    pub site: Site,
    /// The evidence. Its first line is the headline in reports. Secrets are redacted later.
    pub message: String,
    /// The limit that a hang or a slow response exceeded.
    pub time_limit: Option<Duration>,
    /// The value that an `[[error-codes]]` rule matched.
    pub error_code: Option<MatchedCode>,
    /// Whether concurrent requests alone could cause it, so that it must be confirmed in isolation.
    pub needs_isolation: bool,
}

impl Symptom {
    /// Blames an exchange. Its site is the operation, so there is one finding for each kind and operation.
    pub fn new(
        kind: impl Into<FindingKind>,
        severity: Severity,
        exchange: &Exchange,
        message: impl Into<String>,
    ) -> Self {
        Self::at(Site::of_operation(exchange).in_any_service(), kind, severity, exchange, message)
    }

    /// Like [`new`](Self::new), with one finding for each kind and site.
    pub fn at(
        site: Site,
        kind: impl Into<FindingKind>,
        severity: Severity,
        exchange: &Exchange,
        message: impl Into<String>,
    ) -> Self {
        Self {
            kind: kind.into(),
            severity,
            step: exchange.step.id,
            operation: exchange.step.operation.clone(),
            service: exchange.trace.callees(ROOT_CALL).next().map(|span| span.service),
            status: exchange.status(),
            site,
            message: message.into(),
            time_limit: None,
            error_code: None,
            needs_isolation: false,
        }
    }
}
