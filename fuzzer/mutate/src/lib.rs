//! Mutators. They see value trees and steps, and know nothing of protocols or targets.
//!
//! A mutator is a function that says whether it changed anything. It is registered by one line in
//! [`VALUE_MUTATORS`] or [`SEQUENCE_MUTATORS`].

mod container;
mod havoc;
mod number;
mod pool;
mod retype;
mod site;
mod steps;
mod sweep;
mod text;

use fastrand::Rng;
use spanfuzz_ir::{Sequence, Text, Value};

pub use havoc::havoc;
pub use pool::Pool;
pub use sweep::Sweep;

/// What mutators draw on.
pub struct Material<'a> {
    pub rng: &'a mut Rng,
    pub pool: &'a Pool,
    /// Another seed, to take steps from.
    pub donor: &'a Sequence,
}

impl Material<'_> {
    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }
}

/// Takes a node and the nearest key above it.
type ValueMutator = fn(&mut Value, Option<&Text>, &mut Material) -> bool;
type SequenceMutator = fn(&mut Sequence, &mut Material) -> bool;

/// Each with its weight among those that apply to a node.
const VALUE_MUTATORS: &[(u32, ValueMutator)] = &[
    (6, number::flip),
    (5, number::small),
    (4, number::step),
    (4, number::boundary),
    (4, text::boundary),
    (4, text::token),
    (3, text::bytes),
    (1, text::stretch),
    (3, container::remove),
    (3, container::insert),
    (2, container::repeat),
    (1, container::reorder),
    (3, pool::by_key),
    (1, pool::any),
    (2, retype::retype),
];

const SEQUENCE_MUTATORS: &[(u32, SequenceMutator)] =
    &[(2, steps::skip), (2, steps::duplicate), (2, steps::shift), (4, steps::splice)];

#[cfg(test)]
mod tests;
