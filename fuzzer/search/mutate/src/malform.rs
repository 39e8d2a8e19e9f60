//! Breaks the head of an HTTP request, which then goes out raw.

use std::sync::Arc;

use spanfuzz_ir::{Mark, ProtocolId, Sequence, StepFlag, Value};

use crate::Level;
use crate::mutator::MutationContext;

/// What no method, path or header may hold, or not bare.
const BAD: [&[u8]; 12] =
    [b" ", b"\t", b"\0", b"\x7f", b"\xff", b"%", b"%zz", b"%00", b"#", b"\\", b":", b"\"<>"];

/// A method only gains a flaw, so that a read never turns into a write.
pub fn malform(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    let Some(step) = sequence.steps.last_mut().filter(|step| step.protocol == ProtocolId::Http) else {
        return false;
    };
    let Value::Map(parts) = &mut step.request else { return false };
    if context.level == Level::Tree || parts.iter().any(|(name, _)| name == StepFlag::Malformed.key()) {
        return false;
    }
    let (parts, bad) = (Arc::make_mut(parts), context.pick(&BAD));
    let name = context.pick(&["method", "path", "query", "headers"]);
    let Some((_, part)) = parts.iter_mut().find(|part| part.0 == *name) else { return false };
    let mut flawed = |text: &[u8], from: usize| {
        let (before, after) = text.split_at(context.rng.usize(from.min(text.len())..=text.len()));
        [before, bad, after].concat()
    };
    match part {
        Value::Map(headers) => {
            let (name, value) = (flawed(b"X-Odd", 0), flawed(b"value", 0));
            let header = context.pick(&[(&name[..], &b"value"[..]), (b"X-Odd", &value)]);
            Arc::make_mut(headers).push((header.0.into(), Value::text(header.1)));
        }
        _ if name == "method" => *part = Value::text(flawed(&part.bytes(), 0)).marked(Mark::Pinned),
        // Flat text could not take an object's live ID, and would name the recorded one.
        _ if crate::site::has_live_marks(part) => return false,
        _ => *part = Value::text(flawed(&part.bytes(), 1)).marked(Mark::Pinned),
    }
    parts.push((StepFlag::Malformed.key().into(), Value::Null.marked(Mark::Pinned)));
    true
}
