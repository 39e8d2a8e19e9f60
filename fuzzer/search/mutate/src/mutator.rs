//! The [`Mutator`] trait, and the registry from which havoc draws mutators.
//!
//! A mutator without state is one function. This one reverses text:
//!
//! ```
//! use spanfuzz_ir::Value;
//! use spanfuzz_mutate::Site;
//! use spanfuzz_mutate::mutator::{Kind, MutationContext, MutatorRegistry, value_mutator};
//!
//! fn reverse(node: &mut Value, _: &Site, _: &mut MutationContext) -> bool {
//!     let Value::Text(text) = node else { return false };
//!     let reversed = Value::text(text.iter().rev().copied().collect::<Vec<u8>>());
//!     std::mem::replace(node, reversed) != *node
//! }
//!
//! let mut mutators = MutatorRegistry::default();
//! mutators.register(value_mutator("reverse", 2, Kind::Value, reverse));
//! ```

use std::sync::Arc;

use fastrand::Rng;
use spanfuzz_ir::{Sequence, Value};

use crate::{Knowledge, Level, Site};

/// One kind of random change. Its [`Kind`] decides which of the two `mutate` methods havoc calls.
///
/// Both methods return whether they changed anything. A mutator that does not apply to its input leaves the input as it
/// is and returns `false`, and havoc then draws another.
pub trait Mutator: Send + Sync + 'static {
    /// The registry reads these once, when the mutator is registered.
    fn properties(&self) -> Properties;

    /// Changes the node at `site`. An encoded node is passed as its raw text.
    fn mutate_value(&self, _node: &mut Value, _site: &Site, _context: &mut MutationContext) -> bool {
        false
    }

    /// Changes the steps of a sequence. It must leave at least one step, and the step IDs must stay distinct.
    fn mutate_sequence(&self, _sequence: &mut Sequence, _context: &mut MutationContext) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Properties {
    /// The name in the statistics. Mutators with the same name are counted together.
    pub name: &'static str,
    /// How often the mutator is drawn, relative to the others that are offered the same input.
    pub weight: u32,
    pub kind: Kind,
}

/// What a mutator changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It changes one node.
    Value,
    /// It puts in a value that may mean something to the service. If the service accepts it, the value is remembered.
    KnownValue,
    /// It changes raw bytes. [`Level::Tree`] never uses this kind, and [`Level::Bytes`] uses no other.
    Bytes,
    /// It changes a time that is relative to the run. This is the only kind that sees a node with its mark.
    Time,
    /// It changes whole steps.
    Sequence,
}

/// Makes a mutator from a function that changes one node.
pub fn value_mutator(name: &'static str, weight: u32, kind: Kind, function: ValueFn) -> impl Mutator {
    FnMutator { properties: Properties { name, weight, kind }, on_value: function, on_sequence: |_, _| false }
}

/// Makes a mutator from a function that changes the steps of a sequence.
pub fn sequence_mutator(name: &'static str, weight: u32, function: SequenceFn) -> impl Mutator {
    let properties = Properties { name, weight, kind: Kind::Sequence };
    FnMutator { properties, on_value: |_, _, _| false, on_sequence: function }
}

pub type ValueFn = fn(&mut Value, &Site, &mut MutationContext) -> bool;
pub type SequenceFn = fn(&mut Sequence, &mut MutationContext) -> bool;

struct FnMutator {
    properties: Properties,
    on_value: ValueFn,
    on_sequence: SequenceFn,
}

impl Mutator for FnMutator {
    fn properties(&self) -> Properties {
        self.properties
    }

    fn mutate_value(&self, node: &mut Value, site: &Site, context: &mut MutationContext) -> bool {
        (self.on_value)(node, site, context)
    }

    fn mutate_sequence(&self, sequence: &mut Sequence, context: &mut MutationContext) -> bool {
        (self.on_sequence)(sequence, context)
    }
}

/// Everything that a mutator may use besides its input.
pub struct MutationContext<'a> {
    pub rng: &'a mut Rng,
    pub knowledge: &'a Knowledge,
    /// Another corpus entry, from which steps may be taken.
    pub donor: Option<&'a Sequence>,
    pub level: Level,
    pub mutators: &'a MutatorRegistry,
}

impl MutationContext<'_> {
    /// Returns a random item. It panics if `items` is empty.
    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    /// Returns `true` with a probability of 1 / `count`.
    pub fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }
}

/// The mutators that havoc draws from. The default registry has the built-in ones. Cloning it is cheap.
#[derive(Clone)]
pub struct MutatorRegistry {
    pub(crate) values: Arc<Group>,
    pub(crate) bytes: Arc<Group>,
    pub(crate) times: Arc<Group>,
    pub(crate) sequences: Arc<Group>,
}

impl MutatorRegistry {
    /// Returns a registry without the built-in mutators.
    pub fn empty() -> Self {
        let none = Arc::<Group>::default();
        Self { values: none.clone(), bytes: none.clone(), times: none.clone(), sequences: none }
    }

    pub fn register(&mut self, mutator: impl Mutator) {
        let registered = Registered { properties: mutator.properties(), mutator: Arc::new(mutator) };
        let groups: &mut [&mut Arc<Group>] = match registered.properties.kind {
            Kind::Value | Kind::KnownValue => &mut [&mut self.values],
            Kind::Bytes => &mut [&mut self.values, &mut self.bytes],
            Kind::Time => &mut [&mut self.times],
            Kind::Sequence => &mut [&mut self.sequences],
        };
        for group in groups {
            let group = Arc::make_mut(group);
            group.total_weight += registered.properties.weight;
            group.members.push(registered.clone());
        }
    }
}

#[derive(Clone)]
pub(crate) struct Registered {
    pub properties: Properties,
    pub mutator: Arc<dyn Mutator>,
}

/// Mutators that compete for the same input.
#[derive(Clone, Default)]
pub(crate) struct Group {
    pub members: Vec<Registered>,
    total_weight: u32,
}

impl Group {
    /// Draws a member with a probability proportional to its weight.
    pub fn draw(&self, rng: &mut Rng) -> Option<&Registered> {
        if self.total_weight == 0 {
            return None;
        }
        let mut rest = if self.members.len() == 1 { 0 } else { rng.u32(..self.total_weight) };
        for member in &self.members {
            if rest < member.properties.weight {
                return Some(member);
            }
            rest -= member.properties.weight;
        }
        None
    }
}
