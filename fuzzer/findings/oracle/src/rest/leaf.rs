//! The scalar values in a body, which checkers compare between requests and responses.

use spanfuzz_ir::name::squashed;
use spanfuzz_ir::{Descend, Text, Value};

/// The most values that are read from one body.
pub(super) const MAX_LEAVES: usize = 1024;

/// A scalar value in a body.
///
/// Values are compared as text, because a form sends as text what JSON returns as a number.
#[derive(Clone, PartialEq)]
pub struct Leaf {
    pub value: Text,
    /// The nearest key above it, in lower case and without punctuation.
    pub key: String,
}

impl Leaf {
    /// Returns whether it looks like the default value of a field that was never set.
    pub fn is_blank(&self) -> bool {
        matches!(&*self.value, b"" | b"0" | b"false")
    }

    pub fn describe(&self) -> String {
        format!("{} = {:?}", self.key, self.value.to_string())
    }
}

pub fn leaves(tree: &Value) -> Vec<Leaf> {
    let mut leaves = Vec::new();
    tree.walk(|node, place| {
        let is_plain = matches!(node, Value::Text(_) | Value::Bool(_) | Value::Integer(_) | Value::Number(_));
        if is_plain
            && leaves.len() < MAX_LEAVES
            && let Some(key) = place.key
        {
            leaves.push(Leaf { key: squashed(key), value: node.to_text() });
        }
        if leaves.len() < MAX_LEAVES { Descend::Yes } else { Descend::No }
    });
    leaves
}
