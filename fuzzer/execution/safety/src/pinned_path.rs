//! Keeps the value of a `--pin` out of the object log, where a path has `{pin:NAME}` in its place.

use std::borrow::Cow;

use spanfuzz_api::{OperationInfo, Segment};
use spanfuzz_ir::name::squashed;
use spanfuzz_ir::{Codec, Value};

use crate::object::TrackedObject;
use crate::pin::Pin;

/// A path has its braces escaped, so no segment of its own starts like this.
const MARKER: &str = "{pin:";

pub(crate) fn masked<'a>(object: &'a TrackedObject, pins: &[Pin]) -> Cow<'a, TrackedObject> {
    let mut masked = Cow::Borrowed(object);
    for pin in pins {
        let Some(value) = segment(pin).filter(|value| object.path.contains(value)) else { continue };
        let mut segments: Vec<String> = masked.path.split('/').map(String::from).collect();
        for (own, template) in
            segments.iter_mut().skip(1).zip(&OperationInfo::parse(&object.operation).segments)
        {
            if *own == value
                && matches!(template, Segment::Variable { text, kind } if pin.matches_segment(text, *kind))
            {
                *own = marker(pin);
            }
        }
        masked.to_mut().path = segments.join("/");
    }
    masked
}

pub(crate) fn restore(object: &mut TrackedObject, pins: &[Pin]) {
    for pin in pins {
        if let Some(value) = segment(pin) {
            object.path = object.path.replace(&marker(pin), &value);
        }
    }
}

impl TrackedObject {
    /// Whether its path has a pin that this command was not given.
    pub fn lacks_pin(&self) -> bool {
        self.path.contains(MARKER)
    }
}

fn marker(pin: &Pin) -> String {
    format!("{MARKER}{}}}", squashed(pin.name.as_bytes()))
}

/// The pin's value as a path has it.
fn segment(pin: &Pin) -> Option<String> {
    let path = Value::encoded(Codec::Path, Value::Text(pin.value()?.clone()), None).to_text().to_string();
    Some(path.trim_start_matches('/').into())
}
