//! Converts between value trees and Rhai's values.

use rhai::{Array, Blob, Dynamic, Map};
use spanfuzz_ir::{MAX_DEPTH, Value};

/// Returns a string if the bytes are UTF-8 and a blob otherwise, so that a script always sees exactly what is sent.
pub fn from_bytes(bytes: &[u8]) -> Dynamic {
    str::from_utf8(bytes).map_or_else(|_| Dynamic::from_blob(bytes.into()), Into::into)
}

pub fn to_bytes(value: &Dynamic) -> Vec<u8> {
    to_value(value).unwrap_or_default().bytes().into_owned()
}

pub fn from_value(value: &Value) -> Dynamic {
    match value.bare() {
        Value::Null => Dynamic::UNIT,
        &Value::Bool(truth) => truth.into(),
        &Value::Integer(integer) => integer.into(),
        // A whole number too long for a float, such as an ID, is kept as its digits.
        Value::Number(spelling) if spelling.contains(&b'.') => {
            spelling.to_string().parse::<f64>().map_or(Dynamic::UNIT, Dynamic::from_float)
        }
        Value::List(items) => items.iter().map(from_value).collect::<Array>().into(),
        Value::Map(entries) => entries
            .iter()
            .map(|(key, value)| (key.to_string().into(), from_value(value)))
            .collect::<Map>()
            .into(),
        text => from_bytes(&text.bytes()),
    }
}

/// Returns `None` if the value is nested too deeply.
pub fn to_value(value: &Dynamic) -> Option<Value> {
    convert(value, MAX_DEPTH / 2)
}

fn convert(value: &Dynamic, levels: usize) -> Option<Value> {
    let levels = levels.checked_sub(1)?;
    Some(if value.is_unit() {
        Value::Null
    } else if let Some(blob) = value.read_lock::<Blob>() {
        Value::Bytes(blob.as_slice().into())
    } else if let Some(items) = value.read_lock::<Array>() {
        Value::list(items.iter().map(|item| convert(item, levels)).collect::<Option<Vec<_>>>()?)
    } else if let Some(map) = value.read_lock::<Map>() {
        let entries = map.iter().map(|(key, value)| Some((key.as_str(), convert(value, levels)?)));
        Value::map(entries.collect::<Option<Vec<_>>>()?)
    } else if value.is_string() || value.is_char() {
        Value::text(value.to_string())
    } else {
        Value::scalar(value.to_string().as_bytes())
    })
}
