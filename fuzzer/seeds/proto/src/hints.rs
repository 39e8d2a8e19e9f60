//! Adds hints to the nodes of a body, which tell the mutators what the schema allows.

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor, MethodDescriptor};
use spanfuzz_ir::{Codec, Hint, Text, Value};
use spanfuzz_protobuf::message::{BASE64, WellKnown};

use crate::sample::{FieldChoice, Fill, Sampler};

/// Hints are stored with every step, so they are limited: in the number of absent fields that are suggested, in the
/// number of values in each suggestion, and in how deeply suggestions nest.
const MAX_SUGGESTIONS: usize = 64;
const SUGGESTION_FIELDS: usize = 16;
const SUGGESTION_LEVELS: usize = 2;

/// Only the first items of a long list get hints.
const HINTED_ITEMS: usize = 8;

pub fn hinted_body(body: Value, method: &MethodDescriptor) -> Value {
    let (mut hinter, input) = (Hinter { budget: MAX_SUGGESTIONS }, method.input());
    match &body {
        Value::List(items) if method.is_client_streaming() => {
            let items = hinter.items(items, |hinter, item| hinter.message(item, &input, 0));
            let another = sample(|sampler| sampler.message(&input));
            items.hinted(Hint { absent: vec![(Text::default(), another)], ..Hint::default() })
        }
        _ => hinter.message(&body, &input, 0),
    }
}

struct Hinter {
    budget: usize,
}

/// In these methods, `level` is the number of suggestions that enclose the value.
impl Hinter {
    fn message(&mut self, value: &Value, message: &MessageDescriptor, level: usize) -> Value {
        if let Some(known) = WellKnown::of(message) {
            return well_known_type(value, known, message);
        }
        let Value::Map(entries) = value else { return value.clone() };
        let is_absent =
            |field: &FieldDescriptor| level < SUGGESTION_LEVELS && value.field(field.name()).is_none();
        // The root's own fields matter most, so they get a larger budget.
        let absent: Vec<FieldDescriptor> = message.fields().filter(is_absent).collect();
        let granted =
            if self.budget == MAX_SUGGESTIONS { 4 * MAX_SUGGESTIONS } else { self.budget }.min(absent.len());
        self.budget = self.budget.saturating_sub(granted + 1);

        let present = entries.iter().map(|(key, value)| {
            let field = key.as_str().and_then(|name| message.get_field_by_name(name));
            (key.clone(), field.map_or_else(|| value.clone(), |field| self.field(value, &field, level)))
        });
        let present = Value::map(present.collect::<Vec<_>>());
        let suggestions = absent[..granted].iter().map(|field| {
            (field.name().into(), self.field(&sample(|sampler| sampler.field(field)), field, level + 1))
        });
        present.hinted(Hint { absent: suggestions.collect(), ..Hint::default() })
    }

    fn field(&mut self, value: &Value, field: &FieldDescriptor, level: usize) -> Value {
        match (value, field.kind()) {
            (Value::Map(entries), Kind::Message(entry)) if field.is_map() => {
                let Some(of_values) = entry.get_field(2) else { return value.clone() };
                let hinted =
                    entries.iter().map(|(key, value)| (key.clone(), self.item(value, &of_values, level)));
                Value::map(hinted.collect::<Vec<_>>())
            }
            (Value::List(items), _) if field.is_list() => {
                let list = self.items(items, |hinter, item| hinter.item(item, field, level));
                // This suggestion lets a list grow again after a mutation has emptied it.
                let another = (level == 0).then(|| (Text::default(), sample(|sampler| sampler.item(field))));
                list.hinted(Hint { absent: another.into_iter().collect(), ..Hint::default() })
            }
            _ => self.item(value, field, level),
        }
    }

    fn items(&mut self, items: &[Value], mut hint: impl FnMut(&mut Self, &Value) -> Value) -> Value {
        let (first, rest) = items.split_at(items.len().min(HINTED_ITEMS));
        Value::list(first.iter().map(|item| hint(self, item)).chain(rest.iter().cloned()))
    }

    fn item(&mut self, value: &Value, field: &FieldDescriptor, level: usize) -> Value {
        match field.kind() {
            Kind::Message(message) => self.message(value, &message, level),
            kind => scalar(value, &kind),
        }
    }
}

fn scalar(value: &Value, kind: &Kind) -> Value {
    let within = |least: i64, greatest: i64| {
        value.clone().hinted(Hint { least: Some(least), greatest: Some(greatest), ..Hint::default() })
    };
    match (kind, value) {
        (Kind::Int32 | Kind::Sint32 | Kind::Sfixed32, _) => within(i32::MIN.into(), i32::MAX.into()),
        (Kind::Uint32 | Kind::Fixed32, _) => within(0, u32::MAX.into()),
        (Kind::Int64 | Kind::Sint64 | Kind::Sfixed64, _) => within(i64::MIN, i64::MAX),
        (Kind::Uint64 | Kind::Fixed64, _) => within(0, i64::MAX),
        (Kind::Double | Kind::Float, _) => one_of(value, ["NaN", "Infinity", "-Infinity"].map(Value::text)),
        (Kind::Enum(members), _) => one_of(value, members.values().map(|member| Value::text(member.name()))),
        // Decode the value, so that mutators change the content and not its base64.
        (Kind::Bytes, Value::Encoded(encoded)) if matches!(encoded.codec, Codec::Base64 { .. }) => {
            value.clone()
        }
        (Kind::Bytes, Value::Text(_) | Value::Encoded(_)) => {
            BASE64.infer(&value.bytes()).unwrap_or(value.clone())
        }
        _ => value.clone(),
    }
}

fn well_known_type(value: &Value, known: WellKnown, message: &MessageDescriptor) -> Value {
    match known {
        WellKnown::Wrapper => {
            message.fields().next().map_or(value.clone(), |inner| scalar(value, &inner.kind()))
        }
        // Written as plain fields, these can take values that their JSON forms cannot express.
        WellKnown::Timestamp | WellKnown::Duration => {
            one_of(value, [Value::map([("seconds", Value::Integer(1)), ("nanos", Value::Integer(1))])])
        }
        WellKnown::Any => {
            let is_own = |other: &MessageDescriptor| {
                other.parent_message().is_none() && other.package_name() != "google.protobuf"
            };
            let packed = message.parent_pool().all_messages().filter(is_own).take(HINTED_ITEMS);
            one_of(value, packed.map(|other| pack(&other)))
        }
        _ => value.clone(),
    }
}

fn pack(message: &MessageDescriptor) -> Value {
    let url = Value::text(format!("type.googleapis.com/{}", message.full_name()));
    let fields = sample(|sampler| sampler.message(message));
    Value::map([(Text::from("@type"), url)].into_iter().chain(fields.entries().iter().cloned()))
}

fn sample(make: impl FnOnce(&mut Sampler) -> Value) -> Value {
    make(&mut Sampler {
        fill: Fill::Full,
        arm: 0,
        levels: 1,
        budget: SUGGESTION_FIELDS,
        choose: &mut |_| FieldChoice::Any,
    })
}

fn one_of(value: &Value, choices: impl IntoIterator<Item = Value>) -> Value {
    value.clone().hinted(Hint { choices: choices.into_iter().collect(), ..Hint::default() })
}
