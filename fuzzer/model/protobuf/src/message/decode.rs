//! Decodes messages to trees. Nothing is lost: bytes that cannot be parsed become base64, which encodes back to the
//! same bytes.

use std::collections::BTreeMap;

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use spanfuzz_ir::protobuf::{self as wire, Field, WireType};
use spanfuzz_ir::{Codec, Text, Value};

use super::well_known::{WellKnown, packed_type};
use super::{from_base64, to_base64, wire_type};

/// Each message needs up to two levels of JSON, and the JSON parser reads 64.
const MAX_NESTING: usize = 30;

pub fn decode(bytes: &[u8], message: &MessageDescriptor) -> Value {
    nested(bytes, message, 0)
}

fn nested(bytes: &[u8], message: &MessageDescriptor, depth: usize) -> Value {
    if depth >= MAX_NESTING {
        return to_base64(bytes);
    }
    let Some(fields) = wire::fields(bytes) else { return to_base64(bytes) };
    let mut known = BTreeMap::new();
    let mut unknown = Vec::new();
    for field in fields {
        if let Some(named) = message.get_field(field.number)
            && let Some(values) = values(&field, &named, depth)
        {
            known.entry(field.number).or_insert((named, Vec::new())).1.extend(values);
        } else {
            unknown.extend_from_slice(Codec::Protobuf.decode(field.raw).unwrap_or_default().entries());
        }
    }
    let known = known.into_values().map(|(field, values)| (field.name().into(), combine(&field, values)));
    let fields = Value::map(known.chain(unknown));
    match WellKnown::of(message) {
        Some(WellKnown::Any) => unpack_any(&fields, message, depth),
        known => known.and_then(|known| known.to_json_form(&fields)),
    }
    .unwrap_or(fields)
}

/// Returns the values in one occurrence of a field, or `None` if it has the wrong wire type.
fn values(field: &Field, named: &FieldDescriptor, depth: usize) -> Option<Vec<Value>> {
    let kind = named.kind();
    let expected = if named.is_group() { WireType::StartGroup } else { wire_type(&kind) };
    if field.wire_type == expected {
        return Some(vec![value(field.content, &kind, depth)]);
    }
    let is_packed = named.is_list() && field.wire_type == WireType::LengthDelimited;
    if !is_packed {
        return None;
    }
    let mut rest = field.content;
    let mut values = Vec::new();
    while !rest.is_empty() {
        values.push(value(wire::content(expected, &mut rest)?, &kind, depth));
    }
    Some(values)
}

fn value(content: &[u8], kind: &Kind, depth: usize) -> Value {
    let bits = || wire::bits(wire_type(kind), content);
    match kind {
        Kind::Message(message) => nested(content, message, depth + 1),
        Kind::String => Value::text(content),
        Kind::Bytes => to_base64(content),
        Kind::Bool => Value::Bool(bits() != 0),
        Kind::Int32 | Kind::Sfixed32 => Value::Integer((bits() as i32).into()),
        Kind::Uint32 | Kind::Fixed32 => Value::Integer((bits() as u32).into()),
        Kind::Int64 | Kind::Sfixed64 => Value::Integer(bits() as i64),
        Kind::Uint64 | Kind::Fixed64 => {
            i64::try_from(bits()).map_or_else(|_| Value::Number(bits().to_string().into()), Value::Integer)
        }
        Kind::Sint32 | Kind::Sint64 => Value::Integer((bits() >> 1) as i64 ^ -((bits() & 1) as i64)),
        Kind::Double => float(f64::from_bits(bits())),
        Kind::Float => float(f32::from_bits(bits() as u32)),
        Kind::Enum(members) => match members.get_value(bits() as i32) {
            Some(member) => Value::text(member.name()),
            None => Value::Integer((bits() as i32).into()),
        },
    }
}

fn float(float: impl std::fmt::Debug) -> Value {
    let text = format!("{float:?}");
    Value::number(text.as_bytes()).unwrap_or_else(|| Value::text(text.replace("inf", "Infinity")))
}

/// Combines all the occurrences of a field into one value.
fn combine(field: &FieldDescriptor, mut values: Vec<Value>) -> Value {
    match field.kind() {
        Kind::Message(entry) if field.is_map() => as_map(&entry, &values).unwrap_or(Value::list(values)),
        _ if field.is_list() => Value::list(values),
        _ => values.pop().unwrap_or_default(),
    }
}

fn as_map(entry: &MessageDescriptor, pairs: &[Value]) -> Option<Value> {
    let part = |pair: &Value, number| {
        let Value::Map(_) = pair else { return None };
        let field = entry.get_field(number)?;
        Some(pair.field(field.name()).cloned().unwrap_or_else(|| value(&[], &field.kind(), 0)))
    };
    let entries = pairs.iter().map(|pair| Some((part(pair, 1)?.to_text(), part(pair, 2)?)));
    Some(Value::map(entries.collect::<Option<Vec<_>>>()?))
}

fn unpack_any(fields: &Value, any: &MessageDescriptor, depth: usize) -> Option<Value> {
    let url = fields.field("type_url")?;
    let content = fields.field("value").map(Value::to_text).unwrap_or_default();
    let rest = match packed_type(any, url).map(|to| (nested(&from_base64(&content), &to, depth + 1), to)) {
        Some((value, packed)) if WellKnown::of(&packed).is_some() => vec![("value".into(), value)],
        Some((Value::Map(entries), _)) => entries.to_vec(),
        Some(_) => return None,
        None => vec![("value".into(), Value::Text(content))],
    };
    Some(Value::map([(Text::from("@type"), url.clone())].into_iter().chain(rest)))
}
