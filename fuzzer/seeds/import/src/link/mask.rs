//! Masks the credentials in requests and gives private values stand-ins, both in tree nodes and in the original bytes of
//! the encodings around them.

use std::sync::Arc;

use memchr::memmem;
use spanfuzz_ir::credentials::{self, looks_random};
use spanfuzz_ir::{Codec, Descend, MASK, Mark, Text, Value};
use spanfuzz_redact::{FieldKind, KnownValues, StandIns, TextKind, TextSearch};

use super::context::{NodeContext, atom, walk};
use super::tree::mark_headers;
use crate::exchange::Exchange;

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
        let key = &name_of(context);
        let is_named = if let Some(before) = context.previous_segment() {
            FieldKind::Segment.is_credential(&before.bytes(), value)
        } else if context.cookie().is_some() {
            FieldKind::Cookie.is_credential(key, value)
        } else if context.header().is_some() && context.keys().nth(1).is_none() {
            FieldKind::Header.is_credential(key, value)
        } else if matches!(context.codec(), Some(Codec::Form | Codec::Pairs { .. })) {
            FieldKind::Parameter.is_credential(key, value)
        } else {
            FieldKind::Body.is_credential(key, value) && !StandIns::is_private_key(value)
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

/// The name that a value has in its message, or an empty one.
fn name_of(context: &NodeContext) -> Text {
    context.label().or(context.keys().next().cloned()).unwrap_or_default()
}

/// The credentials and the private values of one scenario.
#[derive(Default)]
pub struct Secrets {
    credentials: KnownValues,
    stand_ins: StandIns,
}

impl Secrets {
    /// Records a credential, so that it is masked wherever else it appears.
    pub fn add(&mut self, value: &[u8]) {
        self.credentials.add_if_distinctive(value);
    }

    pub fn mask(&mut self, exchanges: &[Exchange], trees: &mut [Value]) {
        for (exchange, tree) in exchanges.iter().zip(&*trees) {
            walk(tree, |node, context| {
                let Some(value) = atom(node) else { return Descend::Yes };
                if Secrecy::of(&value, context) == Secrecy::Named && !exchange.placeholders.contains(&value) {
                    self.add(&value);
                }
                self.stand_ins.learn(&name_of(context), &value);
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
        if Secrecy::of(&value, context) == Secrecy::None && !self.credentials.has(&value) && value != *MASK {
            if let Some(stand_in) = self.stand_ins.of(&name_of(context), node) {
                return Some(stand_in);
            }
            if !matches!(node, Value::Text(_) | Value::Bytes(_)) {
                return None;
            }
            return TextSearch::new(TextKind::Traffic, &[&self.credentials]).mask(&value).map(Value::text);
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
