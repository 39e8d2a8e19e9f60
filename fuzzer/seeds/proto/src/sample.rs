//! Generates values that a service is likely to accept, based on a field's type and name.

use prost_reflect::{Cardinality, FieldDescriptor, Kind, MessageDescriptor, OneofDescriptor};
use spanfuzz_ir::name::words;
use spanfuzz_ir::time::{DAY_MS, HOUR_MS};
use spanfuzz_ir::{Mark, Value, guess};
use spanfuzz_protobuf::message::{BASE64, WellKnown};

/// Fields in a service-specific syntax, where any guess would be rejected. Only mutations add them.
const OPAQUE: [&str; 7] =
    ["cursor", "filter", "order_by", "orderBy", "page_token", "pageToken", "resume_token"];

/// Suffixes of the enum members that mean "not set".
const UNSET_SUFFIXES: [&str; 5] = ["UNSPECIFIED", "UNKNOWN", "UNDEFINED", "INVALID", "UNSET"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// Only the fields that identify an object, and required fields.
    Minimal,
    Full,
}

/// How a field must be filled, given the other calls in the sequence.
pub enum FieldChoice {
    Any,
    Absent,
    Value(Value),
}

pub struct Sampler<'a> {
    pub fill: Fill,
    /// Which arm of each `oneof` is filled, modulo its number of arms.
    pub arm: usize,
    /// How many more levels of messages may be filled.
    pub levels: usize,
    /// How many more fields may be filled.
    pub budget: usize,
    pub choose: &'a mut dyn FnMut(&FieldDescriptor) -> FieldChoice,
}

impl Sampler<'_> {
    pub fn message(&mut self, message: &MessageDescriptor) -> Value {
        if let Some(known) = WellKnown::of(message) {
            return self.known(known, message);
        }
        let arm = self.arm;
        let is_chosen = |field: &FieldDescriptor| {
            let chosen = |oneof: OneofDescriptor| oneof.fields().nth(arm % oneof.fields().len().max(1));
            field.containing_oneof().is_none_or(|oneof| chosen(oneof).as_ref() == Some(field))
        };
        let fields = message.fields().filter(is_chosen);
        Value::map(fields.filter_map(|field| Some((field.name().to_owned(), self.entry(&field)?))))
    }

    fn entry(&mut self, field: &FieldDescriptor) -> Option<Value> {
        let (kind, is_required) = (field.kind(), field.cardinality() == Cardinality::Required);
        let inner = kind.as_message().filter(|message| WellKnown::of(message).is_none());
        if inner.is_some() && self.levels == 0 {
            return None;
        }
        self.budget = self.budget.checked_sub(1)?;
        match (self.choose)(field) {
            FieldChoice::Value(value) => {
                return Some(if field.is_list() { Value::list([value]) } else { value });
            }
            FieldChoice::Absent if !is_required => return None,
            _ => {}
        }
        if is_required || (self.fill == Fill::Full && !OPAQUE.contains(&field.name())) {
            return Some(self.field(field));
        }
        if inner.is_none() || field.is_list() || field.is_map() {
            return None;
        }
        // An optional message is kept only if something inside it had to be filled.
        let nested = self.field(field);
        if nested.children().next().is_some() { Some(nested) } else { None }
    }

    pub fn field(&mut self, field: &FieldDescriptor) -> Value {
        match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let pair = entry.get_field(1).zip(entry.get_field(2));
                Value::map(pair.map(|(key, value)| (self.item(&key).to_text(), self.item(&value))))
            }
            _ if field.is_list() => Value::list([self.item(field)]),
            _ => self.item(field),
        }
    }

    /// Returns a single value for a field, even a repeated one.
    pub fn item(&mut self, field: &FieldDescriptor) -> Value {
        let Kind::Message(message) = field.kind() else { return scalar(&field.kind(), field.name()) };
        match WellKnown::of(&message) {
            Some(WellKnown::FieldMask) => mask(field),
            Some(WellKnown::Timestamp) if is_range_end(field) => {
                Value::text("2030-01-18T10:00:00Z").marked(Mark::Time { offset_ms: 3 * DAY_MS })
            }
            Some(WellKnown::Wrapper) => {
                message.fields().next().map(|inner| scalar(&inner.kind(), field.name())).unwrap_or_default()
            }
            _ => {
                let levels = self.levels;
                self.levels = levels.saturating_sub(1);
                let value = self.message(&message);
                self.levels = levels;
                value
            }
        }
    }

    fn known(&mut self, known: WellKnown, message: &MessageDescriptor) -> Value {
        match known {
            WellKnown::Any => Value::map([
                ("@type", Value::text("type.googleapis.com/google.protobuf.StringValue")),
                ("value", Value::text("text")),
            ]),
            WellKnown::Duration => Value::text("30s"),
            WellKnown::FieldMask => Value::text(""),
            WellKnown::ListValue => Value::list([Value::text("item"), Value::Integer(1)]),
            WellKnown::Struct => Value::map([("name", Value::text("text")), ("count", Value::Integer(1))]),
            WellKnown::Timestamp => {
                Value::text("2030-01-15T10:00:00Z").marked(Mark::Time { offset_ms: HOUR_MS })
            }
            WellKnown::Value => Value::text("text"),
            WellKnown::Wrapper => message.fields().next().map(|inner| self.item(&inner)).unwrap_or_default(),
        }
    }
}

pub fn scalar(kind: &Kind, name: &str) -> Value {
    let words = words(name.as_bytes());
    let text = || Value::text(guess::text(&words));
    match kind {
        Kind::String => text(),
        Kind::Bytes => Value::encoded(BASE64, text(), None),
        Kind::Bool => Value::Bool(false),
        Kind::Double | Kind::Float => Value::Number("1.5".into()),
        Kind::Enum(members) => {
            let is_choice = |name: &str| !UNSET_SUFFIXES.iter().any(|end| name.to_uppercase().ends_with(end));
            let chosen = members.values().find(|member| is_choice(member.name()));
            chosen.map_or(Value::Integer(0), |member| Value::text(member.name()))
        }
        Kind::Message(_) => Value::map::<&str>([]),
        _ => Value::Integer(guess::integer(&words)),
    }
}

/// Returns true if a field is the end of a range, which a service expects to come after the start.
fn is_range_end(field: &FieldDescriptor) -> bool {
    guess::any_of(&words(field.name().as_bytes()), guess::HIGH)
}

/// A field mask names fields of a sibling message. This picks its last string field, which is rarely its identifier.
fn mask(field: &FieldDescriptor) -> Value {
    let holder = field.parent_message();
    let mut beside = holder.fields().filter_map(|other| other.kind().as_message().cloned());
    let masked = beside.find(|message| WellKnown::of(message).is_none());
    let plain =
        masked.and_then(|message| message.fields().filter(|field| field.kind() == Kind::String).last());
    Value::text(plain.as_ref().map_or("", FieldDescriptor::name))
}
