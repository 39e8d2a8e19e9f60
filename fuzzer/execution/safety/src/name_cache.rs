//! Caches what the names of fields and operations mean, since the same few come with every request.

use std::sync::Arc;

use ahash::AHashMap;
use spanfuzz_api::names::{KeyClass, Name};
use spanfuzz_api::{Field, Model, OperationInfo, Role};
use spanfuzz_ir::guess::any_of;
use spanfuzz_ir::name::{is_among, squashed, words};
use spanfuzz_ir::{Hop, Operation, Reference, Step, Text};

use crate::pin::Pin;

/// Mutants keep bringing new field names, so the cache is emptied when it holds this many.
const MAX_KEYS: usize = 8192;
const MAX_KEY_LENGTH: usize = 64;

// These lists only make the guard stricter.
const SWITCHES: &str =
    "cascade clear drop everything global overwrite prune purge recursive replace reset truncate wipe";
const FILTERS: &str = "after before criteria filter filters from gt gte lt lte match max min newer older pattern prefix \
                       query range scope selector since to until where";
const VERBS: &str = "action cmd command method op operation operationname soapaction verb xamztarget";
const PHONES: &str = "cellphone fax mobile msisdn phone sms tel telephone";

/// What the model says about a field's name, and the index of the pin that matches it.
#[derive(Clone, Copy)]
pub struct KeyInfo {
    pub field: Field,
    pub pin: Option<usize>,
    /// It may widen what a write does, as `all` and `force` do.
    pub is_switch: bool,
    /// It may be a filter, or an end of a range.
    pub is_filter: bool,
    pub is_verb: bool,
    pub is_phone: bool,
    /// It identifies a state of an object, as an ETag does.
    pub is_state: bool,
}

impl KeyInfo {
    fn new(name: &[u8], pin: Option<usize>) -> Self {
        let words = words(name);
        Self {
            field: Field::new(name),
            pin,
            is_switch: any_of(&words, "all force") || is_among(words.concat(), SWITCHES),
            is_filter: any_of(&words, FILTERS),
            is_verb: is_among(words.concat(), VERBS),
            is_phone: any_of(&words, PHONES),
            is_state: Name::new(name).class() == Some(KeyClass::State),
        }
    }
}

pub struct NameCache {
    pub pins: Vec<Pin>,
    keys: AHashMap<Text, KeyInfo>,
    operations: AHashMap<Operation, Arc<OperationInfo>>,
}

impl NameCache {
    pub fn new(pins: &[Pin], model: &Model) -> Self {
        let operations = model.operations().iter().map(|it| (it.name.clone(), it.clone())).collect();
        Self { pins: pins.into(), keys: AHashMap::new(), operations }
    }

    pub fn key(&mut self, name: &Text) -> KeyInfo {
        if let Some(key) = self.keys.get(name) {
            return *key;
        }
        let end = &name[name.len().saturating_sub(MAX_KEY_LENGTH)..];
        let pin = self.pins.iter().position(|pin| pin.matches(&squashed(end)));
        let key = KeyInfo::new(end, pin);
        if self.keys.len() >= MAX_KEYS {
            self.keys.clear();
        }
        if name.len() <= MAX_KEY_LENGTH {
            self.keys.insert(name.clone(), key);
        }
        key
    }

    pub fn operation(&mut self, step: &Step) -> Arc<OperationInfo> {
        if let Some(operation) = self.operations.get(&step.operation) {
            return operation.clone();
        }
        let operation = Arc::new(OperationInfo::new(&step.operation, step.protocol));
        self.operations.insert(step.operation.clone(), operation.clone());
        operation
    }

    /// The role of the response field that a reference points to.
    pub fn source_role(&mut self, reference: &Reference) -> Role {
        match source_field(reference) {
            // This is a segment of a URL, such as the end of a `Location`.
            Some(name) if name == "path" && matches!(reference.hops.last(), Some(Hop::Index(_))) => Role::Id,
            Some(name) => self.key(name).field.role,
            None => Role::Plain,
        }
    }
}

/// The name of the response field that a reference points to.
pub fn source_field(reference: &Reference) -> Option<&Text> {
    reference.hops.iter().rev().find_map(|hop| if let Hop::Field(name) = hop { Some(name) } else { None })
}
