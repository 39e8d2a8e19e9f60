//! Reads and rewrites the values in a request's tree.

use spanfuzz_ir::{Descend, Part, Place, Sequence, Text, Value};

/// Visits the nodes of the parts that hold values. The method and a protocol's own keys are left out.
pub fn walk<'a>(request: &'a Value, mut visit: impl FnMut(Part, &'a Value, Place<'a, '_>) -> Descend) {
    request.walk(|node, place| match Part::containing(request, place.path) {
        None if place.path.is_empty() => Descend::Yes,
        None | Some(Part::Method) => Descend::No,
        Some(part) => visit(part, node, place),
    });
}

pub fn is_leaf(node: &Value) -> bool {
    matches!(node, Value::Text(_) | Value::Bytes(_) | Value::Integer(_) | Value::Number(_))
}

pub fn leaves(request: &Value) -> Vec<Text> {
    let mut leaves = Vec::new();
    walk(request, |_, node, _| {
        if is_leaf(node) {
            leaves.push(node.to_text());
        }
        Descend::Yes
    });
    leaves
}

/// Replaces each leaf for which `new` returns bytes.
pub fn rewrite(request: &mut Value, mut new: impl FnMut(&[u8]) -> Option<Vec<u8>>) {
    walk(&request.clone(), |_, node, place| {
        if is_leaf(node)
            && let Some(bytes) = new(&node.bytes())
        {
            request.replace_at(place.path, like(node, &bytes));
        }
        Descend::Yes
    });
}

pub fn rewritten(sequence: &Sequence, mut new: impl FnMut(&[u8]) -> Option<Vec<u8>>) -> Sequence {
    let mut sequence = sequence.clone();
    for step in &mut sequence.steps {
        rewrite(&mut step.request, &mut new);
    }
    sequence
}

/// Returns the bytes as a node of the same type as another, if they can have that type.
pub fn like(other: &Value, bytes: &[u8]) -> Value {
    match other.bare() {
        Value::Integer(_) | Value::Number(_) | Value::Bool(_) => Value::scalar(bytes),
        Value::Bytes(_) => Value::Bytes(bytes.into()),
        _ => Value::text(bytes),
    }
}
