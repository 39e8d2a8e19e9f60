//! Puts in values that are known from elsewhere: the value corpus, the agents' dictionary, or a schema.

use std::sync::Arc;

use spanfuzz_ir::{Hint, Text, Value};

use super::container::MAX_CHILDREN;
use super::text::MAX_LENGTH;
use crate::Site;
use crate::mutator::MutationContext;

/// A value that stood under the same key, or that the service has accepted in this very field.
pub fn by_key(node: &mut Value, site: &Site, context: &mut MutationContext) -> bool {
    let values = match context.knowledge.grammar.forms(site.field) {
        Some(forms) if context.rng.bool() => &forms.leaves,
        _ => site.key.as_ref().map_or(&[][..], |key| context.knowledge.pool.under(key)),
    };
    context.rng.choice(values).is_some_and(|value| put(node, value))
}

/// A value that stood under any key.
pub fn any(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    context.knowledge.pool.draw(context.rng).is_some_and(|(_, value)| put(node, value))
}

/// Another member of a set that the value belongs to.
pub fn member(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    let Value::Text(text) = node else { return false };
    let Some(set) = context.rng.choice(context.knowledge.dictionary.sets_with(text).collect::<Vec<_>>())
    else {
        return false;
    };
    let other = Value::Text(in_case_of(text, set, &context.pick(set)));
    put(node, &other)
}

/// A member, spelled as the text spells its own: an enum in capitals is often sent in lower case.
pub(crate) fn in_case_of(text: &Text, set: &[Text], member: &Text) -> Text {
    match text.iter().any(u8::is_ascii_lowercase) {
        _ if set.contains(text) => member.clone(),
        true => member.to_ascii_lowercase().into(),
        false => member.to_ascii_uppercase().into(),
    }
}

/// A constant of the program: as a value, as part of one, or as the name of a new field.
pub fn word(node: &mut Value, site: &Site, context: &mut MutationContext) -> bool {
    let Some(words) = context.knowledge.dictionary.near(&site.operation, context.rng) else { return false };
    if let Value::Integer(_) = node {
        let Some(integer) = context.rng.choice(&words.integers) else { return false };
        return put(node, &Value::Integer(integer.saturating_add(context.pick(&[0, 0, -1, 1]))));
    }
    let Some(word) = context.rng.choice(&words.strings) else { return false };
    match node {
        Value::Text(text) if text.len() < MAX_LENGTH / 2 && context.one_in(3) => {
            let at = context.pick(&[0, text.len()]);
            *text = [&text[..at], word, &text[at..]].concat().into();
            true
        }
        Value::Map(entries)
            if entries.len() < MAX_CHILDREN
                && is_name(word)
                && entries.iter().all(|entry| entry.0 != *word) =>
        {
            let guesses = [Value::Integer(1), Value::Bool(true), Value::text("a")];
            let known = context.knowledge.pool.under(word);
            let value = context.pick(if known.is_empty() { &guesses } else { known });
            Arc::make_mut(entries).push((word.clone(), value));
            true
        }
        _ => put(node, &Value::Text(word.clone())),
    }
}

pub(crate) fn is_name(word: &[u8]) -> bool {
    word.first().is_some_and(u8::is_ascii_alphabetic)
        && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
}

/// Something that the schema allows, or just does not.
pub fn hinted(node: &mut Value, site: &Site, context: &mut MutationContext) -> bool {
    let Some(hint) = &site.hint else { return false };
    let Some(number) = context.rng.choice(0..variant_count(hint)) else { return false };
    let Some(mut value) = variant(node, hint, number) else { return false };
    // The sample for an absent field only fits its schema. What another operation took under that key may do more.
    if let (Value::Map(entries), true) = (&mut value, number >= hint.choices.len() && context.rng.bool())
        && let Some((key, sample)) = Arc::make_mut(entries).last_mut()
        && let Some(known) = context.rng.choice(context.knowledge.pool.under(key))
    {
        put(sample, known);
    }
    std::mem::replace(node, value) != *node
}

pub(crate) fn variant_count(hint: &Hint) -> usize {
    hint.choices.len() + hint.absent.len() + if hint.least.or(hint.greatest).is_some() { 4 } else { 0 }
}

/// Variants are numbered: first the choices, then the absent children, then each bound and its neighbour outside.
pub(crate) fn variant(node: &Value, hint: &Hint, number: usize) -> Option<Value> {
    let Some(number) = number.checked_sub(hint.choices.len()) else {
        return hint.choices.get(number).cloned();
    };
    if let Some((key, child)) = hint.absent.get(number) {
        let mut node = node.clone();
        match &mut node {
            Value::Map(entries) if entries.iter().all(|entry| entry.0 != *key) => {
                Arc::make_mut(entries).push((key.clone(), child.clone()));
            }
            Value::List(items) if items.len() < MAX_CHILDREN => Arc::make_mut(items).push(child.clone()),
            _ => return None,
        }
        return Some(node);
    }
    let (bound, outward) = [(hint.least, 0), (hint.least, -1), (hint.greatest, 0), (hint.greatest, 1)]
        [number - hint.absent.len()];
    measuring(node, i128::from(bound?) + outward)
}

/// A number of this value, or the text or the list at this length.
pub(crate) fn measuring(node: &Value, size: i128) -> Option<Value> {
    let length = usize::try_from(size).ok();
    match node {
        Value::Integer(_) | Value::Number(_) => Value::number(size.to_string().as_bytes()),
        Value::Text(text) | Value::Bytes(text) => {
            // A filler that does not repeat soon can be found again in an operand.
            let bytes = text.iter().copied().chain((b'a'..=b'z').cycle());
            Some(Value::text(bytes.take(length.filter(|&length| length <= MAX_LENGTH)?).collect::<Vec<_>>()))
        }
        Value::List(items) if !items.is_empty() => {
            let nodes = items.iter().map(crate::knowledge::size).max()?;
            let length = length.filter(|length| length.saturating_mul(nodes) <= 4 * MAX_CHILDREN)?;
            (nodes <= crate::knowledge::MAX_NODES)
                .then(|| Value::list(items.iter().cycle().take(length).cloned()))
        }
        _ => None,
    }
}

/// Types are changed elsewhere, and seldom. Here a value must fit.
pub(crate) fn put(node: &mut Value, value: &Value) -> bool {
    let kind = |value: &Value| match value.bare() {
        Value::Encoded(_) | Value::Bytes(_) => std::mem::discriminant(&Value::text("")),
        Value::Number(_) => std::mem::discriminant(&Value::Integer(0)),
        other => std::mem::discriminant(other),
    };
    (*node == Value::Null || kind(node) == kind(value)) && std::mem::replace(node, value.clone()) != *node
}
