//! The calls that have succeeded, the values that they offer, and the keys that are known to name objects.

use std::collections::{BTreeMap, HashMap, HashSet};

use spanfuzz_api::candidate::Candidate;
use spanfuzz_api::{Evidence, ResourceId, rank};
use spanfuzz_ir::{Sequence, Text};

use super::graph::{EndpointId, Graph};
use super::plan::{Key, Offer, Plan};

/// This many offers are filed under one word in one scope.
const MAX_FILED: usize = 96;

pub type CallId = usize;

/// A way to call an operation that has succeeded.
pub struct Call {
    pub endpoint: EndpointId,
    /// Its `keys` hold all that its steps need besides the usual ones.
    pub plan: Plan,
    /// Set if it is sent as the traffic has it, with the steps that it needs.
    pub recording: Option<Sequence>,
    pub status: u16,
    pub values: Vec<Offered>,
    /// Whether it reads the task that an earlier call has started with a 202.
    pub polls: bool,
    /// Whether it renames or moves its object, so that no other step may follow it.
    pub is_last: bool,
    /// Whether it has all the optional fields that the service accepts.
    pub is_enriched: bool,
}

impl Call {
    pub fn lists_anything(&self) -> bool {
        self.values.iter().any(|offered| offered.candidate.is_listed)
    }
}

pub struct Offered {
    pub candidate: Candidate,
    pub novelty: Novelty,
}

/// Whether a value names something that its call has created, the weakest evidence first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Novelty {
    Old,
    /// It was another when the call was repeated.
    Varies,
    /// It holds a value that the request made anew.
    Fresh,
}

/// A key that a request has succeeded with.
pub struct KnownKey {
    pub key: Key,
    /// The other keys that it was found under, where those are not the usual ones.
    pub context: BTreeMap<ResourceId, Key>,
    pub is_own: bool,
    pub evidence: Evidence,
}

/// A slot, in a form that holds for every operation which has it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum SlotId {
    /// The position of the segment, in the path of a resource.
    Key(ResourceId, usize),
    Field(EndpointId, Text),
    /// Any parameter or field of this name.
    Name(Text),
}

/// Offers are filed by the resources in their call's path. `None` is the scope of those that any operation can use.
type Scope = Option<ResourceId>;

pub struct Supply {
    pub calls: Vec<Call>,
    /// By endpoint, the best call first.
    pub calls_of: Vec<Vec<CallId>>,
    /// By resource, the usual key first.
    pub keys: Vec<Vec<KnownKey>>,
    /// By resource, how often its usual key has changed.
    pub epochs: Vec<u32>,
    /// By resource, the calls that have been tried as the source of its key.
    pub adopted: Vec<HashSet<CallId>>,
    /// The offers that a link, the user, or an earlier experiment has named for a slot.
    pub named: HashMap<SlotId, Vec<Offer>>,
    /// The writes that have succeeded, by the resource that their path addresses.
    writes: HashMap<Scope, Vec<CallId>>,
    by_word: HashMap<(Scope, String), Vec<Offer>>,
    /// The offers that are part of a known key, by the parent of that key's resource.
    in_keys: HashMap<Scope, Vec<Offer>>,
    /// How many of the calls may create objects.
    pub creates: usize,
    /// It rises with every new call and key.
    pub version: u64,
}

impl Supply {
    pub fn new(graph: &Graph) -> Self {
        let resources = graph.resources.len();
        let (calls, named, writes, by_word, in_keys) = Default::default();
        Self {
            calls,
            calls_of: vec![Vec::new(); graph.endpoints.len()],
            keys: (0..resources).map(|_| Vec::new()).collect(),
            epochs: vec![0; resources],
            adopted: vec![HashSet::new(); resources],
            named,
            writes,
            by_word,
            in_keys,
            creates: 0,
            version: 0,
        }
    }

    pub fn offered(&self, offer: Offer) -> &Offered {
        &self.calls[offer.call].values[offer.candidate]
    }

    pub fn offers_of(&self, call: CallId) -> impl Iterator<Item = Offer> + use<> {
        (0..self.calls[call].values.len()).map(move |candidate| Offer { call, candidate })
    }

