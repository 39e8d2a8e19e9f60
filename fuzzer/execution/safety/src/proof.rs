//! What is remembered of an object, to tell it later from somebody else's that has the same key.
//!
//! Only 32-bit hashes are kept, and none of a credential. Our own later writes to the object add to its proof.

use ahash::{AHashMap, AHashSet};
use memchr::memmem;
use serde::{Deserialize, Serialize};
use spanfuzz_api::request::fresh_values;
use spanfuzz_api::shape::{is_unique, is_uuid};
use spanfuzz_ir::codec::infer_body;
use spanfuzz_ir::credentials::is_secret_field;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::time::{self, DAY_MS};
use spanfuzz_ir::{Operation, Part, Step, Value};

use crate::contents::{Contents, Document, Leaf, is_key, leaves, letters, name_hash, normalised, value_hash};

/// A proof keeps at most this many values of each sort.
const MAX_VALUES: usize = 24;
/// Of the values that later writes have given the object, this many are kept for each field, and this many in all.
const MAX_WRITTEN_PER_FIELD: usize = 4;
const MAX_WRITTEN: usize = 96;
/// A service may cut a longer text short.
const MAX_SAFE_LENGTH: usize = 32;
/// A time in a read that is this close to the present may be that of the read itself.
const JUST_NOW_MS: i64 = 2000;
const MAX_SEEN_IDS: usize = 1 << 16;

/// The hashes of a field's name and of its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Hashed(u32, u32);

/// An object from a log that has no proofs gets the default, which proves nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Proof {
    /// Objects have the same era if one client created them with no outage in between.
    pub era: u64,
    /// Its place in the order of creation.
    pub serial: u64,
    /// Whether every body that we sent for it was a seed's, unchanged. Whoever recorded the seed may have such an object too.
    pub is_recorded: bool,
    key: KeyOrigin,
    /// The hash of the name of the field that holds the key.
    pub(crate) key_field: Option<u32>,
    /// The random values that we have sent.
    fresh: Vec<u32>,
    /// The texts that the create chose, as the service stored them.
    texts: Vec<Hashed>,
    /// The same for numbers and booleans.
    numbers: Vec<Hashed>,
    /// The times of creation and the random IDs that the service gave to this object.
    stamps: Vec<Hashed>,
    /// The other texts in the create's response.
    defaults: Vec<Hashed>,
    written: Vec<Hashed>,
    /// Whether some of its values may differ from these, as when we have written to it or to something in it.
    is_touched: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum KeyOrigin {
    #[default]
    Service,
    /// We chose it at random.
    Fresh,
    /// We chose it, but anybody might choose the same.
    Literal,
}

/// How an object that was read compares with a proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    /// It has a value that no other object would have.
    Proved,
    /// It has the values that we gave it, with this digest. So might somebody else's.
    Matches(u32),
    Inconclusive,
    Differs,
}

/// A write that may have had an effect.
pub struct Write<'a> {
    step: &'a Step,
    bound: &'a Value,
    /// The body and the query.
    parts: Vec<Value>,
    response: Option<&'a Response>,
}

/// Makes the proofs of one client's objects.
#[derive(Default)]
pub struct Prover {
    /// The random IDs in each operation's responses. One that repeats, such as the owner's, is no stamp.
    seen_ids: AHashMap<Operation, AHashSet<u32>>,
    serial: u64,
}

impl<'a> Write<'a> {
    pub fn new(step: &'a Step, bound: &'a Value, response: Option<&'a Response>) -> Self {
        // A body that was mutated as bytes may still have fields.
        let decoded = |part: &Value| match part.bare() {
            Value::Text(bytes) | Value::Bytes(bytes) => infer_body(None, bytes),
            _ => part.clone(),
        };
        let parts = [Part::Body, Part::Query].into_iter().filter_map(|part| part.of(bound));
        Self { step, bound, parts: parts.map(decoded).collect(), response }
    }

