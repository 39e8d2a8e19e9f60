//! The static dependency graph of a description: its operations, its resources, and the suppliers of each resource.
//!
//! A supplier is an operation that may create or list a resource's objects. Its affinity to the resource is a score
//! for how likely that is.

use std::collections::HashMap;
use std::sync::Arc;

use spanfuzz_api::{Effect, Field, KeySlot, Model, OperationId, Resource, ResourceId, Role, names, rank};
use spanfuzz_ir::Text;
use spanfuzz_ir::name::squashed;

use crate::description::{DescribedOperation, Description, Place};
use crate::sample::Slot;
use crate::schema::{Kind, SchemaId, Schemas};

/// The affinity of an operation that may create an object at that object's own path, such as `PUT /buckets/{name}`.
const OWN_PATH: u32 = 70;
/// The affinity bonus for an operation that returns the same type as a read of the resource.
const SAME_TYPE: u32 = 40;
/// A resource has at most this many suppliers.
const MAX_SUPPLIERS: usize = 24;
/// The maximum number of operations considered for one noun or type.
const MAX_ALIKE: usize = 64;

/// An index into the description's operations.
pub type EndpointId = usize;

pub struct Graph<'a> {
    pub description: &'a Description,
    pub endpoints: Vec<Endpoint<'a>>,
    /// Indexed by [`ResourceId`].
    pub resources: Vec<ResourceNode>,
}

pub struct Endpoint<'a> {
    pub id: OperationId,
    pub described: &'a DescribedOperation,
    pub operation: Arc<spanfuzz_api::OperationInfo>,
    /// The resources in its path, the outermost first.
    pub resources: Vec<ResourceId>,
    /// The nouns that describe the object it works on.
    pub subject: Vec<String>,
    /// The resources whose objects it may create or list, with its affinity to each.
    pub supplies: Vec<(ResourceId, u32)>,
    response_type: Option<Text>,
}

pub struct ResourceNode {
    pub resource: Resource,
    /// The operations that address it, ordered by how well they can test a key.
    pub endpoints: Vec<EndpointId>,
    /// The operations that may create or list its objects.
    pub suppliers: Vec<EndpointId>,
}

impl Endpoint<'_> {
    /// The resource that its last path variable names.
    pub fn resource(&self) -> Option<ResourceId> {
        self.resources.last().copied()
    }

    /// Returns the resources in its path, followed by `None` for the global scope.
    pub fn scopes(&self) -> impl Iterator<Item = Option<ResourceId>> {
        self.resources.iter().copied().map(Some).chain([None])
    }

    pub fn is_read(&self) -> bool {
        self.operation.effect == Effect::Read
    }

    /// Returns whether it may create an object under a key that the client chooses in the path.
    pub fn may_choose_key(&self) -> bool {
        matches!(self.operation.method(), "PUT" | "POST")
            && matches!(self.operation.effect, Effect::Create | Effect::Change)
            && self.operation.ends_in_variable()
    }

    /// Returns whether its path or response type suggests that it creates objects that other operations address.
    pub fn may_create(&self) -> bool {
        let may_add = self.operation.effect == Effect::Create || self.may_choose_key();
        may_add && !self.operation.returns_existing && !self.supplies.is_empty()
    }

    pub fn affinity(&self, resource: ResourceId) -> u32 {
        self.supplies.iter().find(|(supplied, _)| *supplied == resource).map_or(0, |(_, affinity)| *affinity)
    }

    /// Returns this operation's path slot for one variable of a resource's key.
    pub fn key_slot(&self, key: &KeySlot) -> Slot {
        let name =
            self.operation.segments[key.segment].variable().map_or(key.name.clone(), |it| it.name.into());
        Slot::top_level(Place::Path, name)
    }

    /// Ranks the operation as a test of a key, lowest first. A read of the object itself is the best test.
    fn rank_as_test(&self) -> (u8, usize) {
        let class = match (self.is_read(), self.operation.ends_in_variable()) {
            (true, true) => 0,
            (false, true) if self.may_choose_key() => 1,
            (true, false) => 2,
            (false, _) if self.operation.effect != Effect::Delete => 3,
            (false, _) => 4,
        };
        (class, self.operation.segments.len())
    }
}

/// A property that a resource may share with its suppliers.
#[derive(PartialEq, Eq, Hash)]
enum Likeness {
    Noun(Option<String>),
    Type(Text),
}

