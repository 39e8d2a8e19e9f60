//! The choices that make one request of an operation differ from another.

use std::collections::BTreeMap;

use spanfuzz_ir::{Text, Value};

use crate::description::Place;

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
    /// Whether it takes any number or text, so that it may name an object.
    pub is_open: bool,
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
