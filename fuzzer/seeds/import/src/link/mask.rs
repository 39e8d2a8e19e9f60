//! Masks the credentials in requests, both in tree nodes and in the original bytes of the encodings around them.

use std::collections::HashSet;
use std::sync::Arc;

use memchr::memmem;
use spanfuzz_ir::credentials::{self, looks_random};
use spanfuzz_ir::{Codec, Descend, MASK, Mark, Text, Value};

use super::context::{NodeContext, atom, walk};
use super::tree::mark_headers;
use crate::exchange::Exchange;
use crate::plain_text;

/// The maximum number of credentials that are searched for as substrings. Whole-value matches are not limited.
const MAX_SUBSTRINGS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Secrecy {
    None,
    /// The value may be an ordinary ID, so it is masked here but not searched for elsewhere.
    Suspected,
    Named,
}

impl Secrecy {
    /// Classifies a value by its contents and its position in the message.
    pub fn of(value: &[u8], context: &NodeContext) -> Self {
        let key = &context.label().or(context.keys().next().cloned()).unwrap_or_default();
        let is_named = if let Some(before) = context.previous_segment() {
            looks_random(value) && credentials::is_secret_field(&before.bytes())
        } else if context.cookie().is_some() {
            credentials::is_secret_cookie(key)
        } else if context.header().is_some() && context.keys().nth(1).is_none() {
            credentials::is_secret_header(key)
        } else if matches!(context.codec(), Some(Codec::Form | Codec::Pairs { .. })) {
            credentials::is_secret_parameter(key, value)
        } else {
            credentials::is_secret_field(key)
        };
        if is_named || credentials::is_secret_value(value) {
            Self::Named
        } else if context.cookie().is_some() && looks_random(value) {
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
    substrings: Vec<Text>,
}

impl Secrets {
    /// Records a credential, so that it is masked wherever else it appears. Short or simple values are ignored,
    /// because they would match ordinary data.
    pub fn add(&mut self, value: &[u8]) {
        let value = credentials::split_scheme(value).1;
        let is_plain = value.len() < 8 || (value.len() < 16 && value.iter().all(u8::is_ascii_alphabetic));
        if !is_plain && self.whole.insert(value.into()) && self.substrings.len() < MAX_SUBSTRINGS {
            self.substrings.push(value.into());
        }
    }

    pub fn mask(&mut self, exchanges: &[Exchange], trees: &mut [Value]) {
        for (exchange, tree) in exchanges.iter().zip(&*trees) {
            walk(tree, |node, context| {
                if let Some(value) = atom(node)
                    && Secrecy::of(&value, context) == Secrecy::Named
                    && !exchange.placeholders.contains(&value)
                {
                    self.add(&value);
                }
                Descend::Yes
            });
        }
        for tree in trees {
            self.mask_request(tree);
        }
    }

    fn mask_request(&self, tree: &mut Value) {
        let recorded = tree.clone();
        walk(&recorded, |node, context| {
            let Some(masked) = self.masked(node, context) else { return Descend::Yes };
            if let Some(node) = tree.edit(&context.path()) {
                *node = masked;
            }
            Descend::No
        });
        restore_formatting(&recorded, tree, &mut Vec::new());
        // A `Cookie` header is not sent if all its cookies are masked.
        mark_headers(tree, Mark::Secret, |name, value| {
            let Value::Encoded(cookies) = value else { return false };
            name.eq_ignore_ascii_case(b"cookie")
                && cookies.tree.children().all(|(_, cookie)| cookie.has_mark(&Mark::Secret))
        });
    }

    /// Returns the masked replacement for a node, if it needs one.
    fn masked(&self, node: &Value, context: &NodeContext) -> Option<Value> {
        let secret = |text: &[u8]| Value::text(text).marked(Mark::Secret);
        if let Value::Marked(marked) = node {
            return Some(self.masked(&marked.value, context)?.marked(marked.mark.clone()));
        }
        let value = atom(node)?;
        if Secrecy::of(&value, context) == Secrecy::None && !self.whole.contains(&value) && value != *MASK {
            if !matches!(node, Value::Text(_) | Value::Bytes(_)) {
                return None;
            }
            return plain_text::mask(&value, &self.substrings, credentials::is_secret_field).map(Value::text);
        }
        let (scheme, _) = credentials::split_scheme(&value);
        match node {
            // `Bearer <reference>` must still be sent, so only the token is marked secret.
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

/// Restores the recorded formatting of each encoding, with only the credentials replaced, provided that the result
/// decodes to the masked tree. Appends the replacements made at this level to `changes`.
fn restore_formatting(recorded: &Value, masked: &mut Value, changes: &mut Vec<(Text, Text)>) {
    match (recorded, &mut *masked) {
        (Value::List(_), Value::List(_)) | (Value::Map(_), Value::Map(_)) => {
            for (index, (_, child)) in recorded.children().enumerate() {
                if masked.at(&[index as u32]) != Some(child)
                    && let Some(masked) = masked.edit(&[index as u32])
                {
                    restore_formatting(child, masked, changes);
                }
            }
            return;
        }
        (Value::Encoded(before), Value::Encoded(after)) => {
            let (after, mut inner) = (Arc::make_mut(after), Vec::new());
            restore_formatting(&before.tree, &mut after.tree, &mut inner);
            let spelled = |tree: &Value| Value::encoded(after.codec.clone(), tree.clone(), None).to_text();
            let original = match &before.original {
                Some(original) if inner.len() <= 16 => {
                    Some(inner.iter().fold(original.to_vec(), |text, (old, new)| replace(&text, old, new)))
                }
                _ => None,
            };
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

fn replace(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut replaced, mut done) = (Vec::new(), 0);
    for at in memmem::find_iter(text, old) {
        replaced.extend([&text[done..at], new].concat());
        done = at + old.len();
    }
    [&replaced, &text[done..]].concat()
}
