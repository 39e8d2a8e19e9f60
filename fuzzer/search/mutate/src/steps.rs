//! Mutators of the order of steps. References name step IDs, so they survive all of these.

use std::cmp::Ordering;
use std::sync::Arc;

use ahash::AHashMap;
use fastrand::Rng;
use spanfuzz_api::request;
use spanfuzz_ir::{Descend, Mark, ProtocolId, Sequence, Step, StepId, Value};

use crate::mutator::MutationContext;

/// A sequence does not grow past this.
pub const MAX_STEPS: usize = 32;

/// A finding may hold this many more, of other sequences.
const MAX_HISTORY: usize = 160;

pub fn skip(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    context.rng.choice(0..sequence.steps.len()).is_some_and(|at| skip_at(sequence, at))
}

/// A step that made another's object stays: the recorded ID may be anybody's by now.
pub fn skip_at(sequence: &mut Sequence, at: usize) -> bool {
    let id = sequence.steps[at].id;
    let may_go = sequence.steps.len() > 1 && !sequence.steps.iter().any(|step| step.objects().contains(&id));
    may_go.then(|| sequence.steps.remove(at)).is_some()
}

/// A step again, some time after itself.
pub fn duplicate(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    let count = sequence.steps.len();
    let Some(at) = context.rng.choice(0..count).filter(|&at| duplicate_at(sequence, at)) else {
        return false;
    };
    sequence.steps[at + 1..context.rng.usize(at + 2..=count + 1)].rotate_left(1);
    true
}

pub fn duplicate_at(sequence: &mut Sequence, at: usize) -> bool {
    let copy = Step { id: sequence.unused_id(), ..sequence.steps[at].clone() };
    (sequence.steps.len() < MAX_STEPS).then(|| sequence.steps.insert(at + 1, copy)).is_some()
}

pub fn swap(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    let places = [(); 2].map(|()| context.rng.usize(..sequence.steps.len().max(1)));
    swap_at(sequence, places[0].min(places[1]), places[0].max(places[1]))
}

/// Not if a step would then come before one that it needs.
pub fn swap_at(sequence: &mut Sequence, first: usize, second: usize) -> bool {
    let Some([early, between @ .., late]) = sequence.steps.get(first..=second) else { return false };
    let is_free = !between.iter().chain([late]).any(|step| step.sources().contains(&early.id))
        && !between.iter().any(|step| late.sources().contains(&step.id));
    is_free.then(|| sequence.steps.swap(first, second)).is_some()
}

/// Moves a step, but not past one that it needs or that needs it.
pub fn shift(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    let Some(from) = context.rng.choice(0..sequence.steps.len()) else { return false };
    let step = sequence.steps.remove(from);
    let first_user = sequence.steps.iter().position(|other| other.sources().contains(&step.id));
    let places = earliest(sequence, &step)..=first_user.unwrap_or(sequence.steps.len());
    let to = context.rng.choice(places.collect::<Vec<_>>()).unwrap_or(from);
    sequence.steps.insert(to, step);
    to != from
}

/// Takes in a step of another seed.
pub fn splice(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    let Some(donor) = context.donor else { return false };
    let Some(at) = context.rng.choice(0..donor.steps.len()) else { return false };
    take_in(sequence, &donor.slice(at), Where::Anywhere, context.rng)
}

/// Takes in a step that is known to succeed, of an operation that has to do with the sequence.
pub fn insert(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    add_related(sequence, Where::Anywhere, context)
}

pub fn follow(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    add_related(sequence, Where::Last, context)
}

fn add_related(sequence: &mut Sequence, place: Where, context: &mut MutationContext) -> bool {
    const TRIES: usize = 8;
    let (examples, rng) = (context.knowledge.grammar.examples(), &mut *context.rng);
    let mut drawn =
        std::iter::from_fn(|| rng.choice(examples).and_then(|examples| rng.choice(examples))).take(TRIES);
    let related = drawn.find(|example| is_related(sequence, example)).filter(|_| context.donor.is_some());
    related.is_some_and(|example| take_in(sequence, example, place, context.rng))
}

