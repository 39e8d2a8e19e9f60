//! Resources: the kinds of objects that the paths of an API address.
//!
//! Each path with a variable belongs to the resource that its last variable identifies. `/repos/{owner}/{repo}` has a
//! key of two slots, and is the parent of `/repos/{owner}/{repo}/issues/{number}`.

use std::sync::Arc;

use spanfuzz_ir::Text;

use crate::operation::last_noun;
use crate::{OperationId, OperationInfo, Segment, names};

pub type ResourceId = usize;

#[derive(Clone, Debug)]
pub struct Resource {
    /// Its path, with `{}` for each variable. Paths that differ only in their variables' names are one resource.
    pub shape: Arc<str>,
    /// Its path, as the first of its operations spells it.
    pub template: String,
    pub parent: Option<ResourceId>,
    pub key: Vec<KeySlot>,
    /// The stem of the last noun before its key.
    pub noun: Option<String>,
    /// The operations whose last variable is in its key.
    pub operations: Vec<OperationId>,
    /// The shape of its path up to the last variables.
    pub collection: String,
}

/// One variable of a resource's key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeySlot {
    /// The position of its segment in the path.
    pub segment: usize,
    pub name: Text,
}

pub(crate) fn shape(segments: &[Segment]) -> String {
    let mut shape = String::new();
    for segment in segments {
        shape.push('/');
        match segment {
            Segment::Fixed(text) => shape += &text.to_string(),
            Segment::Variable { .. } => {
                shape += segment.variable().map_or("", |variable| variable.prefix);
                shape += "{}";
            }
        }
    }
    shape
}

/// Returns the segments of an operation's path up to its last variable, or `None` if it has no variable.
pub(crate) fn addressed(operation: &OperationInfo) -> Option<&[Segment]> {
    let last = operation.segments.iter().rposition(|segment| segment.variable().is_some())?;
    Some(&operation.segments[..=last])
}

impl Resource {
    /// The key holds every variable of the path, until [`Resource::set_parent`] removes those of the parent.
    pub(crate) fn new(segments: &[Segment]) -> Self {
        let mut template = String::new();
        let mut key = Vec::new();
        for (position, segment) in segments.iter().enumerate() {
            match (segment, segment.variable()) {
                (_, Some(variable)) => {
                    template += &format!("/{}{{{}}}", variable.prefix, variable.name);
                    key.push(KeySlot { segment: position, name: variable.name.into() });
                }
                (Segment::Fixed(text), None) => template += &format!("/{text}"),
                (Segment::Variable { text, .. }, None) => template += &format!("/{text}"),
            }
        }
        let noun = last_noun(segments);
        let shape = shape(segments);
        let collection = shape.trim_end_matches("/{}").trim_end_matches("({}").to_owned();
        Self { shape: shape.into(), template, parent: None, key, noun, operations: Vec::new(), collection }
    }

    /// Returns the number of segments in the resource's path.
    pub fn depth(&self) -> usize {
        self.key.last().map_or(0, |slot| slot.segment + 1)
    }

    /// Returns whether this resource, whose path is a prefix of `segments`, is the parent of the resource that they
    /// address. `/pulls/{number}` is not the parent of `/pulls/{base}/{head}`, but `/kv/{bucket}` is the parent of
    /// `/kv/{bucket}/{key}`.
    pub(crate) fn is_parent_in(&self, segments: &[Segment]) -> bool {
        let Some(last) = self.key.last() else { return false };
        let has_same_name =
            segments[last.segment].variable().is_some_and(|variable| last.name == *variable.name);
        has_same_name || segments[last.segment + 1].variable().is_none_or(|next| !next.prefix.is_empty())
    }

    pub(crate) fn set_parent(&mut self, parent: ResourceId, parent_depth: usize) {
        self.parent = Some(parent);
        self.key.retain(|slot| slot.segment >= parent_depth);
    }

    /// Returns whether an operation's path is this resource's collection, as `/orders` and `/orders/new` are for
    /// `/orders/{id}`.
    pub fn is_collection_of(&self, operation: &OperationInfo) -> bool {
        operation.collection() == self.collection || shape(&operation.segments) == self.collection
    }
}

impl OperationInfo {
    /// Returns the shape of the path, without the trailing segments that contain no noun.
    pub fn collection(&self) -> String {
        let is_filler =
            |segment: &Segment| matches!(segment, Segment::Fixed(text) if names::noun(text).is_none());
        let end = self.segments.iter().rposition(|segment| !is_filler(segment)).map_or(0, |last| last + 1);
        shape(&self.segments[..end])
    }
}
