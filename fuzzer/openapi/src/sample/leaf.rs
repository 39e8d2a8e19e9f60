//! Chooses one of a number's or a text's valid values, and marks it for what it is.

use spanfuzz_ir::codec::infer;
use spanfuzz_ir::guess::any_of;
use spanfuzz_ir::name::words;
use spanfuzz_ir::{Hint, Mark, Value};

use super::scalar::{SHAPES, Scalar};
use super::{Freshness, MAX_ARMS, Sampler, Slot, Steer, Tie, Wanted, size};
use crate::description::Place;
use crate::schema::{Bound, Kind, Schema};

/// The last words of fields that a service is likely to keep unique.
const UNIQUE: &str = "email handle id identifier key login name nonce sku slug username uuid";

/// A long text counts as one value for each this many bytes.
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
        let scalar = Scalar { schema, words: words(name), in_body: *place == Place::Body };
        let is_enum = !schema.members.is_empty();
        // An example of a password may be a real one.
        let is_credential = *place == Place::Body && (self.description.is_credential)(*place, name);
        let heeds_examples = is_enum || !(self.recipe.without_examples || is_credential);
        let stated = if heeds_examples { scalar.stated(wanted.example) } else { Vec::new() };
        let made = if is_enum && !stated.is_empty() { Vec::new() } else { scalar.made() };
        let mut values = stated.clone();
        values.extend(made.into_iter().filter(|made| !stated.contains(made)));
        self.values += values.iter().map(|value| value.bytes().len()).sum::<usize>() / BYTES_OF_A_VALUE;

        let times = scalar.times(&values[0], !stated.is_empty());
        let arms = if is_enum || schema.kind() == Kind::Boolean { values.len() } else { times.len().min(2) };
        values.splice(..0, times);
        if let Some(field) = field.map(|at| &mut self.fields[at]) {
            field.is_open = arms == 0;
            field.values = values.len() + if field.is_open { SHAPES.len() } else { 0 };
            self.arms = self.arms.max(arms.min(MAX_ARMS));
        }
        let steer = self.recipe.steers.get(wanted.slot);
        let value = match steer {
            Some(Steer::Set(value)) => return value.clone(),
            Some(&Steer::Nth(nth)) => {
                values.into_iter().chain(scalar.shapes()).take(nth + 1).last().unwrap_or_default()
            }
            _ => values.swap_remove(self.recipe.arm % arms.max(1)),
        };
        (hint.least, hint.greatest) = bounds(schema);
        hint.choices.extend(Some(stated).filter(|stated| stated.len() > 1).unwrap_or_default());
        match self.ties.get(wanted.slot).filter(|_| steer.is_none_or(|steer| *steer == Steer::Nth(0))) {
            Some(Tie::Answer(reference)) => value.marked(Mark::Reference(reference.clone())),
            Some(Tie::Same(value)) => value.clone(),
            _ if matches!(value, Value::Marked(_)) => value,
            tie if !is_credential
                && self.is_unique(wanted.slot, &scalar, tie)
                && scalar.can_be_fresh(&value) =>
            {
                value.hinted(hint).marked(Mark::Fresh)
            }
            _ if is_enum => value.hinted(hint),
            _ => opened(value).hinted(hint),
        }
    }

    fn is_unique(&self, slot: &Slot, scalar: &Scalar, tie: Option<&Tie>) -> bool {
        let last = &scalar.words[scalar.words.len().saturating_sub(1)..];
        match (slot.place, self.recipe.freshness) {
            _ if !self.creates => false,
            (Place::Header, _) => any_of(&scalar.words, "idempotency nonce"),
            (_, Freshness::Nothing) => false,
            _ if matches!(tie, Some(Tie::New)) => true,
            (Place::Path, _) => false,
            (_, Freshness::Texts) => scalar.schema.kind() == Kind::String || any_of(last, "code id number"),
            // What names another object must not be made up.
            (_, Freshness::Names) => tie.is_none() && self.above.len() <= 3 && any_of(last, UNIQUE),
        }
    }
}

/// The least and the greatest valid whole number, or length.
fn bounds(schema: &Schema) -> (Option<i64>, Option<i64>) {
    let inside = |bound: Option<Bound>, inward: f64| {
        let Bound { value, exclusive } = bound.filter(|bound| bound.value.abs() < 1e18)?;
        let turned = value * inward;
        Some(((if exclusive { turned.floor() + 1.0 } else { turned.ceil() }) * inward) as i64)
    };
    match schema.kind() {
        Kind::Integer | Kind::Number => (inside(schema.minimum, 1.0), inside(schema.maximum, -1.0)),
        _ => (size(schema.shortest), size(schema.longest)),
    }
}

/// A text that holds JSON, a URL or the like is mutated inside.
fn opened(value: Value) -> Value {
    let Value::Text(text) = &value else { return value };
    Some(infer(text)).filter(|inferred| matches!(inferred, Value::Encoded(_))).unwrap_or(value)
}