    pub fn usual_key(&self, resource: ResourceId) -> Option<&KnownKey> {
        self.keys[resource].first()
    }

    pub fn known_key(&self, resource: ResourceId, key: &Key) -> Option<&KnownKey> {
        self.keys[resource].iter().find(|known| known.key == *key)
    }

    pub fn has_own_key(&self, resource: ResourceId) -> bool {
        self.usual_key(resource).is_some_and(|usual| usual.is_own)
    }

    pub fn writes_to(&self, scope: Scope) -> &[CallId] {
        self.writes.get(&scope).map_or(&[], Vec::as_slice)
    }

    pub fn filed_under(&self, scope: Scope, word: &str) -> &[Offer] {
        self.by_word.get(&(scope, word.into())).map_or(&[], Vec::as_slice)
    }

    pub fn in_keys(&self, scope: Scope) -> &[Offer] {
        self.in_keys.get(&scope).map_or(&[], Vec::as_slice)
    }

    pub fn add_call(&mut self, graph: &Graph, call: Call) -> CallId {
        let (id, endpoint) = (self.calls.len(), &graph.endpoints[call.endpoint]);
        if !endpoint.is_read() && !call.is_last {
            self.writes.entry(endpoint.resource()).or_default().push(id);
        }
        // A second call of the same operation offers the same kinds of values.
        let fills_list = endpoint.is_read()
            && self.calls_of[call.endpoint].iter().all(|it| !self.calls[*it].lists_anything());
        let is_first = (self.calls_of[call.endpoint].is_empty() || fills_list) && !call.is_last;
        // A write is sent again for each request that takes a value from it, which only a value of its own is worth.
        let is_worth_it = |offered: &Offered| {
            endpoint.is_read() || endpoint.may_create() || offered.novelty != Novelty::Old
        };
        for (candidate, offered) in
            call.values.iter().enumerate().filter(|(_, offered)| is_first && is_worth_it(offered))
        {
            let is_general = endpoint.resources.is_empty() || offered.novelty != Novelty::Old;
            let scopes = endpoint.resources.iter().copied().map(Some).chain(is_general.then_some(None));
            for scope in scopes {
                for word in rank::index_words(&offered.candidate, &endpoint.subject) {
                    let filed = self.by_word.entry((scope, word)).or_default();
                    if filed.len() < MAX_FILED {
                        filed.push(Offer { call: id, candidate });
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

    /// The key becomes the usual one if it is the first, or better than that one.
    pub fn add_key(&mut self, graph: &Graph, resource: ResourceId, known: KnownKey) {
        // Two operations may have tested the same key at once.
        if let Some(same) = self.keys[resource].iter_mut().find(|other| other.key == known.key) {
            (same.evidence, same.is_own) = (same.evidence.max(known.evidence), same.is_own || known.is_own);
            return;
        }
        let in_keys = self.in_keys.entry(graph.resources[resource].resource.parent).or_default();
        for offer in known.key.sources.iter().filter_map(|source| source.offer()) {
            if in_keys.len() < MAX_FILED && !in_keys.contains(&offer) {
                in_keys.push(offer);
            }
        }
        self.adopted[resource].extend(known.key.offer().map(|offer| offer.call));
        self.version += 1;

        let merit = |known: &KnownKey| (known.evidence, known.is_own);
        if self.usual_key(resource).is_some_and(|usual| merit(usual) >= merit(&known)) {
            return self.keys[resource].push(known);
        }
        self.keep_usual_key_in_calls(graph, resource);
        self.keys[resource].insert(0, known);
        self.epochs[resource] += 1;
    }

    /// What has succeeded with the usual key must go on using that key once another takes its place.
    fn keep_usual_key_in_calls(&mut self, graph: &Graph, resource: ResourceId) {
        let Some(usual) = self.usual_key(resource).map(|usual| usual.key.clone()) else { return };
        for call in
            self.calls.iter_mut().filter(|call| graph.endpoints[call.endpoint].resources.contains(&resource))
        {
            call.plan.keys.entry(resource).or_insert_with(|| usual.clone());
        }
    }
}
