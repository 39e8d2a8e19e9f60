//! Mutators that put in known values: from the value pool, from the agents' dictionary, or from a schema.

use std::sync::Arc;

use spanfuzz_ir::{Hint, Text, Value};

use super::container::{MAX_CHILDREN, has_key, with_field};
use super::text::MAX_LENGTH;
use crate::Site;
use crate::mutator::MutationContext;

/// Puts in a value that was seen under the same key, or that the service has accepted in this field.
pub fn by_key(node: &mut Value, site: &Site, context: &mut MutationContext) -> bool {
    let values = match context.knowledge.grammar.forms(site.field) {
        Some(forms) if context.rng.bool() => &forms.leaves,
        _ => site.key.as_ref().map_or(&[][..], |key| context.knowledge.pool.under(key)),
    };
    context.rng.choice(values).is_some_and(|value| put(node, value))
}

/// Puts in a value that was seen under any key.
pub fn any(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    context.knowledge.pool.draw(context.rng).is_some_and(|(_, value)| put(node, value))
}

/// Puts in another member of an enum set that contains the value.
pub fn member(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    let Value::Text(text) = node else { return false };
    let sets: Vec<_> = context.knowledge.dictionary.sets_with(text).collect();
    let Some(set) = context.rng.choice(sets) else { return false };
    let other = Value::Text(with_case_of(text, set, &context.pick(set)));
    put(node, &other)
}

/// Returns `member` in the letter case of `text`, because an enum that is declared in capitals is often sent in lower
/// case.
pub(crate) fn with_case_of(text: &Text, set: &[Text], member: &Text) -> Text {
    if set.contains(text) {
        member.clone()
    } else if text.iter().any(u8::is_ascii_lowercase) {
        member.to_ascii_lowercase().into()
    } else {
        member.to_ascii_uppercase().into()
    }
}

/// Puts in a constant of the program: as a value, as part of a value, or as the name of a new field.
pub fn word(node: &mut Value, site: &Site, context: &mut MutationContext) -> bool {
    let Some(words) = context.knowledge.dictionary.draw_words(&site.operation, context.rng) else {
        return false;
    };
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
        Value::Map(entries) if entries.len() < MAX_CHILDREN && is_name(word) && !has_key(entries, word) => {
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

/// Puts in a value that the schema allows, or one that is just outside its bounds.
pub fn hinted(node: &mut Value, site: &Site, context: &mut MutationContext) -> bool {
    let Some(hint) = &site.hint else { return false };
    let Some(number) = context.rng.choice(0..variant_count(hint)) else { return false };
    let Some(mut value) = variant(node, hint, number) else { return false };
    // The sample for an absent field is only valid by the schema. A value that another operation accepted under that
    // key may get further.
    if number >= hint.choices.len()
        && context.rng.bool()
        && let Value::Map(entries) = &mut value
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

/// Returns one variant of a hinted node. The choices are numbered first, then the absent children, and then each bound
/// and the value just outside it.
pub(crate) fn variant(node: &Value, hint: &Hint, number: usize) -> Option<Value> {
    let Some(number) = number.checked_sub(hint.choices.len()) else {
        return hint.choices.get(number).cloned();
    };
    if let Some((key, child)) = hint.absent.get(number) {
        return match node {
            Value::Map(entries) if !has_key(entries, key) => Some(with_field(node, key, child.clone())),
            Value::List(items) if items.len() < MAX_CHILDREN => {
                Some(Value::list(items.iter().chain([child]).cloned()))
            }
            _ => None,
        };
    }
    let (bound, outward) = [(hint.least, 0), (hint.least, -1), (hint.greatest, 0), (hint.greatest, 1)]
        [number - hint.absent.len()];
    with_size(node, i128::from(bound?) + outward)
}

/// Returns the number `size` if the node is a number, or the text or the list resized to that length.
pub(crate) fn with_size(node: &Value, size: i128) -> Option<Value> {
    let length = usize::try_from(size).ok();
    match node {
        Value::Integer(_) | Value::Number(_) => Value::number(size.to_string().as_bytes()),
        Value::Text(text) | Value::Bytes(text) => {
            // Padding that does not repeat soon can be recognised in the operand of a comparison.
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

/// Replaces the node if the value has the same type, and returns whether the node changed. Only `retype` changes types.
pub(crate) fn put(node: &mut Value, value: &Value) -> bool {
    let kind = |value: &Value| match value.bare() {
        Value::Encoded(_) | Value::Bytes(_) => std::mem::discriminant(&Value::text("")),
        Value::Number(_) => std::mem::discriminant(&Value::Integer(0)),
        other => std::mem::discriminant(other),
    };
    (*node == Value::Null || kind(node) == kind(value)) && std::mem::replace(node, value.clone()) != *node
}
