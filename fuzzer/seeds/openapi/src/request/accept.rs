//! The `Accept` header, from the media types of an operation's successful responses.
//!
//! It names one type and no wildcard, as generated clients do. Some frameworks take a list that ends in `*/*` for
//! a browser's, and respond with HTML.

use spanfuzz_ir::Value;

use crate::description::{DescribedOperation, Parameter, Place, essence, is_json};
use crate::sample::{Field, Fill, Recipe, Slot, Steer};
use crate::schema::Schemas;

pub fn is_slot(slot: &Slot) -> bool {
    slot.place == Place::Header && slot.name.eq_ignore_ascii_case(b"accept")
}

/// Whether this is an `Accept` parameter that states no value, so that the responses are the better source.
pub fn is_open_parameter(parameter: &Parameter, schemas: &Schemas) -> bool {
    if parameter.place != Place::Header || !parameter.name.eq_ignore_ascii_case(b"accept") {
        return false;
    }
    let schema = schemas.merged(&[parameter.schema], Some(0));
    let in_prose = schema.prose.as_ref().is_some_and(|it| !it.listed.is_empty() || !it.examples.is_empty());
    parameter.example.is_none() && schema.examples.is_empty() && schema.members.is_empty() && !in_prose
}

/// The header as an optional field, so that a recipe can leave it out or step through the other types.
pub fn field(operation: &DescribedOperation, recipe: &Recipe, schemas: &Schemas) -> Option<Field> {
    let mut types: Vec<&str> = Vec::new();
    for answer in operation.answers.iter().filter(|answer| answer.status.starts_with('2')) {
        for (media, schema) in &answer.content {
            // A download often inherits JSON from the top of the description, and would then respond with 406.
            let format = schemas.merged(&[*schema], Some(0)).format.clone().unwrap_or_default();
            let is_mislabelled = is_json(media) && (format == *"binary" || format == *"byte");
            if !is_mislabelled && !media.contains('*') && !types.contains(&media.as_str()) {
                types.push(media);
            }
        }
    }
    types.sort_by_key(|media| (essence(media) != "application/json", !is_json(media)));
    let last = types.len().checked_sub(1)?;
    let slot = Slot { place: Place::Header, owner: None, name: "Accept".into() };
    let value = match recipe.steers.get(&slot) {
        Some(Steer::Omit) => None,
        Some(Steer::Set(value)) => Some(value.clone()),
        Some(&Steer::Nth(nth)) => Some(Value::text(types[nth.min(last)])),
        // The recipe that trusts the description least also does without its media types.
        None if recipe.without_examples && recipe.fill == Fill::Least => None,
        None => Some(Value::text(types[0])),
    };
    Some(Field { value, values: types.len(), ..Field::new(slot, false) })
}
