//! Mutation. It sees value trees and steps, and knows nothing of targets.
//!
//! - `havoc` stacks random mutators: those of `value`, and those of `steps`.
//! - `pilot`, `sweep` and `sonar` make deterministic changes, and `versify` and `roam` new inputs.
//! - `knowledge` is what they all draw on.

mod fresh;
mod havoc;
mod knowledge;
mod malform;
pub mod pilot;
mod roam;
mod site;
pub mod sonar;
mod steps;
mod sweep;
mod value;
mod versify;

use fastrand::Rng;
use spanfuzz_ir::{Sequence, StepId, Value};

pub use havoc::{Mutators, havoc};
pub use knowledge::{Dictionary, FieldWeights, Grammar, Knowledge, Pool, Records};
pub use roam::Routes;
pub use site::{Field, Site, flatten_nested, sites};
pub use steps::{after_related, around};
pub use sweep::Sweep;
pub use value::unseen;
pub use versify::versify;

/// What mutators draw on.
pub struct MutationContext<'a> {
    pub rng: &'a mut Rng,
    pub knowledge: &'a Knowledge,
    /// Another seed, to take steps from.
    pub donor: Option<&'a Sequence>,
    pub level: Level,
}

/// At which level requests are changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    #[default]
    Both,
    /// No mutator breaks an encoding or changes single bytes.
    Tree,
    /// No mutator knows of types or steps.
    Bytes,
}

/// A changed sequence, and what is to be learned from how it fares.
#[derive(Clone, Debug, Default)]
pub struct Mutant {
    pub sequence: Sequence,
    pub mutators: Mutators,
    /// The step and the field of its first changed value. If that step is refused, the rest need not be sent.
    pub aim: Option<(StepId, Field)>,
    /// The value that was put there, if it is worth remembering once the service accepts it.
    pub word: Option<Value>,
}

impl Mutant {
    pub fn of(sequence: Sequence) -> Self {
        Self { sequence, ..Self::default() }
    }

    /// The seed with one value put in.
    pub fn with(seed: &Sequence, site: &Site, value: Value) -> Self {
        let mut sequence = seed.clone();
        site.put(&mut sequence, value.clone());
        let aim = Some((seed.steps[site.step].id, site.field));
        Self { sequence, aim, word: Some(value), ..Self::default() }
    }
}

impl MutationContext<'_> {
    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }
}

#[cfg(test)]
mod tests;
