//! Stacks random mutations on a sequence.

use spanfuzz_ir::{Mark, Part, Sequence, Value};

use crate::fresh::Origin;
use crate::mutator::{Group, Kind, MutationContext, Properties};
use crate::site::{self, Site, has_live_marks};
use crate::{Level, Mutant, Target, steps};

/// The numbers of mutations to stack. A service rejects a request at its first bad value, so most stacks hold one.
const STACK_SIZES: [usize; 8] = [1, 1, 1, 1, 1, 2, 2, MAX_STACK_SIZE];
const MAX_STACK_SIZE: usize = 4;

/// A mutant has at most one stack of step mutations and one stack of value mutations.
pub(crate) const MAX_MUTATIONS: usize = 2 * MAX_STACK_SIZE;

/// The search for a mutator that applies ends after this many draws.
const MAX_DRAWS: usize = 32;

/// Returns a random mutant of `entry`, or `None` if no mutator applied.
pub fn mutate(entry: &Sequence, context: &mut MutationContext) -> Option<Mutant> {
    let mut mutant = Mutant::of(entry.clone());
    if context.level != Level::Bytes && context.one_in(6) {
        for _ in 0..context.pick(&STACK_SIZES) {
            mutate_steps(&mut mutant, context);
        }
    }
    if mutant.mutators.is_empty() || context.rng.bool() {
        mutate_values(&mut mutant, context);
    }
    (!mutant.mutators.is_empty()).then_some(mutant)
}

fn mutate_steps(mutant: &mut Mutant, context: &mut MutationContext) {
    for _ in 0..MAX_DRAWS {
        let Some(drawn) = context.mutators.sequences.draw(context.rng) else { return };
        if drawn.mutator.mutate_sequence(&mut mutant.sequence, context) {
            mutant.mutators.insert(drawn.properties.name);
            return;
        }
    }
}

fn mutate_values(mutant: &mut Mutant, context: &mut MutationContext) {
    let weights = &context.knowledge.field_weights;
    let mut only_step = None;
    for _ in 0..context.pick(&STACK_SIZES) {
        let Some(mut site) = site::draw(&mutant.sequence, only_step, weights, context.rng) else { return };
        // Unrelated steps only cost requests, so they are usually dropped. Later steps are kept half of the time,
        // because a bad value that one step stores may only cause a failure in another.
        if mutant.mutators.is_empty() && mutant.sequence.steps.len() > 1 && !context.one_in(8) {
            let related = steps::related_steps(&mutant.sequence, site.step);
            mutant.sequence = related.sequence;
            site.step = related.position;
            if context.rng.bool() {
                mutant.sequence.steps.truncate(site.step + 1);
            }
        }
        if context.level == Level::Bytes {
            site.path.truncate(outermost_encoding(&mutant.sequence.steps[site.step].request, &site.path));
        }
        let origin = Origin::above(&site, &mutant.sequence);
        let step = &mut mutant.sequence.steps[site.step];
        let target = Target { step: step.id, field: site.field };
        let Some(node) = step.request.edit(&site.path) else { return };
        let mutate = if site.part == Some(Part::Path) { mutate_segment } else { mutate_node };
        if let Some(applied) = mutate(node, &site, context) {
            mutant.mutators.insert(applied.name);
            if mutant.target.is_none() {
                mutant.value_to_learn = (applied.kind == Kind::KnownValue).then(|| node.clone());
                mutant.target = Some(target);
            }
        }
        if let Some(origin) = origin {
            origin.update_uses(&mut mutant.sequence);
        }
        only_step = if context.one_in(4) { None } else { Some(site.step) };
    }
}

/// Routers reject or redirect a path with an empty segment, a dot segment or a slash, so those are mostly drawn again.
fn mutate_segment(node: &mut Value, site: &Site, context: &mut MutationContext) -> Option<Properties> {
    let leaves_route = |segment: &[u8]| matches!(segment, b"" | b"." | b"..") || segment.contains(&b'/');
    let may_leave_route = context.level == Level::Bytes || context.one_in(16) || leaves_route(&node.bytes());
    for _ in 0..MAX_DRAWS {
        let mut changed = node.clone();
        let applied = mutate_node(&mut changed, site, context)?;
        if may_leave_route || !leaves_route(&changed.bytes()) {
            *node = changed;
            return Some(applied);
        }
    }
    None
}

/// Returns the properties of the mutator that changed the node.
fn mutate_node(node: &mut Value, site: &Site, context: &mut MutationContext) -> Option<Properties> {
    let mutators = context.mutators;
    let is_encoded = matches!(node.bare(), Value::Encoded(_));
    match context.level {
        Level::Tree if is_encoded => return None,
        Level::Bytes if !is_encoded && node.bare().children().next().is_some() => return None,
        Level::Bytes => {
            *node = Value::Text(node.to_text());
            return try_one(&mutators.bytes, node, site, context);
        }
        Level::Tree | Level::Both => {}
    }
    if matches!(node.outer_mark(), Some(Mark::Time { .. })) && context.rng.bool() {
        return try_one(&mutators.times, node, site, context);
    }
    *node = if is_encoded { Value::Text(node.to_text()) } else { node.bare().clone() };
    (0..MAX_DRAWS).find_map(|_| try_one(&mutators.values, node, site, context))
}

/// Draws one mutator of the group, and returns its properties if it changed the node.
fn try_one(
    group: &Group,
    node: &mut Value,
    site: &Site,
    context: &mut MutationContext,
) -> Option<Properties> {
    let drawn = group.draw(context.rng)?;
    let is_allowed = drawn.properties.kind != Kind::Bytes || context.level != Level::Tree;
    (is_allowed && drawn.mutator.mutate_value(node, site, context)).then_some(drawn.properties)
}

/// Returns the depth, along `path`, of the outermost encoding that can be mutated as raw bytes.
fn outermost_encoding(request: &Value, path: &[u32]) -> usize {
    let is_bytes = |node: &Value| matches!(node, Value::Encoded(_)) && !has_live_marks(node);
    (1..path.len()).find(|&depth| request.at(&path[..depth]).is_some_and(is_bytes)).unwrap_or(path.len())
}
