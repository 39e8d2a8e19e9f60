//! The well-known types, which have special forms in JSON.

use prost_reflect::MessageDescriptor;
use prost_reflect::prost_types::{Duration, Timestamp};
use spanfuzz_ir::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub enum WellKnown {
    Any,
    Duration,
    FieldMask,
    ListValue,
    Struct,
    Timestamp,
    Value,
    /// `StringValue` and the other wrappers of a scalar.
    #[strum(disabled)]
    Wrapper,
}

impl WellKnown {
    pub fn of(message: &MessageDescriptor) -> Option<Self> {
        let name = message.full_name().strip_prefix("google.protobuf.")?;
        match name.parse() {
            Ok(known) => Some(known),
            Err(_) => (name.ends_with("Value") && message.fields().len() == 1).then_some(Self::Wrapper),
        }
    }

    /// Converts a value from the type's JSON form to its fields.
    pub(super) fn to_fields(self, value: &Value) -> Option<Value> {
        let only = |name: &str| Value::map([(name, value.clone())]);
        let span = |seconds: i64, nanos: i32| {
            Value::map([("seconds", Value::Integer(seconds)), ("nanos", Value::Integer(nanos.into()))])
        };
        Some(match (self, value) {
            (Self::Value, Value::Null) => Value::map([("null_value", Value::Integer(0))]),
            (Self::Value, Value::Bool(_)) => only("bool_value"),
            (Self::Value, Value::Integer(_) | Value::Number(_)) => only("number_value"),
            (Self::Value, Value::List(_)) => only("list_value"),
            (Self::Value, Value::Map(_)) => only("struct_value"),
            (Self::Value, _) => only("string_value"),
            (Self::Struct, Value::Map(_)) => only("fields"),
            (Self::ListValue, Value::List(_)) => only("values"),
            (_, Value::Map(_)) => return None,
            (Self::Wrapper, _) => only("value"),
            (Self::Timestamp | Self::Duration, Value::Integer(_)) => only("seconds"),
            (Self::Timestamp, Value::Text(text)) => {
                // The parser slices by byte offset, and would panic on other text.
                let time: Timestamp = text.as_str().filter(|text| text.is_ascii())?.parse().ok()?;
                span(time.seconds, time.nanos)
            }
            (Self::Duration, Value::Text(text)) => {
                let duration: Duration = text.as_str().filter(|text| text.is_ascii())?.parse().ok()?;
                span(duration.seconds, duration.nanos)
            }
            (Self::FieldMask, Value::List(_)) => only("paths"),
            (Self::FieldMask, Value::Text(text)) => {
                let paths = text.split(|&byte| byte == b',').filter(|path| !path.is_empty());
                Value::map([("paths", Value::list(paths.map(Value::text)))])
            }
            _ => return None,
        })
    }

    /// Converts fields to the type's JSON form. Returns `None` if that form cannot represent them.
    pub(super) fn to_json_form(self, fields: &Value) -> Option<Value> {
        let integer = |name| match fields.field(name) {
            Some(&Value::Integer(integer)) => integer,
            _ => 0,
        };
        let (seconds, nanos) = (integer("seconds"), integer("nanos") as i32);
        let first = fields.children().next();
        match self {
            Self::Any => None,
            Self::Value if first?.0? == "null_value" => Some(Value::Null),
            Self::Value | Self::Wrapper => Some(first?.1.clone()),
            Self::Struct => Some(fields.field("fields").unwrap_or(fields).clone()),
            Self::ListValue => Some(fields.field("values").cloned().unwrap_or(Value::list([]))),
            Self::FieldMask => {
                let paths: Vec<_> = first?.1.children().map(|(_, path)| path.bytes()).collect();
                Some(Value::text(paths.join(&b',')))
            }
            Self::Timestamp => {
                let is_valid = YEARS_1_TO_9999.contains(&seconds) && (0..BILLION).contains(&nanos);
                is_valid.then(|| Value::text(Timestamp { seconds, nanos }.to_string()))
            }
            Self::Duration => {
                let is_valid = (0..YEARS_1_TO_9999.end).contains(&seconds) && (0..BILLION).contains(&nanos);
                is_valid.then(|| Value::text(Duration { seconds, nanos }.to_string()))
            }
        }
    }
}

const BILLION: i32 = 1_000_000_000;
const YEARS_1_TO_9999: std::ops::Range<i64> = -62_135_596_800..253_402_300_800;

/// Returns the type that an `Any` names, if it is in the schema.
pub(super) fn packed_type(any: &MessageDescriptor, url: &Value) -> Option<MessageDescriptor> {
    any.parent_pool().get_message_by_name(url.to_text().as_str()?.rsplit('/').next()?)
}