/// Whether the example's last step needs an operation that the sequence has, or has its path under one of them.
pub fn is_related(sequence: &Sequence, example: &Sequence) -> bool {
    let Some((guest, needs)) = example.steps.split_last() else { return false };
    let wanted = resource(guest);
    sequence
        .steps
        .iter()
        .any(|step| resource(step) == wanted || needs.iter().any(|need| need.operation == step.operation))
}

/// The part of a step's path that names a kind of object.
fn resource(step: &Step) -> &str {
    let path = step.operation.split_once(' ').map_or("", |halves| halves.1);
    // An RPC's methods are told apart by the last segment, and a resource's objects by a parameter.
    let end = path.find("/{").or(path.rfind('/').filter(|_| step.protocol == ProtocolId::Grpc));
    &path[..end.unwrap_or(path.len())]
}

/// The steps that bear on one: the writes before it to the same objects, and if it is a write, the steps after it
/// that may see its effect. Returns them with its position among them.
pub fn around(sequence: &Sequence, position: usize) -> (Sequence, usize) {
    let (steps, own) = (&sequence.steps, &sequence.steps[position]);
    // Each step's objects, and theirs in turn.
    let mut lineages: Vec<Vec<StepId>> = Vec::with_capacity(steps.len());
    let mut first_holders = AHashMap::new();
    for step in steps {
        let mut lineage = vec![step.id];
        let mut sources = step.objects();
        for value in step.fresh_values() {
            sources.push(*first_holders.entry(value.to_text()).or_insert(step.id));
        }
        for source in sources {
            lineage.extend(
                steps
                    .iter()
                    .zip(&lineages)
                    .filter(|(step, _)| step.id == source)
                    .flat_map(|(_, lineage)| lineage),
            );
        }
        lineage.sort_unstable();
        lineage.dedup();
        lineages.push(lineage);
    }
    let bears = |at: usize| {
        let step = &steps[at];
        let is_kin = lineages[at].iter().any(|id| lineages[position].contains(id));
        // With no references to go by, the path has to tell.
        let is_neighbour = lineages[at].len() == 1 && resource(step) == resource(own);
        match at.cmp(&position) {
            Ordering::Less => {
                !step.is_read()
                    && (is_kin
                        || (is_neighbour && lineages[position].len() == 1 && step.operation != own.operation))
            }
            Ordering::Equal => true,
            Ordering::Greater => !own.is_read() && (is_kin || (is_neighbour && step.is_read())),
        }
    };
    let short =
        sequence.with_needs((0..steps.len()).filter(|&at| bears(at)).map(|at| steps[at].id).collect());
    let position = short.steps.iter().position(|step| step.id == own.id).unwrap_or_default();
    (short, position)
}

