//! Encodes trees as messages. The trees come from JSON, so they have no marks and no encoded nodes.

use prost_reflect::{Cardinality, FieldDescriptor, Kind, MessageDescriptor};
use spanfuzz_ir::protobuf::{self as wire, WireType, encode_key, encode_varint, write_sized};
use spanfuzz_ir::{Codec, Text, Value};

use super::well_known::{WellKnown, packed_type};
use super::{Validity, from_base64, wire_type};

/// A field or enum member that is not in the schema gets a number from here upwards, as if it came from a newer schema.
const FIRST_UNKNOWN: u32 = 1000;

#[derive(Default)]
pub struct Encoder {
    /// The worst validity of anything that has been encoded so far.
    pub validity: Validity,
}

impl Encoder {
    pub fn degrade(&mut self, validity: Validity) {
        self.validity = self.validity.max(validity);
    }

    pub fn message(&mut self, tree: &Value, message: &MessageDescriptor) -> Vec<u8> {
        let fields = match WellKnown::of(message) {
            Some(WellKnown::Any) => self.any(tree, message),
            known => known.and_then(|known| known.to_fields(tree)),
        };
        let tree = fields.as_ref().unwrap_or(tree);
        let Value::Map(entries) = tree else { return self.opaque(&from_base64(&tree.to_text())) };
        let mut out = Vec::new();
        for (key, value) in entries.iter() {
            let named =
                |name| message.get_field_by_name(name).or_else(|| message.get_field_by_json_name(name));
            match key.as_str().and_then(named) {
                Some(field) => self.field(value, &field, &mut out),
                None => self.unknown(key, value, &mut out),
            }
        }
        let is_missing = |field: FieldDescriptor| {
            field.cardinality() == Cardinality::Required
                && tree.field(field.name()).is_none_or(|value| *value == Value::Null)
        };
        if message.fields().any(is_missing) {
            self.degrade(Validity::Doubtful);
        }
        out
    }

    /// Uses raw bytes in place of a message.
    pub fn opaque(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.degrade(match wire::fields(bytes) {
            None => Validity::Invalid,
            Some(fields) if fields.is_empty() => Validity::Valid,
            Some(_) => Validity::Doubtful,
        });
        bytes.to_vec()
    }

    fn any(&mut self, tree: &Value, any: &MessageDescriptor) -> Option<Value> {
        let url = tree.field("@type")?;
        let value = tree.field("value").cloned();
        // The library does not parse the content of an `Any`, so the service must handle any defect in it.
        let content = match packed_type(any, url) {
            Some(packed) if WellKnown::of(&packed).is_some() => {
                Value::Bytes(Self::default().message(&value.unwrap_or_default(), &packed).into())
            }
            Some(packed) => {
                let fields = Value::map(tree.entries().iter().filter(|(key, _)| key != "@type").cloned());
                Value::Bytes(Self::default().message(&fields, &packed).into())
            }
            None => value.unwrap_or_default(),
        };
        Some(Value::map([("type_url", url.clone()), ("value", content)]))
    }

    fn unknown(&mut self, key: &Text, value: &Value, out: &mut Vec<u8>) {
        let key = if key.first().is_some_and(u8::is_ascii_digit) {
            // The number may belong to a field of another type.
            self.degrade(Validity::Doubtful);
            key.clone()
        } else {
            unknown_number(key).to_string().into()
        };
        Codec::Protobuf.encode(&Value::map([(key, value.clone())]), out);
    }

    fn field(&mut self, value: &Value, field: &FieldDescriptor, out: &mut Vec<u8>) {
        let kind = field.kind();
        match (value, &kind) {
            (Value::Map(entries), Kind::Message(entry)) if field.is_map() => {
                for (key, value) in entries.iter() {
                    let pair = Value::map([("key", Value::Text(key.clone())), ("value", value.clone())]);
                    write_sized(field.number(), &self.message(&pair, entry), out);
                }
            }
            (Value::List(items), _) if field.is_list() => match packed(items, &kind) {
                Some(content) if field.is_packed() && !items.is_empty() => {
                    write_sized(field.number(), &content, out);
                }
                _ => {
                    for item in items.iter() {
                        self.value(item, field, &kind, out);
                    }
                }
            },
            _ => self.value(value, field, &kind, out),
        }
    }

