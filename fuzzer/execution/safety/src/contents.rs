//! Finds one object in a response, and reduces its values to a form that survives a service's reformatting.

use std::collections::VecDeque;

use spanfuzz_api::{Field, Kind, Role};
use spanfuzz_ir::codec::infer_body;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Codec, Descend, Mark, Text, Value, time};
use xxhash_rust::xxh3::xxh3_64;

use crate::object::TrackedObject;

/// At most this many values of one tree are looked at.
const MAX_LEAVES: usize = 512;

/// A single value, with the name of the nearest field above it.
pub(crate) struct Leaf<'a> {
    pub name: &'a [u8],
    pub value: &'a Value,
    /// Whether it is a field of the tree's root.
    pub is_top: bool,
}

/// An object as a response shows it.
pub struct Contents {
    pub(crate) fields: Value,
    /// Whether one of the fields is the object's key.
    pub has_key: bool,
}

/// The decoded body of a response.
pub struct Document(Value);

impl Document {
    pub fn new(response: &Response) -> Self {
        let tree = Codec::Json.decode(&response.body).unwrap_or_else(|| {
            match infer_body(response.header("content-type").map(|kind| &**kind), &response.body) {
                Value::Encoded(encoded) if matches!(encoded.tree.bare(), Value::Map(_)) => {
                    encoded.tree.clone()
                }
                _ => Value::Text(response.body.clone()),
            }
        });
        Self(tree)
    }

    /// The object, in a response that is about it alone. If no field holds the key, that is the whole body.
    pub fn object(&self, id: &str) -> Contents {
        let mut maps = self.containers().filter(|node| !matches!(node, Value::List(_)));
        match maps.find(|map| map.entries().iter().any(|(_, value)| is_key(value, id))) {
            Some(map) => Contents { fields: map.clone(), has_key: true },
            None => Contents { fields: self.0.clone(), has_key: false },
        }
    }

    /// The items of the outermost list, or `None` if there is no list.
    pub fn items(&self) -> Option<&[Value]> {
        let mut empty = None;
        for node in self.containers() {
            match node {
                Value::List(items) if items.is_empty() => empty = Some(&items[..]),
                Value::List(items) => return Some(items),
                _ => {}
            }
        }
        empty
    }

    /// The object among the items. A small number may be in any field, so there the field must be the key's.
    pub fn item(&self, object: &TrackedObject, kind: Kind) -> Option<Contents> {
        let id = &object.id;
        let is_number = Value::number(id.as_bytes()).is_some();
        let is_key_field = |name: &Text| {
            let field = Field::new(name);
            match object.proof.key_field {
                Some(hash) => name_hash(name) == hash,
                None => !is_number || (field.role == Role::Id && field.kind.is_none_or(|own| own == kind)),
            }
        };
        let has_key = |item: &&Value| {
            is_key(item, id)
                || item.entries().iter().any(|(name, value)| is_key(value, id) && is_key_field(name))
        };
        Some(Contents { fields: self.items()?.iter().find(has_key)?.clone(), has_key: true })
    }

    /// The texts outside the items, among which a list may have the address of its next page.
    pub fn links(&self) -> Vec<(Text, Text)> {
        let mut links = Vec::new();
        for node in self.containers() {
            for (name, value) in node.entries() {
                if let Value::Text(text) = value.field("href").unwrap_or(value) {
                    links.push((name.clone(), text.clone()));
                }
            }
        }
        links
    }

    /// The maps and lists that are not inside a list, the outermost first.
    fn containers(&self) -> impl Iterator<Item = &Value> {
        let mut queue = VecDeque::from([&self.0]);
        std::iter::from_fn(move || {
            let node = queue.pop_front()?;
            let children = node.entries().iter().map(|(_, value)| value);
            queue.extend(children.filter(|value| matches!(value, Value::Map(_) | Value::List(_))));
            Some(node)
        })
    }
}

impl Contents {
    /// Whether the object's state has changed between two reads. Counters, clocks and request IDs change by themselves.
    pub fn has_changed_since(&self, earlier: &Self) -> bool {
        let state = |contents: &Self| -> Vec<(u32, u32)> {
            let stable = |leaf: &Leaf| match leaf.value {
                _ if time::parse(leaf.value).is_some_and(|instant| instant > 0) => 1,
                Value::Integer(0) => 0,
                Value::Integer(_) | Value::Number(_) => 2,
                value if value.bytes().iter().any(u8::is_ascii_digit) => 3,
                value => value_hash(value),
            };
            leaves(&contents.fields).iter().map(|leaf| (name_hash(leaf.name), stable(leaf))).collect()
        };
        state(self) != state(earlier)
    }
}

/// Whether a value is this key, alone or as the end of a name such as `shelves/4`.
pub(crate) fn is_key(value: &Value, id: &str) -> bool {
    matches!(value, Value::Text(_) | Value::Integer(_) | Value::Number(_))
        && value.bytes().strip_suffix(id.as_bytes()).is_some_and(|rest| {
            rest.is_empty()
                || (rest.ends_with(b"/") && rest.iter().filter(|&&byte| byte == b'/').count() == 1)
        })
}

/// The single values of a tree, without those that are marked as credentials or pinned.
pub(crate) fn leaves(tree: &Value) -> Vec<Leaf<'_>> {
    let mut leaves = Vec::new();
    tree.walk(|node, place| {
        if leaves.len() >= MAX_LEAVES || matches!(node.outer_mark(), Some(Mark::Secret | Mark::Pinned)) {
            return Descend::No;
        }
        let is_container = match node {
            Value::List(_) | Value::Map(_) | Value::Marked(_) => true,
            // The body itself is an encoding. One inside a field is that field's text.
            Value::Encoded(_) => place.key.is_none(),
            _ => false,
        };
        if is_container {
            return Descend::Yes;
        }
        let name = place.key.map_or(&[][..], |key| key);
        leaves.push(Leaf { name, value: node, is_top: place.path.len() <= 1 });
        Descend::No
    });
    leaves
}

/// A value without its case, spaces and punctuation, which services often change. A time is reduced to its second.
pub(crate) fn normalised(value: &Value) -> Vec<u8> {
    if let Some(instant) = time::parse(value) {
        return instant.div_euclid(1000).to_string().into_bytes();
    }
    if let Value::Number(text) = value
        && let Some(Ok(number)) = text.as_str().map(str::parse::<f64>)
    {
        return letters(number.to_string().as_bytes());
    }
    letters(&value.bytes())
}

pub(crate) fn letters(text: &[u8]) -> Vec<u8> {
    let kept = text.iter().filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii());
    kept.map(u8::to_ascii_lowercase).collect()
}

pub(crate) fn value_hash(value: &Value) -> u32 {
    xxh3_64(&normalised(value)) as u32
}

pub(crate) fn name_hash(name: &[u8]) -> u32 {
    xxh3_64(&letters(name)) as u32
}
