//! What the user's seeds allow: the objects that they write to, and the hosts that they name.
//!
//! This is stored with the campaign, for `spanfuzz cleanup` and for a run that resumes without its seeds. IDs and
//! hosts are stored only as hashes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use spanfuzz_api::candidate::is_listed;
use spanfuzz_api::shape::is_unique;
use spanfuzz_api::{Effect, Kind, Model, OperationInfo, Role};
use spanfuzz_ir::stored::Stored;
use spanfuzz_ir::{Hop, Mark, Part, Reference, Sequence, Step, Text, Value};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::deleter::Deleters;
use crate::name_cache::NameCache;
use crate::object::TrackedObject;
use crate::pin::Pin;
use crate::scan::{IdFields, Mention, Origin, Scan};

/// At most this many of the values that the seeds give a pinned field are kept.
const MAX_PINNED_VALUES: usize = 256;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SeedPermissions {
    facts: BTreeSet<u64>,
    pub(crate) id_fields: IdFields,
    pub(crate) deleters: Deleters,
    /// A pinned field may hold anything, even a credential, so its values are not stored.
    #[serde(skip)]
    pub(crate) pinned: PinnedFields,
}

/// What is known about pinned fields. A pin is identified by its index.
#[derive(Clone, Default)]
pub struct PinnedFields {
    pub values: BTreeMap<usize, Vec<Text>>,
    /// For the hash of each operation, the pins that all of its requests have had.
    pub required: BTreeMap<u64, Vec<usize>>,
}

impl Stored for SeedPermissions {
    const MAGIC: [u8; 8] = *b"SPFZ-OWN";
    const VERSION: u8 = 1;
}

