//! Generates valid values for schemas, with hints that tell the mutators where the boundaries of validity are.

mod content;
mod hosts;
mod leaf;
mod ranges;
mod recipe;
mod scalar;

use std::collections::BTreeMap;
use std::sync::Arc;

use spanfuzz_ir::guess::any_of;
use spanfuzz_ir::name::words;
use spanfuzz_ir::{Codec, Hint, Reference, Text, Value};

pub use self::content::Upload;
pub use self::hosts::with_reserved_hosts;
pub use self::ranges::order_ranges;
pub use self::recipe::{Field, Fill, Freshness, Override, Recipe, Slot};
use self::scalar::Scalar;
pub use self::scalar::renewed;
use crate::description::{Body, Description, Place};
use crate::schema::{Kind, Prose, Schema, SchemaId};

/// Optional fields are filled to this depth, until a request has this many values.
const OPTIONAL_LEVELS: usize = 5;
const OPTIONAL_VALUES: usize = 200;

/// Beyond these limits, even required fields are left out.
const MAX_LEVELS: usize = 16;
const MAX_VALUES: usize = 2000;

/// Hints are stored with every step, so the hints of one request contain at most this many values in total.
const MAX_HINT_VALUES: usize = 96;
const MAX_ARMS: usize = 6;

/// Words in the names of optional fields with a service-specific syntax. A guessed value for such a field is rejected
/// or narrows the response.
const OPAQUE: &str = "continuation cursor expand fields filter if marker orderby range select sort token";

/// Words in the names of formats whose values never identify an object.
const NOT_KEYS: &str = "binary byte date duration password time";

/// Where a slot's value comes from, if not from its schema.
#[derive(Clone, Debug)]
pub enum BoundValue {
    Response(Reference),
    Same(Value),
    /// The slot should identify an object, but none is available.
    Nothing,
    /// The slot identifies the object that the request creates. It is sent only if it is required.
    New,
}

pub struct Sampler<'a> {
    description: &'a Description,
    recipe: &'a Recipe,
    bindings: &'a BTreeMap<Slot, BoundValue>,
    /// Whether the request may create an object, whose names must then be unique.
    creates: bool,
    /// The schemas that are currently being sampled, used to detect cycles.
    ancestors: Vec<SchemaId>,
    /// The number of values generated for the request, and for its hints.
    values: usize,
    hint_values: usize,
    /// Whether the value being generated is for a hint.
    is_for_hint: bool,
    /// The prose of the list whose items are being generated, since a list's description is about its items.
    list_prose: Option<Arc<Prose>>,
    pub upload: Upload<'a>,
    pub fields: Vec<Field>,
    /// The largest number of arms in any union or enum of the request.
    pub arms: usize,
}

/// A slot to generate a value for.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub slot: &'a Slot,
    pub schema: &'a [SchemaId],
    pub example: Option<&'a Value>,
}

impl<'a> Sampler<'a> {
    pub fn new(
        description: &'a Description,
        recipe: &'a Recipe,
        bindings: &'a BTreeMap<Slot, BoundValue>,
        creates: bool,
    ) -> Self {
        Self {
            description,
            recipe,
            bindings,
            creates,
            ancestors: Vec::new(),
            values: 0,
            hint_values: 0,
            is_for_hint: false,
            list_prose: None,
            upload: Upload::default(),
            fields: Vec::new(),
            arms: 1,
        }
    }

    /// Generates a parameter or a field. Returns `None` if it is omitted. An optional one is only included if
    /// `allows_optional` is set.
    pub fn field(&mut self, wanted: Wanted, required: bool, allows_optional: bool) -> Option<Value> {
        let schema = self.description.schemas.merged(wanted.schema, Some(0));
        let is_present = match self.recipe.overrides.get(wanted.slot) {
            _ if self.values > MAX_VALUES => false,
            Some(choice) if !self.is_for_hint => *choice != Override::Omit,
            _ if schema.read_only && self.creates => false,
            _ => required || (allows_optional && self.has_room_for(wanted, &schema)),
        };
        let at = self.fields.len();
        self.fields.push(self.describe(wanted, &schema, required));
        let value = is_present.then(|| self.value(wanted, Some(at)));
        self.fields[at].value.clone_from(&value);
        value
    }

