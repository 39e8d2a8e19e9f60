//! Remembers which keys of each map the minimised findings have kept.
//!
//! Most findings of a service begin with the same few creates, and those are the costly steps. With this record, their
//! optional fields are removed in one run, and not in one run each.

use ahash::{AHashMap, AHashSet};
use spanfuzz_ir::{Sequence, Text, Value};
use spanfuzz_mutate::{Field, Site, sites};

#[derive(Default)]
pub struct NeededKeys {
    by_map: AHashMap<Field, AHashSet<Text>>,
}

impl NeededKeys {
    pub fn learn(&mut self, minimised: &Sequence) {
        for site in sites(minimised) {
            if let Value::Map(entries) = site.value(minimised) {
                self.by_map.entry(site.field).or_default().extend(entries.iter().map(|(key, _)| key.clone()));
            }
        }
    }

    /// Returns a map without the keys that no finding has needed so far, if it has any.
    pub fn without_others(&self, node: &Value, site: &Site) -> Option<Value> {
        let (Value::Map(entries), Some(needed)) = (node, self.by_map.get(&site.field)) else { return None };
        let kept: Vec<_> = entries.iter().filter(|(key, _)| needed.contains(key)).cloned().collect();
        (kept.len() < entries.len()).then(|| Value::map(kept))
    }
}
