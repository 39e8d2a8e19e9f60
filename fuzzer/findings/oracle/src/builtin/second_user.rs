//! `second-user`: an object that the first user made is read or changed by the second.

use spanfuzz_api::request::reference;
use spanfuzz_ir::{Descend, MASK, Mark, Sequence, Step, StepFlag, Value};
use spanfuzz_observation::Severity;

use crate::rest::access::{self, METHODS, UnauthorizedAccess};
use crate::rest::evidence::{Leaf, writers};
use crate::rest::{self, CreatedObject, RestCall, SeedStep, Violation, own_object};
use crate::{Activation, Oracle, Run, Symptom};

/// How a field, its value or an operation says that others may have an object.
const SHARING_WORDS: [&str; 6] = ["everyone", "public", "publish", "published", "share", "shared"];

pub struct SecondUser;

impl Oracle for SecondUser {
    fn name(&self) -> &'static str {
        "second-user"
    }

    fn examine(&self, run: &Run) -> Vec<Symptom> {
        rest::violations(run, self.name(), find)
    }

    fn activation(&self) -> Activation {
        Activation::WithSecondUser
    }

    fn probes(&self, step: &SeedStep) -> Vec<Sequence> {
        probes(step)
    }
}

fn find(calls: &[RestCall], at: usize) -> Option<Violation> {
    let call = Some(&calls[at]).filter(|call| call.is_second_users() && call.did(&METHODS))?;
    let CreatedObject { segment, creator: made } =
        own_object(calls, at).filter(|own| !calls[own.creator].is_second_users())?;
    let object = &call.path[..=segment];
    // The second user may have made an object of the same name, in a space of its own.
    let has_own = |earlier: &RestCall| earlier.is_second_users() && earlier.may_have_written();
    // A login in the sequence may be anybody's, even the second user's.
    let is_unknown = |any: &RestCall| has_credential(&any.exchange.step.request);
    if calls.iter().any(is_unknown) || calls[..at].iter().any(has_own) {
        return None;
    }
    if writers(calls, made, object, at).into_iter().any(publishes) {
        return None;
    }
    let harm = UnauthorizedAccess { at, creator: made, object }.harm(calls)?;
    let (resource, deed) = (call.route.resource(segment), if harm.is_write { "change" } else { "read" });
    let message = format!(
        "the second user can {deed} the first one's object of {resource}\n\
         {} made it as the first user. Sent as the second, {call} {}",
        calls[made], harm.proof
    );
    let place = format!("{deed} {resource}");
    Some(Violation { culprit: at, witness: harm.witness, severity: Severity::High, place, message })
}

/// Whether the first user gave the object away, as mutation soon will where the service allows it.
fn publishes(write: &RestCall) -> bool {
    let is_word = |word: &[u8]| SHARING_WORDS.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()));
    let says_so = |leaf: &Leaf| match leaf.key.trim_start_matches("is") {
        "private" => leaf.is_blank(),
        key => is_word(&leaf.value) || is_word(key.as_bytes()) && !leaf.is_blank(),
    };
    write.path.last().is_some_and(|last| is_word(last)) || write.sent().iter().any(says_so)
}

/// The step as the second user's, among steps of the first.
fn probes(seed_step: &SeedStep) -> Vec<Sequence> {
    if !seed_step.call().did(&METHODS) || own_object(seed_step.calls, seed_step.at).is_none() {
        return Vec::new();
    }
    let mut intruder = seed_step.step().clone();
    let parts = intruder.request.children().filter_map(|(name, part)| Some((name?.clone(), part.clone())));
    intruder.request = Value::map(
        parts.chain([(StepFlag::SecondUser.key().into(), Value::Bool(true).marked(Mark::Pinned))]),
    );
    let mut probes = access::probes(seed_step.builder(), intruder);
    probes.iter_mut().flat_map(|probe| &mut probe.steps).for_each(drop_credentials);
    probes
}

/// Those that the step takes from a login in its own sequence. It then gets the configured ones.
fn drop_credentials(step: &mut Step) {
    let parts = step.request.children().filter_map(|(name, part)| {
        let (name, mut part) = (name?.clone(), part.clone());
        if name == *"headers" {
            let kept = part.bare().children().filter(|(_, value)| !has_credential(value));
            part = Value::map(kept.filter_map(|(name, value)| Some((name?.clone(), value.clone()))));
        }
        part.clone().walk(|node, place| {
            if !is_credential(node) {
                return Descend::Yes;
            }
            part.edit(place.path).into_iter().for_each(|node| *node = Value::text(MASK).marked(Mark::Secret));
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