    fn describe(&self, wanted: Wanted, schema: &Schema, required: bool) -> Field {
        let items =
            (schema.kind() == Kind::Array).then(|| self.description.schemas.merged(&schema.items, Some(0)));
        let leaf = items.as_deref().unwrap_or(schema);
        let is_key_format = leaf.format.as_ref().is_none_or(|format| !any_of(&words(format), NOT_KEYS));
        let is_key_format =
            is_key_format && schema.prose.as_ref().is_none_or(|prose| prose.encoding.is_none());
        Field {
            may_name_object: matches!(leaf.kind(), Kind::String | Kind::Integer)
                && leaf.members.is_empty()
                && is_key_format,
            kind: leaf.kind(),
            has_example: wanted.example.is_some() || !schema.examples.is_empty(),
            is_read_only: schema.read_only,
            prose: schema.prose.clone(),
            ..Field::new(wanted.slot.clone(), required)
        }
    }

    fn has_room_for(&self, wanted: Wanted, schema: &Schema) -> bool {
        let has_example =
            wanted.example.is_some() || !schema.examples.is_empty() || !schema.members.is_empty();
        let is_listed =
            !self.recipe.without_examples && schema.prose.as_ref().is_some_and(|it| !it.listed.is_empty());
        let is_opaque = !has_example
            && !is_listed
            && wanted.slot.place != Place::Body
            && any_of(&words(&wanted.slot.name), OPAQUE);
        let is_guessable = !is_opaque
            && !matches!(self.bindings.get(wanted.slot), Some(BoundValue::Nothing | BoundValue::New));
        (self.recipe.fill == Fill::All || (self.recipe.fill == Fill::Full && is_guessable))
            && !self.is_for_hint
            && self.values < OPTIONAL_VALUES
            && self.ancestors.len() < OPTIONAL_LEVELS
            && self.cycle_count(wanted.schema) == 0
    }

    /// Returns how many times a cycle has returned to this schema.
    fn cycle_count(&self, ids: &[SchemaId]) -> usize {
        let id = ids.first().filter(|id| **id != SchemaId::default());
        self.ancestors.iter().filter(|ancestor| Some(*ancestor) == id).count()
    }

    /// Generates a value for a hint, which the mutators may add to the request.
    pub fn hint_value(&mut self, wanted: Wanted) -> Option<Value> {
        if self.is_for_hint || self.hint_values >= MAX_HINT_VALUES {
            return None;
        }
        let (values, fields) = (self.values, self.fields.len());
        self.is_for_hint = true;
        let value = self.value(wanted, None);
        self.hint_values += self.values - values;
        self.is_for_hint = false;
        self.values = values;
        self.fields.truncate(fields);
        Some(value)
    }

    /// Generates a whole body.
    pub fn body(&mut self, schema: SchemaId, example: Option<&Value>) -> Value {
        let slot = Slot::top_level(Place::Body, Text::default());
        self.value(Wanted { slot: &slot, schema: &[schema], example }, None)
    }

    /// Generates a value. `field` is the index of its entry in `fields`.
    fn value(&mut self, wanted: Wanted, field: Option<usize>) -> Value {
        let schemas = &self.description.schemas;
        let merged = |arm| schemas.merged(wanted.schema, Some(arm));
        let first = merged(0);
        let arms = first.unions.iter().map(|arms| arms.len()).max().unwrap_or(1).min(MAX_ARMS);
        let example = if self.recipe.without_examples { None } else { wanted.example };
        let suits = |schema: &Schema| {
            let has_all = |it: &Value| schema.required.iter().all(|name| it.field(&**name).is_some());
            let has_same_tag = |it: &Value| {
                let Some(discriminator) = &schema.discriminator else { return true };
                let shown = it.field(&*discriminator.property);
                shown.is_none() || shown == self.tag(schema, &discriminator.property).as_ref()
            };
            schema.kind() != Kind::Null && example.is_none_or(|it| has_all(it) && has_same_tag(it))
        };
        let usual = if arms > 1 { (0..arms).find(|arm| suits(&merged(*arm))).unwrap_or(0) } else { 0 };
        // Another arm may end the cycle.
        let arm = usual + self.recipe.arm + self.cycle_count(wanted.schema);
        let example = if arm % arms == usual { example } else { None };
        let mut hint = Hint::default();
        if arms > 1 && !self.is_for_hint {
            self.arms = self.arms.max(arms);
            for other in (1..arms).map(|step| merged(arm + step)) {
                let wanted = Wanted { schema: &other.all_of, example: None, ..wanted };
                hint.choices.extend(self.hint_value(wanted));
            }
        }
        let schema = if arms > 1 { merged(arm) } else { first };
        self.values += 1;
        self.ancestors.push(wanted.schema.first().copied().unwrap_or_default());
        let value = self.value_of(&schema, Wanted { example, ..wanted }, field, hint);
        self.ancestors.pop();
        value
    }

