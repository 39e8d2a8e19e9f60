//! Protocol Buffers with no schema.
//!
//! A key is a field number. Integers are varints, unless the key ends in `:fixed32` or `:fixed64`.
//! Strings, bytes and inner messages all have one wire type, so they are read as text or bytes.

use super::{cut, is_readable};
use crate::Value;

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const SIZED: u64 = 2;
const FIXED32: u64 = 5;

const LAST_FIELD: u64 = (1 << 29) - 1;

pub fn decode(mut bytes: &[u8]) -> Option<Value> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let tag = read_varint(&mut bytes)?;
        let number = Some(tag >> 3).filter(|number| (1..=LAST_FIELD).contains(number))?;
        let (width, value) = match tag & 7 {
            VARINT => ("", Value::Integer(read_varint(&mut bytes)? as i64)),
            FIXED64 => (":fixed64", Value::Integer(i64::from_le_bytes(read_fixed(&mut bytes)?))),
            FIXED32 => (":fixed32", Value::Integer(i32::from_le_bytes(read_fixed(&mut bytes)?).into())),
            SIZED => {
                let length = usize::try_from(read_varint(&mut bytes)?).ok()?;
                let content = bytes.split_off(..length)?;
                ("", if is_readable(content) { Value::text(content) } else { Value::Bytes(content.into()) })
            }
            _ => return None,
        };
        fields.push((format!("{number}{width}"), value));
    }
    Some(Value::map(fields))
}

fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..length)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

fn read_fixed<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// The field number in a key.
pub fn number(key: &[u8]) -> Option<u64> {
    str::from_utf8(cut(key, b':').0).ok()?.parse().ok().filter(|number| (1..=LAST_FIELD).contains(number))
}

pub fn encode(tree: &Value, out: &mut Vec<u8>) {
    let Value::Map(fields) = tree.bare() else { return tree.write(out) };
    for (position, (key, value)) in (1..).zip(fields.iter()) {
        write_field(number(key).unwrap_or(position), cut(key, b':').1, value, out);
    }
}

fn write_field(number: u64, width: Option<&[u8]>, value: &Value, out: &mut Vec<u8>) {
    let tag = |wire_type: u64, out: &mut Vec<u8>| write_varint(number << 3 | wire_type, out);
    match (value.bare(), width) {
        (Value::Null, _) => {}
        (Value::List(items), _) => items.iter().for_each(|item| write_field(number, width, item, out)),
        (&Value::Bool(truth), _) => write_field(number, width, &Value::Integer(truth.into()), out),
        (&Value::Integer(integer), Some(b"fixed64")) => {
            tag(FIXED64, out);
            out.extend(integer.to_le_bytes());
        }
        (&Value::Integer(integer), Some(b"fixed32")) => {
            tag(FIXED32, out);
            out.extend((integer as i32).to_le_bytes());
        }
        (&Value::Integer(integer), _) => {
            tag(VARINT, out);
            write_varint(integer as u64, out);
        }
        (Value::Number(spelling), _) => {
            let float: f64 = spelling.as_str().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN);
            let bits = match width {
                Some(b"fixed64") => float.to_bits(),
                Some(b"fixed32") => (float as f32).to_bits().into(),
                _ => float as u64,
            };
            write_field(number, width, &Value::Integer(bits as i64), out);
        }
        (message_or_text, _) => {
            let mut content = Vec::new();
            encode(message_or_text, &mut content);
            tag(SIZED, out);
            write_varint(content.len() as u64, out);
            out.append(&mut content);
        }
    }
}

fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
