//! The value corpus: values by the key that they stood under, from requests and from live answers.

use ahash::AHashMap;
use fastrand::Rng;
use spanfuzz_api::names;
use spanfuzz_ir::{Descend, Mark, Text, Value};

const MAX_KEYS: usize = 4096;
const MAX_VALUES: usize = 32;
pub const MAX_NODES: usize = 32;
const MAX_BYTES: usize = 512;

/// A box that works alone never takes what answers have added.
const MAX_UNTAKEN: usize = 4096;

#[derive(Default)]
pub struct Pool {
    fields: Vec<(Text, Vec<Value>)>,
    /// By plain name, so that `userId` finds `user_id`.
    places: AHashMap<Vec<u8>, usize>,
    answered: Vec<(Text, Value)>,
}

impl Pool {
    /// Takes in the fields of a request's tree.
    pub fn learn_request(&mut self, request: &Value, rng: &mut Rng) {
        request
            .children()
            .for_each(|(_, part)| self.learn(part, |pool, key, value| pool.add(key, value, rng)));
    }

    /// Takes in the fields of an answer, but no IDs: the objects that an answer names may be other people's.
    pub fn learn_answer(&mut self, body: &Value, rng: &mut Rng) {
        self.learn(body, |pool, key, value| {
            if suits_anyone(key, value) && !pool.under(key).contains(value) {
                pool.add(key, value, rng);
                if pool.answered.len() < MAX_UNTAKEN {
                    pool.answered.push((key.clone(), value.clone()));
                }
            }
        });
    }

    /// What answers have added since the last call.
    pub fn take_answered(&mut self) -> Vec<(Text, Value)> {
        std::mem::take(&mut self.answered)
    }

    /// Takes in what an answer to another box held, if one of ours could have added it.
    pub fn learn_hearsay(&mut self, key: &Text, value: &Value, rng: &mut Rng) {
        if key.len() <= MAX_BYTES && is_portable(value) && suits_anyone(key, value) {
            self.add(key, value, rng);
        }
    }

    fn learn(&mut self, tree: &Value, mut take: impl FnMut(&mut Self, &Text, &Value)) {
        tree.walk(|node, place| match node {
            Value::Marked(marked) if matches!(marked.mark, Mark::Hint(_)) => Descend::Yes,
            Value::Marked(marked) if marked.mark != Mark::Fresh => Descend::No,
            _ => {
                if let Some(key) = place.key.filter(|_| is_portable(node)) {
                    take(self, key, node);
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

fn suits_anyone(key: &Text, value: &Value) -> bool {
    value.children().next().is_none() && !names::is_id(key)
}

pub(super) fn plain(key: &[u8]) -> Vec<u8> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_answer_adds_is_told_once_and_what_is_heard_is_not_passed_on() {
        let (mut one, mut other, rng) = (Pool::default(), Pool::default(), &mut Rng::with_seed(1));
        let answer = Value::map([("tier", Value::text("gold")), ("user_id", Value::Integer(7))]);
        one.learn_answer(&answer, rng);
        one.learn_answer(&answer, rng);
        let told = one.take_answered();
        assert_eq!(told, [("tier".into(), Value::text("gold"))]);

        other.learn_hearsay(&told[0].0, &told[0].1, rng);
        other.learn_hearsay(&"userId".into(), &Value::Integer(7), rng);
        other.learn_hearsay(&"tier".into(), &Value::text("x".repeat(MAX_BYTES + 1)), rng);
        assert_eq!(other.under(b"tier"), [Value::text("gold")]);
        assert!(other.under(b"userId").is_empty() && other.take_answered().is_empty());
    }
}
