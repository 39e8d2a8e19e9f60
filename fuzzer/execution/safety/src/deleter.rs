//! The ways to delete an object that the seeds and the API descriptions show.

use serde::{Deserialize, Serialize};
use spanfuzz_api::guess::{Created, as_id};
use spanfuzz_api::shape::typed_like;
use spanfuzz_api::{Kind, OperationInfo, Segment};
use spanfuzz_ir::{Codec, Operation, Part, ProtocolId, Step, StepId, Text, Value};

use crate::name_cache::source_field;
use crate::object::TrackedObject;
use crate::permissions::SeedPermissions;
use crate::scan::{IdFields, Mention};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Deleters(Vec<Deleter>);

/// An operation that deletes an object.
#[derive(Clone, Serialize, Deserialize)]
struct Deleter {
    operation: Operation,
    /// The seed's step, which has the headers that the service expects. An operation from a description has none.
    step: Option<Step>,
    /// Where that step has the ID, if it is not in the path.
    id_position: Option<Vec<u32>>,
    /// The operation that created the seed's object.
    creator: Option<Operation>,
    /// The field of the creator's response that holds the ID.
    id_field: Option<Text>,
}

/// Builds the delete for each object that one operation creates.
pub struct DeleteRoute {
    operation: OperationInfo,
    id_field: Option<Text>,
    is_id_in_path: bool,
}

impl Deleters {
    pub fn add_described(&mut self, operation: &OperationInfo) {
        if operation.deletes
            && let Some(Segment::Variable { text, .. }) = operation.segments.last()
        {
            let id_field = Some(text.trim_matches(['{', '}']).into());
            self.add(Deleter {
                operation: operation.name.clone(),
                step: None,
                id_position: None,
                creator: None,
                id_field,
            });
        }
    }

    /// Adds a seed's step if it deletes one object. `source` is the step that it takes its last ID from.
    pub fn add_recorded(
        &mut self,
        step: &Step,
        operation: &OperationInfo,
        ids: &[Mention],
        source: Option<&Step>,
    ) {
        let Some(id) = ids.iter().rfind(|id| id.kind == operation.kind) else { return };
        // If another field held an ID too, every use of the step would delete that object again.
        let is_only_field = id.position.is_some() && ids.iter().filter(|id| !id.is_in_path()).count() == 1;
        if operation.deletes && (id.is_in_path() || is_only_field) {
            self.add(Deleter {
                operation: operation.name.clone(),
                step: Some(step.clone()),
                id_position: if id.is_in_path() { None } else { id.position.clone() },
                creator: source.filter(|source| !source.is_read()).map(|source| source.operation.clone()),
                id_field: id.origin.reference().and_then(source_field).cloned(),
            });
        }
    }

    fn add(&mut self, new: Deleter) {
        let is_duplicate = |known: &Deleter| {
            known.operation == new.operation && (new.creator.is_none() || known.creator == new.creator)
        };
        if !self.0.iter().any(is_duplicate) {
            self.0.push(new);
        }
    }

    pub fn has_described(&self) -> bool {
        self.0.iter().any(|deleter| deleter.step.is_none())
    }

    /// Prefers the delete that a seed uses for this creator's objects, and then the one with the most similar path.
    pub fn route(&self, creator: &OperationInfo, kind: Kind, id_fields: &IdFields) -> Option<DeleteRoute> {
        let recorded = self.0.iter().find(|deleter| deleter.creator.as_ref() == Some(&creator.name));
        if let Some(route) = recorded.map(DeleteRoute::new)
            && (route.operation.kind == kind || !id_fields.collections.contains(&kind))
        {
            return Some(route);
        }
        let fits = |DeleteRoute { operation, .. }: &DeleteRoute| {
            operation.kind == kind
                && operation.is_http == creator.is_http
                && operation.shares_scope(creator, kind)
        };
        let common_prefix = |route: &DeleteRoute| {
            route.operation.path().bytes().zip(creator.path().bytes()).take_while(|(a, b)| a == b).count()
        };
        self.0.iter().rev().map(DeleteRoute::new).filter(fits).max_by_key(common_prefix)
    }

