//! Uses the bindings that experiments have confirmed to tell which objects in a request the run has created.

use spanfuzz_api::candidate::is_listed;
use spanfuzz_api::shape::is_unique;
use spanfuzz_api::{Effect, KeySlot, Model, OperationId, OperationInfo};
use spanfuzz_ir::Value;

use super::ownership::RunOwnership;
use crate::scan::{Mention, ModelEvidence, Origin};

/// Sets the evidence of each mention that the model, or one of the run's fresh values, shows to be safe.
pub fn apply(model: &Model, run: &RunOwnership, id: OperationId, bound: &Value, mentions: &mut [Mention]) {
    if mentions.is_empty() {
        return;
    }
    let operation = &model.operations()[id];
    for mention in mentions.iter_mut() {
        if is_from_fixed_place(mention) && run.contains_fresh_text(&mention.id) {
            mention.evidence = ModelEvidence::Own;
        } else if !mention.is_in_path()
            && operation.effect == Effect::Create
            && model.user().is_named_by(&mention.id, None)
        {
            mention.evidence = ModelEvidence::Harmless;
        }
    }

    let mut is_inside_own = false;
    for object in model.objects_in_path(id, bound) {
        let slots = &model.resources()[object.resource].key;
        let is_in_key = |mention: &Mention| slots.iter().any(|slot| mention.segment == Some(slot.segment));
        let Some(last) = mentions.iter().rfind(|mention| is_in_key(mention)) else { continue };

        // In a later run, a literal value or a place in a list may name somebody else's object.
        let is_created =
            (last.origin == Origin::Fresh || is_from_fixed_place(last)) && run.has_created(&object);
        let is_own = is_created || (last.evidence == ModelEvidence::Own && are_adjacent(slots));
        for mention in mentions.iter_mut().filter(|mention| is_in_key(mention)) {
            if is_own {
                mention.evidence = ModelEvidence::Own;
            } else if is_inside_own && is_harmless_inside_own(model, run, operation, mention) {
                mention.evidence = ModelEvidence::Harmless;
            } else if slots.len() > 1 && are_adjacent(slots) {
                // One slot of a key cannot be replaced without the others.
                mention.position = None;
            }
        }
        is_inside_own |= is_own;
    }
}

/// Whether a value comes from a place in a response that does not depend on what a list holds.
fn is_from_fixed_place(mention: &Mention) -> bool {
    matches!(mention.origin, Origin::Resolved(reference, _) if !is_listed(&reference.hops))
}

/// Whether the slots of a key follow each other, so that they name one object and not an object and its child.
fn are_adjacent(slots: &[KeySlot]) -> bool {
    slots.windows(2).all(|pair| pair[0].segment + 1 == pair[1].segment)
}

/// Whether a key under one of the run's own objects stays inside that object. A service may ignore the parent of a
/// number or of a unique ID, so such a key could lead to somebody else's object.
fn is_harmless_inside_own(
    model: &Model,
    run: &RunOwnership,
    operation: &OperationInfo,
    mention: &Mention,
) -> bool {
    if model.user().is_named_by(&mention.id, None) {
        return true;
    }
    let Origin::Resolved(reference, _) = mention.origin else { return false };
    let is_local =
        operation.effect == Effect::Create || (is_from_fixed_place(mention) && !is_unique(&mention.id));
    is_local && run.steps_on_own.contains(&reference.step) && Value::number(&mention.id).is_none()
}
