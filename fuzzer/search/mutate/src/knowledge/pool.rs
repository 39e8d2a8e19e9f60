//! The value pool: values from requests and live responses, indexed by the key under which they were seen.

use ahash::AHashMap;
use fastrand::Rng;
use spanfuzz_api::names;
use spanfuzz_api::request::find_node;
use spanfuzz_ir::{Descend, Mark, Text, Value};

const MAX_KEYS: usize = 4096;
const MAX_VALUES: usize = 32;
pub const MAX_NODES: usize = 32;
const MAX_BYTES: usize = 512;

/// A node that is not in a cluster never takes the values that responses have added, so their number is limited.
const MAX_UNSHARED: usize = 4096;

#[derive(Default)]
pub struct Pool {
    fields: Vec<(Text, Vec<Value>)>,
    /// The index is by normalised name, so that `userId` finds `user_id`.
    indices: AHashMap<Vec<u8>, usize>,
    unshared: Vec<(Text, Value)>,
}

impl Pool {
    /// Adds the fields of a request.
    pub fn learn_request(&mut self, request: &Value, rng: &mut Rng) {
        for (_, part) in request.children() {
            self.learn(part, |pool, key, value| pool.add(key, value, rng));
        }
    }

    /// Adds the fields of a response, except for IDs, because a response may mention other people's objects.
    pub fn learn_response(&mut self, body: &Value, rng: &mut Rng) {
        self.learn(body, |pool, key, value| {
            if is_reusable(key, value) && !pool.under(key).contains(value) {
                pool.add(key, value, rng);
                if pool.unshared.len() < MAX_UNSHARED {
                    pool.unshared.push((key.clone(), value.clone()));
                }
            }
        });
    }

    /// Returns the keys and values that responses have added since the last call.
    pub fn take_unshared(&mut self) -> Vec<(Text, Value)> {
        std::mem::take(&mut self.unshared)
    }

    /// Adds a value that another node saw in a response. It must pass the same checks as one from our own responses.
    pub fn learn_shared(&mut self, key: &Text, value: &Value, rng: &mut Rng) {
        if key.len() <= MAX_BYTES && is_portable(value) && is_reusable(key, value) {
            self.add(key, value, rng);
        }
    }

    fn learn(&mut self, tree: &Value, mut take: impl FnMut(&mut Self, &Text, &Value)) {
        tree.walk(|node, place| match node {
            Value::Marked(marked) if matches!(marked.mark, Mark::Hint(_)) => Descend::Yes,
            Value::Marked(marked) if marked.mark != Mark::Fresh => Descend::No,
            _ => {
                if let Some(key) = place.key
                    && is_portable(node)
                {
                    take(self, key, node);
                }
                let is_encoded_field = matches!(node, Value::Encoded(_)) && place.key.is_some();
                if is_encoded_field { Descend::No } else { Descend::Yes }
            }
        });
    }

    fn add(&mut self, key: &Text, value: &Value, rng: &mut Rng) {
        let name = normalised(key);
        let next = self.fields.len();
        if next >= MAX_KEYS && !self.indices.contains_key(&name) {
            return;
        }
        let place = *self.indices.entry(name).or_insert(next);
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
        self.indices.get(&normalised(key)).map_or(&[], |&place| &self.fields[place].1)
    }
}

fn is_reusable(key: &Text, value: &Value) -> bool {
    value.children().next().is_none() && !names::is_id(key)
}

pub(super) fn normalised(key: &[u8]) -> Vec<u8> {
    key.iter().filter(|byte| !b"-_".contains(byte)).map(u8::to_ascii_lowercase).collect()
}

/// Returns the number of nodes in a tree. Above [`MAX_NODES`], the count is only a lower bound.
pub fn size(tree: &Value) -> usize {
    let mut nodes = 0;
    tree.walk(|_, _| {
        nodes += 1;
        if nodes > MAX_NODES { Descend::No } else { Descend::Yes }
    });
    nodes
}

/// Returns whether a tree is small and has the same meaning in any sequence.
pub(super) fn is_portable(tree: &Value) -> bool {
    let is_local = |mark: &Mark| matches!(mark, Mark::Secret | Mark::Pinned | Mark::Reference(_));
    size(tree) <= MAX_NODES
        && find_node(tree, |node| node.outer_mark().is_some_and(is_local)).is_none()
        && tree.bytes().len() <= MAX_BYTES
}

/// Adds a value if it is new. When the list is full, the value replaces a random old one.
pub(super) fn remember(values: &mut Vec<Value>, value: &Value, rng: &mut Rng) {
    match values.len() {
        _ if values.contains(value) => {}
        ..MAX_VALUES => values.push(value.clone()),
        _ => values[rng.usize(..MAX_VALUES)] = value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_from_a_response_is_shared_once_and_a_received_one_is_not_shared_again() {
        let (mut one, mut other, rng) = (Pool::default(), Pool::default(), &mut Rng::with_seed(1));
        let response = Value::map([("tier", Value::text("gold")), ("user_id", Value::Integer(7))]);
        one.learn_response(&response, rng);
        one.learn_response(&response, rng);
        let shared = one.take_unshared();
        assert_eq!(shared, [("tier".into(), Value::text("gold"))]);

        other.learn_shared(&shared[0].0, &shared[0].1, rng);
        other.learn_shared(&"userId".into(), &Value::Integer(7), rng);
        other.learn_shared(&"tier".into(), &Value::text("x".repeat(MAX_BYTES + 1)), rng);
        assert_eq!(other.under(b"tier"), [Value::text("gold")]);
        assert!(other.under(b"userId").is_empty() && other.take_unshared().is_empty());
    }
}
