//! Stacks random mutations on a sequence.

use std::sync::Arc;

use fastrand::Rng;
use spanfuzz_ir::{Mark, Sequence, Value};

use crate::fresh::Origin;
use crate::site::{self, Site, has_live_marks};
use crate::value::{container, known, number, phrase, retype, shape, text, unseen};
use crate::{Level, Mutant, MutationContext, malform, roam, steps};

/// A mutator says whether it changed anything.
type ValueMutator = fn(&mut Value, &Site, &mut MutationContext) -> bool;
type SequenceMutator = fn(&mut Sequence, &mut MutationContext) -> bool;

/// Each with its name, and its weight among those that apply to a node.
pub(crate) const VALUE_MUTATORS: &[(&str, u32, ValueMutator)] = &[
    ("bytes", 3, text::bytes),
    ("flip", 6, number::flip),
    ("small-number", 5, number::small),
    ("number-step", 4, number::step),
    ("number-boundary", 4, number::boundary),
    ("special-text", 4, text::boundary),
    ("token", 4, text::token),
    ("stretch", 1, text::stretch),
    ("shape", 8, shape::shape),
    ("phrase", 3, phrase::phrase),
    ("remove", 3, container::remove),
    ("insert", 3, container::insert),
    ("repeat", 2, container::repeat),
    ("reorder", 1, container::reorder),
    ("retype", 2, retype::retype),
    ("any-value", 1, known::any),
    ("value-by-key", 3, known::by_key),
    ("enum", 6, known::member),
    ("dictionary", 3, known::word),
    ("hint", 8, known::hinted),
    ("field", 4, unseen::field),
    ("sibling", 3, unseen::sibling),
];

const BYTES: usize = 0;

/// From here on, the table's mutators put in values that mean something to the service.
const FIRST_KNOWN: usize = 16;

const SEQUENCE_MUTATORS: &[(&str, u32, SequenceMutator)] = &[
    ("malform", 1, malform::malform),
    ("skip-step", 3, steps::skip),
    ("duplicate-step", 4, steps::duplicate),
    ("swap-steps", 3, steps::swap),
    ("move-step", 2, steps::shift),
    ("insert-step", 6, steps::insert),
    ("splice", 6, steps::splice),
    ("follow-path", 12, roam::follow_path),
];

/// How many mutations are stacked. Services refuse a request at its first bad value, so mostly one.
const STACKS: [u8; 8] = [1, 1, 1, 1, 1, 2, 2, 4];

/// Draws of a mutator, before giving up on finding one that applies.
const TRIES: usize = 32;

/// The mutators that made a mutant, as a set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mutators(u64);

impl Mutators {
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let all = VALUE_MUTATORS.iter().map(|row| row.0).chain(SEQUENCE_MUTATORS.iter().map(|row| row.0));
        all.enumerate().filter(move |(number, _)| self.0 >> number & 1 == 1).map(|(_, name)| name)
    }
}

/// Nothing if no mutator applied.
pub fn havoc(seed: &Sequence, material: &mut MutationContext) -> Option<Mutant> {
    let mut mutant = Mutant::of(seed.clone());
    if material.level != Level::Bytes && material.one_in(6) {
        for _ in 0..material.pick(&STACKS) {
            mutate_steps(&mut mutant, material);
        }
    }
    if mutant.mutators.0 == 0 || material.rng.bool() {
        mutate_values(&mut mutant, material);
    }
    (mutant.mutators.0 != 0).then_some(mutant)
}

fn mutate_steps(mutant: &mut Mutant, material: &mut MutationContext) {
    for _ in 0..TRIES {
        let number = weighted(SEQUENCE_MUTATORS, material.rng);
        if SEQUENCE_MUTATORS[number].2(&mut mutant.sequence, material) {
            mutant.mutators.0 |= 1 << (VALUE_MUTATORS.len() + number);
            return;
        }
    }
}

fn mutate_values(mutant: &mut Mutant, material: &mut MutationContext) {
    let (heat, mut focus) = (&material.knowledge.heat, None);
    for _ in 0..material.pick(&STACKS) {
        let Some(mut site) = site::draw(&mutant.sequence, focus, heat, material.rng) else { return };
        // Other steps cost requests. Later ones are left in at times, since a bad value that one step stores
        // may only fail in another.
        if mutant.mutators.0 == 0 && mutant.sequence.steps.len() > 1 && !material.one_in(8) {
            (mutant.sequence, site.step) = steps::around(&mutant.sequence, site.step);
            if material.rng.bool() {
                mutant.sequence.steps.truncate(site.step + 1);
            }
        }
        if material.level == Level::Bytes {
            site.path.truncate(outermost_bytes(&mutant.sequence.steps[site.step].request, &site.path));
        }
        let origin = Origin::above(&site, &mutant.sequence);
        let step = &mut mutant.sequence.steps[site.step];
        let Some(node) = step.request.edit(&site.path) else { return };
        if let Some(number) = mutate_value(node, &site, material) {
            mutant.mutators.0 |= 1 << number;
            if mutant.aim.is_none() {
                mutant.aim = Some((step.id, site.field));
                mutant.word = (number >= FIRST_KNOWN).then(|| node.clone());
            }
        }
        if let Some(origin) = origin {
            origin.update_uses(&mut mutant.sequence);
        }
        focus = (!material.one_in(4)).then_some(site.step);
    }
}

/// Returns the number of the mutator that applied.
fn mutate_value(node: &mut Value, site: &Site, material: &mut MutationContext) -> Option<usize> {
    let is_encoded = matches!(node.bare(), Value::Encoded(_));
    match material.level {
        Level::Tree if is_encoded => return None,
        Level::Bytes if !is_encoded && node.bare().children().next().is_some() => return None,
        Level::Bytes => {
            *node = Value::Text(node.to_text());
            return text::bytes(node, site, material).then_some(BYTES);
        }
        _ => {}
    }
    if let Value::Marked(marked) = node
        && let Mark::Time { offset_ms } = &mut Arc::make_mut(marked).mark
        && material.rng.bool()
    {
        // From a second to some years, either way.
        let shift = 1000 << material.rng.u32(..28);
        *offset_ms = offset_ms.saturating_add(if material.rng.bool() { shift } else { -shift });
        return VALUE_MUTATORS.iter().position(|row| row.0 == "shape");
    }
    *node = if is_encoded { Value::Text(node.to_text()) } else { node.bare().clone() };
    (0..TRIES).find_map(|_| {
        let number = weighted(VALUE_MUTATORS, material.rng);
        let is_allowed = number != BYTES || material.level != Level::Tree;
        (is_allowed && VALUE_MUTATORS[number].2(node, site, material)).then_some(number)
    })
}

/// How much of the path leads to the outermost encoding that can be treated as bytes.
fn outermost_bytes(request: &Value, path: &[u32]) -> usize {
    let is_bytes = |node: &Value| matches!(node, Value::Encoded(_)) && !has_live_marks(node);
    (1..path.len()).find(|&depth| request.at(&path[..depth]).is_some_and(is_bytes)).unwrap_or(path.len())
}

fn weighted<T>(table: &[(&str, u32, T)], rng: &mut Rng) -> usize {
    let mut distance = rng.u32(..table.iter().map(|row| row.1).sum::<u32>());
    let passes = |row: &(&str, u32, T)| distance.checked_sub(row.1).map(|rest| distance = rest).is_none();
    table.iter().position(passes).unwrap_or_default()
}
