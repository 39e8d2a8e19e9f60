//! Remembers the values that only the service's responses and comparisons have shown. They may name other people's objects.

use ahash::AHashSet;
use spanfuzz_api::Role;
use spanfuzz_ir::{Descend, Value};
use spanfuzz_redact::Redactor;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::name_cache::NameCache;
use crate::value::is_text;

/// No more values than this are kept in a set. Mutators take far fewer from responses.
const MAX_VALUES: usize = 1 << 20;
/// The set of our own values starts again at this size.
const MAX_SENT: usize = 1 << 16;
const MAX_LENGTH: usize = 512;

/// Values are kept as hashes.
#[derive(Default)]
pub struct ForeignValues {
    all: AHashSet<u64>,
    /// The texts that were in a field for an ID or a name.
    keys: AHashSet<u64>,
    /// The values that our own writes have stored, and that responses therefore show too.
    sent: AHashSet<u64>,
    /// The texts that a service has searched through.
    scanned: AHashSet<u64>,
    pub redactor: Redactor,
}

impl ForeignValues {
    pub fn add(&mut self, tree: &Value, names: &mut NameCache) {
        tree.walk(|node, place| {
            let field = place.key.map(|name| names.key(name).field);
            if let Some(hash) = hash(node, field.map_or(0, |field| field.hash))
                && !self.sent.contains(&hash)
                && self.all.len() < MAX_VALUES
            {
                self.all.insert(hash);
                if is_text(node) && field.is_some_and(|field| matches!(field.role, Role::Id | Role::Handle)) {
                    self.keys.insert(hash);
                }
            }
            Descend::Yes
        });
    }

    pub fn add_sent(&mut self, hashes: impl Iterator<Item = u64>) {
        if self.sent.len() >= MAX_SENT {
            self.sent.clear();
        }
        self.sent.extend(hashes);
    }

    pub fn add_scanned(&mut self, values: &[&[u8]]) {
        for hash in values.iter().filter_map(|value| text_hash(value)) {
            if !self.sent.contains(&hash) && self.scanned.len() < MAX_VALUES {
                self.scanned.insert(hash);
            }
        }
    }

    /// An agent may report a constant only after it was compared, so constants are left out here and not before.
    pub fn contains(&self, hash: u64, value: &Value) -> bool {
        self.all.contains(&hash) || (self.scanned.contains(&hash) && !self.redactor.is_public(&value.bytes()))
    }

    pub fn is_key(&self, hash: u64) -> bool {
        self.keys.contains(&hash)
    }
}

/// A service may ignore the case of a text and the spaces around it. A number means something only in its field.
pub fn hash(value: &Value, field: u64) -> Option<u64> {
    match value.bare() {
        Value::Integer(number) if *number > 1 => Some(xxh3_64_with_seed(&number.to_le_bytes(), field)),
        other if is_text(other) => text_hash(&other.bytes()),
        _ => None,
    }
}

fn text_hash(text: &[u8]) -> Option<u64> {
    let text = text.trim_ascii();
    (1..=MAX_LENGTH).contains(&text.len()).then(|| xxh3_64(&text.to_ascii_lowercase()))
}
