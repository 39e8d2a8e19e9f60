//! What the shape of an API and its declared responses show about a write that names no object.

use spanfuzz_api::{Effect, Field, Kind, OperationInfo, Segment, Verb};
use spanfuzz_ir::guess::any_of;
use spanfuzz_ir::name::words;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::permissions::{Fact, SeedPermissions};

/// An operation with one of these words may act on the whole system. They only make the guard stricter.
const SYSTEM_WORDS: &str = "actuator admin backup broadcast cache cluster compact config configuration defragment \
    disable enable failover gc import internal leader maintenance member migrate migration pause promote rebuild refresh \
    reindex reload restore resume rollback rotate scale settings snapshot sync system upgrade";

/// What a write does, as far as that is known before it is sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WriteKind {
    /// It adds an object.
    Create,
    /// It adds objects through a path below their collection, such as `/notes/import`.
    BulkCreate,
    /// It stands apart from all stored objects, as a search or a calculation does.
    Call,
    /// It may act on objects that exist, or on the whole system.
    Action,
}

/// Returns the hash of each prefix of a path, the shortest first. The names of variables do not count.
fn prefixes(operation: &OperationInfo) -> impl Iterator<Item = (u64, &Segment)> {
    let segments =
        operation.segments.iter().filter(|it| !matches!(it, Segment::Fixed(text) if text.is_empty()));
    segments.scan(0, |hash, segment| {
        let text: &[u8] = if let Segment::Fixed(text) = segment { text } else { b"{}" };
        *hash = xxh3_64_with_seed(text, *hash);
        Some((*hash, segment))
    })
}

/// Returns the hash of a whole path.
pub fn path_hash(operation: &OperationInfo) -> u64 {
    prefixes(operation).last().map_or(0, |(hash, _)| hash)
}

/// Returns the facts that the route of an HTTP operation shows.
pub fn facts(operation: &OperationInfo) -> Vec<Fact<'_>> {
    let (mut facts, mut parent) = (Vec::new(), 0);
    for (hash, segment) in prefixes(operation) {
        if let (Segment::Variable { kind, .. }, Some(variable)) = (segment, segment.variable()) {
            facts.push(Fact::Collection(parent));
            facts.push(Fact::KeyName(*kind, Field::new(variable.name.as_bytes()).hash));
        }
        parent = hash;
    }
    if operation.method() != "POST" {
        facts.push(Fact::HasState(parent));
    }
    facts
}

pub fn is_collection(path: u64, permissions: &SeedPermissions) -> bool {
    permissions.contains(Fact::Lists(path))
        || (permissions.contains(Fact::Collection(path)) && !permissions.contains(Fact::Singleton(path)))
}

/// The kind under which the names of an operation's keys are kept. The name of an RPC says too little about its kind,
/// so all RPCs share one.
pub fn key_scope(operation: &OperationInfo) -> Kind {
    if operation.is_http { operation.kind } else { Kind(0) }
}

pub fn write_kind(operation: &OperationInfo, permissions: &SeedPermissions) -> WriteKind {
    let path = path_hash(operation);
    let is_stored = |path| is_collection(path, permissions) || permissions.contains(Fact::Adds(path));
    let parent = prefixes(operation).map(|(hash, _)| hash).take_while(|hash| *hash != path).last();
    let is_below_collection = operation.is_http && parent.is_some_and(is_stored);
    let is_collection =
        operation.is_http && !operation.ends_in_variable() && is_collection(path, permissions);

    let has_create_verb =
        Verb::of_path(operation.path().as_bytes()).is_some_and(|it| it.effect == Effect::Create);
    let is_singleton = permissions.contains(Fact::Singleton(path));
    let adds = permissions.contains(Fact::Creates(operation))
        || is_collection
        || (operation.creates && (operation.has_stated_effect || !operation.is_http))
        || (operation.creates
            && permissions.id_fields.collections.contains(&operation.kind)
            && !is_singleton)
        || (operation.creates && has_create_verb && is_below_collection);
    if operation.effect != Effect::Create || (operation.has_verb && !adds) {
        WriteKind::Action
    } else if adds && is_below_collection && !is_collection {
        WriteKind::BulkCreate
    } else if adds {
        WriteKind::Create
    } else if !operation.is_http || is_search(operation) {
        WriteKind::Call
    } else if is_below_collection || operation.ends_in_variable() {
        WriteKind::Action
    } else {
        WriteKind::Call
    }
}

fn is_search(operation: &OperationInfo) -> bool {
    Verb::of_path(operation.path().as_bytes())
        .is_some_and(|verb| verb.effect == Effect::Read && verb.position == 0)
}

/// Whether a call that only a schema names may be sent. It must return a result, and nothing may suggest that it
/// changes shared state.
pub fn is_self_contained(operation: &OperationInfo, permissions: &SeedPermissions) -> bool {
    let has_state = |(path, _)| permissions.contains(Fact::HasState(path));
    let is_system = any_of(&words(operation.path().as_bytes()), SYSTEM_WORDS);
    let is_on_state = operation.is_http && !is_search(operation) && prefixes(operation).any(has_state);
    !is_system && !is_on_state && !permissions.contains(Fact::NoResult(operation))
}
