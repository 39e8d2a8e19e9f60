//! What the user's seeds allow: the objects that they write to, and the hosts that they name.
//!
//! It is kept with the campaign, for a run that resumes without its seeds and for `cleanup`. Values are kept as hashes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use spanfuzz_api::candidate::is_listed;
use spanfuzz_api::shape::is_unique;
use spanfuzz_api::{Effect, Kind, Model, OperationInfo, Role};
use spanfuzz_ir::stored::Stored;
use spanfuzz_ir::{Descend, Hop, Mark, Reference, Sequence, Step, Text, Value};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::Pin;
use crate::deleter::Deleter;
use crate::lexicon::{Key, Lexicon, source_role};
use crate::survey::{Mention, Origin, survey};

/// Of the values that the seeds give a pinned field, this many are kept.
const MAX_PINNED: usize = 256;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Seeded {
    facts: BTreeSet<u64>,
    /// The nouns that name a collection in some path.
    collections: BTreeSet<Kind>,
    /// The fields that take an ID from an answer, by operation and key.
    slots: BTreeMap<(u64, u64), Kind>,
    pub(crate) deleters: Vec<Deleter>,
    /// A pin may be given for any reason, so its values are not stored.
    #[serde(skip)]
    pub(crate) pinned: Pinned,
}

/// What is known of pinned fields, by the number of their pin.
#[derive(Clone, Default)]
pub struct Pinned {
    pub values: BTreeMap<usize, Vec<Text>>,
    /// Those that every request of an operation has had.
    pub required: BTreeMap<u64, Vec<usize>>,
}

impl Stored for Seeded {
    const MAGIC: [u8; 8] = *b"SPFZ-OWN";
    const VERSION: u8 = 1;
}