    fn sent(&self) -> Vec<Leaf<'_>> {
        self.parts.iter().flat_map(leaves).filter(|leaf| !is_secret_field(leaf.name)).collect()
    }

    fn is_recorded(&self) -> bool {
        let body = Part::Body.of(&self.step.request).map(Value::bare);
        matches!(body, Some(Value::Encoded(body)) if body.original.is_some())
    }

    fn fresh(&self) -> Vec<Value> {
        fresh_values(self.step, self.bound).into_iter().map(|fresh| fresh.sent).collect()
    }

    fn key_origin(&self, id: &str) -> KeyOrigin {
        let key = letters(id.as_bytes());
        if self.fresh().iter().any(|fresh| memmem::find(&key, &letters(&fresh.bytes())).is_some()) {
            return KeyOrigin::Fresh;
        }
        let path = Part::Path.of(self.bound).map(Value::bytes).unwrap_or_default();
        let is_sent = memmem::find(&path, id.as_bytes()).is_some()
            || self.sent().iter().any(|leaf| letters(&leaf.value.bytes()) == key);
        if is_sent { KeyOrigin::Literal } else { KeyOrigin::Service }
    }
}

impl Prover {
    /// The proof for an object whose create has had no response. Only a fresh key is known that early.
    pub fn of_fresh_key(&mut self, era: u64) -> Proof {
        self.serial += 1;
        Proof { era, serial: self.serial, key: KeyOrigin::Fresh, ..Proof::default() }
    }

    pub fn prove(&mut self, id: &str, create: Write, era: u64, now_ms: i64) -> Proof {
        let mut proof =
            Proof { is_recorded: create.is_recorded(), key: create.key_origin(id), ..self.of_fresh_key(era) };
        let sent = create.sent();
        proof.add_fresh(&create, &sent);
        let sent_hashes: Vec<Hashed> = sent.iter().map(Hashed::of).collect();
        let returned =
            create.response.map(|response| Document::new(response).object(id).fields).unwrap_or_default();
        let mut keys = returned.entries().iter().filter(|(_, value)| is_key(value, id));
        if let (Some((name, _)), None) = (keys.next(), keys.next()) {
            proof.key_field = Some(name_hash(name));
        }

        let is_first = !self.seen_ids.contains_key(&create.step.operation);
        let seen_ids = self.seen_ids.entry(create.step.operation.clone()).or_default();
        for leaf in leaves(&returned) {
            if is_key(leaf.value, id) || is_secret_field(leaf.name) || leaf.name.is_empty() {
                continue;
            }
            let hashed @ Hashed(name, value) = Hashed::of(&leaf);
            let is_sent = |sent: &Hashed| {
                *sent == hashed
                    || (leaf.is_top && (sent.0 == name || (sent.1 == value && is_text(leaf.value))))
            };
            if sent_hashes.iter().any(is_sent) {
                proof.add_chosen(&leaf);
            } else if !leaf.is_top {
                continue;
            } else if let Some(instant) = time::parse(leaf.value) {
                // A day allows for a missing time zone. A whole minute is more likely a deadline that others share.
                if (instant - now_ms).abs() < DAY_MS && instant % 60_000 != 0 {
                    push(&mut proof.stamps, hashed);
                    // A database may round what the create has returned.
                    if instant % 1000 >= 500 {
                        push(&mut proof.stamps, Hashed(name, value_hash(&Value::Integer(instant + 500))));
                    }
                }
            } else if is_random(&leaf.value.bytes()) {
                if seen_ids.len() < MAX_SEEN_IDS && seen_ids.insert(value) && !is_first {
                    push(&mut proof.stamps, hashed);
                }
            } else if matches!(leaf.value, Value::Text(_) | Value::Null) {
                push(&mut proof.defaults, hashed);
            }
        }
        // The response does not show what was stored, so the request has to stand in for it.
        let echoes_key =
            proof.key != KeyOrigin::Service && returned.entries().iter().any(|(_, it)| is_key(it, id));
        if proof.texts.is_empty() && proof.numbers.is_empty() && !echoes_key {
            let is_usable = |leaf: &Leaf| is_stored_as_sent(leaf.value) && !is_key(leaf.value, id);
            // If a field is repeated, the service may have taken any of its values.
            let unusable: Vec<u32> =
                sent.iter().filter(|it| !is_usable(it)).map(|it| name_hash(it.name)).collect();
            for leaf in sent.iter().filter(|leaf| !unusable.contains(&name_hash(leaf.name))) {
                proof.add_chosen(leaf);
            }
            let has_text = |number: &mut Hashed| proof.texts.iter().any(|text| text.0 == number.0);
            let alternatives: Vec<Hashed> = proof.numbers.extract_if(.., has_text).collect();
            proof.texts.extend(alternatives);
            // A mutant may have a field that the service sets by itself.
            proof.is_touched = !proof.is_recorded;
        }
        proof
    }
}

