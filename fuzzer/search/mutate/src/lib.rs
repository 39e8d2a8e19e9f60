//! Mutation of value trees and of the order of steps. Nothing here knows a particular target.
//!
//! - [`mutator`] has the trait and the registry for adding a mutator. `builtin` registers the built-in ones.
//! - [`mod@havoc`] stacks randomly chosen mutators on a corpus entry.
//! - [`pilot`], [`Sweep`] and [`sonar`] make deterministic changes. [`mod@versify`] and [`Routes`] build new inputs.
//! - [`form`], [`distance`] and [`derived`] get past checks that no single comparison explains.
//! - [`Knowledge`] holds what the campaign has learned about its target, which all of them use.

mod builtin;
pub mod declared;
pub mod derived;
pub mod distance;
pub mod form;
mod fresh;
pub mod havoc;
mod knowledge;
mod malform;
pub mod mutator;
pub mod pilot;
mod roam;
mod site;
pub mod sonar;
mod steps;
mod sweep;
mod value;
pub mod versify;

use spanfuzz_ir::{Sequence, StepId, Value};

pub use knowledge::{
    Dictionary, EmptyQuery, FieldWeights, Grammar, Knowledge, Pool, Records, Requirements, Tables, Writer,
};
pub use roam::Routes;
pub use site::{Field, Site, flatten_nested, sites};
pub use steps::{Excerpt, related_steps, with_related_history};
pub use sweep::Sweep;
pub use value::unseen;

/// The level at which requests are changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    #[default]
    Both,
    /// No mutator breaks an encoding or changes single bytes.
    Tree,
    /// Only raw bytes are changed, without regard to types or steps.
    Bytes,
}

/// A mutated sequence, with what the engine needs to learn from its run.
#[derive(Clone, Debug, Default)]
pub struct Mutant {
    pub sequence: Sequence,
    pub mutators: MutatorNames,
    pub target: Option<Target>,
    /// The value that was put in the target field, if it is worth remembering once the service accepts it.
    pub value_to_learn: Option<Value>,
}

/// The place of a mutant's first changed value. If that step is rejected, the later steps need not be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub step: StepId,
    pub field: Field,
}

impl Mutant {
    pub fn of(sequence: Sequence) -> Self {
        Self { sequence, ..Self::default() }
    }

    /// Returns a copy of `entry` that has `value` at `site`.
    pub fn with(entry: &Sequence, site: &Site, value: Value) -> Self {
        let mut mutant = Self::of(entry.clone());
        site.put(&mut mutant.sequence, value.clone());
        mutant.target = Some(Target { step: entry.steps[site.step].id, field: site.field });
        mutant.value_to_learn = Some(value);
        mutant
    }
}

/// The names of the mutators that made a mutant. The set is stored inline, so that a mutation allocates nothing for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MutatorNames([Option<&'static str>; havoc::MAX_MUTATIONS]);

impl MutatorNames {
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.0.into_iter().flatten()
    }

    fn is_empty(&self) -> bool {
        self.0[0].is_none()
    }

    fn insert(&mut self, name: &'static str) {
        if let Some(slot) = self.0.iter_mut().find(|slot| slot.is_none_or(|known| known == name)) {
            *slot = Some(name);
        }
    }
}

#[cfg(test)]
mod tests;
