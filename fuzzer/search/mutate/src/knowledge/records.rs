//! The types that the services decode requests into, as their agents tell them.
//!
//! Recorded traffic has few of the optional fields, and a decoder that works by reflection compares no key with them.

use ahash::{AHashMap, AHashSet};
use spanfuzz_ir::Text;
use spanfuzz_observation::Record;

use super::pool::plain;
use crate::value::known::is_name;

const MAX_RECORDS: usize = 65_536;
const MAX_FIELDS: usize = 256;
const MAX_NAME: usize = 64;
const MAX_TYPE: usize = 256;

/// A name such as `id` is in many records. The rarer keys of a map lead to its own.
const MAX_USES: usize = 32;

/// Of the records that a record takes fields from.
const MAX_PARENTS: usize = 8;

/// A name on the wire, and a type as the agent protocol writes it.
pub(crate) type Member = (Text, String);

#[derive(Default)]
pub struct Records {
    records: Vec<Vec<Member>>,
    /// Their hashes.
    known: AHashSet<u64>,
    by_name: AHashMap<String, usize>,
    /// By the plain name of a field, the records that have it.
    holders: AHashMap<Vec<u8>, Vec<usize>>,
    /// By type, the names of fields that have it.
    namesakes: AHashMap<String, Vec<Text>>,
}

impl Records {
    pub fn add(&mut self, Record { name, fields }: Record) {
        let is_usable = |(key, kind): &(String, String)| {
            (key.is_empty() || is_name(key.as_bytes())) && key.len() <= MAX_NAME && kind.len() <= MAX_TYPE
        };
        let fields = fields.into_iter().filter(is_usable).take(MAX_FIELDS);
        let members: Vec<Member> = fields.map(|(key, kind)| (key.into(), kind)).collect();
        // Replicas and restarts tell the same again.
        let hash = self.known.hasher().hash_one((&name, &members));
        if self.records.len() >= MAX_RECORDS || name.len() > MAX_TYPE || !self.known.insert(hash) {
            return;
        }
        for (key, kind) in members.iter().filter(|member| !member.0.is_empty()) {
            note(self.holders.entry(plain(key)).or_default(), self.records.len());
            note(self.namesakes.entry(kind.clone()).or_default(), key.clone());
        }
        if !name.is_empty() {
            self.by_name.entry(name).or_insert(self.records.len());
        }
        self.records.push(members);
    }

    /// The fields of the records that a map with these keys is likeliest to be decoded into. `above` is its own key.
    pub(crate) fn fitting(&self, keys: &[&Text], above: Option<&Text>) -> Vec<&Member> {
        let keys: AHashSet<Vec<u8>> = keys.iter().take(MAX_FIELDS).map(|key| plain(key)).collect();
        let declared = above.map(|key| self.declared_under(key)).unwrap_or_default();
        let mut places: Vec<usize> =
            keys.iter().flat_map(|key| self.holding(key)).chain(declared.clone()).collect();
        places.sort_unstable();
        places.dedup();
        let fit = |place: usize| {
            let held = self.fields(place).iter().filter(|member| keys.contains(&plain(&member.0))).count();
            let is_declared = declared.contains(&place);
            // Any record may have one key by chance.
            (held * 2 > keys.len() && held > 1 || is_declared && held == keys.len())
                .then_some((held, is_declared))
        };
        let fits: Vec<_> = places.into_iter().filter_map(|place| Some((fit(place)?, place))).collect();
        let best = fits.iter().map(|fit| fit.0).max();
        // What a service takes and what it answers are often two types that are much alike.
        let chosen = fits.iter().filter(|fit| Some(fit.0) == best).take(3);
        let mut seen = keys;
        chosen.flat_map(|fit| self.fields(fit.1)).filter(|member| seen.insert(plain(&member.0))).collect()
    }

    pub(crate) fn named(&self, name: &str) -> Option<Vec<&Member>> {
        self.by_name.get(name).map(|&place| self.fields(place))
    }

    pub(crate) fn keys_of_type(&self, kind: &str) -> &[Text] {
        self.namesakes.get(kind).map_or(&[], Vec::as_slice)
    }

    fn holding(&self, key: &[u8]) -> impl Iterator<Item = usize> + use<'_> {
        self.holders.get(&plain(key)).into_iter().flatten().copied()
    }

    /// The records that fields of this name hold, alone or in a list.
    fn declared_under(&self, key: &Text) -> Vec<usize> {
        let members = self.holding(key).flat_map(|place| &self.records[place]);
        let own = members.filter(|member| plain(&member.0) == plain(key));
        own.filter_map(|member| self.by_name.get(member.1.trim_start_matches('[')).copied()).collect()
    }

    /// With those that it inherits or embeds.
    fn fields(&self, place: usize) -> Vec<&Member> {
        let (mut fields, mut waiting) = (Vec::new(), vec![place]);
        for _ in 0..=MAX_PARENTS {
            for member in waiting.pop().into_iter().flat_map(|place| &self.records[place]) {
                match member.0.is_empty() {
                    true => waiting.extend(self.by_name.get(&member.1)),
                    false => fields.push(member),
                }
            }
        }
        fields.truncate(MAX_FIELDS);
        fields
    }
}

fn note<T: PartialEq>(uses: &mut Vec<T>, new: T) {
    if uses.len() < MAX_USES && !uses.contains(&new) {
        uses.push(new);
    }
}
