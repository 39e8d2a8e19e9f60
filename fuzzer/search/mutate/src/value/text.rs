//! Mutators of text and bytes.

use std::ops::Range;

use spanfuzz_ir::Value;

use super::number;
use crate::Site;
use crate::mutator::MutationContext;

/// Text does not grow past this many bytes.
pub const MAX_LENGTH: usize = 70_000;

/// Text that is special to some layer of most services. None of it names a host or does harm if it is interpreted.
const SPECIAL: &[&[u8]] = &[
    b"",
    b" ",
    b"0",
    b"-1",
    b"1.5",
    b"true",
    b"null",
    b"NaN",
    b"\0",
    b"\n",
    b"'",
    b"\"",
    b"\\",
    b"%",
    b"%s%n",
    b"*",
    b".*",
    b"(",
    b"[",
    b"{{",
    b"${x}",
    b"<a>",
    b",",
    b"=",
    b":",
    b"/",
    b"..",
    b"\xff\xfe",
    "é".as_bytes(),
    "İß".as_bytes(),
    "\u{1f600}".as_bytes(),
    b"99999999999999999999",
];

/// Applies an edit to the bytes of a text node, and returns whether they changed.
pub fn change(node: &mut Value, edit: impl FnOnce(&mut Vec<u8>)) -> bool {
    let (Value::Text(text) | Value::Bytes(text)) = node else { return false };
    let mut bytes = text.to_vec();
    edit(&mut bytes);
    bytes.truncate(MAX_LENGTH.max(text.len()));
    std::mem::replace(text, bytes.into()) != *text
}

/// Replaces the text with special text, or inserts special text at either end or inside.
pub fn boundary(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    change(node, |bytes| {
        let (end, inside) = (bytes.len(), context.rng.usize(..=bytes.len()));
        let special = if context.one_in(6) { b"" } else { context.pick(SPECIAL) };
        let range = context.pick(&[0..end, 0..end, 0..end, 0..0, end..end, inside..inside]);
        bytes.splice(range, special.iter().copied());
    })
}

/// Changes one run of digits, letters or punctuation, so that a date, a code or a list keeps its shape.
pub fn token(node: &mut Value, site: &Site, context: &mut MutationContext) -> bool {
    change(node, |bytes| {
        let Some(range) = draw_token(bytes, context) else { return };
        let old = &bytes[range.clone()];
        let new = match str::from_utf8(old).map(str::parse) {
            Ok(Ok(integer)) if old[0].is_ascii_digit() && !context.one_in(8) => {
                let mut value = Value::Integer(integer);
                let mutate = context.pick(&[number::small, number::step, number::step, number::boundary]);
                mutate(&mut value, site, context);
                let width = if context.one_in(4) { 0 } else { old.len() };
                let digits = value.bytes();
                [&b"0".repeat(width.saturating_sub(digits.len()))[..], &digits].concat()
            }
            _ => match context.rng.u8(..7) {
                0 => Vec::new(),
                1 => old.repeat(2),
                2 if old[0].is_ascii_lowercase() => old.to_ascii_uppercase(),
                2 => old.to_ascii_lowercase(),
                3 => context.pick(SPECIAL).to_vec(),
                6 => return swap(bytes, range, context),
                _ => {
                    let drawn = context.knowledge.pool.draw(context.rng);
                    let other = drawn.map(|(_, value)| value.to_text()).unwrap_or_default();
                    other[draw_token(&other, context).unwrap_or_default()].to_vec()
                }
            },
        };
        bytes.splice(range, new);
    })
}

fn swap(bytes: &mut Vec<u8>, first: Range<usize>, context: &mut MutationContext) {
    if let Some(second) = draw_token(&bytes[first.end..], context) {
        let second = first.end + second.start..first.end + second.end;
        let pieces =
            [0..first.start, second.clone(), first.end..second.start, first, second.end..bytes.len()];
        *bytes = pieces.map(|piece| &bytes[piece]).concat();
    }
}

fn draw_token(bytes: &[u8], context: &mut MutationContext) -> Option<Range<usize>> {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic() || !byte.is_ascii());
    let at = context.rng.choice(0..bytes.len())?;
    let alike = |byte: &&u8| class(byte) == class(&bytes[at]);
    let start = at - bytes[..at].iter().rev().take_while(alike).count();
    Some(start..at + bytes[at..].iter().take_while(alike).count())
}

/// Inserts, removes or changes one byte, or truncates the text.
pub fn bytes(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    change(node, |bytes| {
        let at = context.rng.usize(..=bytes.len());
        let byte = if context.one_in(8) { context.rng.u8(..) } else { context.rng.u8(b' '..=b'~') };
        match (context.rng.u8(..6), bytes.get_mut(at)) {
            (0, Some(_)) => bytes.truncate(at),
            (1, Some(_)) => drop(bytes.remove(at)),
            (2, Some(old)) => *old = old.wrapping_add_signed(context.pick(&[-1, 1])),
            (3 | 4, Some(old)) => *old = byte,
            _ => bytes.insert(at, byte),
        }
    })
}

/// Resizes the text to within one byte of a common length limit.
pub fn stretch(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    change(node, |bytes| {
        let limit =
            if context.one_in(16) { 65_536 } else { context.pick(&[16, 32, 64, 100, 128, 256, 1000, 4096]) };
        bytes.resize(limit + context.rng.usize(..3) - 1, bytes.last().copied().unwrap_or(b'a'));
    })
}
