//! JSON schemas. They are stored in an arena and refer to each other by ID, so they may form cycles.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use spanfuzz_ir::files::SampleFile;
use spanfuzz_ir::regex::Regex;
use spanfuzz_ir::{Text, Value};

/// At most this many schemas are merged into one.
const MAX_PARTS: usize = 64;

/// An index into [`Schemas`]. The default ID is a schema that allows any value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SchemaId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

#[derive(Clone, Debug, Default)]
pub struct Schema {
    /// The name in the `$ref` that led to it, such as `Pet`.
    pub name: Option<Text>,
    /// The allowed types. An empty list allows any type.
    pub kinds: Vec<Kind>,
    pub nullable: bool,
    pub format: Option<Text>,
    /// The values of `enum` or `const`.
    pub members: Arc<Vec<Value>>,
    /// The examples, then the default.
    pub examples: Vec<Value>,
    pub pattern: Option<Arc<Regex>>,
    pub minimum: Option<Bound>,
    pub maximum: Option<Bound>,
    pub multiple_of: Option<f64>,
    /// The bounds on a string's length, or on the number of items or fields.
    pub shortest: Option<usize>,
    pub longest: Option<usize>,
    /// Each item must satisfy all of these schemas.
    pub items: Vec<SchemaId>,
    pub first_items: Vec<SchemaId>,
    pub properties: Vec<(Text, Vec<SchemaId>)>,
    pub required: Vec<Text>,
    pub other_properties: Option<SchemaId>,
    pub closed: bool,
    pub read_only: bool,
    pub write_only: bool,
    pub all_of: Vec<SchemaId>,
    /// The arms of each `oneOf` and `anyOf`.
    pub unions: Vec<Arc<[SchemaId]>>,
    pub discriminator: Option<Arc<Discriminator>>,
    /// The schemas that the discriminator chooses between, if no union lists them. They are used to generate
    /// requests, but not to validate responses.
    pub subtypes: Option<Arc<[SchemaId]>>,
    pub xml: Option<Arc<Xml>>,
    /// The value of `contentMediaType`.
    pub media_type: Option<Text>,
    pub prose: Option<Arc<Prose>>,
    /// The name to guess a value from, if the field's own name is uninformative, as with `value` in a JSON Patch.
    pub field_name: Option<Text>,
    /// Values that only the mutators try.
    pub alternatives: Vec<Value>,
}

/// Hints extracted from the English text of a `description`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Prose {
    /// The start of the text, which often says what type of object a value identifies.
    pub summary: String,
    /// Values that appear to be the complete list of valid ones.
    pub listed: Vec<String>,
    pub examples: Vec<String>,
    /// Other quoted words, which could be values or field names.
    pub mentioned: Vec<String>,
    pub encoding: Option<Encoding>,
    pub file: Option<&'static SampleFile>,
}

/// How binary data is written as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Base64,
    Base64Url,
    DataUri,
}

#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub value: f64,
    pub exclusive: bool,
}

#[derive(Debug)]
pub struct Discriminator {
    pub property: Text,
    pub mapping: Vec<(Text, SchemaId)>,
}

#[derive(Clone, Debug, Default)]
pub struct Xml {
    pub name: Option<Text>,
    pub namespace: Option<Text>,
    pub prefix: Option<Text>,
    pub attribute: bool,
    pub wrapped: bool,
}

#[derive(Debug)]
pub struct Schemas(Vec<Schema>);

impl Default for Schemas {
    fn default() -> Self {
        Self(vec![Schema::default()])
    }
}

impl Schemas {
    pub fn add(&mut self, schema: Schema) -> SchemaId {
        self.0.push(schema);
        SchemaId(self.0.len() - 1)
    }

    pub fn get(&self, id: SchemaId) -> &Schema {
        &self.0[id.0]
    }

    pub fn get_mut(&mut self, id: SchemaId) -> &mut Schema {
        &mut self.0[id.0]
    }

    /// Merges these schemas and their `allOf` parts into one, whose `all_of` lists everything that was merged. If
    /// `arm` is given, the arm at that index (modulo the count) of each union and subtype list is merged too.
    pub fn merged(&self, ids: &[SchemaId], arm: Option<usize>) -> Cow<'_, Schema> {
        if let [id] = *ids
            && self.get(id).all_of.is_empty()
            && self.get(id).unions.is_empty()
            && self.get(id).subtypes.is_none()
        {
            return Cow::Borrowed(self.get(id));
        }
        let (mut whole, mut parts) = (Schema::default(), ids[..ids.len().min(MAX_PARTS)].to_vec());
        let mut next = 0;
        while let Some(&id) = parts.get(next) {
            let part = self.get(id);
            whole.absorb(part);
            // Skip a union if one of its arms is already merged, as happens when a subtype refers to its parent.
            let subtypes = if arm.is_some() { part.subtypes.as_ref() } else { None };
            let unions = part.unions.iter().chain(subtypes);
            let open = unions.filter(|arms| !arms.iter().any(|arm| parts.contains(arm)));
            let open: Vec<_> = open.cloned().collect();
            let chosen = open.iter().filter_map(|arms| Some(arms[arm? % arms.len()]));
            for id in part.all_of.iter().copied().take(MAX_PARTS).chain(chosen) {
                if parts.len() < MAX_PARTS && !parts.contains(&id) {
                    parts.push(id);
                }
            }
            whole.unions.extend(open);
            next += 1;
        }
        Cow::Owned(Schema { all_of: parts, ..whole })
    }
}

