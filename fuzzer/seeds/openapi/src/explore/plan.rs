//! A plan holds all the choices for one call of an operation: its values, its keys and its preceding calls.

use std::collections::BTreeMap;

use spanfuzz_api::ResourceId;
use spanfuzz_ir::Value;

use crate::sample::{Fill, Override, Recipe, Slot};

/// An index into the successful calls.
pub type CallId = usize;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Plan {
    pub recipe: Recipe,
    /// The resources that do not use their default key. A sequence has one object of each resource.
    pub keys: BTreeMap<ResourceId, Key>,
    /// The parameters and fields whose values do not come from their schemas.
    pub bindings: BTreeMap<Slot, Source>,
    /// Calls that run first for their side effects, such as a lock before an unlock.
    pub after: Vec<CallId>,
}

/// Where the values of a resource's key come from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub sources: Vec<Source>,
    /// Whether slashes in a value are sent unescaped.
    pub spans_segments: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A value from the request or response of an earlier call.
    Call(OutputId),
    /// The value from a second run of that call, for a request that needs two objects.
    SecondCall(OutputId),
    Constant(Value),
    /// A value that identifies no existing object.
    New,
    /// The value that the schema gives.
    Sample,
    /// The slot should identify an object but none is known, so it is omitted if it is optional.
    Nothing,
}

/// Identifies one output of a successful call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OutputId {
    pub call: CallId,
    pub candidate: usize,
}

impl Source {
    pub fn output_id(&self) -> Option<OutputId> {
        match self {
            Self::Call(output_id) | Self::SecondCall(output_id) => Some(*output_id),
            Self::Constant(_) | Self::New | Self::Sample | Self::Nothing => None,
        }
    }
}

impl Key {
    pub fn new(sources: Vec<Source>) -> Self {
        Self { sources, spans_segments: false }
    }

    /// Returns whether it identifies an object that its own request creates. Other steps do not share such a key.
    pub fn is_new(&self) -> bool {
        self.sources.contains(&Source::New)
    }

    pub fn output_ids(&self) -> impl Iterator<Item = OutputId> {
        self.sources.iter().filter_map(Source::output_id)
    }

    /// Returns the output that its last slot is bound to.
    pub fn output_id(&self) -> Option<OutputId> {
        self.sources.last()?.output_id()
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

    pub fn with_override(&self, slot: &Slot, choice: Override) -> Self {
        self.with_recipe(self.recipe.with_override(slot, choice))
    }

    /// Binds a slot to a source. The slot is then sent even if it is optional.
    pub fn with_binding(&self, slot: &Slot, source: Source) -> Self {
        let mut plan = self.with_override(slot, Override::Nth(0));
        plan.bindings.insert(slot.clone(), source);
        plan
    }
}