impl<'a> Graph<'a> {
    /// The model must have every operation of the description.
    pub fn new(description: &'a Description, model: &Model) -> Self {
        let endpoint = |described: &'a DescribedOperation| {
            let id = model.id_of(&described.name).expect("the model has every described operation");
            let operation = model.operations()[id].clone();
            let response_type = response_type(described, &description.schemas);
            let type_noun = response_type.as_ref().and_then(|name| names::noun(name));
            let subject = operation.noun().into_iter().chain(type_noun).collect();
            let (resources, supplies) = (model.resources_of(id), Vec::new());
            Endpoint { id, described, operation, resources, subject, supplies, response_type }
        };
        let node = |resource: &Resource| ResourceNode {
            resource: resource.clone(),
            endpoints: Vec::new(),
            suppliers: Vec::new(),
        };
        let mut graph = Self {
            description,
            endpoints: description.operations.iter().map(endpoint).collect(),
            resources: model.resources().iter().map(node).collect(),
        };
        for (id, endpoint) in graph.endpoints.iter().enumerate() {
            if let Some(resource) = endpoint.resource() {
                graph.resources[resource].endpoints.push(id);
            }
        }
        for node in &mut graph.resources {
            node.endpoints.sort_by_key(|id| graph.endpoints[*id].rank_as_test());
        }
        graph.find_suppliers();
        graph
    }

    fn find_suppliers(&mut self) {
        let mut alike: HashMap<(Option<ResourceId>, Likeness), Vec<EndpointId>> = HashMap::new();
        let mut by_collection: HashMap<String, Vec<EndpointId>> = HashMap::new();
        for (id, endpoint) in self.endpoints.iter().enumerate() {
            if endpoint.operation.ends_in_variable()
                || !matches!(endpoint.operation.effect, Effect::Create | Effect::Read)
            {
                continue;
            }
            by_collection.entry(endpoint.operation.collection()).or_default().push(id);
            for scope in endpoint.scopes() {
                let types = endpoint.response_type.clone().map(Likeness::Type);
                for likeness in types.into_iter().chain([Likeness::Noun(endpoint.operation.noun())]) {
                    let indexed = alike.entry((scope, likeness)).or_default();
                    if indexed.len() < MAX_ALIKE {
                        indexed.push(id);
                    }
                }
            }
        }

        for id in 0..self.resources.len() {
            let (resource, own_type) = (&self.resources[id].resource, self.type_of(id));
            let types = own_type.clone().map(Likeness::Type);
            let mut candidates = by_collection.get(&resource.collection).cloned().unwrap_or_default();
            for likeness in types.into_iter().chain([Likeness::Noun(resource.noun.clone())]) {
                candidates.extend(alike.get(&(resource.parent, likeness)).into_iter().flatten());
            }
            let own = self.resources[id].endpoints.iter();
            candidates.extend(own.filter(|it| self.endpoints[**it].may_choose_key()));
            candidates.sort_unstable();
            candidates.dedup();

            let affinity = |endpoint: &Endpoint| {
                if endpoint.operation.ends_in_variable() {
                    return OWN_PATH;
                }
                let has_same_type = own_type.is_some() && endpoint.response_type == own_type;
                rank::affinity(&endpoint.operation, resource) + if has_same_type { SAME_TYPE } else { 0 }
            };
            let mut ranked: Vec<(EndpointId, u32)> =
                candidates.iter().map(|it| (*it, affinity(&self.endpoints[*it]))).collect();
            ranked.retain(|(_, affinity)| *affinity > 0);
            ranked.sort_by_key(|(endpoint, affinity)| {
                (self.endpoints[*endpoint].is_read(), std::cmp::Reverse(*affinity))
            });
            for (supplier, affinity) in ranked.into_iter().take(MAX_SUPPLIERS) {
                self.endpoints[supplier].supplies.push((id, affinity));
                self.resources[id].suppliers.push(supplier);
            }
        }
    }

    /// Returns the response type of an operation that addresses one object of the resource.
    fn type_of(&self, resource: ResourceId) -> Option<Text> {
        let endpoints = self.resources[resource].endpoints.iter().map(|id| &self.endpoints[*id]);
        endpoints.filter(|it| it.operation.ends_in_variable()).find_map(|it| it.response_type.clone())
    }
}

/// Returns the type name of an operation's successful response, unwrapping any list or envelope.
fn response_type(operation: &DescribedOperation, schemas: &Schemas) -> Option<Text> {
    const MAX_WRAPPERS: usize = 3;
    let response = [200, 201, 202].iter().find_map(|status| operation.response(*status)?.content.first())?;
    let mut ids: Vec<SchemaId> = vec![response.1];
    for _ in 0..MAX_WRAPPERS {
        let schema = schemas.merged(&ids, None);
        let has_own_key = schema.properties.iter().any(|(name, _)| Field::new(name).role == Role::Id);
        let wrapped =
            schema.properties.iter().find(|(name, _)| !has_own_key && names::is_wrapper(&squashed(name)));
        ids = match (schema.kind(), wrapped) {
            (Kind::Array, _) => schema.items.clone(),
            (_, Some((_, inner))) => inner.clone(),
            _ => return schema.name.clone(),
        };
    }
    None
}
