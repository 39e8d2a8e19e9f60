//! Reads from an exchange which objects it created, addressed or renamed, by the bindings that are known.

use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Codec, Descend, Mark, Operation, Step, Text, Value};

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
    /// Whether both may be the same object.
    pub fn matches(&self, other: &Self) -> bool {
        let has_same_parents =
            self.parents.is_none() || other.parents.is_none() || self.parents == other.parents;
        self.resource == other.resource && self.key == other.key && has_same_parents
    }
}

impl Model {
    /// The objects in the path of a request, the outermost first. `bound` is the request with its live values.
    pub fn objects_in_path(&self, operation: OperationId, bound: &Value) -> Vec<Object> {
        let (template, path) = (&self.operations()[operation].segments, request::segments(bound));
        let (mut objects, mut parents) = (Vec::new(), Vec::new());
        for resource in self.resources_of(operation) {
            let value =
                |segment: usize| Some(template[segment].variable()?.value_in(path.get(segment)?)?.into());
            let key: Option<Vec<Text>> =
                self.resources()[resource].key.iter().map(|it| value(it.segment)).collect();
            let Some(key) = key else { break };
            objects.push(Object { resource, parents: Some(parents.clone()), key: key.clone() });
            parents.extend(key);
        }
        objects
    }

    /// The objects that an exchange has created, each with its binding. One object appears once for each resource that
    /// addresses it.
    pub fn created(
        &self,
        operation: OperationId,
        bound: &Value,
        response: &Response,
    ) -> Vec<(Object, &Binding)> {
        let bindings = self.creating_bindings(&self.operations()[operation].name);
        let matching = bindings.filter(|binding| binding.creating_status == Some(response.status));
        matching
            .filter_map(|binding| Some((self.object_of(binding, operation, bound, response)?, binding)))
            .collect()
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
                let in_path =
                    self.objects_in_path(operation, bound).into_iter().find(|it| it.resource == parent);
                in_path.and_then(|parent| Some([parent.parents?, parent.key].concat()))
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
        let mut variables = operation.segments.iter().filter_map(Segment::variable);
        Some(variables.find(|variable| *name == *variable.name)?.value_in(&value)?.into())
    }

    /// A binding that gives an object's key from the request alone, if the request chose the key's last value.
    /// The other values are taken to be constants unless the request has them too.
    pub fn binding_from_request(
        &self,
        operation: OperationId,
        bound: &Value,
        object: &Object,
    ) -> Option<Binding> {
        let name = &self.operations()[operation].name;
        let variables = self.operations()[operation].segments.iter().filter_map(Segment::variable);
        let mut places: Vec<(RequestPart, Text)> =
            variables.map(|it| (RequestPart::Path, it.name.into())).collect();
        bound.field("body").unwrap_or(&Value::Null).walk(|node, place| {
            places.extend(
                place.key.filter(|_| request::is_scalar(node)).map(|key| (RequestPart::Body, key.clone())),
            );
            Descend::Yes
        });
        let source = |value: &Text| {
            let holds_it = |(part, name): &&(RequestPart, Text)| {
                self.sent_value(operation, bound, *part, name).as_ref() == Some(value)
            };
            match places.iter().rfind(holds_it) {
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

    /// The object that a request will create, by such a binding. Only a key that is made anew is sure to be ours.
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
        is_new.then(|| self.object_of(binding, operation, bound, &Response::default()))?
    }

    /// The request that deletes an object, if its resource has one and the object's parents are known.
    pub fn deletion(&self, object: &Object) -> Option<Deletion> {
        let resource = &self.resources()[object.resource];
        let mut operations = resource.operations.iter().map(|id| &self.operations()[*id]);
        let operation = operations.find(|it| it.deletes && it.method == "DELETE" && it.ends_in_variable())?;

        let mut values = object.parents.as_ref()?.iter().chain(&object.key);
        let mut segments = Vec::new();
        for segment in &operation.segments {
            segments.push(match segment {
                Segment::Fixed(text) => Value::Text(text.clone()),
                Segment::Variable { .. } => {
                    let variable = segment.variable().filter(|variable| variable.is_alone)?;
                    let text =
                        [variable.prefix.as_bytes(), values.next()?, variable.suffix.as_bytes()].concat();
                    let value = Value::text(text);
                    if self.key_spans_segments(object.resource) {
                        value.marked(Mark::Segments)
                    } else {
                        value
                    }
                }
            });
        }
        let path = Value::encoded(Codec::Path, Value::list(segments), None).to_text().to_string();
        Some(Deletion { operation: operation.name.clone(), path })
    }

    fn key_spans_segments(&self, resource: ResourceId) -> bool {
        self.key_bindings(resource).any(|binding| binding.spans_segments)
    }

    /// The key that an object has after an accepted write to it, if the exchange shows another one than before.
    /// `binding` and `creation` are those of the exchange that created the object.
    pub fn key_after_write(
        &self,
        object: &Object,
        (binding, creation): (&Binding, &Response),
        operation: OperationId,
        (bound, response): (&Value, &Response),
    ) -> Option<Vec<Text>> {
        let answered = |source: &Source| match source {
            Source::Exchange { place: Place::Response(hops), .. } => as_key(&response.follow(hops)?),
            Source::Exchange { .. } => None,
            Source::Constant(value) => Some(value.clone()),
        };
        let answered: Option<Vec<Text>> = binding.sources.iter().map(answered).collect();
        let key = match answered {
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

/// Whether two responses have the same ID at their top, which a rename leaves as it is.
fn has_same_id(one: &Response, other: &Response) -> bool {
    let ids = |response| -> Vec<Candidate> {
        let candidates = candidate::in_response(response).into_iter();
        candidates.filter(|candidate| candidate.name.class() == Some(KeyClass::Id)).collect()
    };
    candidate::describe_same_object(&ids(one), &ids(other)) == Some(true)
}

/// A scalar as the value of a key. A value that could lead a path to another object is refused.
fn as_key(value: &Value) -> Option<Text> {
    let text = value.to_text();
    let leads_elsewhere =
        text.split(|&byte| byte == b'/').any(|part| matches!(part, b"" | b"." | b".." | b"*"));
    (request::is_scalar(value) && !leads_elsewhere).then_some(text)
}