impl Schema {
    /// Adds the constraints of `other`. If two constraints cannot be combined, the existing one is kept.
    fn absorb(&mut self, other: &Self) {
        fn fill<T: Clone>(own: &mut Option<T>, other: &Option<T>) {
            *own = own.take().or_else(|| other.clone());
        }
        fn tighter(own: Option<Bound>, other: Option<Bound>, sign: f64) -> Option<Bound> {
            own.into_iter().chain(other).max_by(|a, b| (a.value * sign).total_cmp(&(b.value * sign)))
        }
        let shared: Vec<Kind> =
            self.kinds.iter().copied().filter(|kind| other.kinds.contains(kind)).collect();
        if !shared.is_empty() {
            self.kinds = shared;
        } else if self.kinds.is_empty() || other.kinds == [Kind::Integer] {
            self.kinds.clone_from(&other.kinds);
        }
        if self.members.is_empty() || (1..self.members.len()).contains(&other.members.len()) {
            self.members = other.members.clone();
        }
        fill(&mut self.name, &other.name);
        fill(&mut self.format, &other.format);
        fill(&mut self.pattern, &other.pattern);
        fill(&mut self.multiple_of, &other.multiple_of);
        fill(&mut self.other_properties, &other.other_properties);
        fill(&mut self.discriminator, &other.discriminator);
        fill(&mut self.xml, &other.xml);
        fill(&mut self.media_type, &other.media_type);
        fill(&mut self.prose, &other.prose);
        fill(&mut self.field_name, &other.field_name);
        self.alternatives.extend_from_slice(&other.alternatives);
        self.minimum = tighter(self.minimum, other.minimum, 1.0);
        self.maximum = tighter(self.maximum, other.maximum, -1.0);
        self.shortest = self.shortest.max(other.shortest);
        self.longest = self.longest.into_iter().chain(other.longest).min();
        self.nullable |= other.nullable;
        self.closed |= other.closed;
        self.read_only |= other.read_only;
        self.write_only |= other.write_only;
        self.examples.extend_from_slice(&other.examples);
        self.items.extend_from_slice(&other.items);
        self.required.extend_from_slice(&other.required);
        if self.first_items.is_empty() {
            self.first_items.clone_from(&other.first_items);
        }
        if !other.properties.is_empty() {
            let known: HashMap<Text, usize> =
                self.properties.iter().map(|it| it.0.clone()).zip(0..).collect();
            for (name, ids) in &other.properties {
                match known.get(name) {
                    Some(&at) => self.properties[at].1.extend_from_slice(ids),
                    None => self.properties.push((name.clone(), ids.clone())),
                }
            }
        }
    }

    pub fn property(&self, name: &Text) -> Option<&[SchemaId]> {
        self.properties.iter().find(|(own, _)| own == name).map(|(_, ids)| &ids[..])
    }

    /// Returns the type of value to generate: the declared type, or else the one that its keywords imply.
    pub fn kind(&self) -> Kind {
        let stated = self.kinds.iter().find(|kind| **kind != Kind::Null).or(self.kinds.first());
        stated.copied().unwrap_or_else(|| match self.members.first().or(self.examples.first()) {
            _ if !self.properties.is_empty() || self.other_properties.is_some() => Kind::Object,
            _ if !self.items.is_empty() || !self.first_items.is_empty() => Kind::Array,
            Some(value) => Kind::of(value),
            None if !self.required.is_empty() => Kind::Object,
            None if self.minimum.or(self.maximum).is_some() => Kind::Number,
            None => Kind::String,
        })
    }
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Null, Self::Boolean, Self::Integer, Self::Number, Self::String, Self::Array, Self::Object];

    pub fn of(value: &Value) -> Self {
        match value.bare() {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Boolean,
            Value::Integer(_) => Self::Integer,
            Value::Number(_) if number(value).is_some_and(|number| number.fract() == 0.0) => Self::Integer,
            Value::Number(_) => Self::Number,
            Value::List(_) => Self::Array,
            Value::Map(_) => Self::Object,
            _ => Self::String,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::String => "string",
            Self::Array => "array",
            Self::Object => "object",
        }
    }
}

/// Returns the value as a finite number, even if it is a string.
pub fn number(value: &Value) -> Option<f64> {
    match value.bare() {
        Value::Integer(integer) => Some(*integer as f64),
        Value::Number(text) | Value::Text(text) => {
            text.as_str()?.parse().ok().filter(|it: &f64| it.is_finite())
        }
        _ => None,
    }
}
