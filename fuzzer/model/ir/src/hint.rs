//! What a schema says of a value, in terms that hold for every protocol.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Mark, Text, Value};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Hint {
    /// Values that are valid here: an enum's members, examples, or the other forms of a union.
    pub choices: Vec<Value>,
    /// The least and the greatest that is valid: of a number, or of the length of a text or a list.
    pub least: Option<i64>,
    pub greatest: Option<i64>,
    /// Valid children that the value may lack: a map's fields, or, with an empty key, a list's items.
    pub absent: Vec<(Text, Value)>,
}

impl Value {
    /// The value with a hint, unless that says nothing.
    pub fn hinted(self, hint: Hint) -> Self {
        if hint == Hint::default() { self } else { self.marked(Mark::Hint(Arc::new(hint))) }
    }
}