/// The sequence, after as many of the `earlier` ones that have to do with it as fit. Those come likeliest first, each
/// with its place in time.
pub fn after_related(earlier: impl Iterator<Item = (u64, Sequence)>, sequence: &Sequence) -> Sequence {
    let (mut room, mut chosen) = (MAX_HISTORY, Vec::<(u64, Sequence)>::new());
    for (time, other) in earlier.filter(|(_, other)| is_related(other, sequence)) {
        if other.steps.len() <= room && chosen.iter().all(|(_, known)| *known != other) {
            room -= other.steps.len();
            chosen.push((time, other));
        }
    }
    chosen.sort_by_key(|(time, _)| *time);
    let mut joined = Sequence::default();
    for part in chosen.iter().map(|(_, other)| other).chain([sequence]) {
        let renamed: Vec<_> = part
            .steps
            .iter()
            .zip(joined.steps.len() as u32..)
            .map(|(step, id)| (step.id, StepId(id)))
            .collect();
        for (step, &(_, id)) in part.steps.iter().zip(&renamed) {
            let mut step = Step { id, ..step.clone() };
            rebind(&mut step.request, &renamed, &[], StepId(u32::MAX - 1));
            joined.steps.push(step);
        }
    }
    joined
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Where {
    Last,
    Anywhere,
}

/// Takes in the last of the guests, rebound to act on the same objects as its new neighbours. What it needs comes
/// from this sequence's own step of the same operation. Where there is none, the guest that gives it comes along.
pub fn take_in(sequence: &mut Sequence, guests: &Sequence, place: Where, rng: &mut Rng) -> bool {
    let own = sequence.steps.clone();
    if guests.steps.is_empty() || own.len() + guests.steps.len() > MAX_STEPS {
        return false;
    }
    let (mut renamed, mut refreshed, mut after) = (Vec::new(), Vec::new(), 0);
    for (number, mut guest) in guests.steps.iter().cloned().enumerate() {
        let twins =
            own.iter().filter(|step| number + 1 < guests.steps.len() && step.operation == guest.operation);
        if let Some(twin) = rng.choice(twins.collect::<Vec<_>>()) {
            renamed.push((guest.id, twin.id));
            refreshed.extend(
                guest.fresh_values().into_iter().cloned().zip(twin.fresh_values().into_iter().cloned()),
            );
            after =
                after.max(sequence.steps.iter().position(|step| step.id == twin.id).map_or(0, |at| at + 1));
            continue;
        }
        // References that were dangling in the donor must not come to name a step here.
        let id = sequence.unused_id();
        rebind(&mut guest.request, &renamed, &refreshed, StepId(id.0.wrapping_add(1)));
        share_path(&mut guest, &own);
        renamed.push((std::mem::replace(&mut guest.id, id), id));
        let end = sequence.steps.len();
        let to = if place == Where::Last || rng.bool() {
            end
        } else {
            rng.usize(earliest(sequence, &guest).max(after)..=end)
        };
        sequence.steps.insert(to, guest);
        after = to + 1;
    }
    true
}

/// The first position at which a step comes after all that it needs.
fn earliest(sequence: &Sequence, step: &Step) -> usize {
    let sources = step.sources();
    sequence.steps.iter().rposition(|other| sources.contains(&other.id)).map_or(0, |at| at + 1)
}

fn rebind(request: &mut Value, renamed: &[(StepId, StepId)], refreshed: &[(Value, Value)], nowhere: StepId) {
    request.clone().walk(|node, place| {
        if matches!(node, Value::Marked(marked) if matches!(marked.mark, Mark::Reference(_) | Mark::Fresh))
            && let Some(Value::Marked(marked)) = request.edit(place.path)
        {
            let marked = Arc::make_mut(marked);
            if let Mark::Reference(reference) = &mut marked.mark {
                reference.step =
                    renamed.iter().find(|(old, _)| *old == reference.step).map_or(nowhere, |names| names.1);
            } else if let Some((_, own)) =
                refreshed.iter().find(|(old, _)| old.bytes() == marked.value.bytes())
            {
                marked.value = own.clone();
            }
        }
        Descend::Yes
    });
}

/// An ID that stands plainly in the guest's path gives way to the one that a neighbour has in the same place.
fn share_path(guest: &mut Step, neighbours: &[Step]) {
    let template = |step: &Step| step.operation.split('/').skip(1).map(String::from).collect::<Vec<_>>();
    let own = template(guest);
    for at in (0..own.len()).filter(|&at| own[at].starts_with('{')) {
        let neighbour = neighbours.iter().rfind(|step| template(step).get(..=at) == Some(&own[..=at]));
        if let Some(id) = neighbour.and_then(|step| request::segment(&step.request, at))
            && let Some(path) = request::way_to_segment(&guest.request, at)
            && let Some(node) = guest.request.edit(&path).filter(|node| !matches!(node, Value::Marked(_)))
        {
            *node = id.clone();
        }
    }
}