impl Proof {
    pub fn is_missing(&self) -> bool {
        *self == Self::default()
    }

    /// Whether no other object can have this key, even after a wipe or in another environment.
    pub(crate) fn is_key_unguessable(&self, id: &str) -> bool {
        match self.key {
            KeyOrigin::Fresh => true,
            KeyOrigin::Literal => false,
            KeyOrigin::Service => is_random(id.as_bytes()),
        }
    }

    /// Notes a write that may have changed the object in ways that it does not show.
    pub fn touch(&mut self) {
        self.is_touched = true;
    }

    /// Notes a write to the object itself. The earlier values stay valid, since the write may have been ignored.
    pub fn add_write(&mut self, id: &str, write: Write) {
        self.is_touched = true;
        let sent = write.sent();
        self.is_recorded &= write.is_recorded() || sent.is_empty();
        self.add_fresh(&write, &sent);
        // The service has accepted a body that we cannot parse, so any field may have changed.
        if sent.iter().any(|leaf| leaf.name.is_empty() && leaf.value.bytes().contains(&b'{')) {
            self.texts.clear();
        }
        let returned = write.response.map(|response| Document::new(response).object(id));
        let returned = returned.filter(|it| it.has_key).map(|it| it.fields).unwrap_or_default();
        let echoed = leaves(&returned);
        for leaf in &sent {
            let name = name_hash(leaf.name);
            if is_stored_as_sent(leaf.value) {
                self.add_written(leaf);
            } else if !echoed.iter().any(|echo| name_hash(echo.name) == name) {
                self.texts.retain(|text| text.0 != name);
                self.numbers.retain(|number| number.0 != name);
            }
        }
        for leaf in &echoed {
            let name = name_hash(leaf.name);
            if self.texts.iter().chain(&self.numbers).any(|chosen| chosen.0 == name) {
                self.add_written(leaf);
            }
        }
    }

    /// Notes a write that has given the object this new key.
    pub fn rename(&mut self, id: &str, write: Write) {
        self.key = write.key_origin(id);
        self.add_write(id, write);
    }

    /// Notes that a redirect has led to this key. A service may send every unknown key to one object.
    pub(crate) fn redirect(&mut self, id: &str) {
        let is_sent = self.fresh.contains(&value_hash(&Value::text(id)));
        self.key = if is_sent { KeyOrigin::Fresh } else { KeyOrigin::Literal };
    }

    pub(crate) fn compare(&self, id: &str, contents: &Contents, now_ms: i64) -> Likeness {
        let values = leaves(&contents.fields).into_iter().filter(|leaf| !is_key(leaf.value, id));
        let read: Vec<(Hashed, Leaf)> = values.map(|leaf| (Hashed::of(&leaf), leaf)).collect();
        if read.iter().any(|(hashed, _)| self.fresh.contains(&hashed.1)) {
            return Likeness::Proved;
        }
        // A text may have been written under another name, as in a JSON patch.
        let texts = Agreement::of(&self.texts, &read, |value| self.written.iter().any(|it| it.1 == value.1));
        let numbers = Agreement::of(&self.numbers, &read, |value| self.written.contains(&value));
        // An action such as `close` changes a short text, and says so nowhere.
        let is_explained = self.is_touched && texts.longest_same > texts.longest_different;
        if texts.longest_different > 0 && !is_explained {
            return Likeness::Differs;
        }
        if read.iter().any(|(hashed, _)| self.stamps.contains(hashed)) {
            return Likeness::Proved;
        }
        let has_other_time = read.iter().any(|(hashed, leaf)| {
            self.stamps.iter().any(|stamp| stamp.0 == hashed.0)
                && time::parse(leaf.value).is_some_and(|instant| (instant - now_ms).abs() > JUST_NOW_MS)
        });
        let has_other_default =
            texts.longest_same == 0 && Agreement::of(&self.defaults, &read, |_| false).longest_different > 0;
        if has_other_time || has_other_default || texts.longest_different + numbers.longest_different > 0 {
            return if self.is_touched { Likeness::Inconclusive } else { Likeness::Differs };
        }
        if texts.longest_same + numbers.longest_same == 0 {
            return Likeness::Inconclusive;
        }
        Likeness::Matches(texts.digest ^ numbers.digest)
    }

