//! Describes what a schema says about a value, independently of the protocol.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Mark, Text, Value};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Hint {
    /// Values that are valid here: an enum's members, examples, or the other forms of a union.
    pub choices: Vec<Value>,
    /// The inclusive bounds on a number, or on the length of a text or a list.
    pub least: Option<i64>,
    pub greatest: Option<i64>,
    /// Valid children that could be added: the optional fields of a map, or list items under an empty key.
    pub absent: Vec<(Text, Value)>,
}

impl Value {
    /// Attaches a hint to this value, unless the hint is empty.
    pub fn hinted(self, hint: Hint) -> Self {
        if hint == Hint::default() { self } else { self.marked(Mark::Hint(Arc::new(hint))) }
    }
}
