//! Reports what parsers and validators required of an input, when the tag asks for comparisons.

use std::fmt::{Display, Write};

use crate::frames::{MAX_MESSAGE, Requirement};
use crate::scope;
use crate::tag::Tag;

const MAX_VALUE: usize = 256;

#[unsafe(no_mangle)]
fn spanfuzz_require(kind: u8, value: &dyn Display, expected: &dyn Display) {
    let Some(span) = scope::current_span().filter(|span| span.is_asked_for(Tag::COMPARISONS)) else { return };
    if let (Some(value), Some(expected)) = (written(value, MAX_VALUE), written(expected, MAX_MESSAGE)) {
        span.add_requirement(Requirement { kind, value, expected });
    }
}

/// Formatting a time fails if its layout is invalid.
fn written(item: &dyn Display, limit: usize) -> Option<String> {
    let mut text = String::new();
    write!(text, "{item}").ok()?;
    (text.len() <= limit).then_some(text)
}
