//! Marks record what is known about a value beyond its bytes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Codec, Hint, StepId, Text, Value};

/// The text that is stored and shown in place of a credential.
pub const MASK: &str = "***";

/// A value with a mark. Wherever the mark cannot be applied, the recorded value is used.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Marked {
    pub mark: Mark,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mark {
    /// The value is taken from an earlier response when the step is sent.
    Reference(Reference),
    /// A new value is generated for each run. Values that were equal in the recording are equal within a run.
    Fresh,
    /// The value is never mutated.
    Pinned,
    /// The value is rarely mutated. Examples are a fixed part of a route, and a header that every browser sends.
    Rare,
    /// The value is a masked credential. It is never mutated.
    Secret,
    /// The value is a timestamp. Each run sets it to the current time plus the offset that it had when it was
    /// recorded.
    Time { offset_ms: i64 },
    /// A schema describes the value. It is mutated like any other, and keeps the mark.
    Hint(Arc<Hint>),
    /// The value spans several path segments, so its slashes are not escaped.
    Segments,
}

/// Names a value in the response to an earlier step.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reference {
    pub step: StepId,
    /// The path from the root of the response.
    pub hops: Vec<Hop>,
}

/// One step of a reference's path.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Hop {
    /// Selects a map entry. If the key repeats, this is the first entry in which the remaining hops succeed.
    Field(Text),
    /// Selects a list item. A negative index counts from the end.
    Index(i32),
    /// Decodes text. The codec is named, so that a response is decoded only as far as needed.
    Decode(Codec),
}

impl Value {
    pub fn outer_mark(&self) -> Option<&Mark> {
        if let Self::Marked(marked) = self { Some(&marked.mark) } else { None }
    }

    /// Whether this is the value's outermost mark.
    pub fn has_mark(&self, mark: &Mark) -> bool {
        self.outer_mark() == Some(mark)
    }

    /// Returns the value that the hops lead to.
    pub fn follow(&self, hops: &[Hop]) -> Option<Value> {
        let Some((hop, rest)) = hops.split_first() else { return Some(self.clone()) };
        match (hop, self.bare()) {
            (Hop::Field(key), Value::Map(entries)) => {
                entries.iter().filter(|(name, _)| name == key).find_map(|(_, value)| value.follow(rest))
            }
            (&Hop::Index(index), Value::List(items)) => {
                let start = if index < 0 { items.len() } else { 0 };
                items.get(start.checked_add_signed(index as isize)?)?.follow(rest)
            }
            (Hop::Decode(codec), value) => codec.decode(&value.bytes())?.follow(rest),
            _ => None,
        }
    }
}
