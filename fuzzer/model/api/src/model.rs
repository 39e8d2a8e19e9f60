//! The model: the operations and resources of an API, and what experiments have shown about them.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::AHashMap;
use serde::{Deserialize, Serialize};
use spanfuzz_ir::http::Response;
use spanfuzz_ir::stored::Stored;
use spanfuzz_ir::{Operation, Part, Step, Text, Value};

use crate::resource::{addressed, shape};
use crate::router::Router;
use crate::{Binding, Corrections, Effect, OperationInfo, Resource, ResourceId, Target, User, request};

pub type OperationId = usize;

/// The operation of a step that reads a path which matches no known operation. It is not a route of the API.
pub const UNLISTED: &str = "GET /{unlisted}";

/// What a campaign has learned. It is stored in the out folder, and the rest of the model is derived from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Knowledge {
    pub operations: BTreeMap<Operation, Facts>,
    /// The bindings are in the order of discovery. A resource's operations use the first binding of that resource.
    pub bindings: Vec<Binding>,
    pub user: User,
}

impl Stored for Knowledge {
    const MAGIC: [u8; 8] = *b"SPFZ-API";
    const VERSION: u8 = 1;
}

/// What is known about one operation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    pub status: Status,
    /// Whether it succeeds a second time on the same objects, if that has been tried.
    pub is_repeatable: Option<bool>,
    /// The body field whose value becomes the key of the object that it addresses.
    pub renaming_field: Option<Text>,
}

/// How far exploration has got with an operation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    #[default]
    NotSent,
    Succeeded,
    /// No object is known for the resource with this path.
    NeedsKey(String),
    /// The service rejected the most promising request with this response.
    Rejected {
        status: u16,
        message: String,
    },
    /// The guard or a setting prevents it from being sent.
    Withheld,
    NoResponse,
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    operations: Vec<Arc<OperationInfo>>,
    by_name: AHashMap<Operation, OperationId>,
    router: Router,
    resources: Vec<Resource>,
    by_shape: AHashMap<Arc<str>, ResourceId>,
    /// The resource of each operation's last variable.
    addressed: Vec<Option<ResourceId>>,
    /// The positions of the bindings whose objects each operation creates.
    creating: AHashMap<Operation, Vec<usize>>,
    knowledge: Knowledge,
    pub(crate) corrections: Corrections,
    /// This is incremented on every change to `knowledge`.
    revision: u64,
}

