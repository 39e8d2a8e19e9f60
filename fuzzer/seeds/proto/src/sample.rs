//! Values that a service is likely to accept, going by a field's type and name.

use prost_reflect::{Cardinality, FieldDescriptor, Kind, MessageDescriptor, OneofDescriptor};
use spanfuzz_ir::name::words;
use spanfuzz_ir::time::{DAY_MS, HOUR_MS};
use spanfuzz_ir::{Mark, Value, guess};

use spanfuzz_protobuf::message::{BASE64, Known};

/// Fields in a syntax of the service's own, where any guess is refused. Only mutations add them.
const OPAQUE: [&str; 7] =
    ["cursor", "filter", "order_by", "orderBy", "page_token", "pageToken", "resume_token"];

/// The ends of the names of members that stand for no choice.
const NO_CHOICE: [&str; 5] = ["UNSPECIFIED", "UNKNOWN", "UNDEFINED", "INVALID", "UNSET"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// Only what names an object, and what is required.
    Least,
    Full,
}

/// What the place of a field in a sequence asks for.
pub enum Tie {
    Any,
    Absent,
    To(Value),
}

pub struct Sampler<'a> {
    pub fill: Fill,
    /// Which arm of each union is filled, counting round.
    pub arm: usize,
    /// How many more levels of messages, and how many more fields, may be filled.
    pub levels: usize,
    pub room: usize,
    pub tie: &'a mut dyn FnMut(&FieldDescriptor) -> Tie,
}

impl Sampler<'_> {
    pub fn message(&mut self, message: &MessageDescriptor) -> Value {
        if let Some(known) = Known::of(message) {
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
        let inner = kind.as_message().filter(|message| Known::of(message).is_none());
        self.room = self.room.checked_sub(1).filter(|_| inner.is_none() || self.levels > 0)?;
        match (self.tie)(field) {
            Tie::To(value) => return Some(if field.is_list() { Value::list([value]) } else { value }),
            Tie::Absent if !is_required => return None,
            _ => {}
        }
        if is_required || (self.fill == Fill::Full && !OPAQUE.contains(&field.name())) {
            return Some(self.field(field));
        }
        let holder = inner.filter(|_| !field.is_list() && !field.is_map()).map(|_| self.field(field));
        holder.filter(|holder| holder.children().next().is_some())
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

    /// One value of a field, even if it repeats.
    pub fn item(&mut self, field: &FieldDescriptor) -> Value {
        match field.kind() {
            Kind::Message(message) if Known::of(&message) == Some(Known::FieldMask) => mask(field),
            Kind::Message(message) if Known::of(&message) == Some(Known::Timestamp) && is_end(field) => {
                Value::text("2030-01-18T10:00:00Z").marked(Mark::Time { offset_ms: 3 * DAY_MS })
            }
            Kind::Message(message) if Known::of(&message) == Some(Known::Wrapper) => {
                message.fields().next().map(|inner| scalar(&inner.kind(), field.name())).unwrap_or_default()
            }
            Kind::Message(message) => {
                let levels = self.levels;
                self.levels = levels.saturating_sub(1);
                let value = self.message(&message);
                self.levels = levels;
                value
            }
            kind => scalar(&kind, field.name()),
        }
    }

    fn known(&mut self, known: Known, message: &MessageDescriptor) -> Value {
        match known {
            Known::Any => Value::map([
                ("@type", Value::text("type.googleapis.com/google.protobuf.StringValue")),
                ("value", Value::text("text")),
            ]),
            Known::Duration => Value::text("30s"),
            Known::FieldMask => Value::text(""),
            Known::ListValue => Value::list([Value::text("item"), Value::Integer(1)]),
            Known::Struct => Value::map([("name", Value::text("text")), ("count", Value::Integer(1))]),
            Known::Timestamp => Value::text("2030-01-15T10:00:00Z").marked(Mark::Time { offset_ms: HOUR_MS }),
            Known::Value => Value::text("text"),
            Known::Wrapper => message.fields().next().map(|inner| self.item(&inner)).unwrap_or_default(),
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
            let is_choice = |name: &str| !NO_CHOICE.iter().any(|end| name.to_uppercase().ends_with(end));
            let chosen = members.values().find(|member| is_choice(member.name()));
            chosen.map_or(Value::Integer(0), |member| Value::text(member.name()))
        }
        Kind::Message(_) => Value::map::<&str>([]),
        _ => Value::Integer(guess::integer(&words)),
    }
}

/// Whether a field is the later end of a range, which a service wants after the earlier.
fn is_end(field: &FieldDescriptor) -> bool {
    guess::any_of(&words(field.name().as_bytes()), guess::HIGH)
}

/// A mask names fields of the message beside it. The last plain one is seldom what identifies that.
fn mask(field: &FieldDescriptor) -> Value {
    let holder = field.parent_message();
    let mut beside = holder.fields().filter_map(|other| other.kind().as_message().cloned());
    let masked = beside.find(|message| Known::of(message).is_none());
    let plain =
        masked.and_then(|message| message.fields().filter(|field| field.kind() == Kind::String).last());
    Value::text(plain.as_ref().map_or("", FieldDescriptor::name))
}
