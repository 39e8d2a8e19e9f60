//! Mutators that add, remove and reorder steps. References hold step IDs, so they stay valid.

use std::cmp::Ordering;
use std::sync::Arc;

use ahash::AHashMap;
use fastrand::Rng;
use spanfuzz_api::request;
use spanfuzz_ir::{Descend, Mark, ProtocolId, Sequence, Step, StepId, Value};

use crate::mutator::MutationContext;

/// A sequence does not grow past this many steps.
pub const MAX_STEPS: usize = 32;

/// A finding may include this many additional steps from earlier sequences.
const MAX_HISTORY: usize = 160;

pub fn skip(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    context.rng.choice(0..sequence.steps.len()).is_some_and(|at| skip_at(sequence, at))
}

/// Removes a step, unless a later step uses the object that it creates. The recorded ID may belong to someone else's
/// object by now.
pub fn skip_at(sequence: &mut Sequence, at: usize) -> bool {
    let id = sequence.steps[at].id;
    if sequence.steps.len() == 1 || sequence.steps.iter().any(|step| step.objects().contains(&id)) {
        return false;
    }
    sequence.steps.remove(at);
    true
}

/// Inserts a copy of a step at a random position after it.
pub fn duplicate(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    let count = sequence.steps.len();
    let Some(at) = context.rng.choice(0..count) else { return false };
    if !duplicate_at(sequence, at) {
        return false;
    }
    sequence.steps[at + 1..context.rng.usize(at + 2..=count + 1)].rotate_left(1);
    true
}

pub fn duplicate_at(sequence: &mut Sequence, at: usize) -> bool {
    if sequence.steps.len() >= MAX_STEPS {
        return false;
    }
    let copy = Step { id: sequence.unused_id(), ..sequence.steps[at].clone() };
    sequence.steps.insert(at + 1, copy);
    true
}

pub fn swap(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    let count = sequence.steps.len().max(1);
    let (one, other) = (context.rng.usize(..count), context.rng.usize(..count));
    swap_at(sequence, one.min(other), one.max(other))
}

/// Swaps two steps, unless that would put a step before one that it depends on.
pub fn swap_at(sequence: &mut Sequence, first: usize, second: usize) -> bool {
    let Some([early, between @ .., late]) = sequence.steps.get(first..=second) else { return false };
    let is_free = !between.iter().chain([late]).any(|step| step.sources().contains(&early.id))
        && !between.iter().any(|step| late.sources().contains(&step.id));
    if is_free {
        sequence.steps.swap(first, second);
    }
    is_free
}

/// Moves a step, but not past one that it depends on or that depends on it.
pub fn shift(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    let Some(from) = context.rng.choice(0..sequence.steps.len()) else { return false };
    let step = sequence.steps.remove(from);
    let first_user = sequence.steps.iter().position(|other| other.sources().contains(&step.id));
    let places = earliest(sequence, &step)..=first_user.unwrap_or(sequence.steps.len());
    let to = context.rng.choice(places.collect::<Vec<_>>()).unwrap_or(from);
    sequence.steps.insert(to, step);
    to != from
}

/// Inserts a step from another corpus entry.
pub fn splice(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    let Some(donor) = context.donor else { return false };
    let Some(at) = context.rng.choice(0..donor.steps.len()) else { return false };
    graft(sequence, &donor.slice(at), Position::Anywhere, context.rng)
}

/// Inserts a step that is known to succeed, of an operation that is related to the sequence.
pub fn insert(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    add_related(sequence, Position::Anywhere, context)
}

pub fn add_related(sequence: &mut Sequence, place: Position, context: &mut MutationContext) -> bool {
    const TRIES: usize = 8;
    let by_operation = context.knowledge.grammar.examples();
    for _ in 0..TRIES {
        let examples = context.rng.choice(by_operation);
        let Some(example) = examples.and_then(|examples| context.rng.choice(examples)) else { break };
        if is_related(sequence, example) {
            // Without a donor, splicing is turned off.
            return context.donor.is_some() && graft(sequence, example, place, context.rng);
        }
    }
    false
}