    fn value(&mut self, value: &Value, field: &FieldDescriptor, kind: &Kind, out: &mut Vec<u8>) {
        let number = field.number();
        if let Some(bits) = bits(value, kind) {
            encode_key(number, wire_type(kind), out);
            return write_bits(bits, wire_type(kind), out);
        }
        let has_json_form =
            |message| WellKnown::of(message).is_some_and(|known| known.to_fields(value).is_some());
        match (value, kind) {
            (Value::Null, Kind::Message(message)) if WellKnown::of(message) != Some(WellKnown::Value) => {}
            (_, Kind::Message(message))
                if matches!(value, Value::Map(_) | Value::Text(_)) || has_json_form(message) =>
            {
                let content = self.message(value, message);
                if field.is_group() {
                    write_group(number, &content, out);
                } else {
                    write_sized(number, &content, out);
                }
            }
            (Value::Null, _) => {}
            // When a singular field is repeated, the parser takes the last value or merges them.
            (Value::List(items), _) => {
                for item in items.iter() {
                    self.value(item, field, kind, out);
                }
            }
            (Value::Text(text), Kind::Bytes) => write_sized(number, &from_base64(text), out),
            (_, Kind::Bytes) => write_sized(number, &value.bytes(), out),
            (Value::Integer(_) | Value::Number(_) | Value::Text(_), Kind::String) => {
                let text = value.bytes();
                if str::from_utf8(&text).is_err() {
                    self.degrade(Validity::Doubtful);
                }
                write_sized(number, &text, out);
            }
            _ => self.mismatched(value, number, kind, out),
        }
    }

    /// Writes a value that its field cannot hold.
    fn mismatched(&mut self, value: &Value, number: u32, kind: &Kind, out: &mut Vec<u8>) {
        self.degrade(Validity::Doubtful);
        match (value, kind) {
            // An integer becomes the length of a message whose content is missing.
            (&Value::Integer(length), Kind::Message(_)) => {
                encode_key(number, WireType::LengthDelimited, out);
                encode_varint(length as u64, out);
                self.degrade(if length == 0 { Validity::Valid } else { Validity::Invalid });
            }
            // The number is too large for any varint.
            (Value::Number(_), _) if float(value).is_some_and(|float| float.abs() >= i64::MAX as f64) => {
                encode_key(number, WireType::Varint, out);
                out.extend([0xff; 10].into_iter().chain([1]));
                self.degrade(Validity::Invalid);
            }
            (Value::Number(_), _) => {
                encode_key(number, WireType::SixtyFourBit, out);
                out.extend(float(value).unwrap_or_default().to_le_bytes());
            }
            (Value::Map(_), _) => {
                let mut content = Vec::new();
                Codec::Protobuf.encode(value, &mut content);
                write_group(number, &content, out);
            }
            _ => Codec::Protobuf.encode(&Value::map([(number.to_string(), value.clone())]), out),
        }
    }
}

/// Returns the bits of a value for a numeric field, or `None` if it does not fit. A value that is too wide for the
/// field is written in full where the wire type allows, and the parser truncates it.
fn bits(value: &Value, kind: &Kind) -> Option<u64> {
    match (kind, value) {
        (Kind::String | Kind::Bytes | Kind::Message(_), _) => None,
        (Kind::Double, _) => Some(float(value)?.to_bits()),
        (Kind::Float, _) => Some((float(value)? as f32).to_bits().into()),
        (Kind::Sint32 | Kind::Sint64, _) => {
            let signed = integer(value)? as i64;
            Some((signed << 1 ^ signed >> 63) as u64)
        }
        (Kind::Enum(members), Value::Text(name)) => {
            let member = name.as_str().and_then(|name| members.get_value_by_name(name));
            let number = member.map(|member| i64::from(member.number()) as u64);
            Some(number.or(integer(value)).unwrap_or(unknown_number(name).into()))
        }
        _ => integer(value),
    }
}

fn integer(value: &Value) -> Option<u64> {
    match value {
        &Value::Integer(integer) => Some(integer as u64),
        &Value::Bool(truth) => Some(truth.into()),
        Value::Number(text) | Value::Text(text) => match text.as_str()? {
            "true" => Some(1),
            "false" => Some(0),
            text => text.parse().ok().or_else(|| text.parse::<i64>().ok().map(|signed| signed as u64)),
        },
        _ => None,
    }
}

fn float(value: &Value) -> Option<f64> {
    match value {
        &Value::Integer(integer) => Some(integer as f64),
        Value::Number(text) | Value::Text(text) => text.as_str()?.parse().ok(),
        _ => None,
    }
}

fn packed(items: &[Value], kind: &Kind) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    for item in items {
        write_bits(bits(item, kind)?, wire_type(kind), &mut content);
    }
    Some(content)
}

fn write_bits(bits: u64, wire_type: WireType, out: &mut Vec<u8>) {
    match wire_type {
        WireType::SixtyFourBit => out.extend(bits.to_le_bytes()),
        WireType::ThirtyTwoBit => out.extend((bits as u32).to_le_bytes()),
        _ => encode_varint(bits, out),
    }
}

fn write_group(number: u32, content: &[u8], out: &mut Vec<u8>) {
    encode_key(number, WireType::StartGroup, out);
    out.extend_from_slice(content);
    encode_key(number, WireType::EndGroup, out);
}

fn unknown_number(name: &[u8]) -> u32 {
    name.iter().fold(0, |sum, &byte| (sum * 31 + u32::from(byte)) % 1000) + FIRST_UNKNOWN
}