impl Model {
    pub fn new<'a>(operations: impl IntoIterator<Item = &'a str>) -> Self {
        let mut model = Self::default();
        model.add_operations(operations);
        model
    }

    pub fn add_operations<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        let (known_operations, known_resources) = (self.operations.len(), self.resources.len());
        for name in names {
            if !self.by_name.contains_key(name) {
                self.add_operation(OperationInfo::parse(name));
            }
        }
        if self.resources.len() > known_resources {
            self.link_resources();
        }
        self.revision += u64::from(self.operations.len() > known_operations);
    }

    fn add_operation(&mut self, operation: OperationInfo) {
        let id = self.operations.len();
        let mut resource = None;
        if operation.is_http && *operation.name != *UNLISTED {
            self.router.add(&operation, id);
            if let Some(new) = addressed(&operation).map(Resource::new) {
                let resource_id = *self.by_shape.entry(new.shape.clone()).or_insert(self.resources.len());
                if resource_id == self.resources.len() {
                    self.resources.push(new);
                }
                self.resources[resource_id].operations.push(id);
                resource = Some(resource_id);
            }
        }
        self.addressed.push(resource);
        self.by_name.insert(operation.name.clone(), id);
        self.knowledge.operations.entry(operation.name.clone()).or_default();
        self.operations.push(Arc::new(operation));
    }

    /// Sets each resource's parent to the nearest resource above it in the path.
    fn link_resources(&mut self) {
        for id in 0..self.resources.len() {
            let operations = std::mem::take(&mut self.resources[id].operations);
            let segments = addressed(&self.operations[operations[0]]).unwrap_or_default();
            let parent = (1..segments.len()).rev().find_map(|end| {
                let parent = *self.by_shape.get(&*shape(&segments[..end]))?;
                self.resources[parent].is_parent_in(segments).then_some((parent, end))
            });
            self.resources[id] = Resource { operations, ..Resource::new(segments) };
            if let Some((parent, depth)) = parent {
                self.resources[id].set_parent(parent, depth);
            }
        }
    }

    pub fn operations(&self) -> &[Arc<OperationInfo>] {
        &self.operations
    }

    pub fn id_of(&self, operation: &str) -> Option<OperationId> {
        self.by_name.get(operation).copied()
    }

    /// Returns the ID of a step's operation, and adds the operation if it is new.
    pub fn register(&mut self, step: &Step) -> OperationId {
        self.id_of(&step.operation).unwrap_or_else(|| {
            self.add_operations([&*step.operation]);
            self.operations.len() - 1
        })
    }

    /// Returns the HTTP operation that serves a request. If several have the same route, `preferred` is chosen.
    pub fn route(&self, request: &Value, preferred: Option<OperationId>) -> Option<OperationId> {
        self.router.find(&Part::Method.of(request)?.bytes(), &request::segments(request), preferred)
    }

    pub fn resources(&self) -> &[Resource] {
        &self.resources
    }

    pub fn resource_with_shape(&self, shape: &str) -> Option<ResourceId> {
        self.by_shape.get(shape).copied()
    }

    /// Returns the resource that the last variable in an operation's path identifies.
    pub fn addressed_by(&self, operation: OperationId) -> Option<ResourceId> {
        self.addressed[operation]
    }

    /// Returns all the resources in an operation's path, the outermost first.
    pub fn resources_of(&self, operation: OperationId) -> Vec<ResourceId> {
        let inner_first = std::iter::successors(self.addressed[operation], |id| self.resources[*id].parent);
        let mut resources: Vec<ResourceId> = inner_first.collect();
        resources.reverse();
        resources
    }

    pub(crate) fn set_effect(&mut self, operation: OperationId, effect: Effect) {
        Arc::make_mut(&mut self.operations[operation]).set_effect(effect);
    }

    pub fn corrections(&self) -> &Corrections {
        &self.corrections
    }

    pub fn knowledge(&self) -> &Knowledge {
        &self.knowledge
    }

    /// Returns a number that changes whenever [`Model::knowledge`] does.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn facts(&self, operation: OperationId) -> &Facts {
        &self.knowledge.operations[&self.operations[operation].name]
    }

    pub fn update_facts(&mut self, operation: OperationId, update: impl FnOnce(&mut Facts)) {
        let facts = self.knowledge.operations.entry(self.operations[operation].name.clone()).or_default();
        let before = facts.clone();
        update(facts);
        self.revision += u64::from(*facts != before);
    }

    pub fn key_bindings(&self, resource: ResourceId) -> impl Iterator<Item = &Binding> {
        let target = Target::Key(self.resources[resource].shape.clone());
        self.knowledge.bindings.iter().filter(move |binding| binding.target == target)
    }

    /// Returns the bindings of the objects that an operation has been shown to create.
    pub fn creating_bindings(&self, operation: &str) -> impl Iterator<Item = &Binding> {
        self.creating.get(operation).into_iter().flatten().map(|position| &self.knowledge.bindings[*position])
    }

    /// Returns whether experiments have shown that an operation creates objects.
    pub fn is_creator(&self, operation: &str) -> bool {
        self.creating.contains_key(operation)
    }

    /// Adds a binding, or replaces the same one if the new evidence is at least as strong.
    pub fn bind(&mut self, mut binding: Binding) {
        let bindings = &mut self.knowledge.bindings;
        let known =
            bindings.iter().position(|old| old.target == binding.target && old.sources == binding.sources);
        if let Some(known) = known.map(|position| &bindings[position]) {
            binding.creating_status = binding.creating_status.or(known.creating_status);
            if known.evidence > binding.evidence || *known == binding {
                return;
            }
        }
        let position = known.unwrap_or(bindings.len());
        if binding.creating_status.is_some()
            && let Some(operation) = binding.operation()
        {
            let positions = self.creating.entry(operation.clone()).or_default();
            if !positions.contains(&position) {
                positions.push(position);
            }
        }
        match known {
            Some(_) => bindings[position] = binding,
            None => bindings.push(binding),
        }
        self.revision += 1;
    }

    /// Adds what an earlier run or another client has learned.
    pub fn merge(&mut self, other: &Knowledge) {
        self.add_operations(other.operations.keys().map(|name| &**name));
        for (name, learned) in &other.operations {
            self.update_facts(self.by_name[name], |facts| {
                if learned.status != Status::NotSent && facts.status != Status::Succeeded {
                    facts.status = learned.status.clone();
                }
                facts.is_repeatable = facts.is_repeatable.or(learned.is_repeatable);
                facts.renaming_field = facts.renaming_field.take().or(learned.renaming_field.clone());
            });
        }
        for binding in &other.bindings {
            self.bind(binding.clone());
        }
        self.add_user_fields(other.user.values.clone());
    }

    pub fn user(&self) -> &User {
        &self.knowledge.user
    }

    /// Adds values that identify the logged-in user, each with the name of its field.
    pub fn add_user_fields(&mut self, fields: Vec<(Text, Text)>) {
        for (field, value) in fields {
            self.revision += u64::from(self.knowledge.user.add(field, value));
        }
    }

    /// Learns who the user is from the response to a read for which [`OperationInfo::is_profile`] holds.
    pub fn learn_user_from_profile(&mut self, response: &Response) {
        self.add_user_fields(User::fields_in(response));
    }

    /// Learns who the user is from the value of an `Authorization` header.
    pub fn learn_user_from_authorization(&mut self, header: &[u8]) {
        self.add_user_fields(User::fields_in_authorization(header));
    }
}
