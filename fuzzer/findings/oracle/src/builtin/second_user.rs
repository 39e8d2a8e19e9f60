//! `second-user`: the second user reads or changes an object that the first user created.

use spanfuzz_api::request::reference;
use spanfuzz_ir::{Descend, MASK, Mark, Part, Sequence, Step, StepFlag, Value};
use spanfuzz_observation::Severity;

use crate::Activation;
use crate::rest::access::{self, METHODS, UnauthorizedAccess};
use crate::rest::evidence::writers;
use crate::rest::{Checker, CreatedObject, Leaf, RestCall, SeedStep, Violation, own_object};

/// Words in a field, a value or a route which say that others may access an object.
const SHARING_WORDS: [&str; 6] = ["everyone", "public", "publish", "published", "share", "shared"];

pub const CHECKER: Checker =
    Checker { name: "second-user", activation: Activation::WithSecondUser, find, probes };

fn find(calls: &[RestCall], at: usize) -> Option<Violation> {
    let call = &calls[at];
    if !call.is_by_second_user() || !call.succeeded_with(&METHODS) {
        return None;
    }
    let CreatedObject { segment, creator: created_at } =
        own_object(calls, at).filter(|own| !calls[own.creator].is_by_second_user())?;
    let object = &call.path[..=segment];
    // The second user may have created an object with the same name in a separate namespace.
    let has_own = |earlier: &RestCall| earlier.is_by_second_user() && earlier.may_have_written();
    // A login inside the sequence may belong to any user, even the second one.
    let is_unknown = |any: &RestCall| has_credential(&any.exchange.step.request);
    if calls.iter().any(is_unknown) || calls[..at].iter().any(has_own) {
        return None;
    }
    if writers(calls, created_at, object, at).into_iter().any(publishes) {
        return None;
    }
    let evidence = UnauthorizedAccess { at, creator: created_at, object }.evidence(calls)?;
    let (resource, action) =
        (call.route.resource(segment), if evidence.is_write { "change" } else { "read" });
    let message = format!(
        "the second user can {action} the first one's object of {resource}\n\
         {} created it as the first user. Sent as the second, {call} {}",
        calls[created_at], evidence.proof
    );
    let place = format!("{action} {resource}");
    Some(Violation { culprit: at, witness: evidence.witness, severity: Severity::High, place, message })
}

/// Returns whether the write shares the object on purpose. Mutation soon does that if the service allows it.
fn publishes(write: &RestCall) -> bool {
    let is_word = |word: &[u8]| SHARING_WORDS.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()));
    let is_sharing = |leaf: &Leaf| match leaf.key.trim_start_matches("is") {
        "private" => leaf.is_blank(),
        key => is_word(&leaf.value) || is_word(key.as_bytes()) && !leaf.is_blank(),
    };
    write.path.last().is_some_and(|last| is_word(last)) || write.sent().iter().any(is_sharing)
}

/// Each probe sends the step as the second user, between steps of the first user.
fn probes(seed_step: &SeedStep) -> Option<Vec<Sequence>> {
    if !seed_step.call().succeeded_with(&METHODS) || own_object(seed_step.calls, seed_step.at).is_none() {
        return None;
    }
    let mut unauthorized = seed_step.step().clone();
    StepFlag::SecondUser.set(&mut unauthorized.request);
    let mut probes = access::probes(seed_step.builder(), unauthorized)?;
    for step in probes.iter_mut().flat_map(|probe| &mut probe.steps) {
        drop_credentials(step);
    }
    Some(probes)
}

/// Removes the credentials that the step takes from a login in its own sequence, so that it gets the configured ones.
fn drop_credentials(step: &mut Step) {
    let parts = step.request.children().filter_map(|(name, part)| {
        let (name, mut part) = (name?.clone(), part.clone());
        if name == *Part::Headers.name() {
            let kept = part.bare().children().filter(|(_, value)| !has_credential(value));
            part = Value::map(kept.filter_map(|(name, value)| Some((name?.clone(), value.clone()))));
        }
        part.clone().walk(|node, place| {
            if !is_credential(node) {
                return Descend::Yes;
            }
            if let Some(node) = part.edit(place.path) {
                *node = Value::text(MASK).marked(Mark::Secret);
            }
            Descend::No
        });
        Some((name, part))
    });
    step.request = Value::map(parts);
}

fn is_credential(node: &Value) -> bool {
    matches!(node, Value::Marked(_)) && *node.bytes() == *MASK.as_bytes() && reference(node).is_some()
}

fn has_credential(tree: &Value) -> bool {
    is_credential(tree) || tree.children().any(|(_, child)| has_credential(child))
}
