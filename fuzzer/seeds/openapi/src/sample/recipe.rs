//! The choices that make one request of an operation differ from another.

use std::collections::BTreeMap;
use std::sync::Arc;

use spanfuzz_ir::{Text, Value};

use crate::description::Place;
use crate::schema::{Kind, Prose};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Recipe {
    pub fill: Fill,
    /// Which arm of each union, member of each enum, and so on, counting round.
    pub arm: usize,
    /// Which of the operation's bodies.
    pub body: usize,
    /// Examples are often out of date.
    pub without_examples: bool,
    pub freshness: Freshness,
    pub steers: BTreeMap<Slot, Steer>,
    /// Fields that the service asks for, though the description lacks them.
    pub extras: Vec<Slot>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Fill {
    /// What is required.
    Least,
    /// Also what is optional and can be guessed.
    #[default]
    Full,
    All,
}

/// What a write makes anew on each run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Freshness {
    /// An example may name something that exists.
    Nothing,
    #[default]
    Names,
    Texts,
}

/// Names a parameter, or a field at any depth of a body.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub place: Place,
    /// The field that it is in.
    pub owner: Option<Text>,
    pub name: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Steer {
    Omit,
    /// Is present, with this one of its values.
    Nth(usize),
    Set(Value),
}

/// A slot that was met while a request was made.
#[derive(Clone, Debug)]
pub struct Field {
    pub slot: Slot,
    pub required: bool,
    /// What was put in it, if it is present.
    pub value: Option<Value>,
    /// How many values it can be steered through.
    pub values: usize,
    /// Whether the value that it got is any number or text, and not one of a few.
    pub is_open: bool,
    /// Whether its schema, or that of its items, takes any number or text, so that it may name an object.
    pub may_name_object: bool,
    /// The kind of its value, or of its items.
    pub kind: Kind,
    /// Whether the description gives a value for it.
    pub is_stated: bool,
    pub is_read_only: bool,
    pub prose: Option<Arc<Prose>>,
}

impl Field {
    /// A text of which nothing else is known.
    pub fn new(slot: Slot, required: bool) -> Self {
        let (value, is_open, may_name_object, is_stated, is_read_only, prose) = Default::default();
        Self {
            slot,
            required,
            value,
            values: 1,
            is_open,
            may_name_object,
            kind: Kind::String,
            is_stated,
            is_read_only,
            prose,
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self.kind, Kind::Integer | Kind::Number)
    }

    /// Its value if that is a single one, or else the first item of its list.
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

    pub fn steered(&self, slot: &Slot, steer: Steer) -> Self {
        let mut steered = self.clone();
        steered.steers.insert(slot.clone(), steer);
        steered
    }
}