/// Something that the seeds or the API descriptions show.
pub(crate) enum Fact<'a> {
    Host(&'a str),
    Written(Kind, &'a [u8]),
    Removed(Kind, &'a [u8]),
    /// An operation's response has the ID of a new object of this kind at this place.
    NewId(&'a OperationInfo, &'a Reference, Kind),
    /// A removal was sent with exactly this query and body.
    ExactRemoval(&'a OperationInfo, &'a Step),
    /// A request of the operation overrides its method with this one.
    MethodOverride(&'a OperationInfo, &'a [u8]),
    /// An API description has the operation.
    Described(&'a OperationInfo),
}

impl<'a> Fact<'a> {
    /// The fact that allows an operation to name an object. A seed that changes an object does not allow deleting it.
    pub fn allowing(operation: &OperationInfo, kind: Kind, id: &'a [u8]) -> Self {
        let removes_it = operation.effect == Effect::Delete && kind == operation.kind;
        if removes_it { Self::Removed(kind, id) } else { Self::Written(kind, id) }
    }

    fn hash(&self) -> u64 {
        let of_object =
            |tag: u64, kind: &Kind, id| xxh3_64_with_seed(id, if is_unique(id) { tag } else { tag ^ kind.0 });
        match self {
            Self::Host(host) => xxh3_64(host.as_bytes()),
            Self::Written(kind, id) => of_object(1, kind, id),
            Self::Removed(kind, id) => of_object(2, kind, id),
            Self::NewId(source, reference, kind) => {
                reference.hops.iter().fold(source.hash ^ kind.0, |hash, hop| match hop {
                    Hop::Field(name) => xxh3_64_with_seed(name, hash),
                    Hop::Index(index) => xxh3_64_with_seed(&index.to_be_bytes(), hash),
                    Hop::Decode(_) => hash,
                })
            }
            Self::ExactRemoval(operation, step) => {
                [Part::Query, Part::Body].iter().fold(operation.hash, |hash, part| {
                    xxh3_64_with_seed(&part.of(&step.request).map(Value::bytes).unwrap_or_default(), hash)
                })
            }
            Self::MethodOverride(operation, method) => xxh3_64_with_seed(method, !operation.hash),
            Self::Described(operation) => xxh3_64_with_seed(b"described", operation.hash),
        }
    }
}

impl SeedPermissions {
    /// `described` are the operations of the API descriptions. The example values in a description allow nothing.
    pub fn new<'a>(
        seeds: &[Sequence],
        described: impl IntoIterator<Item = &'a str>,
        pins: &[Pin],
        model: &Model,
    ) -> Self {
        let mut permissions = Self::default();
        let described: Vec<OperationInfo> = described.into_iter().map(OperationInfo::parse).collect();
        permissions.id_fields.collections.extend(described.iter().flat_map(OperationInfo::variables));
        permissions.learn(seeds, &mut NameCache::new(pins, model));
        for operation in &described {
            permissions.facts.insert(Fact::Described(operation).hash());
            permissions.deleters.add_described(operation);
        }
        permissions
    }

    /// Lets requests name this host too.
    pub fn allow_host(&mut self, host: &str) {
        self.facts.insert(Fact::Host(&host.to_ascii_lowercase()).hash());
    }

    /// Whether a seed has a field for the pin with this index.
    pub fn has_pinned(&self, pin: usize) -> bool {
        self.pinned.values.contains_key(&pin)
    }

    /// The step that deletes an object.
    pub fn deletion(&self, object: &TrackedObject) -> Step {
        self.deleters.step_for(object)
    }

    pub fn can_delete(&self, object: &TrackedObject) -> bool {
        self.deleters.can_delete(object)
    }

    pub(crate) fn contains(&self, fact: Fact) -> bool {
        self.facts.contains(&fact.hash())
    }

    pub(crate) fn learn(&mut self, seeds: &[Sequence], names: &mut NameCache) {
        let steps = || seeds.iter().flat_map(|seed| seed.steps.iter().map(move |step| (seed, step)));
        // The ID fields come first, since a later seed may show that a field of an earlier one holds an ID.
        for (seed, step) in steps() {
            self.learn_id_fields(seed, step, names);
        }
        for (seed, step) in steps() {
            self.learn_facts(seed, step, names);
        }
    }

    fn learn_id_fields(&mut self, seed: &Sequence, step: &Step, names: &mut NameCache) {
        let operation = names.operation(step);
        self.id_fields.collections.extend(operation.variables());
        for mention in Scan::new(step, &step.request, &operation, names, None).mentions {
            if let (Some((reference, source)), Some(key)) = (source(seed, &mention), mention.key)
                && names.source_role(reference) == Role::Id
            {
                self.id_fields.referring.entry((operation.hash, key)).or_insert(names.operation(source).kind);
            }
        }
    }

    fn learn_facts(&mut self, seed: &Sequence, step: &Step, names: &mut NameCache) {
        let operation = names.operation(step);
        let scan = Scan::new(step, &step.request, &operation, names, Some(&self.id_fields));
        self.facts.extend(scan.hosts.iter().map(|host| Fact::Host(host).hash()));
        for method in &scan.method_overrides {
            self.facts.insert(Fact::MethodOverride(&operation, method).hash());
        }
        // A step that has hints and was never recorded has values that were generated from a schema.
        let is_from_user = step.recorded_status != 0 || !has_hint(&step.request);
        if is_from_user && operation.effect == Effect::Delete {
            self.facts.insert(Fact::ExactRemoval(&operation, step).hash());
        }
        for mention in &scan.mentions {
            let is_allowed =
                match source(seed, mention).map(|(reference, step)| (reference, names.operation(step))) {
                    None => mention.origin == Origin::Literal,
                    Some((reference, creator))
                        if creator.effect == Effect::Create
                            && !creator.returns_existing
                            && !is_listed(&reference.hops) =>
                    {
                        self.facts.insert(Fact::NewId(&creator, reference, mention.kind).hash());
                        false
                    }
                    // An ID from a list is allowed only in a field of a new object, such as the product of an order.
                    Some(_) => {
                        operation.effect == Effect::Create
                            && !mention.is_in_path()
                            && mention.kind != operation.kind
                    }
                };
            if is_allowed && is_from_user {
                self.facts.insert(Fact::allowing(&operation, mention.kind, &mention.id).hash());
            }
        }
        self.pinned.learn(&operation, &scan);
        let id_source = scan.mentions.last().and_then(|last| source(seed, last)).map(|(_, step)| step);
        self.deleters.add_recorded(step, &operation, &scan.mentions, id_source);
    }
}

impl PinnedFields {
    fn learn(&mut self, operation: &OperationInfo, scan: &Scan) {
        for (pin, field) in &scan.pinned {
            let values = self.values.entry(*pin).or_default();
            if values.len() < MAX_PINNED_VALUES && !values.contains(&field.id) {
                values.push(field.id.clone());
            }
        }
        let required = self.required.entry(operation.hash).or_insert_with(|| scan.pins().collect());
        required.retain(|pin| scan.pins().any(|present| present == *pin));
    }
}

/// The reference that a value comes from, and the step that it points to.
fn source<'a>(seed: &'a Sequence, mention: &Mention<'a>) -> Option<(&'a Reference, &'a Step)> {
    let reference = mention.origin.reference()?;
    Some((reference, seed.steps.iter().find(|step| step.id == reference.step)?))
}

fn has_hint(node: &Value) -> bool {
    matches!(node, Value::Marked(marked) if matches!(marked.mark, Mark::Hint(_)))
        || node.children().any(|(_, child)| has_hint(child))
}