    pub fn step_for(&self, object: &TrackedObject) -> Step {
        let recorded = self.0.iter().find(|it| it.operation == object.operation && it.step.is_some());
        let path = Value::text(&*object.path);
        let Some(Deleter { step: Some(step), id_position, .. }) = recorded else {
            let method = Value::text(object.operation.method());
            let request = Value::map([(Part::Method.name(), method), (Part::Path.name(), path)]);
            let operation = object.operation.clone();
            return Step {
                id: StepId(0),
                protocol: ProtocolId::Http,
                operation,
                request,
                recorded_status: 0,
            };
        };
        let mut step = step.clone();
        if let Some(node) = id_position.as_ref().and_then(|position| step.request.edit(position)) {
            *node = typed_like(node, object.id.as_bytes());
        }
        if let Some(node) = Part::Path.edit(&mut step.request) {
            *node = path;
        }
        step
    }

    /// Whether [`Deleters::step_for`] would name the object. An ID in a body needs the seed's step for that.
    pub fn can_delete(&self, object: &TrackedObject) -> bool {
        let segments = Codec::Path.decode(object.path.as_bytes()).unwrap_or_default();
        segments.children().any(|(_, segment)| segment.to_text().to_string().contains(&object.id))
            || (object.id.contains('/') && object.path.contains(&object.id))
            || self.0.iter().any(|it| it.operation == object.operation && it.id_position.is_some())
    }
}

impl SeedPermissions {
    /// Returns a copy to store, whose recorded deletes have passed through `mask`.
    pub fn masked(&self, mask: impl Fn(&Step) -> Step) -> Self {
        let mut masked = self.clone();
        for step in masked.deleters.0.iter_mut().filter_map(|deleter| deleter.step.as_mut()) {
            *step = mask(step);
        }
        masked
    }
}

impl DeleteRoute {
    fn new(deleter: &Deleter) -> Self {
        let protocol = deleter.step.as_ref().map_or(ProtocolId::Http, |step| step.protocol);
        let operation = OperationInfo::new(&deleter.operation, protocol);
        Self { operation, id_field: deleter.id_field.clone(), is_id_in_path: deleter.id_position.is_none() }
    }

    /// `parents` are the IDs in the path of the request that created the object.
    pub fn object(&self, id: &Text, created: &Created, parents: &[(Kind, Text)]) -> Option<TrackedObject> {
        let operation = &self.operation;
        // One ID cannot fill a key of several slots.
        if self.is_id_in_path && operation.variables().filter(|kind| *kind == operation.kind).count() > 1 {
            return None;
        }
        let from_field = self.id_field.as_ref().and_then(|field| as_id(created.fields.field(&**field)?));
        let id = from_field.as_ref().unwrap_or(id);
        // The slots of a composite key have one kind, so each value fills only one of them.
        let mut unused: Vec<&(Kind, Text)> = parents.iter().collect();
        let mut segments = Vec::with_capacity(operation.segments.len());
        for segment in &operation.segments {
            let text = match segment {
                Segment::Fixed(text) => text,
                Segment::Variable { text, .. } if !text.starts_with('{') || !text.ends_with('}') => {
                    return None;
                }
                Segment::Variable { kind, .. } if self.is_id_in_path && *kind == operation.kind => id,
                Segment::Variable { kind, .. } => {
                    let position = unused.iter().position(|(parent, _)| parent == kind)?;
                    &unused.remove(position).1
                }
            };
            segments.push(Value::Text(text.clone()));
        }
        let path = Value::encoded(Codec::Path, Value::list(segments), None);
        TrackedObject::new(operation.name.clone(), path.to_text().to_string(), id, false)
    }
}
