//! The types that the services decode requests into, as their agents report them.
//!
//! Recorded traffic has few of the optional fields, and a decoder that uses reflection makes no comparison that would
//! reveal them.

use ahash::{AHashMap, AHashSet};
use spanfuzz_ir::Text;
use spanfuzz_observation::RecordType;

use super::pool::normalised;
use crate::value::known::is_name;

const MAX_RECORDS: usize = 65_536;
const MAX_FIELDS: usize = 256;
const MAX_NAME: usize = 64;
const MAX_TYPE: usize = 256;

/// A name such as `id` is in many records, of which only this many are indexed. The rarer keys of a map identify its
/// record.
const MAX_USES: usize = 32;

/// A record takes fields from at most this many inherited or embedded records.
const MAX_PARENTS: usize = 8;

/// A field of a record. An empty key stands for all the fields of an inherited or embedded record.
#[derive(Hash)]
pub(crate) struct Member {
    /// The name on the wire.
    pub key: Text,
    /// The type, in the notation of the agent protocol.
    pub kind: String,
}

#[derive(Default)]
pub struct Records {
    records: Vec<Vec<Member>>,
    /// The hashes of the records.
    known: AHashSet<u64>,
    by_name: AHashMap<String, usize>,
    /// The records that have a field, by the field's normalised name.
    records_by_key: AHashMap<Vec<u8>, Vec<usize>>,
    /// The names of the fields that have each type.
    keys_by_type: AHashMap<String, Vec<Text>>,
}

impl Records {
    pub fn add(&mut self, RecordType { name, fields }: RecordType) {
        let is_usable = |(key, kind): &(String, String)| {
            (key.is_empty() || is_name(key.as_bytes())) && key.len() <= MAX_NAME && kind.len() <= MAX_TYPE
        };
        let fields = fields.into_iter().filter(is_usable).take(MAX_FIELDS);
        let members: Vec<Member> = fields.map(|(key, kind)| Member { key: key.into(), kind }).collect();
        // Replicas and restarted services report the same records again.
        let hash = self.known.hasher().hash_one((&name, &members));
        if self.records.len() >= MAX_RECORDS || name.len() > MAX_TYPE || !self.known.insert(hash) {
            return;
        }
        for Member { key, kind } in members.iter().filter(|member| !member.key.is_empty()) {
            add_use(self.records_by_key.entry(normalised(key)).or_default(), self.records.len());
            add_use(self.keys_by_type.entry(kind.clone()).or_default(), key.clone());
        }
        if !name.is_empty() {
            self.by_name.entry(name).or_insert(self.records.len());
        }
        self.records.push(members);
    }

    /// Returns the fields that a map with these keys lacks, in the records that it is most likely decoded into. `above`
    /// is the key of the map itself.
    pub(crate) fn fitting(&self, keys: &[&Text], above: Option<&Text>) -> Vec<&Member> {
        let keys: AHashSet<Vec<u8>> = keys.iter().take(MAX_FIELDS).map(|key| normalised(key)).collect();
        let declared = above.map(|key| self.declared_under(key)).unwrap_or_default();
        let mut indices: Vec<usize> =
            keys.iter().flat_map(|key| self.records_with(key)).chain(declared.clone()).collect();
        indices.sort_unstable();
        indices.dedup();
        let fit = |index: usize| {
            let held =
                self.fields(index).iter().filter(|member| keys.contains(&normalised(&member.key))).count();
            let is_declared = declared.contains(&index);
            // Any record may have one key by chance.
            (held * 2 > keys.len() && held > 1 || is_declared && held == keys.len())
                .then_some((held, is_declared))
        };
        let fits: Vec<_> = indices.into_iter().filter_map(|index| Some((fit(index)?, index))).collect();
        let best = fits.iter().map(|&(fit, _)| fit).max();
        // A service often has similar types for a request and its response, so a few equally good matches are used.
        let chosen = fits.iter().filter(|(fit, _)| Some(*fit) == best).take(3);
        let members = chosen.flat_map(|&(_, index)| self.fields(index));
        let mut seen = keys;
        members.filter(|member| seen.insert(normalised(&member.key))).collect()
    }

    pub(crate) fn named(&self, name: &str) -> Option<Vec<&Member>> {
        self.by_name.get(name).map(|&index| self.fields(index))
    }

    pub(crate) fn keys_of_type(&self, kind: &str) -> &[Text] {
        self.keys_by_type.get(kind).map_or(&[], Vec::as_slice)
    }

    fn records_with(&self, key: &[u8]) -> impl Iterator<Item = usize> + use<'_> {
        self.records_by_key.get(&normalised(key)).into_iter().flatten().copied()
    }

    /// Returns the records that are the type, or the item type, of a field with this name.
    fn declared_under(&self, key: &Text) -> Vec<usize> {
        let members = self.records_with(key).flat_map(|index| &self.records[index]);
        let own = members.filter(|member| normalised(&member.key) == normalised(key));
        own.filter_map(|member| self.by_name.get(member.kind.trim_start_matches('[')).copied()).collect()
    }

    /// Returns a record's fields, including those that it inherits or embeds.
    fn fields(&self, index: usize) -> Vec<&Member> {
        let mut fields = Vec::new();
        let mut waiting = vec![index];
        for _ in 0..=MAX_PARENTS {
            for member in waiting.pop().into_iter().flat_map(|index| &self.records[index]) {
                if member.key.is_empty() {
                    waiting.extend(self.by_name.get(&member.kind));
                } else {
                    fields.push(member);
                }
            }
        }
        fields.truncate(MAX_FIELDS);
        fields
    }
}

fn add_use<T: PartialEq>(uses: &mut Vec<T>, new: T) {
    if uses.len() < MAX_USES && !uses.contains(&new) {
        uses.push(new);
    }
}