pub(crate) enum Fact<'a> {
    Host(&'a str),
    Written(Kind, &'a [u8]),
    Removed(Kind, &'a [u8]),
    /// An operation's answer holds the ID of a new object of this kind here.
    Link(&'a OperationInfo, &'a Reference, Kind),
    /// A removal was sent with just this query and body.
    Sweep(&'a OperationInfo, &'a Step),
    Method(&'a OperationInfo, &'a [u8]),
    /// An API description has the operation.
    Described(&'a OperationInfo),
}

impl Fact<'_> {
    fn hash(&self) -> u64 {
        let of_object =
            |tag: u64, kind: &Kind, id| xxh3_64_with_seed(id, if is_unique(id) { tag } else { tag ^ kind.0 });
        match self {
            Self::Host(host) => xxh3_64(host.as_bytes()),
            Self::Written(kind, id) => of_object(1, kind, id),
            Self::Removed(kind, id) => of_object(2, kind, id),
            Self::Link(source, reference, kind) => {
                reference.hops.iter().fold(source.hash ^ kind.0, |seed, hop| match hop {
                    Hop::Field(name) => xxh3_64_with_seed(name, seed),
                    Hop::Index(index) => xxh3_64_with_seed(&index.to_be_bytes(), seed),
                    Hop::Decode(_) => seed,
                })
            }
            Self::Sweep(operation, step) => ["query", "body"].iter().fold(operation.hash, |seed, part| {
                xxh3_64_with_seed(&step.request.field(part).map(Value::bytes).unwrap_or_default(), seed)
            }),
            Self::Method(operation, method) => xxh3_64_with_seed(method, !operation.hash),
            Self::Described(operation) => xxh3_64_with_seed(b"described", operation.hash),
        }
    }
}

impl Seeded {
    /// `described` are the operations of the API descriptions. Their examples are nobody's word.
    pub fn new<'a>(
        seeds: &[Sequence],
        described: impl IntoIterator<Item = &'a str>,
        pins: &[Pin],
        model: &Model,
    ) -> Self {
        let (mut seeded, mut lexicon) = (Self::default(), Lexicon::new(pins, model));
        let described: Vec<OperationInfo> = described.into_iter().map(OperationInfo::parse).collect();
        seeded.collections.extend(described.iter().flat_map(OperationInfo::variables));
        seeded.facts.extend(described.iter().map(|operation| Fact::Described(operation).hash()));
        seeded.learn(seeds, &mut lexicon);
        described.iter().filter_map(Deleter::described).for_each(|deleter| seeded.add_deleter(deleter));
        seeded
    }

    /// Lets values name this host too.
    pub fn allow_host(&mut self, host: &str) {
        self.facts.insert(Fact::Host(&host.to_ascii_lowercase()).hash());
    }

    /// Whether a seed has a field for the pin of this number.
    pub fn has_pinned(&self, pin: usize) -> bool {
        self.pinned.values.contains_key(&pin)
    }

    pub(crate) fn holds(&self, fact: Fact) -> bool {
        self.facts.contains(&fact.hash())
    }

    pub(crate) fn is_collection(&self, kind: Kind) -> bool {
        self.collections.contains(&kind)
    }

    /// What a field names though its key does not say `id`: `book=17`, where there is a `/books/{id}`.
    pub(crate) fn kind_named(&self, operation: &OperationInfo, key: Key, value: &[u8]) -> Option<Kind> {
        let is_id = |kind: &Kind| {
            key.role == Role::Plain && self.is_collection(*kind) && value.iter().any(u8::is_ascii_digit)
        };
        self.slots.get(&(operation.hash, key.hash)).copied().or_else(|| key.kind.filter(is_id))
    }

    pub(crate) fn learn(&mut self, seeds: &[Sequence], lexicon: &mut Lexicon) {
        let steps = || seeds.iter().flat_map(|seed| seed.steps.iter().map(move |step| (seed, step)));
        // First which fields hold IDs, since a later seed may show that of an earlier one's.
        steps().for_each(|(seed, step)| self.learn_places(seed, step, lexicon));
        steps().for_each(|(seed, step)| self.learn_values(seed, step, lexicon));
    }

    fn learn_places(&mut self, seed: &Sequence, step: &Step, lexicon: &mut Lexicon) {
        let operation = lexicon.operation(step);
        self.collections.extend(operation.variables());
        for mention in survey(step, &step.request, &operation, lexicon, None).mentions {
            if let (Some((reference, source)), Some(key)) = (source(seed, &mention), mention.key)
                && source_role(reference, lexicon) == Role::Id
            {
                self.slots.entry((operation.hash, key)).or_insert(lexicon.operation(source).kind);
            }
        }
    }

    fn learn_values(&mut self, seed: &Sequence, step: &Step, lexicon: &mut Lexicon) {
        let operation = lexicon.operation(step);
        let found = survey(step, &step.request, &operation, lexicon, Some(self));
        let mut facts: Vec<u64> = found.hosts.iter().map(|host| Fact::Host(host).hash()).collect();
        facts.extend(found.methods.iter().map(|method| Fact::Method(&operation, method).hash()));
        let is_users = !is_generated(step);
        if is_users && operation.effect == Effect::Remove {
            facts.push(Fact::Sweep(&operation, step).hash());
        }
        for mention in &found.mentions {
            let source = source(seed, mention).map(|(reference, step)| (reference, lexicon.operation(step)));
            let is_named = match &source {
                None => mention.origin == Origin::Written,
                Some((reference, maker))
                    if maker.effect == Effect::Add && !maker.finds && !is_listed(&reference.hops) =>
                {
                    facts.push(Fact::Link(maker, reference, mention.kind).hash());
                    false
                }
                // An order may be for the product that the recording took from a list. No write may go to it.
                Some(_) => {
                    operation.effect == Effect::Add && mention.key.is_some() && mention.kind != operation.kind
                }
            };
            if is_named && is_users {
                facts.push(mention.fact(&operation).hash());
            }
        }
        self.facts.extend(facts);
        self.pinned.note(&operation, found.pinned.iter().map(|(pin, field)| (*pin, &field.id)));
        let maker = found.mentions.last().and_then(|last| source(seed, last)).map(|(_, maker)| maker);
        if let Some(deleter) = Deleter::recorded(step, &operation, &found.mentions, maker) {
            self.add_deleter(deleter);
        }
    }

    fn add_deleter(&mut self, deleter: Deleter) {
        if !self.deleters.iter().any(|known| known.is_like(&deleter)) {
            self.deleters.push(deleter);
        }
    }
}

impl Pinned {
    pub fn note<'a>(&mut self, operation: &OperationInfo, fields: impl Iterator<Item = (usize, &'a Text)>) {
        let mut present = Vec::new();
        for (pin, value) in fields {
            let values = self.values.entry(pin).or_default();
            if values.len() < MAX_PINNED && !values.contains(value) {
                values.push(value.clone());
            }
            present.push(pin);
        }
        let required = self.required.entry(operation.hash).or_insert_with(|| present.clone());
        required.retain(|pin| present.contains(pin));
    }
}

impl Mention<'_> {
    /// What the seeds must have done for it to be theirs to name. That they change an object is no leave to delete it.
    pub(crate) fn fact(&self, operation: &OperationInfo) -> Fact<'_> {
        let is_removed = operation.effect == Effect::Remove && self.kind == operation.kind;
        if is_removed { Fact::Removed(self.kind, &self.id) } else { Fact::Written(self.kind, &self.id) }
    }
}

fn source<'a>(seed: &'a Sequence, mention: &Mention<'a>) -> Option<(&'a Reference, &'a Step)> {
    let reference = mention.origin.reference()?;
    Some((reference, seed.steps.iter().find(|step| step.id == reference.step)?))
}

/// Whether its values were made up from a schema.
fn is_generated(step: &Step) -> bool {
    let mut has_hint = false;
    step.request.walk(|node, _| {
        has_hint |= matches!(node, Value::Marked(marked) if matches!(marked.mark, Mark::Hint(_)));
        Descend::Yes
    });
    has_hint && step.recorded_status == 0
}
