//! Writes a fault up for a person, with no credential in it.

use spanfuzz_executor::Executor;
use spanfuzz_observation::{
    EdgeTable, Exchange, FORMAT, Finding, FindingCall, FindingStep, Location, Observation, ROOT_CALL, Spot,
    Trace,
};
use spanfuzz_oracle::Fault;

const MAX_MESSAGE: usize = 8000;
const MAX_ANSWER: usize = 4000;
const MAX_CALLS: usize = 100;

pub fn describe(system: &Executor, target: &str, fault: &Fault, run: &Observation) -> Finding {
    let redacted = |text: &str, limit| system.redact(text, run).chars().take(limit).collect();
    let failing =
        run.exchanges.iter().position(|exchange| exchange.step.id == fault.step).unwrap_or_default();
    let steps = run.exchanges.iter().take(failing + 1).map(|exchange| FindingStep {
        protocol: exchange.step.protocol.name().into(),
        operation: exchange.step.operation.to_string(),
        wire: redacted(&exchange.request.wire_for(exchange.step.protocol), usize::MAX),
        status: exchange.status(),
        answer: redacted(
            &exchange.answer.as_ref().map_or_else(ToString::to_string, |answer| answer.body.to_string()),
            MAX_ANSWER,
        ),
    });
    let mut calls = Vec::new();
    if let Some(Exchange { trace, step, .. }) = run.exchanges.get(failing) {
        list_calls(trace, &system.agents().edges().borrow(), (ROOT_CALL, &step.operation), 0, &mut calls);
    }
    calls.iter_mut().for_each(|call| call.operation = redacted(&call.operation, MAX_ANSWER));
    Finding {
        format: FORMAT,
        id: format!("{:016x}", fault.id),
        fingerprint: format!("{:016x}", fault.fingerprint),
        spot: fault.spot.map(|(offset, wording)| Spot { offset, wording }),
        family: format!("{:016x}", fault.family),
        kind: fault.kind.into(),
        service: fault.service.as_deref().unwrap_or(target).into(),
        operation: fault.operation.to_string(),
        status: fault.status,
        message: redacted(&fault.message, MAX_MESSAGE),
        steps: steps.collect(),
        severity: fault.severity,
        location: fault.location.clone().map(|(file, line)| Location { file, line }),
        calls,
        ..Finding::default()
    }
}

/// The limit also ends a cycle, which only a faulty agent would report.
fn list_calls(
    trace: &Trace,
    edges: &EdgeTable,
    (call, operation): (u64, &str),
    depth: usize,
    calls: &mut Vec<FindingCall>,
) {
    for span in trace.callees(call) {
        if calls.len() >= MAX_CALLS {
            return;
        }
        calls.push(FindingCall {
            depth,
            service: edges.name(span.service).to_string(),
            operation: operation.into(),
            status: span.status,
        });
        for call in &span.calls {
            if trace.callees(call.id).next().is_none() && calls.len() < MAX_CALLS {
                calls.push(FindingCall {
                    depth: depth + 1,
                    service: String::new(),
                    operation: call.operation.clone(),
                    status: call.status,
                });
            }
            list_calls(trace, edges, (call.id, &call.operation), depth + 1, calls);
        }
    }
}
