//! Links the uses of a value to the place where it is generated on each run.
//!
//! Fresh values with the same recorded form are equal within a run. So a use gets a [`Mark::Fresh`] of its own, and
//! a longer text is split until the value is a node of its own. Neither changes the bytes that were recorded.

use spanfuzz_ir::{Codec, Mark, Step, Text, Value};

/// The bytes that delimit a value within a text. `-` and `_` do not, because `demo-2` and `demo_2` are different names
/// from `demo`.
const SEPARATORS: &[u8] = b"/.:,;=?&#|^ ()[]{}<>\"'\r\n\t";

/// A shorter word or number appears in other texts by chance.
const MIN_WORD: usize = 3;
const MIN_NUMBER: usize = 6;

/// Each use makes the tree deeper, so only this many are split out of one text.
const MAX_USES: usize = 4;

/// Splits a text at its separators.
pub fn pieces(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| SEPARATORS.contains(byte))
}

/// Returns the first position of a value in a text that has a separator or an end of the text on each side.
fn find(text: &[u8], value: &[u8]) -> Option<usize> {
    let shortest = if value.iter().all(u8::is_ascii_digit) { MIN_NUMBER } else { MIN_WORD };
    if value.len() < shortest {
        return None;
    }
    memchr::memmem::find_iter(text, value).find(|&start| {
        let (before, after) = (&text[..start], &text[start + value.len()..]);
        // A match in the host of a URL or in an e-mail address is a coincidence.
        let is_host = before
            .windows(2)
            .rposition(|pair| pair == b"//")
            .is_some_and(|slashes| !before[slashes + 2..].iter().any(|byte| b"/? ".contains(byte)));
        let is_address = text.contains(&b'@') && !value.contains(&b'@') && !text.contains(&b'/');
        let is_delimited =
            [before.last(), after.first()].into_iter().flatten().all(|byte| SEPARATORS.contains(byte));
        is_delimited && !is_host && !is_address
    })
}

/// Returns a tree that encodes to `text` and in which each use of the values is marked as fresh, or `None` if the text
/// uses none of them. The text around the uses gets the mark `rest`.
pub fn split(text: &[u8], values: &[Value], rest: Option<&Mark>) -> Option<Value> {
    split_up_to(text, values, rest, MAX_USES)
}

fn split_up_to(text: &[u8], values: &[Value], rest: Option<&Mark>, uses: usize) -> Option<Value> {
    let uses_left = uses.checked_sub(1)?;
    let found = values.iter().filter_map(|value| Some((find(text, &value.bytes())?, value)));
    let (start, value) = found.min_by_key(|(start, value)| (*start, usize::MAX - value.bytes().len()))?;
    let plain = |text: &[u8]| match rest {
        Some(mark) => Value::text(text).marked(mark.clone()),
        None => Value::text(text),
    };
    let join = |first, separator, second| {
        Value::encoded(Codec::Delimited { separator }, Value::list([first, second]), None)
    };

    let mut tree = value.clone().marked(Mark::Fresh);
    if let [separator, after @ ..] = &text[start + value.bytes().len()..] {
        let after = split_up_to(after, values, rest, uses_left).unwrap_or_else(|| plain(after));
        tree = join(tree, *separator, after);
    }
    if let [before @ .., separator] = &text[..start] {
        tree = join(plain(before), *separator, tree);
    }
    Some(tree)
}

/// Returns a fresh node to replace `node`, which has the same bytes as `value`. Fresh numbers and fresh texts are
/// generated differently, so the result holds the type of `value`, but text is still sent as text.
pub fn in_place_of(node: &Value, value: &Value) -> Value {
    match (node.bare(), value) {
        (own, _) if own == value => node.clone().marked(Mark::Fresh),
        (Value::Text(_), Value::Integer(_)) => {
            let list = Value::list([value.clone().marked(Mark::Fresh)]);
            Value::encoded(Codec::Delimited { separator: b',' }, list, None)
        }
        _ => value.clone().marked(Mark::Fresh),
    }
}

/// Replaces a fixed segment in a step's operation with `{id}`. If the segment contains one of the values, only that
/// part is replaced.
pub fn name_variable(step: &mut Step, segment: usize, values: &[Text]) {
    let mut parts: Vec<String> = step.operation.split('/').map(String::from).collect();
    let Some(part) = parts.get_mut(segment + 1).filter(|part| !part.contains('{')) else { return };
    let found = values.iter().find_map(|value| Some((find(part.as_bytes(), value)?, value.len())));
    *part = match found.and_then(|(start, length)| part.get(..start).zip(part.get(start + length..))) {
        Some((before, after)) => format!("{before}{{id}}{after}"),
        None => "{id}".into(),
    };
    step.operation = parts.join("/").into();
}
