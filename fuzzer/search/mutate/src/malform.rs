//! Makes the head of an HTTP request invalid. Such a request is sent as raw bytes.

use std::sync::Arc;

use spanfuzz_ir::{Mark, Part, ProtocolId, Sequence, StepFlag, Value};

use crate::Level;
use crate::mutator::MutationContext;
use crate::site::has_live_marks;

/// Bytes that a method, a path or a header may not contain, or only when they are escaped.
const INVALID_BYTES: [&[u8]; 12] =
    [b" ", b"\t", b"\0", b"\x7f", b"\xff", b"%", b"%zz", b"%00", b"#", b"\\", b":", b"\"<>"];

/// Inserts invalid bytes into the last step's head. A method is never replaced, so a read cannot turn into a write.
pub fn malform(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    let Some(step) = sequence.steps.last_mut() else { return false };
    if step.protocol != ProtocolId::Http
        || context.level == Level::Tree
        || StepFlag::Malformed.is_set(&step.request)
    {
        return false;
    }
    let invalid = context.pick(&INVALID_BYTES);
    let part = context.pick(&[Part::Method, Part::Path, Part::Query, Part::Headers]);
    let Some(node) = part.edit(&mut step.request) else { return false };
    let mut corrupt = |text: &[u8], from: usize| {
        let (before, after) = text.split_at(context.rng.usize(from.min(text.len())..=text.len()));
        [before, invalid, after].concat()
    };
    match node {
        Value::Map(headers) => {
            let (name, value) = (corrupt(b"X-Odd", 0), corrupt(b"value", 0));
            let (name, value) = context.pick(&[(&name[..], &b"value"[..]), (b"X-Odd", &value)]);
            Arc::make_mut(headers).push((name.into(), Value::text(value)));
        }
        _ if part == Part::Method => *node = Value::text(corrupt(&node.bytes(), 0)).marked(Mark::Pinned),
        // Plain text cannot receive an object's live ID, so it would address the recorded object.
        _ if has_live_marks(node) => return false,
        _ => *node = Value::text(corrupt(&node.bytes(), 1)).marked(Mark::Pinned),
    }
    StepFlag::Malformed.set(&mut step.request);
    true
}
