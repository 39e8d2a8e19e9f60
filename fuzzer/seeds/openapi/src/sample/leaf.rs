//! Chooses a valid value for a number or a string, and adds its marks and hints.

use spanfuzz_api::names::{self, KeyClass};
use spanfuzz_ir::codec::infer;
use spanfuzz_ir::guess::any_of;
use spanfuzz_ir::name::words;
use spanfuzz_ir::{Hint, Mark, Value};

use super::scalar::{SHAPES, Scalar};
use super::{BoundValue, Freshness, MAX_ARMS, Override, Sampler, Slot, Wanted, size};
use crate::description::Place;
use crate::schema::{Bound, Kind, Prose, Schema};

/// A long string counts against the request's value budget once per this many bytes.
const BYTES_OF_A_VALUE: usize = 256;

impl Sampler<'_> {
    pub(super) fn leaf(
        &mut self,
        schema: &Schema,
        wanted: Wanted,
        field: Option<usize>,
        mut hint: Hint,
    ) -> Value {
        let Slot { place, name, .. } = wanted.slot;
        let name = schema.field_name.as_ref().unwrap_or(name);
        let scalar = Scalar { schema, words: words(name), in_body: *place == Place::Body };
        let is_enum = !schema.members.is_empty();
        // An example password may be a real one, so it is not used.
        let is_credential = *place == Place::Body && (self.description.is_credential)(*place, name);
        let uses_examples = is_enum || !(self.recipe.without_examples || is_credential);
        let stated = if uses_examples { scalar.stated(wanted.example) } else { Vec::new() };
        let prose_hints = schema.prose.clone().or(self.list_prose.clone()).unwrap_or_default();
        let content = self.content(&scalar, wanted, &prose_hints, &stated);
        let is_file = content.as_ref().is_some_and(|content| content.is_file);
        let Candidates { mut values, mut choices, listed } = match content {
            Some(content) => Candidates { values: content.values, ..Candidates::default() },
            None if is_enum || !uses_examples => Candidates::new(&scalar, &stated, &Prose::default()),
            None => Candidates::new(&scalar, &stated, &prose_hints),
        };
        choices.extend_from_slice(&schema.alternatives);
        if !is_file {
            self.values += values.iter().map(|value| value.bytes().len()).sum::<usize>() / BYTES_OF_A_VALUE;
        }

        let times = scalar.times(&values[0], !stated.is_empty());
        let is_closed = is_enum || is_file || schema.kind() == Kind::Boolean;
        let is_open = !is_closed && times.is_empty();
        let arms = if is_closed {
            values.len()
        } else if is_open && !listed.is_empty() {
            // The list may have been misparsed, so the next value after it is tried too.
            let last = values.iter().rposition(|value| listed.contains(value));
            last.map_or(0, |last| values.len().min(last + 2))
        } else {
            times.len().min(2)
        };
        values.splice(..0, times);
        if let Some(field) = field.map(|at| &mut self.fields[at]) {
            field.is_open = is_open;
            field.values = values.len() + if is_open { SHAPES.len() } else { 0 };
            self.arms = self.arms.max(arms.min(MAX_ARMS));
        }
        let choice = self.recipe.overrides.get(wanted.slot);
        let value = match choice {
            Some(Override::Set(value)) => return value.clone(),
            Some(&Override::Nth(nth)) => {
                values.into_iter().chain(scalar.shapes()).take(nth + 1).last().unwrap_or_default()
            }
            _ => values.swap_remove(self.recipe.arm % arms.max(1)),
        };
        (hint.least, hint.greatest) = bounds(schema);
        if choices.iter().any(|choice| *choice != value) {
            hint.choices.extend(choices);
        }
        let is_overridden = choice.is_some_and(|choice| *choice != Override::Nth(0));
        let bound = if is_overridden { None } else { self.bindings.get(wanted.slot) };
        match bound {
            Some(BoundValue::Response(reference)) => value.marked(Mark::Reference(reference.clone())),
            Some(BoundValue::Same(value)) => value.clone(),
            _ if matches!(value, Value::Marked(_)) => value,
            bound
                if !is_credential
                    && !is_file
                    && !listed.contains(&value)
                    && self.is_unique(wanted.slot, &scalar, bound)
                    && scalar.can_be_fresh(&value) =>
            {
                value.hinted(hint).marked(Mark::Fresh)
            }
            _ if is_enum => value.hinted(hint),
            _ => decoded(value).hinted(hint),
        }
    }

    fn is_unique(&self, slot: &Slot, scalar: &Scalar, bound: Option<&BoundValue>) -> bool {
        let last = &scalar.words[scalar.words.len().saturating_sub(1)..];
        match (slot.place, self.recipe.freshness) {
            _ if !self.creates => false,
            (Place::Header, _) => any_of(&scalar.words, "idempotency nonce"),
            (_, Freshness::Nothing) => false,
            _ if matches!(bound, Some(BoundValue::New)) => true,
            (Place::Path, _) => false,
            (_, Freshness::Texts) => scalar.schema.kind() == Kind::String || any_of(last, "code id number"),
            // A field that refers to another object must not get a made-up value.
            (_, Freshness::Names) => {
                bound.is_none()
                    && self.ancestors.len() <= 3
                    && last.first().is_some_and(|word| is_unique_word(word))
            }
        }
    }
}

