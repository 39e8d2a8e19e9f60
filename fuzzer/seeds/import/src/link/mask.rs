//! Takes the credentials out of requests. No node keeps one, and neither do the original bytes of the encodings
//! above it.

use std::collections::HashSet;
use std::sync::Arc;

use memchr::memmem;
use spanfuzz_ir::{Codec, Descend, MASK, Mark, Text, Value};

use super::trail::{Trail, atom, walk};
use super::tree::HEADERS;
use crate::exchange::Exchange;
use crate::loose;
use spanfuzz_ir::credentials::{self, looks_random};

/// This many credentials are sought inside other text. Any number are sought as whole values.
const MAX_SOUGHT: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Secrecy {
    None,
    /// It may be an ordinary ID, so it is masked here and not sought elsewhere.
    Suspected,
    Named,
}

impl Secrecy {
    /// Whether the value at this place is a credential.
    pub fn of(value: &[u8], trail: &Trail) -> Self {
        let key = &trail.label().or(trail.keys().next().cloned()).unwrap_or_default();
        let is_named = if let Some(before) = trail.after_segment() {
            looks_random(value) && credentials::is_secret_field(&before.bytes())
        } else if trail.cookie().is_some() {
            credentials::is_secret_cookie(key)
        } else if trail.header().is_some() && trail.keys().nth(1).is_none() {
            credentials::is_secret_header(key)
        } else if matches!(trail.codec(), Some(Codec::Form | Codec::Pairs { .. })) {
            credentials::is_secret_parameter(key, value)
        } else {
            credentials::is_secret_field(key)
        };
        if is_named || credentials::is_secret_value(value) {
            Self::Named
        } else if trail.cookie().is_some() && looks_random(value) {
            Self::Suspected
        } else {
            Self::None
        }
    }
}

/// The credentials of one scenario.
#[derive(Default)]
pub struct Secrets {
    whole: HashSet<Text>,
    sought: Vec<Text>,
}

impl Secrets {
    /// Notes a credential, to be masked wherever else it stands. A short or plain one would match ordinary data.
    pub fn add(&mut self, value: &[u8]) {
        let value = credentials::split_scheme(value).1;
        let is_plain = value.len() < 8 || (value.len() < 16 && value.iter().all(u8::is_ascii_alphabetic));
        if !is_plain && self.whole.insert(value.into()) && self.sought.len() < MAX_SOUGHT {
            self.sought.push(value.into());
        }
    }

    pub fn mask(&mut self, exchanges: &[Exchange], trees: &mut [Value]) {
        for (exchange, tree) in exchanges.iter().zip(&*trees) {
            walk(tree, |node, trail| {
                let value = atom(node).filter(|value| Secrecy::of(value, trail) == Secrecy::Named);
                let is_stand_in = |value: &Text| exchange.stand_ins.contains(value);
                value.filter(|value| !is_stand_in(value)).inspect(|value| self.add(value));
                Descend::Yes
            });
        }
        trees.iter_mut().for_each(|tree| self.mask_request(tree));
    }

    fn mask_request(&self, tree: &mut Value) {
        let recorded = tree.clone();
        walk(&recorded, |node, trail| {
            let masked = self.masked(node, trail);
            let descend = if masked.is_some() { Descend::No } else { Descend::Yes };
            if let Some(masked) = masked
                && let Some(node) = tree.edit(&trail.path())
            {
                *node = masked;
            }
            descend
        });
        respell(&recorded, tree, &mut Vec::new());
        withhold_cookies(tree);
    }

    /// What must stand in place of a node, if anything.
    fn masked(&self, node: &Value, trail: &Trail) -> Option<Value> {
        let secret = |text: &[u8]| Value::text(text).marked(Mark::Secret);
        if let Value::Marked(marked) = node {
            return Some(self.masked(&marked.value, trail)?.marked(marked.mark.clone()));
        }
        let value = atom(node)?;
        if Secrecy::of(&value, trail) == Secrecy::None && !self.whole.contains(&value) && value != *MASK {
            let scrubbed = matches!(node, Value::Text(_) | Value::Bytes(_))
                .then(|| loose::mask(&value, &self.sought, credentials::is_secret_field));
            return scrubbed.flatten().map(Value::text);
        }
        let (scheme, _) = credentials::split_scheme(&value);
        match node {
            // `Bearer <reference>` is sent, so it must not be withheld as a whole.
            Value::Encoded(encoded)
                if encoded.codec == Codec::Tokens
                    && let Some(Value::Marked(marked)) = encoded.tree.at(&[1]) =>
            {
                let words = [
                    encoded.tree.at(&[0])?.clone().marked(Mark::Pinned),
                    secret(MASK.as_bytes()).marked(marked.mark.clone()),
                ];
                Some(Value::encoded(Codec::Tokens, Value::list(words), None))
            }
            _ => Some(secret(&[scheme, MASK.as_bytes()].concat())),
        }
    }
}

/// Gives encodings back their recorded spelling, with only the credentials changed, where that decodes to the
/// masked tree. Adds what changed at this level to `changes`.
fn respell(recorded: &Value, masked: &mut Value, changes: &mut Vec<(Text, Text)>) {
    match (recorded, &mut *masked) {
        (Value::List(_), Value::List(_)) | (Value::Map(_), Value::Map(_)) => {
            for (index, (_, child)) in recorded.children().enumerate() {
                if masked.at(&[index as u32]) != Some(child)
                    && let Some(masked) = masked.edit(&[index as u32])
                {
                    respell(child, masked, changes);
                }
            }
            return;
        }
        (Value::Encoded(before), Value::Encoded(after)) => {
            let (after, mut inner) = (Arc::make_mut(after), Vec::new());
            respell(&before.tree, &mut after.tree, &mut inner);
            let spelled = |tree: &Value| Value::encoded(after.codec.clone(), tree.clone(), None).to_text();
            let original = before.original.as_deref().filter(|_| inner.len() <= 16).map(|original| {
                inner.iter().fold(original.to_vec(), |text, (old, new)| replace(&text, old, new))
            });
            let is_clean =
                |text: &[u8]| inner.iter().all(|(old, new)| old == new || memmem::find(text, old).is_none());
            let agrees = |text: &[u8]| {
                after.codec.decode(text).is_some_and(|tree| spelled(&tree) == spelled(&after.tree))
            };
            after.original = original.filter(|text| is_clean(text) && agrees(text)).map(Text::from);
        }
        _ => {}
    }
    changes.push((recorded.to_text(), masked.to_text()));
}

/// A `Cookie` header of nothing but masks is not worth sending.
fn withhold_cookies(tree: &mut Value) {
    let headers = tree.field("headers").cloned().unwrap_or_default();
    for (index, (name, value)) in headers.children().enumerate() {
        if name.is_some_and(|name| name.eq_ignore_ascii_case(b"cookie"))
            && let Value::Encoded(cookies) = value
            && cookies.tree.children().all(|(_, cookie)| cookie.has_mark(&Mark::Secret))
        {
            tree.mark(&[HEADERS, index as u32], Mark::Secret);
        }
    }
}

fn replace(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut replaced, mut done) = (Vec::new(), 0);
    for at in memmem::find_iter(text, old) {
        replaced.extend([&text[done..at], new].concat());
        done = at + old.len();
    }
    [&replaced, &text[done..]].concat()
}
