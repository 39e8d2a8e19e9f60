//! Picks the steps of a seed that leave no change behind, once the objects that they create are deleted.
//!
//! This only narrows what `doctor` tries. The guard still judges each step that is picked.

use std::collections::HashMap;

use spanfuzz_api::{Effect, Model, OperationInfo};
use spanfuzz_ir::{Part, Sequence, Step, StepId, Value};

/// Keeps the reads, the logins, the creates for which a delete is known, and the writes to what those create.
pub fn undoable_steps(seed: &Sequence, model: &Model) -> Sequence {
    let mut kept: HashMap<StepId, &OperationInfo> = HashMap::new();
    for step in &seed.steps {
        let Some(id) = model.id_of(&step.operation) else { continue };
        let operation = &*model.operations()[id];
        let sources = step.objects();
        if !sources.iter().all(|source| kept.contains_key(source)) {
            continue;
        }
        let changes_own_object = sources.iter().any(|source| {
            let creator = kept[source];
            let is_addressed = sources_of_path(step).contains(source)
                || (operation.effect != Effect::Create && operation.kind == creator.kind);
            creator.effect != Effect::Read && !issues_credential(*source, seed) && is_addressed
        });
        if operation.effect == Effect::Read
            || changes_own_object
            || creates_deletable_object(operation, model)
            || issues_credential(step.id, seed)
        {
            kept.insert(step.id, operation);
        }
    }
    Sequence { steps: seed.steps.iter().filter(|step| kept.contains_key(&step.id)).cloned().collect() }
}

fn sources_of_path(step: &Step) -> Vec<StepId> {
    let path = Part::Path.of(&step.request).cloned().unwrap_or(Value::Null);
    Step { request: path, ..step.clone() }.objects()
}

fn creates_deletable_object(operation: &OperationInfo, model: &Model) -> bool {
    operation.effect == Effect::Create
        && model.operations().iter().any(|other| {
            let names_an_object = !other.is_http || other.variables().any(|kind| kind == other.kind);
            other.deletes
                && names_an_object
                && other.kind == operation.kind
                && other.protocol == operation.protocol
        })
}

/// Whether a later step takes its credential from this one.
fn issues_credential(id: StepId, seed: &Sequence) -> bool {
    let count = |sources: Vec<StepId>| sources.iter().filter(|source| **source == id).count();
    seed.steps.iter().any(|step| count(step.sources()) > count(step.objects()))
}