/// Returns whether the example's last step depends on an operation of the sequence, or acts on the same resource as
/// one.
pub fn is_related(sequence: &Sequence, example: &Sequence) -> bool {
    let Some((incoming, needs)) = example.steps.split_last() else { return false };
    let wanted = resource(incoming);
    let is_needed = |step: &Step| needs.iter().any(|need| need.operation == step.operation);
    sequence.steps.iter().any(|step| resource(step) == wanted || is_needed(step))
}

/// Returns the part of a step's path that identifies a kind of object.
fn resource(step: &Step) -> &str {
    let path = step.operation.path();
    // The methods of a gRPC service differ in the last segment, and the objects of a resource differ in a parameter.
    let mut end = path.find("/{");
    if end.is_none() && step.protocol == ProtocolId::Grpc {
        end = path.rfind('/');
    }
    &path[..end.unwrap_or(path.len())]
}

/// Some steps of a sequence, and the position among them of the step for which they were selected.
pub struct Excerpt {
    pub sequence: Sequence,
    pub position: usize,
}

/// Returns one step with the steps that are related to it: the earlier writes to the same objects and, if it is a
/// write, the later steps that may observe its effect.
pub fn related_steps(sequence: &Sequence, position: usize) -> Excerpt {
    let (steps, own) = (&sequence.steps, &sequence.steps[position]);
    // For each step, this has the step itself and the steps that created its objects, transitively.
    let mut ancestries: Vec<Vec<StepId>> = Vec::with_capacity(steps.len());
    let mut first_holders = AHashMap::new();
    for step in steps {
        let mut ancestry = vec![step.id];
        let mut sources = step.objects();
        for value in step.fresh_values() {
            sources.push(*first_holders.entry(value.to_text()).or_insert(step.id));
        }
        for source in sources {
            for (earlier, inherited) in steps.iter().zip(&ancestries) {
                if earlier.id == source {
                    ancestry.extend(inherited);
                }
            }
        }
        ancestry.sort_unstable();
        ancestry.dedup();
        ancestries.push(ancestry);
    }
    let is_relevant = |at: usize| {
        let step = &steps[at];
        let shares_object = ancestries[at].iter().any(|id| ancestries[position].contains(id));
        // A step without references can only be related through its path.
        let is_neighbour = ancestries[at].len() == 1 && resource(step) == resource(own);
        let may_prepare = is_neighbour && ancestries[position].len() == 1 && step.operation != own.operation;
        match at.cmp(&position) {
            Ordering::Less => !step.is_read() && (shares_object || may_prepare),
            Ordering::Equal => true,
            Ordering::Greater => !own.is_read() && (shares_object || (is_neighbour && step.is_read())),
        }
    };
    let short = sequence
        .with_dependencies((0..steps.len()).filter(|&at| is_relevant(at)).map(|at| steps[at].id).collect());
    let position = short.steps.iter().position(|step| step.id == own.id).unwrap_or_default();
    Excerpt { sequence: short, position }
}

/// Returns `sequence`, preceded by as many of the related `earlier` sequences as fit. `earlier` yields the most likely
/// causes first, each with the time at which it ran.
pub fn with_related_history(earlier: impl Iterator<Item = (u64, Sequence)>, sequence: &Sequence) -> Sequence {
    let mut room = MAX_HISTORY;
    let mut chosen: Vec<(u64, Sequence)> = Vec::new();
    for (time, other) in earlier.filter(|(_, other)| is_related(other, sequence)) {
        if other.steps.len() <= room && chosen.iter().all(|(_, known)| *known != other) {
            room -= other.steps.len();
            chosen.push((time, other));
        }
    }
    chosen.sort_by_key(|(time, _)| *time);
    let mut joined = Sequence::default();
    for part in chosen.iter().map(|(_, other)| other).chain([sequence]) {
        let new_ids = (joined.steps.len() as u32..).map(StepId);
        let renamed: Vec<_> = part.steps.iter().map(|step| step.id).zip(new_ids).collect();
        for (step, &(_, id)) in part.steps.iter().zip(&renamed) {
            let mut step = Step { id, ..step.clone() };
            rebind(&mut step.request, &renamed, &[], StepId(u32::MAX - 1));
            joined.steps.push(step);
        }
    }
    joined
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Last,
    Anywhere,
}

