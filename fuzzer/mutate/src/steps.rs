//! Mutators of the order of steps. References name step IDs, so they survive all of these.

use std::sync::Arc;

use spanfuzz_ir::{Descend, Mark, Sequence, Step, StepId, Value};

use crate::Material;

/// A sequence does not grow past this.
pub const MAX_STEPS: usize = 32;

pub fn skip(sequence: &mut Sequence, material: &mut Material) -> bool {
    let count = sequence.steps.len();
    if count > 1 {
        sequence.steps.remove(material.rng.usize(..count));
    }
    count > 1
}

/// A step again, some time after itself.
pub fn duplicate(sequence: &mut Sequence, material: &mut Material) -> bool {
    let count = sequence.steps.len();
    let Some(at) = material.rng.choice(0..count).filter(|_| count < MAX_STEPS) else { return false };
    let copy = Step { id: sequence.unused_id(), ..sequence.steps[at].clone() };
    sequence.steps.insert(material.rng.usize(at + 1..=count), copy);
    true
}

/// Moves a step, but not ahead of one that it needs.
pub fn shift(sequence: &mut Sequence, material: &mut Material) -> bool {
    let Some(from) = material.rng.choice(0..sequence.steps.len()) else { return false };
    let step = sequence.steps.remove(from);
    let to = material.rng.usize(earliest(sequence, &step)..=sequence.steps.len());
    sequence.steps.insert(to, step);
    to != from
}

/// Takes in a step of the donor. What it needs comes from this sequence's own step of the same operation,
/// so that it acts on the same object as its new neighbours. Where there is none, that step comes along.
pub fn splice(sequence: &mut Sequence, material: &mut Material) -> bool {
    let Some(at) = material.rng.choice(0..material.donor.steps.len()) else { return false };
    let guests = material.donor.slice(at).steps;
    let (own, last) = (sequence.steps.clone(), guests.len() - 1);
    if own.len() + guests.len() > MAX_STEPS {
        return false;
    }
    let mut renamed = Vec::new();
    for (number, mut guest) in guests.into_iter().enumerate() {
        if let Some(twin) = own.iter().find(|step| number < last && step.operation == guest.operation) {
            renamed.push((guest.id, twin.id));
            continue;
        }
        // References that were dangling in the donor must not come to name a step here.
        let id = sequence.unused_id();
        rebind(&mut guest.request, &renamed, StepId(id.0.wrapping_add(1)));
        renamed.push((std::mem::replace(&mut guest.id, id), id));
        let end = sequence.steps.len();
        let to = if material.rng.bool() { end } else { material.rng.usize(earliest(sequence, &guest)..=end) };
        sequence.steps.insert(to, guest);
    }
    true
}

/// The first position at which a step comes after all that it needs.
fn earliest(sequence: &Sequence, step: &Step) -> usize {
    let sources = step.sources();
    sequence.steps.iter().rposition(|other| sources.contains(&other.id)).map_or(0, |at| at + 1)
}

fn rebind(request: &mut Value, renamed: &[(StepId, StepId)], nowhere: StepId) {
    request.clone().walk(|node, place| {
        if matches!(node, Value::Marked(marked) if matches!(marked.mark, Mark::Reference(_)))
            && let Some(Value::Marked(marked)) = request.edit(place.path)
            && let Mark::Reference(reference) = &mut Arc::make_mut(marked).mark
        {
            reference.step =
                renamed.iter().find(|(old, _)| *old == reference.step).map_or(nowhere, |names| names.1);
        }
        Descend::Yes
    });
}
