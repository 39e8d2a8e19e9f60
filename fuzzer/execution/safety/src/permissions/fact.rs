//! The single things that seeds and API descriptions show. Only their hashes are kept.

use spanfuzz_api::shape::is_unique;
use spanfuzz_api::{Kind, OperationInfo};
use spanfuzz_ir::{Hop, Reference};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// A `u64` is the hash of a path, of a field's name, or of a field's place in its operation.
pub enum Fact<'a> {
    /// The facts about writes have been collected.
    KnowsWrites,
    Host(&'a str),
    /// A seed's write has this mail address or these digits of a phone number.
    Recipient(&'a [u8]),
    /// A request of the operation overrides its method with this one.
    MethodOverride(&'a OperationInfo, &'a [u8]),

    /// A seed writes to this object or inside it.
    Written(Kind, &'a [u8]),
    /// A seed of this operation names this object.
    Target(&'a OperationInfo, Kind, &'a [u8]),
    /// An operation's response has the ID of a new object of this kind at this place.
    NewId(&'a OperationInfo, &'a Reference, Kind),

    /// An API description has the operation.
    Described(&'a OperationInfo),
    /// The operation has returned 201, is declared to, or has returned a key that a later step used.
    Creates(&'a OperationInfo),
    /// The operation is declared to return no data.
    NoResult(&'a OperationInfo),
    /// A seed or a description gives the operation data. Otherwise, any data is a mutator's, which the service ignores.
    TakesData(&'a OperationInfo),
    /// A create has this path.
    Adds(u64),
    /// A longer path continues this one with a variable.
    Collection(u64),
    /// A read of this path is declared to return a list.
    Lists(u64),
    /// A read of this path is declared to return one object.
    Singleton(u64),
    /// This path can be read, replaced or deleted.
    HasState(u64),
    /// A path or a delete selects objects of this kind by a field with this name.
    KeyName(Kind, u64),
    /// A read in the seeds has a field with this name and value.
    ReadBy(u64),
    /// Unrelated operations have a query parameter with this name and value, so it selects nothing.
    Everywhere(u64),

    HasVerb(&'a OperationInfo),
    VerbField(&'a OperationInfo, u64),
    /// The user's own seeds have a write of this operation.
    SeedWrite(&'a OperationInfo),
    SeedField(&'a OperationInfo, u64),
    TextField(&'a OperationInfo, u64),
    PhoneField(&'a OperationInfo, u64),
    /// A read in the seeds selects by the value that a seed gives this field.
    ReadField(&'a OperationInfo, u64),
    /// The exact hash of a field and its value.
    SeedValue(&'a OperationInfo, u64),
    Selector(&'a OperationInfo, u64),
    /// Any field of the operation may be a selector.
    UnknownSelectors(&'a OperationInfo),
    /// The hash of one seed's selectors and their values.
    Selection(&'a OperationInfo, u64),
}

impl Fact<'_> {
    /// The hashes are stored, so they must not change.
    pub(super) fn hash(&self) -> u64 {
        let tagged = |tag: &str, numbers: &[u64]| {
            let start = xxh3_64(tag.as_bytes());
            numbers.iter().fold(start, |hash, number| xxh3_64_with_seed(&number.to_le_bytes(), hash))
        };
        let of_object = |seed: u64, kind: &Kind, id| {
            xxh3_64_with_seed(id, if is_unique(id) { seed } else { seed ^ kind.0 })
        };
        match self {
            Self::KnowsWrites => tagged("knows writes", &[]),
            Self::Host(host) => xxh3_64(host.as_bytes()),
            Self::Recipient(recipient) => xxh3_64_with_seed(recipient, tagged("recipient", &[])),
            Self::MethodOverride(operation, method) => xxh3_64_with_seed(method, !operation.hash),
            Self::Written(kind, id) => of_object(1, kind, id),
            Self::Target(operation, kind, id) => of_object(tagged("target", &[operation.hash]), kind, id),
            Self::NewId(source, reference, kind) => {
                reference.hops.iter().fold(source.hash ^ kind.0, |hash, hop| match hop {
                    Hop::Field(name) => xxh3_64_with_seed(name, hash),
                    Hop::Index(index) => xxh3_64_with_seed(&index.to_be_bytes(), hash),
                    Hop::Decode(_) => hash,
                })
            }
            Self::Described(operation) => xxh3_64_with_seed(b"described", operation.hash),
            Self::Creates(operation) => tagged("creates", &[operation.hash]),
            Self::NoResult(operation) => tagged("no result", &[operation.hash]),
            Self::TakesData(operation) => tagged("takes data", &[operation.hash]),
            Self::Adds(path) => tagged("adds", &[*path]),
            Self::Collection(path) => tagged("collection", &[*path]),
            Self::Lists(path) => tagged("lists", &[*path]),
            Self::Singleton(path) => tagged("singleton", &[*path]),
            Self::HasState(path) => tagged("has state", &[*path]),
            Self::KeyName(kind, name) => tagged("key name", &[kind.0, *name]),
            Self::ReadBy(field) => tagged("read by", &[*field]),
            Self::Everywhere(field) => tagged("everywhere", &[*field]),
            Self::HasVerb(operation) => tagged("has verb", &[operation.hash]),
            Self::VerbField(operation, place) => tagged("verb field", &[operation.hash, *place]),
            Self::SeedWrite(operation) => tagged("seed write", &[operation.hash]),
            Self::SeedField(operation, place) => tagged("seed field", &[operation.hash, *place]),
            Self::TextField(operation, place) => tagged("text field", &[operation.hash, *place]),
            Self::PhoneField(operation, place) => tagged("phone field", &[operation.hash, *place]),
            Self::ReadField(operation, place) => tagged("read field", &[operation.hash, *place]),
            Self::SeedValue(operation, field) => tagged("seed value", &[operation.hash, *field]),
            Self::Selector(operation, place) => tagged("selector", &[operation.hash, *place]),
            Self::UnknownSelectors(operation) => tagged("unknown selectors", &[operation.hash]),
            Self::Selection(operation, selection) => tagged("selection", &[operation.hash, *selection]),
        }
    }
}
