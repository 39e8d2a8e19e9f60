//! Uses the known bindings to find the objects that an exchange created, addressed or renamed.

use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Codec, Descend, Mark, Operation, Part, Step, Text, Value};

use crate::candidate::{self, Candidate};
use crate::names::KeyClass;
use crate::{Binding, Model, OperationId, Place, RequestPart, ResourceId, Segment, Source, Target, request};

/// One object of a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub resource: ResourceId,
    /// The values of its parents' keys, the outermost first, if the exchange shows them.
    pub parents: Option<Vec<Text>>,
    pub key: Vec<Text>,
}

/// The request that deletes an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deletion {
    pub operation: Operation,
    /// The path, escaped.
    pub path: String,
}

impl Object {
    /// Returns whether both may be the same object.
    pub fn matches(&self, other: &Self) -> bool {
        let has_same_parents =
            self.parents.is_none() || other.parents.is_none() || self.parents == other.parents;
        self.resource == other.resource && self.key == other.key && has_same_parents
    }
}

impl Model {
    /// Returns the objects in the path of a request, the outermost first. `bound` is the request as it was sent.
    pub fn objects_in_path(&self, operation: OperationId, bound: &Value) -> Vec<Object> {
        let (template, path) = (&self.operations()[operation].segments, request::segments(bound));
        let (mut objects, mut parents) = (Vec::new(), Vec::new());
        for resource in self.resources_of(operation) {
            let value =
                |segment: usize| Some(template[segment].variable()?.value_in(path.get(segment)?)?.into());
            let key: Option<Vec<Text>> =
                self.resources()[resource].key.iter().map(|slot| value(slot.segment)).collect();
            let Some(key) = key else { break };
            objects.push(Object { resource, parents: Some(parents.clone()), key: key.clone() });
            parents.extend(key);
        }
        objects
    }

    /// Returns the objects that an exchange has created, each with its binding. An object appears once for each
    /// resource that addresses it.
    pub fn created(
        &self,
        operation: OperationId,
        bound: &Value,
        response: &Response,
    ) -> Vec<(Object, &Binding)> {
        let bindings = self.creating_bindings(&self.operations()[operation].name);
        let matching = bindings.filter(|binding| binding.creating_status == Some(response.status));
        let created = |binding| Some((self.object_of(binding, operation, bound, response)?, binding));
        matching.filter_map(created).collect()
    }

    /// Returns the tree paths of the fields of a request that give an object its key, or a new one.
    pub fn key_positions(&self, operation: OperationId, request: &Value) -> Vec<Vec<u32>> {
        let info = &self.operations()[operation];
        let sources = self.creating_bindings(&info.name).filter_map(|binding| binding.sources.last());
        let creating = sources.filter_map(|source| match source {
            Source::Exchange { place: Place::Request(part, name), .. } => Some((*part, name)),
            _ => None,
        });
        let renaming = self.facts(operation).renaming_field.iter().map(|name| (RequestPart::Body, name));
        let fields = creating.chain(renaming);
        fields.flat_map(|(part, name)| request::tree_paths_of(request, info, part, name)).collect()
    }

    fn object_of(
        &self,
        binding: &Binding,
        operation: OperationId,
        bound: &Value,
        response: &Response,
    ) -> Option<Object> {
        let Target::Key(shape) = &binding.target else { return None };
        let resource = self.resource_with_shape(shape)?;
        let value = |source: &Source| match source {
            Source::Constant(value) => Some(value.clone()),
            Source::Exchange { operation: other, .. } if Some(other) != binding.operation() => None,
            Source::Exchange { place: Place::Response(hops), .. } => as_key(&response.follow(hops)?),
            Source::Exchange { place: Place::Request(part, name), .. } => {
                self.sent_value(operation, bound, *part, name)
            }
        };
        let key = binding.sources.iter().map(value).collect::<Option<Vec<Text>>>()?;
        let parents = match self.resources()[resource].parent {
            None => Some(Vec::new()),
            Some(parent) => {
                let mut in_path = self.objects_in_path(operation, bound).into_iter();
                let parent = in_path.find(|object| object.resource == parent);
                parent.and_then(|parent| Some([parent.parents?, parent.key].concat()))
            }
        };
        Some(Object { resource, parents, key })
    }

    fn sent_value(
        &self,
        operation: OperationId,
        bound: &Value,
        part: RequestPart,
        name: &Text,
    ) -> Option<Text> {
        let operation = &self.operations()[operation];
        let value = as_key(request::node(bound, operation, part, name)?)?;
        if part != RequestPart::Path {
            return Some(value);
        }
        Some(operation.path_variables().find(|variable| *name == *variable.name)?.value_in(&value)?.into())
    }

