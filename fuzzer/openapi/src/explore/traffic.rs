//! Finds the described operations in recorded traffic, where they have values that no description gives.

use std::collections::HashMap;

use spanfuzz_ir::http::succeeded;
use spanfuzz_ir::{Descend, Mark, Protocol, Reference, Sequence, Step, StepId, Value};

use crate::description::{Description, Operation, Piece, Place};
use crate::sample::{Field, Slot};

/// For each operation that the traffic has, its first step with the steps that it needs.
pub fn recorded(description: &Description, traffic: &[Sequence]) -> HashMap<usize, Sequence> {
    let (mut numbers, mut recorded) = (HashMap::new(), HashMap::new());
    for sequence in traffic {
        for (position, step) in sequence.steps.iter().enumerate() {
            if step.protocol == Protocol::Http
                && (step.recorded_status == 0 || succeeded(step.recorded_status))
                && let Some(number) =
                    *numbers.entry(&step.operation).or_insert_with(|| description.find(&step.operation))
            {
                recorded.entry(number).or_insert_with(|| sequence.slice(position));
            }
        }
    }
    recorded
}

/// The sequence with IDs that count up from `first`.
pub fn renumbered(sequence: &Sequence, first: u32) -> Sequence {
    let new_id = |old: StepId| {
        let position = sequence.steps.iter().position(|step| step.id == old);
        StepId(first + position.unwrap_or(sequence.steps.len()) as u32)
    };
    let renumber = |step: &Step| {
        let mut request = step.request.clone();
        step.request.walk(|node, place| {
            if let Value::Marked(marked) = node
                && let Mark::Reference(Reference { step, hops }) = &marked.mark
                && let Some(node) = request.edit(place.path)
            {
                let reference = Reference { step: new_id(*step), hops: hops.clone() };
                *node = marked.value.clone().marked(Mark::Reference(reference));
            }
            Descend::Yes
        });
        Step { id: new_id(step.id), request, ..step.clone() }
    };
    Sequence { steps: sequence.steps.iter().map(renumber).collect() }
}

/// The path parameters of a recorded step.
pub fn path_fields(step: &Step, operation: &Operation) -> Vec<Field> {
    let Some(Value::Encoded(path)) = step.request.field("path").map(Value::bare) else { return Vec::new() };
    let fields = operation.segments.iter().zip(path.tree.children()).filter_map(|(pieces, (_, value))| {
        let [Piece::Variable(name)] = &pieces[..] else { return None };
        let slot = Slot { place: Place::Path, owner: None, name: name.clone() };
        Some(Field { slot, required: true, value: Some(value.clone()), values: 1, is_open: true })
    });
    fields.collect()
}
