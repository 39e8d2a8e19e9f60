//! Lists and maps whose items are separated by a delimiter, including cookies.
//!
//! These formats have no escapes. A value that contains a delimiter is written as it is, so it reads back as two
//! values.

use super::cut;
use crate::Value;

pub fn decode_list(bytes: &[u8], separator: u8) -> Value {
    Value::list(bytes.split(|&byte| byte == separator).map(Value::scalar))
}

pub fn decode_map(bytes: &[u8], separator: u8, assign: u8) -> Value {
    Value::map(bytes.split(|&byte| byte == separator).map(|piece| pair(piece, assign)))
}

pub fn decode_cookies(bytes: &[u8]) -> Value {
    let pieces = bytes.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
    Value::map(pieces.filter(|piece| !piece.is_empty()).map(|piece| pair(piece, b'=')))
}

/// A key without `assign` has the value null.
fn pair(piece: &[u8], assign: u8) -> (&[u8], Value) {
    let (key, value) = cut(piece, assign);
    (key, value.map_or(Value::Null, Value::scalar))
}

pub fn encode(tree: &Value, separator: &[u8], assign: u8, out: &mut Vec<u8>) {
    let container @ (Value::List(_) | Value::Map(_)) = tree.bare() else { return tree.write(out) };
    for (index, (key, value)) in container.children().enumerate() {
        if index > 0 {
            out.extend_from_slice(separator);
        }
        if let Some(key) = key {
            out.extend_from_slice(key);
            if *value.bare() != Value::Null {
                out.push(assign);
            }
        }
        value.write(out);
    }
}
