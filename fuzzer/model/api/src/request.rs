//! Finds path segments, fields, references and fresh values in a request's tree.

use spanfuzz_ir::{Codec, Descend, Mark, Part, Reference, Step, StepFlag, Text, Value};

use crate::{OperationInfo, RequestPart};

/// Returns the tree path of a request's list of path segments, and the segments with their marks. A mutated path may no
/// longer be a list.
fn segment_list(request: &Value) -> Option<(Vec<u32>, &[Value])> {
    let mut tree_path = vec![Part::Path.index(request)?];
    let mut node = request.at(&tree_path)?;
    loop {
        node = match node {
            Value::List(segments) if tree_path.len() > 1 => return Some((tree_path, segments)),
            Value::Marked(marked) => &marked.value,
            Value::Encoded(encoded) if encoded.codec == Codec::Path => &encoded.tree,
            _ => return None,
        };
        tree_path.push(0);
    }
}

/// Returns the segments of a request's path, not escaped.
pub fn segments(request: &Value) -> Vec<Text> {
    if let Some((_, segments)) = segment_list(request) {
        return segments.iter().map(Value::to_text).collect();
    }
    let decoded = Part::Path.of(request).and_then(|path| Codec::Path.decode(&path.bytes()));
    decoded.iter().flat_map(Value::children).map(|(_, segment)| segment.to_text()).collect()
}

/// Returns the tree path of one segment of a request's path.
pub fn tree_path_of_segment(request: &Value, index: usize) -> Option<Vec<u32>> {
    let (mut tree_path, segments) = segment_list(request)?;
    tree_path.push(index as u32);
    (index < segments.len()).then_some(tree_path)
}

/// Returns one segment of a request's path, with its marks.
pub fn segment(request: &Value, index: usize) -> Option<&Value> {
    segment_list(request)?.1.get(index)
}

/// Returns whether a node is a single value, and not a container or an encoding of several.
pub(crate) fn is_scalar(node: &Value) -> bool {
    match node.bare() {
        Value::Integer(_) | Value::Number(_) | Value::Text(_) | Value::Bytes(_) | Value::Bool(_) => true,
        Value::Encoded(encoded) => {
            !matches!(encoded.tree.bare(), Value::Map(_)) || encoded.codec == Codec::Url
        }
        Value::Null | Value::List(_) | Value::Map(_) | Value::Marked(_) => false,
    }
}

/// Returns the tree paths of the scalars with this name in one part of a request, the outermost first.
pub fn tree_paths_of(
    request: &Value,
    operation: &OperationInfo,
    part: RequestPart,
    name: &[u8],
) -> Vec<Vec<u32>> {
    if part == RequestPart::Path {
        let indexes =
            (0..operation.segments.len()).filter(|&index| operation.segments[index].is_variable_named(name));
        return indexes.filter_map(|index| tree_path_of_segment(request, index)).collect();
    }
    let mut tree_paths = Vec::new();
    request.walk(|node, place| {
        if place.path.len() == 1 {
            return if place.key.is_some_and(|key| key == part.name()) { Descend::Yes } else { Descend::No };
        }
        if place.path.len() > 2 && place.key.is_some_and(|key| **key == *name) && is_scalar(node) {
            tree_paths.push(place.path.to_vec());
            return Descend::No;
        }
        Descend::Yes
    });
    tree_paths.sort_by_key(Vec::len);
    tree_paths
}

/// Returns the part and the name of each path variable of an operation.
pub(crate) fn path_fields(operation: &OperationInfo) -> Vec<(RequestPart, Text)> {
    operation.path_variables().map(|variable| (RequestPart::Path, variable.name.into())).collect()
}

/// Returns the node that holds a path variable, a query parameter or a body field.
pub fn node<'a>(
    request: &'a Value,
    operation: &OperationInfo,
    part: RequestPart,
    name: &[u8],
) -> Option<&'a Value> {
    request.at(tree_paths_of(request, operation, part, name).first()?)
}

/// Returns the first node of a tree, parents first, for which `predicate` is true.
pub fn find_node(tree: &Value, predicate: impl Fn(&Value) -> bool) -> Option<&Value> {
    let mut found = None;
    tree.walk(|node, _| {
        if found.is_none() && predicate(node) {
            found = Some(node);
        }
        if found.is_some() { Descend::No } else { Descend::Yes }
    });
    found
}

/// Returns whether a request was made from a schema, so that its values do not come from the user.
pub fn is_generated(request: &Value) -> bool {
    StepFlag::Generated.is_set(request)
        || find_node(request, |node| matches!(node.outer_mark(), Some(Mark::Hint(_)))).is_some()
}

/// Returns the first reference at or below a node.
pub fn reference(node: &Value) -> Option<&Reference> {
    own_reference(find_node(node, |node| own_reference(node).is_some())?)
}

/// Returns the reference that is the node's outermost mark.
pub fn own_reference(node: &Value) -> Option<&Reference> {
    if let Some(Mark::Reference(reference)) = node.outer_mark() { Some(reference) } else { None }
}

/// A value that is generated again on each run.
#[derive(Clone, Debug)]
pub struct FreshValue {
    /// The value as it is stored in the step, which identifies it within a sequence.
    pub recorded: Text,
    pub sent: Value,
}

/// Returns the fresh values of a step. `bound` is its request as it was sent.
pub fn fresh_values(step: &Step, bound: &Value) -> Vec<FreshValue> {
    let mut values = Vec::new();
    step.request.walk(|node, place| match node {
        Value::Marked(marked) if marked.mark == Mark::Fresh => {
            if let Some(sent) = bound.at(place.path) {
                values.push(FreshValue { recorded: marked.value.to_text(), sent: sent.clone() });
            }
            Descend::No
        }
        _ if own_reference(node).is_some() => Descend::No,
        _ => Descend::Yes,
    });
    values
}

/// Returns the positions of the earlier steps that a node takes a value from: the steps that it refers to, and the
/// first step to hold each of its fresh values.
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
        if let Some(position) = position
            && !positions.contains(&position)
        {
            positions.push(position);
        }
        Descend::No
    });
    positions
}

/// Returns whether a node, or a part of it, is a fresh value.
pub fn holds_fresh_value(node: &Value) -> bool {
    find_node(node, |node| node.has_mark(&Mark::Fresh)).is_some()
}