    fn value_of(&mut self, schema: &Schema, wanted: Wanted, field: Option<usize>, hint: Hint) -> Value {
        let is_untyped = schema.kinds.is_empty() && schema.kind() == Kind::String;
        let is_whole_body =
            wanted.slot.name.is_empty() && self.ancestors.len() == 1 && schema.format.is_none();
        let kind = match wanted.example {
            Some(example) if is_untyped => Kind::of(example),
            None if is_untyped && is_whole_body && !self.upload.is_raw() => Kind::Object,
            _ => schema.kind(),
        };
        if !matches!(kind, Kind::Array | Kind::Object) {
            return self.leaf(schema, wanted, field, hint);
        }
        let own = if self.recipe.without_examples { None } else { schema.examples.first() };
        let given = wanted.example.or(own).or(schema.members.first());
        // A JSON example is often given as a string.
        let decoded =
            given.filter(|it| matches!(it, Value::Text(_))).and_then(|it| Codec::Json.decode(&it.bytes()));
        let wanted = Wanted { example: decoded.as_ref().or(given), ..wanted };
        let item_prose = if kind == Kind::Array { schema.prose.clone() } else { None };
        let outer_prose = std::mem::replace(&mut self.list_prose, item_prose);
        let value = match kind {
            Kind::Array => self.list(schema, wanted, field, hint),
            _ if self.ancestors.len() > MAX_LEVELS || self.cycle_count(wanted.schema) > 3 => {
                Value::map::<Text>([])
            }
            _ => self.object(schema, wanted, hint),
        };
        self.list_prose = outer_prose;
        value
    }

    fn list(&mut self, schema: &Schema, wanted: Wanted, field: Option<usize>, mut hint: Hint) -> Value {
        let examples = match wanted.example {
            Some(Value::List(items)) => &items[..],
            other => other.map(std::slice::from_ref).unwrap_or_default(),
        };
        let usual = if self.cycle_count(&schema.items) > 0 { 0 } else { examples.len().max(1) };
        let count = usual.max(schema.first_items.len()).max(schema.shortest.unwrap_or(0));
        let mut items: Vec<Value> = Vec::new();
        for index in 0..count.min(schema.longest.unwrap_or(usize::MAX)) {
            if self.values > MAX_VALUES || self.ancestors.len() > MAX_LEVELS {
                break;
            }
            let ids = schema.first_items.get(index..=index).unwrap_or(&schema.items);
            let mut item = self.value(Wanted { schema: ids, example: examples.get(index), ..wanted }, field);
            // Many lists require unique items.
            if items.contains(&item) {
                let schema = &self.description.schemas.merged(ids, Some(0));
                let scalar = Scalar { schema, words: Vec::new(), in_body: false };
                item = scalar.another(&item, index).unwrap_or(item);
            }
            items.push(item);
        }
        let item = self.hint_value(Wanted { schema: &schema.items, example: None, ..wanted });
        hint.absent.extend(item.map(|item| (Text::default(), item)));
        let (least, greatest) = (size(schema.shortest), size(schema.longest));
        Value::list(items).hinted(Hint { least, greatest, ..hint })
    }

