//! A plan: the choices that make one call of an operation differ from another.

use std::collections::BTreeMap;

use spanfuzz_api::ResourceId;
use spanfuzz_ir::Value;

use super::supply::CallId;
use crate::sample::{Fill, Recipe, Slot, Steer};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Plan {
    pub recipe: Recipe,
    /// The resources that do not take their usual key. A sequence has one object of each resource.
    pub keys: BTreeMap<ResourceId, Key>,
    /// The parameters and fields whose values do not come from their schemas.
    pub ties: BTreeMap<Slot, Source>,
    /// Calls that go first for their effect, such as the lock before an unlock.
    pub after: Vec<CallId>,
}

/// Where the values of a resource's key come from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub sources: Vec<Source>,
    /// Whether slashes in a value are sent as they are.
    pub spans_segments: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Call(Offer),
    /// The same from a second run of that call, for a request that needs two objects.
    SecondCall(Offer),
    Constant(Value),
    /// A value that names no object yet.
    New,
    /// The value that the schema gives.
    Sample,
    /// It names an object and none is known, so it is left out if it may be.
    Nothing,
}

/// One candidate of a call that has succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Offer {
    pub call: CallId,
    pub candidate: usize,
}

impl Source {
    pub fn offer(&self) -> Option<Offer> {
        match self {
            Self::Call(offer) | Self::SecondCall(offer) => Some(*offer),
            Self::Constant(_) | Self::New | Self::Sample | Self::Nothing => None,
        }
    }
}

impl Key {
    pub fn new(sources: Vec<Source>) -> Self {
        Self { sources, spans_segments: false }
    }

    /// Whether it names an object that its own request creates. Other steps of the sequence do not share such a key.
    pub fn is_new(&self) -> bool {
        self.sources.contains(&Source::New)
    }

    /// The offer that its last slot takes.
    pub fn offer(&self) -> Option<Offer> {
        self.sources.last()?.offer()
    }
}

impl Plan {
    pub fn with_recipe(&self, recipe: Recipe) -> Self {
        Self { recipe, ..self.clone() }
    }

    pub fn with_fill(&self, fill: Fill) -> Self {
        self.with_recipe(Recipe { fill, ..self.recipe.clone() })
    }

    pub fn with_key(&self, resource: ResourceId, key: Key) -> Self {
        let mut plan = self.clone();
        plan.keys.insert(resource, key);
        plan
    }

    pub fn with_steer(&self, slot: &Slot, steer: Steer) -> Self {
        self.with_recipe(self.recipe.steered(slot, steer))
    }

    /// The slot is sent even if it is optional.
    pub fn with_tie(&self, slot: &Slot, source: Source) -> Self {
        let mut plan = self.with_steer(slot, Steer::Nth(0));
        plan.ties.insert(slot.clone(), source);
        plan
    }
}
