//! Builds the `Accept` header from the media types of an operation's successful responses.
//!
//! The header names one type and no wildcard, as generated clients do. Some frameworks assume that a list ending in
//! `*/*` comes from a browser, and respond with HTML.

use spanfuzz_ir::Value;

use crate::description::{DescribedOperation, Parameter, Place, essence, is_json};
use crate::sample::{Field, Fill, Override, Recipe, Slot};
use crate::schema::Schemas;

pub fn is_slot(slot: &Slot) -> bool {
    slot.place == Place::Header && slot.name.eq_ignore_ascii_case(b"accept")
}

/// Returns whether this is an `Accept` parameter without any given value, so the responses are a better source.
pub fn is_open_parameter(parameter: &Parameter, schemas: &Schemas) -> bool {
    if parameter.place != Place::Header || !parameter.name.eq_ignore_ascii_case(b"accept") {
        return false;
    }
    let schema = schemas.merged(&[parameter.schema], Some(0));
    let in_prose = schema.prose.as_ref().is_some_and(|it| !it.listed.is_empty() || !it.examples.is_empty());
    parameter.example.is_none() && schema.examples.is_empty() && schema.members.is_empty() && !in_prose
}

/// Returns the header as an optional field, so that a recipe can omit it or try the other types.
pub fn field(operation: &DescribedOperation, recipe: &Recipe, schemas: &Schemas) -> Option<Field> {
    let mut types: Vec<&str> = Vec::new();
    for response in operation.successes() {
        for (media, schema) in &response.content {
            // A download often inherits JSON from the top of the description, and would return 406 if asked for it.
            let format = schemas.merged(&[*schema], Some(0)).format.clone().unwrap_or_default();
            let is_mislabelled = is_json(media) && (format == *"binary" || format == *"byte");
            if !is_mislabelled && !media.contains('*') && !types.contains(&media.as_str()) {
                types.push(media);
            }
        }
    }
    types.sort_by_key(|media| (essence(media) != "application/json", !is_json(media)));
    let last = types.len().checked_sub(1)?;
    let slot = Slot::top_level(Place::Header, "Accept".into());
    let value = match recipe.overrides.get(&slot) {
        Some(Override::Omit) => None,
        Some(Override::Set(value)) => Some(value.clone()),
        Some(&Override::Nth(nth)) => Some(Value::text(types[nth.min(last)])),
        // The recipe that trusts the description least also ignores its media types.
        None if recipe.without_examples && recipe.fill == Fill::Minimal => None,
        None => Some(Value::text(types[0])),
    };
    Some(Field { value, values: types.len(), ..Field::new(slot, false) })
}