    /// Returns a binding that derives an object's key from the request alone, if the request chose the key's last
    /// value. The key's other values are treated as constants unless the request has them too.
    pub fn binding_from_request(
        &self,
        operation: OperationId,
        bound: &Value,
        object: &Object,
    ) -> Option<Binding> {
        let name = &self.operations()[operation].name;
        let mut places = request::path_fields(&self.operations()[operation]);
        Part::Body.of(bound).unwrap_or(&Value::Null).walk(|node, place| {
            if request::is_scalar(node)
                && let Some(key) = place.key
            {
                places.push((RequestPart::Body, key.clone()));
            }
            Descend::Yes
        });
        let source = |value: &Text| {
            let holds_value = |(part, name): &&(RequestPart, Text)| {
                self.sent_value(operation, bound, *part, name).as_ref() == Some(value)
            };
            match places.iter().rfind(holds_value) {
                Some((part, field)) => {
                    Source::Exchange { operation: name.clone(), place: Place::Request(*part, field.clone()) }
                }
                None => Source::Constant(value.clone()),
            }
        };
        let binding = Binding::new(
            Target::Key(self.resources()[object.resource].shape.clone()),
            object.key.iter().map(source).collect(),
        );
        binding.operation().is_some().then_some(binding)
    }

    /// Returns the object that a request will create, according to a binding from [`Model::binding_from_request`]. The
    /// key must be fresh, because any other key may belong to an existing object.
    pub fn predict(
        &self,
        binding: &Binding,
        operation: OperationId,
        step: &Step,
        bound: &Value,
    ) -> Option<Object> {
        let Source::Exchange { place: Place::Request(part, name), .. } = binding.sources.last()? else {
            return None;
        };
        let node = request::node(&step.request, &self.operations()[operation], *part, name)?;
        let is_new = request::holds_fresh_value(node) && Value::number(&node.bytes()).is_none();
        if is_new { self.object_of(binding, operation, bound, &Response::default()) } else { None }
    }

    /// Returns the request that deletes an object, if its resource has such an operation and the object's parents are
    /// known.
    pub fn deletion(&self, object: &Object) -> Option<Deletion> {
        let resource = &self.resources()[object.resource];
        let mut operations = resource.operations.iter().map(|id| &self.operations()[*id]);
        let operation =
            operations.find(|it| it.deletes && it.method() == "DELETE" && it.ends_in_variable())?;

        let mut values = object.parents.as_ref()?.iter().chain(&object.key);
        let spans_segments = self.key_bindings(object.resource).any(|binding| binding.spans_segments);
        let mut segments = Vec::new();
        for segment in &operation.segments {
            segments.push(match segment {
                Segment::Fixed(text) => Value::Text(text.clone()),
                Segment::Variable { .. } => {
                    let variable = segment.variable().filter(|variable| variable.is_alone)?;
                    let text = [variable.prefix.as_bytes(), values.next()?, variable.suffix.as_bytes()];
                    let value = Value::text(text.concat());
                    if spans_segments { value.marked(Mark::Segments) } else { value }
                }
            });
        }
        let path = Value::encoded(Codec::Path, Value::list(segments), None).to_text().to_string();
        Some(Deletion { operation: operation.name.clone(), path })
    }

    /// Returns the new key of an object, if a successful write to it has changed the key. `binding` and `creation` are
    /// the binding and the response of the exchange that created the object.
    pub fn renamed_key(
        &self,
        object: &Object,
        binding: &Binding,
        creation: &Response,
        operation: OperationId,
        bound: &Value,
        response: &Response,
    ) -> Option<Vec<Text>> {
        let in_response = |source: &Source| match source {
            Source::Exchange { place: Place::Response(hops), .. } => as_key(&response.follow(hops)?),
            Source::Exchange { .. } => None,
            Source::Constant(value) => Some(value.clone()),
        };
        let in_response: Option<Vec<Text>> = binding.sources.iter().map(in_response).collect();
        let key = match in_response {
            Some(key) if key == object.key => return None,
            Some(key) if has_same_id(creation, response) => key,
            _ => {
                let field = self.facts(operation).renaming_field.as_ref()?;
                let mut key = object.key.clone();
                *key.last_mut()? = self.sent_value(operation, bound, RequestPart::Body, field)?;
                key
            }
        };
        (key != object.key).then_some(key)
    }
}

/// Returns whether two responses have the same top-level ID. A rename does not change that ID.
fn has_same_id(one: &Response, other: &Response) -> bool {
    let ids = |response| -> Vec<Candidate> {
        let candidates = candidate::in_response(response).into_iter();
        candidates.filter(|candidate| candidate.name.class() == Some(KeyClass::Id)).collect()
    };
    candidate::describe_same_object(&ids(one), &ids(other)) == Some(true)
}

/// Returns a scalar as the value of a key, or `None` if it could make a path address another object.
fn as_key(value: &Value) -> Option<Text> {
    let text = value.to_text();
    let escapes = text.split(|&byte| byte == b'/').any(|part| matches!(part, b"" | b"." | b".." | b"*"));
    (request::is_scalar(value) && !escapes).then_some(text)
}
