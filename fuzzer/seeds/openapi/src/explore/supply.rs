//! What exploration has learned so far: the successful calls, their outputs, and the keys known to identify objects.
//!
//! An output is a value in a call's request or response that a later request can be bound to.

use std::collections::{BTreeMap, HashMap, HashSet};

use spanfuzz_api::candidate::Candidate;
use spanfuzz_api::{Evidence, Place, ResourceId, rank};
use spanfuzz_ir::{Sequence, Text};

use super::graph::{EndpointId, Graph};
use super::plan::{CallId, Key, OutputId, Plan};

/// The maximum number of outputs indexed under one word in one scope.
const MAX_INDEXED: usize = 96;

/// A way of calling an operation that has succeeded.
pub struct Call {
    pub endpoint: EndpointId,
    /// Its `keys` include every non-default key that its steps need.
    pub plan: Plan,
    /// The recorded steps, if the call is replayed from traffic.
    pub recording: Option<Sequence>,
    pub status: u16,
    pub values: Vec<Output>,
    /// Whether it reads the task that an earlier call has started with a 202.
    pub polls: bool,
    /// Whether it renames or moves its object, so that no other step may follow it.
    pub is_last: bool,
    /// Whether it has all the optional fields that the service accepts.
    pub is_enriched: bool,
}

impl Call {
    pub fn lists_anything(&self) -> bool {
        self.values.iter().any(|output| output.candidate.is_listed)
    }
}

pub struct Output {
    pub candidate: Candidate,
    pub novelty: Novelty,
}

/// The evidence that a value identifies something that its call created, from weakest to strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Novelty {
    Old,
    /// It changed when the call was repeated.
    Varies,
    /// It contains a fresh value from the request.
    Fresh,
}

/// A key that a request has succeeded with.
pub struct KnownKey {
    pub key: Key,
    /// The non-default keys of other resources that were in use when it was found.
    pub context: BTreeMap<ResourceId, Key>,
    pub is_own: bool,
    pub evidence: Evidence,
}

/// Identifies a slot across all the operations that have it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum SlotId {
    /// A resource, and the index of a segment in its path.
    Key(ResourceId, usize),
    Field(EndpointId, Text),
    /// Any parameter or field of this name.
    Name(Text),
}

/// Outputs are indexed by the resources in their call's path. Any operation can use those in the scope `None`.
type Scope = Option<ResourceId>;

#[derive(Default)]
pub struct Supply {
    pub calls: Vec<Call>,
    /// The calls of each endpoint, best first.
    pub calls_of: Vec<Vec<CallId>>,
    /// The known keys of each resource. The first is the default key.
    pub keys: Vec<Vec<KnownKey>>,
    /// The number of times that each resource's default key has changed.
    pub epochs: Vec<u32>,
    /// For each resource, the calls that have been tried as the source of its key.
    pub tried_creators: Vec<HashSet<CallId>>,
    /// The outputs that a link, the user or an earlier experiment has bound to a slot.
    pub named: HashMap<SlotId, Vec<OutputId>>,
    /// The writes that have succeeded, by the resource that their path addresses.
    writes: HashMap<Scope, Vec<CallId>>,
    by_word: HashMap<(Scope, String), Vec<OutputId>>,
    /// The outputs that are part of a known key, by the parent of that key's resource.
    in_keys: HashMap<Scope, Vec<OutputId>>,
    /// The number of calls that may create objects.
    pub creates: usize,
    /// This increases with every new call and key.
    pub version: u64,
}

impl Supply {
    pub fn new(graph: &Graph) -> Self {
        let resources = graph.resources.len();
        Self {
            calls_of: vec![Vec::new(); graph.endpoints.len()],
            keys: (0..resources).map(|_| Vec::new()).collect(),
            epochs: vec![0; resources],
            tried_creators: vec![HashSet::new(); resources],
            ..Self::default()
        }
    }

    pub fn output(&self, output_id: OutputId) -> &Output {
        &self.calls[output_id.call].values[output_id.candidate]
    }

    pub fn candidate(&self, id: OutputId) -> &Candidate {
        &self.output(id).candidate
    }

    /// Returns whether an output appears to identify something that its call created.
    pub fn is_new(&self, id: OutputId) -> bool {
        self.output(id).novelty != Novelty::Old
    }

    pub fn output_at(&self, call: CallId, place: &Place) -> Option<OutputId> {
        self.outputs_of(call).find(|id| self.candidate(*id).place == *place)
    }

