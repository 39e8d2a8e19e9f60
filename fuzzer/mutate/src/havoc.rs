//! Stacks random mutations on a sequence.

use fastrand::Rng;
use spanfuzz_ir::{Sequence, Value};

use crate::{Material, SEQUENCE_MUTATORS, VALUE_MUTATORS, site};

/// How many mutations are stacked. Services refuse a request at its first bad value, so mostly one.
const STACKS: [u8; 8] = [1, 1, 1, 1, 1, 2, 2, 4];

/// Draws of a mutator, before giving up on finding one that applies.
const TRIES: usize = 24;

/// Returns whether anything was mutated.
pub fn havoc(sequence: &mut Sequence, material: &mut Material) -> bool {
    let mut mutated = false;
    if material.one_in(6) {
        for _ in 0..material.pick(&STACKS) {
            mutated |= (0..TRIES).any(|_| weighted(SEQUENCE_MUTATORS, material.rng)(sequence, material));
        }
        if mutated && material.rng.bool() {
            return true;
        }
    }
    let Some(last) = sequence.steps.len().checked_sub(1) else { return mutated };

    // A kept sequence ends in the step that earned it its place.
    let mut focus = if material.rng.bool() { last } else { material.rng.usize(..=last) };
    // Steps that the focus does not need cost requests. They are left in at times, since a bad value that one
    // step stores may only fail in another.
    if !mutated && last > 0 && material.rng.bool() {
        *sequence = sequence.slice(focus);
        focus = sequence.steps.len() - 1;
    }
    for _ in 0..material.pick(&STACKS) {
        mutated |= mutate_value(&mut sequence.steps[focus].request, material);
    }
    mutated
}

fn mutate_value(request: &mut Value, material: &mut Material) -> bool {
    let Some(site) = site::draw(request, material.rng) else { return false };
    let Some(node) = request.edit(&site.path) else { return false };
    site::expose(node, material.rng)
        || (0..TRIES).any(|_| weighted(VALUE_MUTATORS, material.rng)(node, site.key.as_ref(), material))
}

fn weighted<T: Copy>(table: &[(u32, T)], rng: &mut Rng) -> T {
    let mut distance = rng.u32(..table.iter().map(|entry| entry.0).sum::<u32>());
    let found =
        table.iter().find(|(weight, _)| distance.checked_sub(*weight).map(|rest| distance = rest).is_none());
    found.unwrap_or(&table[0]).1
}