    /// A fresh value that is not in the body or the query is the key of a parent, which others may write under too.
    fn add_fresh(&mut self, write: &Write, sent: &[Leaf]) {
        for hash in write.fresh().iter().map(value_hash) {
            if !self.fresh.contains(&hash) && sent.iter().any(|leaf| value_hash(leaf.value) == hash) {
                if self.fresh.len() == MAX_VALUES {
                    self.fresh.remove(MAX_VALUES / 2);
                }
                self.fresh.push(hash);
            }
        }
    }

    fn add_chosen(&mut self, leaf: &Leaf) {
        let is_number = matches!(leaf.value, Value::Bool(_) | Value::Integer(_) | Value::Number(_));
        push(if is_number { &mut self.numbers } else { &mut self.texts }, Hashed::of(leaf));
    }

    fn add_written(&mut self, leaf: &Leaf) {
        let new = Hashed::of(leaf);
        if self.texts.contains(&new) || self.numbers.contains(&new) {
            return;
        }
        self.written.retain(|old| *old != new);
        if self.written.iter().filter(|old| old.0 == new.0).count() >= MAX_WRITTEN_PER_FIELD
            && let Some(oldest) = self.written.iter().position(|old| old.0 == new.0)
        {
            self.written.remove(oldest);
        } else if self.written.len() >= MAX_WRITTEN {
            self.written.remove(0);
        }
        self.written.push(new);
    }
}

impl Hashed {
    fn of(leaf: &Leaf) -> Self {
        Self(name_hash(leaf.name), value_hash(leaf.value))
    }
}

/// How the fields of a read compare with those that were recorded. One that is absent or empty counts as neither.
#[derive(Default)]
struct Agreement {
    /// The length of the longest value that is the same, or 0.
    longest_same: usize,
    longest_different: usize,
    /// A digest of the values that are the same.
    digest: u32,
}

impl Agreement {
    fn of(recorded: &[Hashed], read: &[(Hashed, Leaf)], was_written: impl Fn(Hashed) -> bool) -> Self {
        let mut agreement = Self::default();
        for Hashed(name, _) in recorded {
            let named = || read.iter().filter(|(hashed, _)| hashed.0 == *name);
            if let Some((hashed, leaf)) = named().find(|(it, _)| recorded.contains(it) || was_written(*it)) {
                agreement.longest_same = agreement.longest_same.max(normalised(leaf.value).len());
                agreement.digest = agreement.digest.rotate_left(5) ^ hashed.1;
            } else if let Some((_, leaf)) = named().find(|(_, leaf)| leaf.is_top).or_else(|| named().next()) {
                agreement.longest_different = agreement.longest_different.max(normalised(leaf.value).len());
            }
        }
        agreement
    }
}

fn push(values: &mut Vec<Hashed>, value: Hashed) {
    if values.len() < MAX_VALUES && !values.contains(&value) {
        values.push(value);
    }
}

fn is_text(value: &Value) -> bool {
    matches!(value, Value::Text(text) if text.iter().any(u8::is_ascii_alphabetic))
}

/// Whether a service that accepts this value is likely to return the same one.
fn is_stored_as_sent(value: &Value) -> bool {
    let bytes = value.bytes();
    *value != Value::Null
        && bytes.len() <= MAX_SAFE_LENGTH
        && str::from_utf8(&bytes).is_ok_and(|text| !text.contains(['<', '>', '&', '\0']))
}

/// Whether an ID was drawn at random. `INV-2027-A-00042` and a UUID that is mostly zeros were counted.
fn is_random(id: &[u8]) -> bool {
    let is_varied = |part: &[u8]| part.iter().collect::<AHashSet<_>>().len() >= 8;
    if is_uuid(id) {
        return is_varied(id) && id.iter().filter(|&&byte| byte == b'0').count() < 16;
    }
    let is_random_part = |part: &[u8]| is_unique(part) && is_varied(part);
    id.split(|byte| b"/:".contains(byte)).next_back().is_some_and(|last| {
        last.split(|&byte| byte == b'_').any(is_uuid)
            || last.split(|byte| b"-_.".contains(byte)).any(is_random_part)
    })
}

#[cfg(test)]
mod tests;
