//! Finds the operation for a method and a path. As in most routers, a fixed segment takes precedence over a variable.

use ahash::AHashMap;
use spanfuzz_ir::Text;

use crate::{OperationId, OperationInfo, Segment};

#[derive(Clone, Debug, Default)]
pub struct Router {
    fixed: AHashMap<Text, Router>,
    /// The segments with the most fixed text come first.
    variables: Vec<(Segment, Router)>,
    /// The operations whose path ends here, with their methods. Several have the same method if they differ only in the
    /// names of their variables.
    operations: Vec<(String, OperationId)>,
}

/// Returns the fixed text before and after a segment's variable.
fn affixes(segment: &Segment) -> Option<(&str, &str)> {
    segment.variable().map(|variable| (variable.prefix, variable.suffix))
}

impl Router {
    pub fn add(&mut self, operation: &OperationInfo, id: OperationId) {
        let mut node = self;
        for segment in &operation.segments {
            node = match segment {
                Segment::Fixed(text) => node.fixed.entry(text.clone()).or_default(),
                Segment::Variable { .. } => node.variable_child(segment),
            };
        }
        node.operations.push((operation.method().into(), id));
    }

    fn variable_child(&mut self, segment: &Segment) -> &mut Self {
        let known = self.variables.iter().position(|(other, _)| affixes(other) == affixes(segment));
        let position = known.unwrap_or_else(|| {
            let length = |segment: &Segment| {
                affixes(segment).map_or(0, |(prefix, suffix)| prefix.len() + suffix.len())
            };
            let position = self.variables.partition_point(|(other, _)| length(other) >= length(segment));
            self.variables.insert(position, (segment.clone(), Self::default()));
            position
        });
        &mut self.variables[position].1
    }

    /// If several operations have the same route, `preferred` is chosen.
    pub fn find(&self, method: &[u8], path: &[Text], preferred: Option<OperationId>) -> Option<OperationId> {
        let Some((first, rest)) = path.split_first() else {
            let serving = self.operations.iter().filter(|(own, _)| own.as_bytes() == method);
            return serving.map(|(_, id)| *id).min_by_key(|id| Some(*id) != preferred);
        };
        if let Some(found) = self.fixed.get(first).and_then(|child| child.find(method, rest, preferred)) {
            return Some(found);
        }
        self.variables.iter().find_map(|(segment, child)| {
            segment.variable()?.value_in(first)?;
            child.find(method, rest, preferred)
        })
    }
}
