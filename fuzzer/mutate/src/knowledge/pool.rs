//! The value corpus: values by the key that they stood under, from requests and from live answers.

use ahash::AHashMap;
use fastrand::Rng;
use spanfuzz_ir::{Descend, Mark, Text, Value};

const MAX_KEYS: usize = 4096;
const MAX_VALUES: usize = 32;
pub const MAX_NODES: usize = 32;
const MAX_BYTES: usize = 512;

#[derive(Default)]
pub struct Pool {
    fields: Vec<(Text, Vec<Value>)>,
    /// By plain name, so that `userId` finds `user_id`.
    places: AHashMap<Vec<u8>, usize>,
}

impl Pool {
    /// Takes in the fields of a request's tree.
    pub fn learn_request(&mut self, request: &Value, rng: &mut Rng) {
        request.children().for_each(|(_, part)| self.learn(part, |_| true, rng));
    }

    /// Takes in the fields of an answer, but no IDs: the objects that an answer names may be other people's.
    pub fn learn_answer(&mut self, body: &Value, rng: &mut Rng) {
        let is_id = |key: &Text| plain(key).ends_with(b"id") || plain(key).ends_with(b"ids");
        self.learn(body, |(key, value)| !is_id(key) && value.children().next().is_none(), rng);
    }

    fn learn(&mut self, tree: &Value, wanted: impl Fn((&Text, &Value)) -> bool, rng: &mut Rng) {
        tree.walk(|node, place| match node {
            Value::Marked(marked) if matches!(marked.mark, Mark::Hint(_)) => Descend::Yes,
            Value::Marked(marked) if marked.mark != Mark::Fresh => Descend::No,
            _ => {
                if let Some(key) = place.key.filter(|key| wanted((key, node)) && is_portable(node)) {
                    self.add(key, node, rng);
                }
                if matches!(node, Value::Encoded(_)) && place.key.is_some() {
                    Descend::No
                } else {
                    Descend::Yes
                }
            }
        });
    }

    fn add(&mut self, key: &Text, value: &Value, rng: &mut Rng) {
        let (name, next) = (plain(key), self.fields.len());
        if next >= MAX_KEYS && !self.places.contains_key(&name) {
            return;
        }
        let place = *self.places.entry(name).or_insert(next);
        match self.fields.get_mut(place) {
            None => self.fields.push((key.clone(), vec![value.clone()])),
            Some((_, values)) => remember(values, value, rng),
        }
    }

    pub(crate) fn draw(&self, rng: &mut Rng) -> Option<(&Text, &Value)> {
        let (key, values) = rng.choice(&self.fields)?;
        Some((key, rng.choice(values)?))
    }

    pub(crate) fn under(&self, key: &[u8]) -> &[Value] {
        self.places.get(&plain(key)).map_or(&[], |&place| &self.fields[place].1)
    }
}

fn plain(key: &[u8]) -> Vec<u8> {
    key.iter().filter(|byte| !b"-_".contains(byte)).map(u8::to_ascii_lowercase).collect()
}

/// The number of nodes, counted only to just past [`MAX_NODES`].
pub fn size(tree: &Value) -> usize {
    let mut nodes = 0;
    tree.walk(|_, _| {
        nodes += 1;
        if nodes > MAX_NODES { Descend::No } else { Descend::Yes }
    });
    nodes
}

/// Small, and means the same in any sequence.
pub(super) fn is_portable(tree: &Value) -> bool {
    let mut portable = size(tree) <= MAX_NODES;
    tree.walk(|node, _| {
        portable &= !matches!(node, Value::Marked(marked) if matches!(marked.mark, Mark::Secret | Mark::Pinned | Mark::Reference(_)));
        if portable { Descend::Yes } else { Descend::No }
    });
    portable && tree.bytes().len() <= MAX_BYTES
}

/// Adds a value that is new. Past a limit, it takes the place of a random old one.
pub(super) fn remember(values: &mut Vec<Value>, value: &Value, rng: &mut Rng) {
    match values.len() {
        _ if values.contains(value) => {}
        ..MAX_VALUES => values.push(value.clone()),
        _ => values[rng.usize(..MAX_VALUES)] = value.clone(),
    }
}
