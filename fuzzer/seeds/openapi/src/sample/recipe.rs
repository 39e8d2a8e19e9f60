//! A recipe holds the choices that determine which values are generated for a request.

use std::collections::BTreeMap;
use std::sync::Arc;

use spanfuzz_ir::{Text, Value};

use crate::description::Place;
use crate::schema::{Kind, Prose};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Recipe {
    pub fill: Fill,
    /// The index of the union arm or enum member to use, modulo their number.
    pub arm: usize,
    /// The index of the operation's body to use.
    pub body: usize,
    /// Whether to ignore the examples, which are often out of date.
    pub without_examples: bool,
    pub freshness: Freshness,
    pub overrides: BTreeMap<Slot, Override>,
    /// Fields that the service requires but the description lacks.
    pub extras: Vec<Slot>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Fill {
    /// Only the required fields.
    Minimal,
    /// Also the optional fields whose values can be guessed.
    #[default]
    Full,
    All,
}

/// Which values of a write are regenerated on each run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Freshness {
    /// No values, because an example may identify an existing object.
    Nothing,
    #[default]
    Names,
    Texts,
}

/// Names a parameter, or a field at any depth of a body.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub place: Place,
    /// The name of the enclosing field.
    pub owner: Option<Text>,
    pub name: Text,
}

impl Slot {
    /// Creates a slot that is not inside another field.
    pub fn top_level(place: Place, name: Text) -> Self {
        Self { place, owner: None, name }
    }
}

/// Overrides the sampler's choice for one slot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Override {
    Omit,
    /// Includes the slot, with the candidate value at this index.
    Nth(usize),
    Set(Value),
}

/// A slot that the sampler visited while building a request.
#[derive(Clone, Debug)]
pub struct Field {
    pub slot: Slot,
    pub required: bool,
    /// The generated value, or `None` if the slot was omitted.
    pub value: Option<Value>,
    /// The number of candidate values.
    pub values: usize,
    /// Whether the value can be any number or string, as opposed to one of a fixed set.
    pub is_open: bool,
    /// Whether its schema, or that of its items, accepts any number or string, so that it may identify an object.
    pub may_name_object: bool,
    /// The kind of its value, or of its items.
    pub kind: Kind,
    /// Whether the description gives a value for it.
    pub has_example: bool,
    pub is_read_only: bool,
    pub prose: Option<Arc<Prose>>,
}

impl Field {
    /// Creates a string field with no other information.
    pub fn new(slot: Slot, required: bool) -> Self {
        Self {
            slot,
            required,
            value: None,
            values: 1,
            is_open: false,
            may_name_object: false,
            kind: Kind::String,
            has_example: false,
            is_read_only: false,
            prose: None,
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self.kind, Kind::Integer | Kind::Number)
    }

    /// Returns its value, or the first item of its list, if that is a scalar.
    pub fn scalar(&self) -> Option<&Value> {
        let value = self.value.as_ref()?;
        let value = if let Value::List(items) = value.bare() { items.first()? } else { value };
        (!matches!(value.bare(), Value::List(_) | Value::Map(_) | Value::Null)).then_some(value)
    }
}

impl Recipe {
    pub fn filled(fill: Fill) -> Self {
        Self { fill, ..Self::default() }
    }

    pub fn with_override(&self, slot: &Slot, choice: Override) -> Self {
        let mut recipe = self.clone();
        recipe.overrides.insert(slot.clone(), choice);
        recipe
    }
}
