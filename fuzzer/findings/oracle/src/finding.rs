//! Turns a fault into a finding that can be stored and shown, with no secret in it.

use spanfuzz_observation::{
    EdgeTable, FORMAT, Finding, FindingCall, FindingStep, GROUPING, MatchedCode, Observation, ROOT_CALL,
    Trace,
};
use spanfuzz_redact::Redactor;

use crate::Fault;
use crate::fault::hex;
use crate::used_values::used_values;

const MAX_MESSAGE_CHARS: usize = 8000;
const MAX_RESPONSE_CHARS: usize = 4000;

/// This limit also ends a cycle in the call tree, which only a faulty agent would report.
const MAX_CALLS: usize = 100;

impl Fault {
    /// Describes the fault as `run` shows it.
    ///
    /// `default_service` is the name to use if no agent saw the failing service. The caller sets
    /// `reproduced`, `in_seeds` and `found_after`.
    pub fn to_finding(
        &self,
        run: &Observation,
        edges: &EdgeTable,
        default_service: &str,
        redactor: &Redactor,
    ) -> Finding {
        let redactor = redactor.for_run(run);
        let redact = |text: &str| redactor.text(text);
        // Truncating first could leave a part of a secret that `redact` does not recognise.
        let excerpt = |text: &str, limit| redact(text).chars().take(limit).collect();
        let failing = run.exchanges.iter().position(|exchange| exchange.step.id == self.step).unwrap_or(0);
        let steps = run.exchanges.iter().take(failing + 1).enumerate().map(|(position, exchange)| {
            let response = match &exchange.response {
                Ok(response) if position < failing => {
                    let later = &run.exchanges[position + 1..=failing];
                    let used = used_values(exchange.step.id, response, later);
                    redactor.used_values(used).chars().take(MAX_RESPONSE_CHARS).collect()
                }
                Ok(response) => excerpt(&response.body.to_string(), MAX_RESPONSE_CHARS),
                Err(failure) => excerpt(&failure.to_string(), MAX_RESPONSE_CHARS),
            };
            FindingStep {
                protocol: exchange.step.protocol.name().into(),
                operation: exchange.step.operation.to_string(),
                wire: redactor.wire(exchange),
                status: exchange.status(),
                response,
            }
        });
        let mut calls = Vec::new();
        if let Some(exchange) = run.exchanges.get(failing) {
            list_calls(&exchange.trace, edges, ROOT_CALL, &exchange.step.operation, 0, &mut calls);
        }
        for call in &mut calls {
            call.operation = excerpt(&call.operation, MAX_RESPONSE_CHARS);
        }
        Finding {
            format: FORMAT,
            id: hex(self.signature.id),
            fingerprint: hex(self.signature.fingerprint),
            spot: self.signature.spot,
            grouping: GROUPING,
            varying: self.worded.as_ref().map(|worded| worded.varying.clone()).unwrap_or_default(),
            absorbed: self.absorbed(redact),
            cause: self.cause.map(hex).unwrap_or_default(),
            family: hex(self.signature.family),
            kind: self.kind.clone(),
            service: self.service.as_deref().unwrap_or(default_service).into(),
            operation: self.operation.to_string(),
            status: self.status,
            message: excerpt(&self.message, MAX_MESSAGE_CHARS),
            time_limit_ms: self.time_limit.map(|limit| limit.as_millis() as u64),
            error_code: self
                .error_code
                .clone()
                .map(|code| MatchedCode { value: redact(&code.value), ..code }),
            steps: steps.collect(),
            severity: self.severity,
            location: self.location.clone(),
            calls,
            ..Finding::default()
        }
    }
}

/// Appends the spans that a call opened, each followed by its own callees.
fn list_calls(
    trace: &Trace,
    edges: &EdgeTable,
    call: u64,
    operation: &str,
    depth: usize,
    calls: &mut Vec<FindingCall>,
) {
    for span in trace.callees(call) {
        if calls.len() >= MAX_CALLS {
            return;
        }
        let service = edges.name(span.service).to_string();
        calls.push(FindingCall { depth, service, operation: operation.into(), status: span.status });
        for call in &span.calls {
            if trace.callees(call.id).next().is_none() && calls.len() < MAX_CALLS {
                let (operation, status) = (call.operation.clone(), call.status);
                calls.push(FindingCall { depth: depth + 1, service: String::new(), operation, status });
            }
            list_calls(trace, edges, call.id, &call.operation, depth + 1, calls);
        }
    }
}