    pub fn outputs_of(&self, call: CallId) -> impl Iterator<Item = OutputId> + use<> {
        (0..self.calls[call].values.len()).map(move |candidate| OutputId { call, candidate })
    }

    pub fn default_key(&self, resource: ResourceId) -> Option<&KnownKey> {
        self.keys[resource].first()
    }

    pub fn known_key(&self, resource: ResourceId, key: &Key) -> Option<&KnownKey> {
        self.keys[resource].iter().find(|known| known.key == *key)
    }

    pub fn has_own_key(&self, resource: ResourceId) -> bool {
        self.default_key(resource).is_some_and(|default| default.is_own)
    }

    pub fn writes_to(&self, scope: Scope) -> &[CallId] {
        self.writes.get(&scope).map_or(&[], Vec::as_slice)
    }

    pub fn indexed_under(&self, scope: Scope, word: &str) -> &[OutputId] {
        self.by_word.get(&(scope, word.into())).map_or(&[], Vec::as_slice)
    }

    pub fn in_keys(&self, scope: Scope) -> &[OutputId] {
        self.in_keys.get(&scope).map_or(&[], Vec::as_slice)
    }

    pub fn add_call(&mut self, graph: &Graph, call: Call) -> CallId {
        let (id, endpoint) = (self.calls.len(), &graph.endpoints[call.endpoint]);
        if !endpoint.is_read() && !call.is_last {
            self.writes.entry(endpoint.resource()).or_default().push(id);
        }
        // Index only an operation's first call, because later calls have the same kinds of outputs.
        let fills_list = endpoint.is_read()
            && self.calls_of[call.endpoint].iter().all(|it| !self.calls[*it].lists_anything());
        let is_first = (self.calls_of[call.endpoint].is_empty() || fills_list) && !call.is_last;
        // Using a write's output means resending the write, which is only worthwhile for a new value.
        let is_worth_it =
            |output: &Output| endpoint.is_read() || endpoint.may_create() || output.novelty != Novelty::Old;
        for (candidate, output) in
            call.values.iter().enumerate().filter(|(_, output)| is_first && is_worth_it(output))
        {
            let is_general = endpoint.resources.is_empty() || output.novelty != Novelty::Old;
            let scopes = endpoint.resources.iter().copied().map(Some).chain(is_general.then_some(None));
            for scope in scopes {
                for word in rank::index_words(&output.candidate, &endpoint.subject) {
                    let indexed = self.by_word.entry((scope, word)).or_default();
                    if indexed.len() < MAX_INDEXED {
                        indexed.push(OutputId { call: id, candidate });
                    }
                }
            }
        }
        let position = if fills_list { 0 } else { self.calls_of[call.endpoint].len() };
        self.calls_of[call.endpoint].insert(position, id);
        self.creates += usize::from(endpoint.may_create());
        self.calls.push(call);
        self.version += 1;
        id
    }

    /// Adds a key. It becomes the default if it is the first, or is better than the current default.
    pub fn add_key(&mut self, graph: &Graph, resource: ResourceId, known: KnownKey) {
        // Two operations may have tested the same key concurrently.
        if let Some(same) = self.keys[resource].iter_mut().find(|other| other.key == known.key) {
            same.evidence = same.evidence.max(known.evidence);
            same.is_own |= known.is_own;
            return;
        }
        let in_keys = self.in_keys.entry(graph.resources[resource].resource.parent).or_default();
        for output_id in known.key.output_ids() {
            if in_keys.len() < MAX_INDEXED && !in_keys.contains(&output_id) {
                in_keys.push(output_id);
            }
        }
        self.tried_creators[resource].extend(known.key.output_id().map(|id| id.call));
        self.version += 1;

        let quality = |known: &KnownKey| (known.evidence, known.is_own);
        if self.default_key(resource).is_some_and(|default| quality(default) >= quality(&known)) {
            self.keys[resource].push(known);
            return;
        }
        self.pin_default_key_in_calls(graph, resource);
        self.keys[resource].insert(0, known);
        self.epochs[resource] += 1;
    }

    /// Pins the current default key in the calls that succeeded with it, before another key replaces it.
    fn pin_default_key_in_calls(&mut self, graph: &Graph, resource: ResourceId) {
        let Some(default) = self.default_key(resource).map(|default| default.key.clone()) else { return };
        for call in &mut self.calls {
            if graph.endpoints[call.endpoint].resources.contains(&resource) {
                call.plan.keys.entry(resource).or_insert_with(|| default.clone());
            }
        }
    }
}
