//! Decides whether a script refuses to run without `--disposable`.
//!
//! A script cannot run the guard. It relies on the guard's decision when the fault was found, and asks for the opt-in
//! wherever that decision is unknown or may not hold in another run.

use spanfuzz_ir::{Mark, Part, ProtocolId, Step, StepId, Value};
use spanfuzz_observation::Finding;

use super::template::has_mark;

/// Only HTTP defines methods that change nothing.
pub fn may_write(step: &Step) -> bool {
    step.protocol != ProtocolId::Http || !["GET", "HEAD", "OPTIONS"].iter().any(|read| has_method(step, read))
}

pub fn needs_opt_in(finding: &Finding, steps: &[&Step]) -> bool {
    if finding.needs_disposable == Some(true) {
        return true;
    }
    // The writes, and the reads of what those returned.
    let mut own: Vec<StepId> = Vec::new();
    for step in steps {
        let path = Part::Path.of(&step.request).unwrap_or(&Value::Null);
        let in_path = Step { request: path.clone(), ..Step::clone(step) }.objects();
        if !may_write(step) {
            if in_path.iter().any(|source| own.contains(source)) {
                own.push(step.id);
            }
            continue;
        }
        // In another run, the same place in a list may hold somebody else's object.
        let targets = if has_method(step, "DELETE") { step.objects() } else { in_path };
        if targets.iter().any(|source| !own.contains(source) && steps.iter().any(|it| it.id == *source)) {
            return true;
        }
        let is_create = has_method(step, "POST") && !step.operation.contains('{');
        let has_fresh_key = has_mark(path, |mark, _| *mark == Mark::Fresh);
        if finding.needs_disposable.is_none() && targets.is_empty() && !is_create && !has_fresh_key {
            return true;
        }
        own.push(step.id);
    }
    false
}

fn has_method(step: &Step, method: &str) -> bool {
    Part::Method.of(&step.request).is_some_and(|own| *own.bytes() == *method.as_bytes())
}
