//! Converts between trees and Protocol Buffers messages that have no schema.
//!
//! A key is a field number. Integers are varints, unless the key ends in `:fixed32` or `:fixed64`.
//! Strings, bytes and nested messages share one wire type, so they are all decoded as text or bytes.

use super::{cut, is_readable};
use crate::Value;
use crate::protobuf::{FIELD_NUMBERS, WireType, encode_key, encode_varint, next_field, write_sized};

pub fn decode(mut bytes: &[u8]) -> Option<Value> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let field = next_field(&mut bytes)?;
        let (width, value) = match field.wire_type {
            WireType::Varint => ("", Value::Integer(field.bits() as i64)),
            WireType::SixtyFourBit => (":fixed64", Value::Integer(field.bits() as i64)),
            WireType::ThirtyTwoBit => (":fixed32", Value::Integer((field.bits() as i32).into())),
            WireType::LengthDelimited if is_readable(field.content) => ("", Value::text(field.content)),
            WireType::LengthDelimited => ("", Value::Bytes(field.content.into())),
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        fields.push((format!("{}{width}", field.number), value));
    }
    Some(Value::map(fields))
}

/// Returns the field number in a map key.
pub fn number(key: &[u8]) -> Option<u32> {
    str::from_utf8(cut(key, b':').0).ok()?.parse().ok().filter(|number| FIELD_NUMBERS.contains(number))
}

pub fn encode(tree: &Value, out: &mut Vec<u8>) {
    let Value::Map(fields) = tree.bare() else { return tree.write(out) };
    for (position, (key, value)) in (1..).zip(fields.iter()) {
        write_field(number(key).unwrap_or(position), cut(key, b':').1, value, out);
    }
}

fn write_field(number: u32, width: Option<&[u8]>, value: &Value, out: &mut Vec<u8>) {
    match (value.bare(), width) {
        (Value::Null, _) => {}
        (Value::List(items), _) => {
            for item in items.iter() {
                write_field(number, width, item, out);
            }
        }
        (&Value::Bool(truth), _) => write_field(number, width, &Value::Integer(truth.into()), out),
        (&Value::Integer(integer), Some(b"fixed64")) => {
            encode_key(number, WireType::SixtyFourBit, out);
            out.extend(integer.to_le_bytes());
        }
        (&Value::Integer(integer), Some(b"fixed32")) => {
            encode_key(number, WireType::ThirtyTwoBit, out);
            out.extend((integer as i32).to_le_bytes());
        }
        (&Value::Integer(integer), _) => {
            encode_key(number, WireType::Varint, out);
            encode_varint(integer as u64, out);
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
            write_sized(number, &content, out);
        }
    }
}
