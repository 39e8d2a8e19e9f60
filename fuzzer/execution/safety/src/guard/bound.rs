//! Judges a request by the bindings that experiments have confirmed: which of its objects the run has created.

use spanfuzz_api::candidate::is_listed;
use spanfuzz_api::shape::is_unique;
use spanfuzz_api::{Effect, KeySlot, Model, OperationId, OperationInfo};
use spanfuzz_ir::Value;

use super::Visit;
use crate::survey::{Mention, Origin, Trust};

/// Sets the trust of each mention that the model, or a value that the run made anew, can vouch for.
pub fn vouch(model: &Model, visit: &Visit, id: OperationId, bound: &Value, mentions: &mut [Mention]) {
    if mentions.is_empty() {
        return;
    }
    let operation = &model.operations()[id];
    for mention in mentions.iter_mut() {
        if is_answered_in_place(mention) && visit.holds_fresh_value(&mention.id) {
            mention.trust = Trust::Own;
        } else if mention.key.is_some()
            && operation.effect == Effect::Add
            && model.user().is_named_by(&mention.id, None)
        {
            mention.trust = Trust::Harmless;
        }
    }

    let mut is_inside_own = false;
    for object in model.objects_in_path(id, bound) {
        let slots = &model.resources()[object.resource].key;
        let is_in_key = |mention: &Mention| slots.iter().any(|slot| mention.segment == Some(slot.segment));
        let Some(last) = mentions.iter().rfind(|mention| is_in_key(mention)) else { continue };

        // On another day, a literal value or a place in a list would name somebody else's object.
        let is_created =
            (last.origin == Origin::Fresh || is_answered_in_place(last)) && visit.has_created(&object);
        let is_own = is_created || (last.trust == Trust::Own && are_adjacent(slots));
        for mention in mentions.iter_mut().filter(|mention| is_in_key(mention)) {
            if is_own {
                mention.trust = Trust::Own;
            } else if is_inside_own && is_harmless_inside_own(model, visit, operation, mention) {
                mention.trust = Trust::Harmless;
            } else if slots.len() > 1 && are_adjacent(slots) {
                // One slot of a key cannot be replaced without the others.
                mention.at = None;
            }
        }
        is_inside_own |= is_own;
    }
}

/// Whether a value comes from a place in a response that does not depend on what a list holds.
fn is_answered_in_place(mention: &Mention) -> bool {
    matches!(mention.origin, Origin::Answered(reference, _) if !is_listed(&reference.hops))
}

/// Whether the slots of a key follow each other, so that they name one object and not an object and its child.
fn are_adjacent(slots: &[KeySlot]) -> bool {
    slots.windows(2).all(|pair| pair[0].segment + 1 == pair[1].segment)
}

/// Whether a key under an object of the run's own stays inside that object. A service may ignore the parent of a
/// number or of a unique ID, so such a key could lead to somebody else's object.
fn is_harmless_inside_own(
    model: &Model,
    visit: &Visit,
    operation: &OperationInfo,
    mention: &Mention,
) -> bool {
    if model.user().is_named_by(&mention.id, None) {
        return true;
    }
    let Origin::Answered(reference, _) = mention.origin else { return false };
    let is_local =
        operation.effect == Effect::Add || (is_answered_in_place(mention) && !is_unique(&mention.id));
    is_local && visit.steps_on_own.contains(&reference.step) && Value::number(&mention.id).is_none()
}
