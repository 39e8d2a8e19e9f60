//! Tells the mutators what the schema allows, by marks on a body's nodes.

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor, MethodDescriptor};
use spanfuzz_ir::{Codec, Hint, Text, Value};

use crate::sample::{Fill, Sampler, Tie};
use spanfuzz_protobuf::message::{BASE64, Known};

/// Hints are stored with every step. So it offers this many absent fields in all, of this many values each, and
/// an absent field offers others only this many levels down.
const MAX_OFFERS: usize = 64;
const OFFER_FIELDS: usize = 16;
const OFFER_LEVELS: usize = 2;

/// Of a long list, only the first items have hints.
const HINTED_ITEMS: usize = 8;

pub fn hinted_body(body: Value, method: &MethodDescriptor) -> Value {
    let (mut hinter, input) = (Hinter { room: MAX_OFFERS }, method.input());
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
    room: usize,
}

/// `level` counts the offers that a value stands in.
impl Hinter {
    fn message(&mut self, value: &Value, message: &MessageDescriptor, level: usize) -> Value {
        if let Some(known) = Known::of(message) {
            return known_type(value, known, message);
        }
        let Value::Map(entries) = value else { return value.clone() };
        let is_absent = |field: &FieldDescriptor| level < OFFER_LEVELS && value.field(field.name()).is_none();
        // The root's own fields matter most, however many they are.
        let absent: Vec<FieldDescriptor> = message.fields().filter(is_absent).collect();
        let granted = if self.room == MAX_OFFERS { 4 * MAX_OFFERS } else { self.room }.min(absent.len());
        self.room = self.room.saturating_sub(granted + 1);

        let present = entries.iter().map(|(key, value)| {
            let field = key.as_str().and_then(|name| message.get_field_by_name(name));
            (key.clone(), field.map_or_else(|| value.clone(), |field| self.field(value, &field, level)))
        });
        let present = Value::map(present.collect::<Vec<_>>());
        let offers = absent[..granted].iter().map(|field| {
            (field.name().into(), self.field(&sample(|sampler| sampler.field(field)), field, level + 1))
        });
        present.hinted(Hint { absent: offers.collect(), ..Hint::default() })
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
                // With it, a list that a mutation has emptied can grow again.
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
        // Mutators change the content, not its base64.
        (Kind::Bytes, Value::Encoded(encoded)) if matches!(encoded.codec, Codec::Base64 { .. }) => {
            value.clone()
        }
        (Kind::Bytes, Value::Text(_) | Value::Encoded(_)) => {
            BASE64.infer(&value.bytes()).unwrap_or(value.clone())
        }
        _ => value.clone(),
    }
}

fn known_type(value: &Value, known: Known, message: &MessageDescriptor) -> Value {
    match known {
        Known::Wrapper => message.fields().next().map_or(value.clone(), |inner| scalar(value, &inner.kind())),
        // As plain fields, they can leave the range that their own forms can spell.
        Known::Timestamp | Known::Duration => {
            one_of(value, [Value::map([("seconds", Value::Integer(1)), ("nanos", Value::Integer(1))])])
        }
        Known::Any => {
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
    let fields = fields.children().filter_map(|(key, value)| Some((key?.clone(), value.clone())));
    Value::map([(Text::from("@type"), url)].into_iter().chain(fields))
}

fn sample(make: impl FnOnce(&mut Sampler) -> Value) -> Value {
    make(&mut Sampler { fill: Fill::Full, arm: 0, levels: 1, room: OFFER_FIELDS, tie: &mut |_| Tie::Any })
}

fn one_of(value: &Value, choices: impl IntoIterator<Item = Value>) -> Value {
    value.clone().hinted(Hint { choices: choices.into_iter().collect(), ..Hint::default() })
}