    fn object(&mut self, schema: &Schema, wanted: Wanted, mut hint: Hint) -> Value {
        let example = wanted.example.filter(|it| matches!(it, Value::Map(entries) if !entries.is_empty()));
        let place = wanted.slot.place;
        let owner = if wanted.slot.name.is_empty() { None } else { Some(wanted.slot.name.clone()) };
        let extras = self.recipe.extras.iter().filter(|it| it.place == place && it.owner == owner);
        let mut required: Vec<&Text> = schema.required.iter().chain(extras.map(|it| &it.name)).collect();
        required.extend(schema.discriminator.as_ref().map(|it| &it.property));
        // A multipart body that is described with no fields is an upload.
        let file = Text::from("file");
        let is_whole_body = place == Place::Body && owner.is_none();
        if is_whole_body && schema.properties.is_empty() && self.upload.body.is_some_and(Body::is_multipart) {
            required.push(&file);
        }
        let shown =
            example.into_iter().flat_map(Value::children).filter_map(|(name, _)| name).take(OPTIONAL_VALUES);
        let mut names: Vec<(&Text, &[SchemaId])> =
            schema.properties.iter().map(|it| (&it.0, &it.1[..])).collect();
        for name in required.iter().copied().chain(shown) {
            if names.iter().all(|(known, _)| *known != name) {
                names.push((name, schema.other_properties.as_slice()));
            }
        }
        // An empty map is usually rejected or takes a trivial path through the handler, so add entries.
        let is_free = schema.properties.is_empty() && !schema.closed;
        let missing =
            if is_free { schema.shortest.unwrap_or(1).min(MAX_ARMS).saturating_sub(names.len()) } else { 0 };
        let keys: Vec<Text> = (0..missing).map(|n| format!("key{}", "s".repeat(n)).into()).collect();
        names.extend(keys.iter().map(|key| (key, schema.other_properties.as_slice())));

        let mut entries = Vec::new();
        for (name, ids) in names {
            if self.fields.len() > MAX_VALUES {
                break;
            }
            let slot = Slot { place, owner: owner.clone(), name: name.clone() };
            if let Some(tag) = self.tag(schema, name)
                && self.recipe.overrides.get(&slot).is_none_or(|choice| *choice == Override::Nth(0))
            {
                // The tag must agree with the other fields, so it does not vary with the recipe as they do.
                entries.push((name.clone(), tag.clone()));
                self.fields.push(Field { value: Some(tag), ..Field::new(slot, true) });
                continue;
            }
            let shown = example.and_then(|example| example.field(&**name));
            let wanted = Wanted { slot: &slot, schema: ids, example: shown };
            let is_needed = required.contains(&name) || is_free;
            // An example shows fields that are valid together.
            let allows_optional = example.is_none() || shown.is_some_and(|it| *it != Value::Null);
            match self.field(wanted, is_needed, allows_optional) {
                Some(value) => entries.push((name.clone(), value)),
                None => hint.absent.extend(self.hint_value(wanted).map(|value| (name.clone(), value))),
            }
        }
        order_ranges(&mut entries);
        Value::map(entries).hinted(hint)
    }

    /// Returns the discriminator value for the chosen arm, if `property` is the discriminator.
    fn tag(&self, schema: &Schema, property: &Text) -> Option<Value> {
        let discriminator = schema.discriminator.as_ref().filter(|it| it.property == *property)?;
        // A subtype comes before the subtypes that it extends.
        let mapped =
            schema.all_of.iter().find_map(|part| discriminator.mapping.iter().find(|(_, id)| id == part));
        let arm = schema.unions.iter().flat_map(|arms| arms.iter()).find(|arm| schema.all_of.contains(arm));
        let named = || {
            let arm = arm.map(|arm| self.description.schemas.merged(&[*arm], None));
            arm.as_deref().unwrap_or(schema).name.clone()
        };
        let tag = mapped.map(|(tag, _)| tag.clone()).or_else(named)?;
        let field = self.description.schemas.merged(schema.property(property).unwrap_or_default(), Some(0));
        if !field.members.is_empty() {
            return field.members.iter().find(|member| member.bytes().eq_ignore_ascii_case(&tag)).cloned();
        }
        let is_typed = matches!(field.kind(), Kind::Integer | Kind::Boolean);
        Some(if is_typed { Value::scalar(&tag) } else { Value::Text(tag) })
    }
}

fn size(size: Option<usize>) -> Option<i64> {
    size.and_then(|size| size.try_into().ok())
}
