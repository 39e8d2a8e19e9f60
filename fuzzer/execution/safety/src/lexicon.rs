//! Remembers what names mean, since the same few come with every request.

use std::sync::Arc;

use ahash::AHashMap;
use spanfuzz_api::{Field, Kind, Model, OperationInfo, Role};
use spanfuzz_ir::name::squashed;
use spanfuzz_ir::{Hop, Operation, Reference, Step, Text};

use crate::Pin;

/// Mutants bring ever new keys. At this many, all are forgotten.
const MAX_KEYS: usize = 8192;
const LONGEST_KEY: usize = 64;

/// What the model says of a field's name, and which pin is for it.
#[derive(Clone, Copy)]
pub struct Key {
    pub role: Role,
    pub kind: Option<Kind>,
    pub hash: u64,
    pub pin: Option<usize>,
}

pub struct Lexicon {
    pub pins: Vec<Pin>,
    keys: AHashMap<Text, Key>,
    operations: AHashMap<Operation, Arc<OperationInfo>>,
}

impl Lexicon {
    pub fn new(pins: &[Pin], model: &Model) -> Self {
        let operations = model.operations().iter().map(|it| (it.name.clone(), it.clone())).collect();
        Self { pins: pins.into(), keys: AHashMap::new(), operations }
    }

    pub fn key(&mut self, name: &Text) -> Key {
        if let Some(key) = self.keys.get(name) {
            return *key;
        }
        let end = &name[name.len().saturating_sub(LONGEST_KEY)..];
        let Field { role, kind, hash } = Field::new(end);
        let key = Key { role, kind, hash, pin: self.pins.iter().position(|pin| pin.is_for(&squashed(end))) };
        if self.keys.len() >= MAX_KEYS {
            self.keys.clear();
        }
        if name.len() <= LONGEST_KEY {
            self.keys.insert(name.clone(), key);
        }
        key
    }

    pub fn field(&mut self, name: &Text) -> Field {
        let Key { role, kind, hash, .. } = self.key(name);
        Field { role, kind, hash }
    }

    pub fn operation(&mut self, step: &Step) -> Arc<OperationInfo> {
        if let Some(operation) = self.operations.get(&step.operation) {
            return operation.clone();
        }
        let operation = Arc::new(OperationInfo::new(&step.operation, step.protocol));
        self.operations.insert(step.operation.clone(), operation.clone());
        operation
    }
}

/// The key under which an answer holds the value.
pub fn source_field(reference: &Reference) -> Option<&Text> {
    reference.hops.iter().rev().find_map(|hop| if let Hop::Field(name) = hop { Some(name) } else { None })
}

pub fn source_role(reference: &Reference, lexicon: &mut Lexicon) -> Role {
    match source_field(reference) {
        // The end of a URL, as in a `Location`.
        Some(name) if name == "path" && matches!(reference.hops.last(), Some(Hop::Index(_))) => Role::Id,
        Some(name) => lexicon.key(name).role,
        None => Role::Plain,
    }
}
