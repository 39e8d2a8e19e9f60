//! Reads JSON files leniently.
//!
//! Documents are parsed by the IR's codec, which tolerates the lone surrogates and raw control characters that
//! exporters write. If that fails, common hand-editing mistakes are repaired and parsing is tried again.

mod repair;
mod stream;

use std::borrow::Cow;

use serde::de::IgnoredAny;
use spanfuzz_ir::{Codec, Value};

pub use self::repair::{is_comment, repair};
pub use self::stream::{each_item, each_record, enter_list, starts_too_deep};
use crate::error::Problem;

/// The nesting limit of the IR's JSON codec.
const MAX_NESTING: usize = 64;

pub fn decode(bytes: &[u8]) -> Option<Value> {
    Codec::Json.decode(bytes).or_else(|| Codec::Json.decode(&repair(bytes)))
}

/// Parses a document that starts on the given line of its file.
pub fn parse(bytes: &[u8], first_line: usize) -> Result<Value, Problem> {
    decode(bytes).ok_or_else(|| match serde_json::from_slice::<IgnoredAny>(bytes) {
        Ok(_) => too_deep().at_line(first_line),
        Err(error) => Problem::new(explain(&error)).at_line(first_line + error.line().saturating_sub(1)),
    })
}

pub fn too_deep() -> Problem {
    Problem::new(format!("the JSON is nested more than {MAX_NESTING} levels deep"))
}

/// Describes a parse error without its position, which is relative to the entry and not to the file.
pub fn explain(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.split(" at line ").next() {
        Some(cause) if !error.is_eof() => format!("the JSON is malformed: {cause}"),
        _ => "the JSON is truncated".into(),
    }
}

/// Lenient accessors. A value that is missing, null or of another type reads as empty.
pub trait Json {
    fn get(&self, key: &str) -> &Value;
    fn items(&self) -> &[Value];
    fn string(&self) -> Cow<'_, str>;
    fn is_null(&self) -> bool;
    fn is_true(&self) -> bool;

    /// Returns the field's value as a string, unless it is empty.
    fn non_empty(&self, key: &str) -> Option<String> {
        let text = self.get(key).string();
        if text.is_empty() { None } else { Some(text.into_owned()) }
    }
}

impl Json for Value {
    fn get(&self, key: &str) -> &Value {
        self.field(key).unwrap_or(&Value::Null)
    }

    fn items(&self) -> &[Value] {
        if let Value::List(items) = self { items } else { &[] }
    }

    fn string(&self) -> Cow<'_, str> {
        match self.bytes() {
            Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
            Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        }
    }

    fn is_null(&self) -> bool {
        *self == Value::Null
    }

    fn is_true(&self) -> bool {
        self.bytes().eq_ignore_ascii_case(b"true")
    }
}
