//! Marks: what is known about a value beyond its bytes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Codec, Hint, StepId, Text, Value};

/// What is stored and shown in place of a credential.
pub const MASK: &str = "***";

/// A value with a mark. Wherever the mark does not apply, the value stands as it was recorded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Marked {
    pub mark: Mark,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mark {
    /// Taken from an earlier response when the step is sent.
    Reference(Reference),
    /// Made anew on each run. Values that were equal in the recording are equal within a run.
    Fresh,
    /// Never mutated.
    Pinned,
    /// Seldom worth a mutation: a fixed part of a route, or a header that every browser sends.
    Rare,
    /// A credential, whose recorded value is masked. Never mutated.
    Secret,
    /// A timestamp, moved on each run to stand as far from the present as it stood from its recording.
    Time { offset_ms: i64 },
    /// What a schema says of the value. It is mutated as any other, and keeps the mark.
    Hint(Arc<Hint>),
    /// A value in a path whose slashes separate segments, and so are not escaped.
    Segments,
}

/// Names a value in the response to an earlier step.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reference {
    pub step: StepId,
    /// The way from the root of the response.
    pub hops: Vec<Hop>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Hop {
    /// Into a map. Where the key repeats, the first entry from which the remaining hops lead somewhere.
    Field(Text),
    /// Into a list; from its end if negative.
    Index(i32),
    /// Into text. The codec is named, so that a response is decoded only as far as it is needed.
    Decode(Codec),
}

impl Value {
    /// Whether this is the value's outermost mark.
    pub fn has_mark(&self, mark: &Mark) -> bool {
        matches!(self, Self::Marked(marked) if marked.mark == *mark)
    }

    /// The value at the end of the hops.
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