/// Inserts the last of the `donated` steps, rebound to act on the same objects as its new neighbours. Its dependencies
/// are replaced by this sequence's steps of the same operation. A dependency with no such replacement is inserted too.
pub fn graft(sequence: &mut Sequence, donated: &Sequence, place: Position, rng: &mut Rng) -> bool {
    let own = sequence.steps.clone();
    if donated.steps.is_empty() || own.len() + donated.steps.len() > MAX_STEPS {
        return false;
    }
    let mut renamed = Vec::new();
    let mut refreshed = Vec::new();
    // A step is inserted no earlier than this position, which follows those of its dependencies.
    let mut after = 0;
    for (number, mut incoming) in donated.steps.iter().cloned().enumerate() {
        let is_dependency = number + 1 < donated.steps.len();
        let equivalents = own.iter().filter(|step| is_dependency && step.operation == incoming.operation);
        if let Some(equivalent) = rng.choice(equivalents.collect::<Vec<_>>()) {
            renamed.push((incoming.id, equivalent.id));
            let values = incoming.fresh_values().into_iter().zip(equivalent.fresh_values());
            refreshed.extend(values.map(|(old, new)| (old.clone(), new.clone())));
            let position = sequence.steps.iter().position(|step| step.id == equivalent.id);
            after = after.max(position.map_or(0, |at| at + 1));
            continue;
        }
        // A reference that was dangling in the donor must not start to point to a step here.
        let id = sequence.unused_id();
        rebind(&mut incoming.request, &renamed, &refreshed, StepId(id.0.wrapping_add(1)));
        adopt_path_ids(&mut incoming, &own);
        renamed.push((std::mem::replace(&mut incoming.id, id), id));
        let end = sequence.steps.len();
        let to = if place == Position::Last || rng.bool() {
            end
        } else {
            rng.usize(earliest(sequence, &incoming).max(after)..=end)
        };
        sequence.steps.insert(to, incoming);
        after = to + 1;
    }
    true
}

/// Returns the first position that is after all of a step's dependencies.
fn earliest(sequence: &Sequence, step: &Step) -> usize {
    let sources = step.sources();
    sequence.steps.iter().rposition(|other| sources.contains(&other.id)).map_or(0, |at| at + 1)
}

fn rebind(request: &mut Value, renamed: &[(StepId, StepId)], refreshed: &[(Value, Value)], dangling: StepId) {
    request.clone().walk(|node, place| {
        if matches!(node.outer_mark(), Some(Mark::Reference(_) | Mark::Fresh))
            && let Some(Value::Marked(marked)) = request.edit(place.path)
        {
            let marked = Arc::make_mut(marked);
            if let Mark::Reference(reference) = &mut marked.mark {
                reference.step =
                    renamed.iter().find(|(old, _)| *old == reference.step).map_or(dangling, |&(_, new)| new);
            } else if let Some((_, own)) =
                refreshed.iter().find(|(old, _)| old.bytes() == marked.value.bytes())
            {
                marked.value = own.clone();
            }
        }
        Descend::Yes
    });
}

/// Replaces each literal ID in a step's path with the ID that a neighbour has in the same place.
fn adopt_path_ids(incoming: &mut Step, neighbours: &[Step]) {
    let template =
        |step: &Step| step.operation.path().split('/').skip(1).map(String::from).collect::<Vec<_>>();
    let own = template(incoming);
    for at in (0..own.len()).filter(|&at| own[at].starts_with('{')) {
        let neighbour = neighbours.iter().rfind(|step| template(step).get(..=at) == Some(&own[..=at]));
        if let Some(id) = neighbour.and_then(|step| request::segment(&step.request, at))
            && let Some(path) = request::tree_path_of_segment(&incoming.request, at)
            && let Some(node) = incoming.request.edit(&path)
            && !matches!(node, Value::Marked(_))
        {
            *node = id.clone();
        }
    }
}
