//! `second-user`: an object that the first user made is read or changed by the second.

use spanfuzz_api::request::reference;
use spanfuzz_ir::{Descend, MASK, Mark, Sequence, Step, StepFlag, Value};
use spanfuzz_observation::Severity;

use super::Breach;
use super::evidence::{Leaf, writers};
use super::scene::Scene;
use super::trespass::{self, METHODS, Trespass};
use super::visit::{Visit, own_object};

/// How a field, its value or an operation says that others may have an object.
const SHARING_WORDS: [&str; 6] = ["everyone", "public", "publish", "published", "share", "shared"];

pub fn find(visits: &[Visit], at: usize) -> Option<Breach> {
    let visit = Some(&visits[at]).filter(|visit| visit.is_second_users() && visit.did(&METHODS))?;
    let (segment, made) = own_object(visits, at).filter(|&(_, made)| !visits[made].is_second_users())?;
    let object = &visit.path[..=segment];
    // The second user may have made an object of the same name, in a space of its own.
    let has_own = |earlier: &Visit| earlier.is_second_users() && earlier.may_have_written();
    // A login in the sequence may be anybody's, even the second user's.
    let is_unknown = |any: &Visit| has_credential(&any.exchange.step.request);
    if visits.iter().any(is_unknown) || visits[..at].iter().any(has_own) {
        return None;
    }
    if writers(visits, made, object, at).into_iter().any(publishes) {
        return None;
    }
    let harm = Trespass { at, maker: made, object }.harm(visits)?;
    let (resource, deed) = (visit.route.resource(segment), if harm.is_write { "change" } else { "read" });
    let message = format!(
        "the second user can {deed} the first one's object of {resource}\n\
         {} made it as the first user. Sent as the second, {visit} {}",
        visits[made], harm.proof
    );
    let place = format!("{deed} {resource}");
    Some(Breach { culprit: at, witness: harm.witness, severity: Severity::High, place, message })
}

/// Whether the first user gave the object away, as mutation soon will where the service allows it.
fn publishes(write: &Visit) -> bool {
    let is_word = |word: &[u8]| SHARING_WORDS.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()));
    let says_so = |leaf: &Leaf| match leaf.key.trim_start_matches("is") {
        "private" => leaf.is_blank(),
        key => is_word(&leaf.value) || is_word(key.as_bytes()) && !leaf.is_blank(),
    };
    write.path.last().is_some_and(|last| is_word(last)) || write.sent().iter().any(says_so)
}

/// The step as the second user's, among steps of the first.
pub fn probes(scene: &Scene) -> Vec<Sequence> {
    if !scene.visit().did(&METHODS) || own_object(scene.visits, scene.at).is_none() {
        return Vec::new();
    }
    let mut intruder = scene.step().clone();
    let parts = intruder.request.children().filter_map(|(name, part)| Some((name?.clone(), part.clone())));
    intruder.request = Value::map(
        parts.chain([(StepFlag::SecondUser.key().into(), Value::Bool(true).marked(Mark::Pinned))]),
    );
    let mut probes = trespass::probes(scene.draft(), intruder);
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