/// Guesses from the last word of a field's name whether the service requires it to be unique.
fn is_unique_word(word: &str) -> bool {
    let class = names::key_word(word).map(|key| key.class);
    word == "nonce" || (word != "path" && matches!(class, Some(KeyClass::Id | KeyClass::Name)))
}

/// The values that a number or a string may take.
#[derive(Default)]
struct Candidates {
    /// All values, most likely first. There is at least one.
    values: Vec<Value>,
    /// The values that are passed to the mutators as hints.
    choices: Vec<Value>,
    /// The values that the prose lists as the only valid ones.
    listed: Vec<Value>,
}

impl Candidates {
    fn new(scalar: &Scalar, stated: &[Value], prose: &Prose) -> Self {
        let [mut listed, mut examples, mut mentioned] =
            [&prose.listed, &prose.examples, &prose.mentioned].map(|texts| scalar.suggested(texts));
        if scalar.has_known_format() || scalar.schema.kind() == Kind::Boolean {
            mentioned.splice(..0, listed.drain(..).chain(examples.drain(..)));
        }
        let is_enum = !scalar.schema.members.is_empty();
        let generated = if is_enum && !stated.is_empty() { Vec::new() } else { scalar.generated() };
        let mut candidates = Self { listed: listed.clone(), ..Self::default() };
        for value in [stated, &listed, &examples, &generated, &mentioned].into_iter().flatten() {
            if !candidates.values.contains(value) {
                candidates.values.push(value.clone());
                if stated.contains(value) || !generated.contains(value) || listed.contains(value) {
                    candidates.choices.push(value.clone());
                }
            }
        }
        if candidates.choices == stated && stated.len() == 1 {
            candidates.choices.clear();
        }
        candidates
    }
}

/// Returns the smallest and largest valid integer, or length.
fn bounds(schema: &Schema) -> (Option<i64>, Option<i64>) {
    let inside = |bound: Option<Bound>, inward: f64| {
        let Bound { value, exclusive } = bound.filter(|bound| bound.value.abs() < 1e18)?;
        let turned = value * inward;
        Some(((if exclusive { turned.floor() + 1.0 } else { turned.ceil() }) * inward) as i64)
    };
    match schema.kind() {
        Kind::Integer | Kind::Number => (inside(schema.minimum, 1.0), inside(schema.maximum, -1.0)),
        Kind::Null | Kind::Boolean | Kind::String | Kind::Array | Kind::Object => {
            (size(schema.shortest), size(schema.longest))
        }
    }
}

/// Decodes a string that contains JSON, a URL or another encoding, so that mutators can change its parts.
fn decoded(value: Value) -> Value {
    let Value::Text(text) = &value else { return value };
    let inferred = infer(text);
    if matches!(inferred, Value::Encoded(_)) { inferred } else { value }
}
