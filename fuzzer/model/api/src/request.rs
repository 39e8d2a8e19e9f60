//! Finds the parts of a request's tree that the model talks about.

use spanfuzz_ir::{Codec, Descend, Mark, Reference, Step, Text, Value};

use crate::{OperationInfo, RequestPart};

/// The list of a request's path segments with their marks, and the way to it. A mutated path may have none.
fn segment_list(request: &Value) -> Option<(Vec<u32>, &[Value])> {
    let (index, (_, mut node)) = (0..).zip(request.children()).find(|(_, (key, _))| is(*key, "path"))?;
    let mut way = vec![index];
    loop {
        node = match node {
            Value::List(segments) if way.len() > 1 => return Some((way, segments)),
            Value::Marked(marked) => &marked.value,
            Value::Encoded(encoded) if encoded.codec == Codec::Path => &encoded.tree,
            _ => return None,
        };
        way.push(0);
    }
}

fn is(key: Option<&Text>, name: &str) -> bool {
    key.is_some_and(|key| key == name)
}

/// The segments of a request's path, not escaped.
pub fn segments(request: &Value) -> Vec<Text> {
    if let Some((_, segments)) = segment_list(request) {
        return segments.iter().map(Value::to_text).collect();
    }
    let decoded = request.field("path").and_then(|path| Codec::Path.decode(&path.bytes()));
    decoded.iter().flat_map(Value::children).map(|(_, segment)| segment.to_text()).collect()
}

/// The way through a request's tree to one segment of its path.
pub fn way_to_segment(request: &Value, index: usize) -> Option<Vec<u32>> {
    let (mut way, segments) = segment_list(request)?;
    way.push(index as u32);
    (index < segments.len()).then_some(way)
}

/// One segment of a request's path, with its marks.
pub fn segment(request: &Value, index: usize) -> Option<&Value> {
    segment_list(request)?.1.get(index)
}

/// Whether a node is one value, and not a container or an encoding of several.
pub(crate) fn is_scalar(node: &Value) -> bool {
    match node.bare() {
        Value::Integer(_) | Value::Number(_) | Value::Text(_) | Value::Bytes(_) | Value::Bool(_) => true,
        Value::Encoded(encoded) => {
            !matches!(encoded.tree.bare(), Value::Map(_)) || encoded.codec == Codec::Url
        }
        Value::Null | Value::List(_) | Value::Map(_) | Value::Marked(_) => false,
    }
}

/// The ways to the scalars of this name in one part of a request, the outermost first.
pub fn ways_to(request: &Value, operation: &OperationInfo, part: RequestPart, name: &[u8]) -> Vec<Vec<u32>> {
    if part == RequestPart::Path {
        let is_named = |index: &usize| {
            operation.segments[*index].variable().is_some_and(|it| it.name.as_bytes() == name)
        };
        let indexes = (0..operation.segments.len()).filter(is_named);
        return indexes.filter_map(|index| way_to_segment(request, index)).collect();
    }
    let mut ways = Vec::new();
    request.walk(|node, place| {
        if place.path.len() == 1 {
            return if is(place.key, part.name()) { Descend::Yes } else { Descend::No };
        }
        if place.path.len() > 2 && place.key.is_some_and(|key| **key == *name) && is_scalar(node) {
            ways.push(place.path.to_vec());
            return Descend::No;
        }
        Descend::Yes
    });
    ways.sort_by_key(Vec::len);
    ways
}

/// The node that holds a path variable, a query parameter or a body field.
pub fn node<'a>(
    request: &'a Value,
    operation: &OperationInfo,
    part: RequestPart,
    name: &[u8],
) -> Option<&'a Value> {
    request.at(ways_to(request, operation, part, name).first()?)
}

/// The first reference at or below a node.
pub fn reference(node: &Value) -> Option<&Reference> {
    let mut found = None;
    node.walk(|node, _| {
        if let Value::Marked(marked) = node
            && let Mark::Reference(reference) = &marked.mark
        {
            found.get_or_insert(reference);
        }
        Descend::Yes
    });
    found
}

/// A value that is made anew on each run.
#[derive(Clone, Debug)]
pub struct FreshValue {
    /// Its form in the step, which identifies it within a sequence.
    pub recorded: Text,
    pub sent: Value,
}

/// The values that a step made anew. `bound` is its request as it was sent.
pub fn fresh_values(step: &Step, bound: &Value) -> Vec<FreshValue> {
    let mut values = Vec::new();
    step.request.walk(|node, place| match node {
        Value::Marked(marked) if marked.mark == Mark::Fresh => {
            if let Some(sent) = bound.at(place.path) {
                values.push(FreshValue { recorded: marked.value.to_text(), sent: sent.clone() });
            }
            Descend::No
        }
        Value::Marked(marked) if matches!(marked.mark, Mark::Reference(_)) => Descend::No,
        _ => Descend::Yes,
    });
    values
}

/// The positions of the earlier steps that a node takes a value from: those that it refers to, and the first to
/// hold each of its fresh values.
pub fn suppliers(node: &Value, earlier: &[Step]) -> Vec<usize> {
    let mut positions = Vec::new();
    node.walk(|node, _| {
        let Value::Marked(marked) = node else { return Descend::Yes };
        let position = match &marked.mark {
            Mark::Reference(reference) => earlier.iter().position(|step| step.id == reference.step),
            Mark::Fresh => {
                let value = marked.value.bytes();
                earlier.iter().position(|step| step.fresh_values().iter().any(|own| own.bytes() == value))
            }
            _ => return Descend::Yes,
        };
        if let Some(position) = position.filter(|position| !positions.contains(position)) {
            positions.push(position);
        }
        Descend::No
    });
    positions
}

/// Whether a node, or a part of it, is made anew on each run.
pub fn holds_fresh_value(node: &Value) -> bool {
    let mut found = false;
    node.walk(|node, _| {
        found |= node.has_mark(&Mark::Fresh);
        Descend::Yes
    });
    found
}
