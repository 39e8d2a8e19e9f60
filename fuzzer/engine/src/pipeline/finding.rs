//! Writes a fault up for a person, with no credential in it.

use spanfuzz_execute::{Executor, Observation};
use spanfuzz_oracle::Fault;
use spanfuzz_report::{FORMAT, Finding, FindingStep};

const MAX_MESSAGE: usize = 8000;

pub fn describe(
    system: &Executor,
    target: &str,
    fault: &Fault,
    run: &Observation,
    reproduced: bool,
) -> Finding {
    let failing =
        run.exchanges.iter().position(|exchange| exchange.step.id == fault.step).unwrap_or_default();
    let steps = run.exchanges.iter().take(failing + 1).map(|exchange| FindingStep {
        protocol: exchange.step.protocol.name().into(),
        operation: exchange.step.operation.to_string(),
        wire: system.redact(&exchange.request.wire(), run),
        status: exchange.status(),
        answer: String::new(),
    });
    Finding {
        format: FORMAT,
        id: format!("{:016x}", fault.id),
        family: format!("{:016x}", fault.family),
        kind: fault.kind.into(),
        service: fault.service.as_deref().unwrap_or(target).into(),
        operation: fault.operation.to_string(),
        status: fault.status,
        message: system.redact(&fault.message, run).chars().take(MAX_MESSAGE).collect(),
        steps: steps.collect(),
        reproduced,
        ..Finding::default()
    }
}
