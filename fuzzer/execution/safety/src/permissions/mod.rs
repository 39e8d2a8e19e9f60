//! What the user's seeds allow: the writes that they make, and the hosts and recipients that they name.
//!
//! This is stored with the campaign, for `spanfuzz cleanup` and for a run that resumes without its seeds. Values
//! are stored only as hashes.

mod fact;
mod learn;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use spanfuzz_api::{DeclaredResult, Effect, Model, OperationInfo};
use spanfuzz_ir::stored::Stored;
use spanfuzz_ir::{Sequence, Step, Text};

pub(crate) use self::fact::Fact;
pub use self::learn::Trust;
use crate::deleter::Deleters;
use crate::name_cache::NameCache;
use crate::object::TrackedObject;
use crate::pin::Pin;
use crate::routes;
use crate::scan::{IdFields, Scan};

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
        for operation in &described {
            permissions.add(Fact::Described(operation));
            permissions.add_route(operation);
        }
        permissions.add_sequences(seeds, Trust::NotGenerated, pins, model);
        for operation in &described {
            permissions.deleters.add_described(operation);
        }
        permissions
    }

    pub fn add_sequences(&mut self, sequences: &[Sequence], trust: Trust, pins: &[Pin], model: &Model) {
        self.learn(sequences, trust, &mut NameCache::new(pins, model));
    }

    /// Whether the seeds' writes are known. Permissions that hold only the IDs in them must be migrated.
    pub fn knows_writes(&self) -> bool {
        self.contains(Fact::KnowsWrites)
    }

    /// Adds what an API description declares about the responses of an operation.
    pub fn add_declared(&mut self, operation: &str, declared: DeclaredResult) {
        let operation = OperationInfo::parse(operation);
        let path = routes::path_hash(&operation);
        match (operation.effect == Effect::Read, declared) {
            (true, DeclaredResult::List) => self.add(Fact::Lists(path)),
            (true, DeclaredResult::Object) => self.add(Fact::Singleton(path)),
            (false, DeclaredResult::Created) => self.add_create(&operation),
            (false, DeclaredResult::Nothing) => self.add(Fact::NoResult(&operation)),
            (true, DeclaredResult::Created | DeclaredResult::Nothing | DeclaredResult::Unknown)
            | (false, DeclaredResult::List | DeclaredResult::Object | DeclaredResult::Unknown) => {}
        }
    }

    /// Notes that an API description gives an operation something to work on, besides switches.
    pub fn add_declared_data(&mut self, operation: &str) {
        self.add(Fact::TakesData(&OperationInfo::parse(operation)));
    }

    fn add_route(&mut self, operation: &OperationInfo) {
        if operation.is_http {
            self.facts.extend(routes::facts(operation).iter().map(Fact::hash));
        }
    }

    fn add_create(&mut self, operation: &OperationInfo) {
        self.add(Fact::Creates(operation));
        if operation.is_http {
            self.add(Fact::Adds(routes::path_hash(operation)));
        }
    }

    /// Lets requests name this host too.
    pub fn allow_host(&mut self, host: &str) {
        self.add(Fact::Host(&host.to_ascii_lowercase()));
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

    pub(crate) fn add(&mut self, fact: Fact) {
        self.facts.insert(fact.hash());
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
