//! Remembers what names mean, since the same few come with every request.

use std::rc::Rc;
use std::sync::Arc;

use ahash::AHashMap;
use spanfuzz_ir::{Hop, Reference, Step, Text};

use crate::Pin;
use crate::key::{Key, Role};
use crate::operation::Operation;

/// Mutants bring ever new keys. At this many, all are forgotten.
const MAX_KEYS: usize = 8192;
const LONGEST_KEY: usize = 64;

pub struct Lexicon {
    pub pins: Vec<Pin>,
    keys: AHashMap<Text, Key>,
    operations: AHashMap<Arc<str>, Rc<Operation>>,
}

impl Lexicon {
    pub fn new(pins: &[Pin]) -> Self {
        Self { pins: pins.into(), keys: AHashMap::new(), operations: AHashMap::new() }
    }

    pub fn key(&mut self, name: &Text) -> Key {
        if let Some(key) = self.keys.get(name) {
            return *key;
        }
        let key = Key::new(&name[name.len().saturating_sub(LONGEST_KEY)..], &self.pins);
        if self.keys.len() >= MAX_KEYS {
            self.keys.clear();
        }
        if name.len() <= LONGEST_KEY {
            self.keys.insert(name.clone(), key);
        }
        key
    }

    pub fn operation(&mut self, step: &Step) -> Rc<Operation> {
        if let Some(operation) = self.operations.get(&step.operation) {
            return operation.clone();
        }
        let operation = Rc::new(Operation::new(&step.operation, step.protocol));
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
