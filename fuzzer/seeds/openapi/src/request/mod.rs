//! Builds an operation's request, as the same kind of tree that recorded HTTP traffic has.

mod accept;
mod body;
mod style;
mod xml;

use std::collections::BTreeMap;

use spanfuzz_ir::http::is_reserved;
use spanfuzz_ir::{Codec, Hint, MASK, Mark, Part, ProtocolId, Step, StepId, Text, Value};

use self::style::SegmentPart;
use crate::description::{Credential, DescribedOperation, Description, Parameter, Piece, Place, Style};
use crate::sample::{BoundValue, Field, Recipe, Sampler, Slot, Upload, Wanted, order_ranges};

pub struct BuiltRequest {
    pub step: Step,
    pub fields: Vec<Field>,
    /// The number of values of [`Recipe::arm`] that give different requests.
    pub arms: usize,
}

/// The entries of a query, the headers or the cookies, and those that a mutation may add.
#[derive(Default)]
struct Entries {
    present: Vec<(Text, Value)>,
    absent: Vec<(Text, Value)>,
}

impl Entries {
    fn into_map(mut self) -> Value {
        order_ranges(&mut self.present);
        Value::map(self.present).hinted(Hint { absent: self.absent, ..Hint::default() })
    }
}

pub fn make(
    description: &Description,
    operation: &DescribedOperation,
    recipe: &Recipe,
    bindings: &BTreeMap<Slot, BoundValue>,
) -> BuiltRequest {
    let writes = matches!(operation.method(), "POST" | "PUT" | "PATCH");
    let mut sampler = Sampler::new(description, recipe, bindings, writes);
    sampler.upload = Upload { body: operation.bodies.get(recipe.body), file: operation.file };
    let mut places: BTreeMap<Place, Entries> = BTreeMap::new();
    let mut credentials = operation.credentials.clone();
    let extras = recipe.extras.iter().filter(|slot| slot.place != Place::Body);
    let extras: Vec<_> =
        extras.map(|slot| Parameter::undescribed(slot.name.clone(), slot.place, Style::Exploded)).collect();
    for parameter in operation.parameters.iter().chain(&extras) {
        let Parameter { name, place, style, .. } = parameter;
        let is_named = |other: &str| name.eq_ignore_ascii_case(other.as_bytes());
        let is_written = *place == Place::Header && (is_reserved(name) || is_named("content-type"));
        let is_written = is_written || accept::is_open_parameter(parameter, &description.schemas);
        if is_written || credentials.iter().any(|it| it.place == *place && is_named(&it.name)) {
            continue;
        }
        if *place != Place::Path && (description.is_credential)(*place, name) {
            credentials.push(Credential { place: *place, name: name.to_string(), prefix: String::new() });
            continue;
        }
        let slot = Slot::top_level(*place, name.clone());
        let wanted = Wanted { slot: &slot, schema: &[parameter.schema], example: parameter.example.as_ref() };
        let written = |value: Value| match place {
            Place::Path => vec![(name.clone(), value)],
            Place::Header => vec![(name.clone(), style::single(&value, *style))],
            Place::Query | Place::Cookie | Place::Body => style::pairs(name, &value, *style),
        };
        let entries = places.entry(*place).or_default();
        match sampler.field(wanted, parameter.required, true) {
            Some(value) => entries.present.extend(written(value)),
            None => entries.absent.extend(sampler.hint_value(wanted).into_iter().flat_map(written)),
        }
    }
    for Credential { place, name, prefix } in credentials {
        let masked = Value::text(prefix + MASK).marked(Mark::Secret);
        places.entry(place).or_default().present.push((name.into(), masked));
    }

    let [path, mut query, mut headers, cookies] = [Place::Path, Place::Query, Place::Header, Place::Cookie]
        .map(|it| places.remove(&it).unwrap_or_default());
    let fixed = Codec::Form.decode(operation.fixed_query.as_bytes()).unwrap_or_default();
    query
        .present
        .extend(fixed.entries().iter().map(|(key, it)| (key.clone(), it.clone().marked(Mark::Rare))));
    headers.present.extend(cookie_header(cookies));
    if !sampler.fields.iter().any(|field| accept::is_slot(&field.slot))
        && let Some(field) = accept::field(operation, recipe, &description.schemas)
    {
        if let Some(value) = &field.value {
            headers.present.push((field.slot.name.clone(), value.clone().marked(Mark::Rare)));
        }
        sampler.fields.push(field);
    }
    let body = operation.bodies.get(recipe.body).map(|body| {
        let value = sampler.body(body.schema, body.example.as_ref());
        let (media, body) = body::encoded(value, body, &description.schemas);
        headers.present.push(("Content-Type".into(), Value::text(media).marked(Mark::Rare)));
        (Part::Body.name(), body)
    });
    let segments = operation.segments.iter().map(|pieces| segment(pieces, operation, &path.present));
    let parts = [
        (Part::Method.name(), Value::text(operation.method()).marked(Mark::Pinned)),
        (Part::Path.name(), Value::encoded(Codec::Path, Value::list(segments), None)),
        (Part::Query.name(), Value::encoded(Codec::Form, query.into_map(), None)),
        (Part::Headers.name(), headers.into_map()),
    ];
    let (operation, request) = (operation.name.clone(), Value::map(parts.into_iter().chain(body)));
    let step = Step { id: StepId(0), protocol: ProtocolId::Http, operation, request, recorded_status: 0 };
    BuiltRequest { step, fields: sampler.fields, arms: sampler.arms }
}

fn segment(pieces: &[Piece], operation: &DescribedOperation, values: &[(Text, Value)]) -> Value {
    let variable = |name: &Text| {
        let parameter = operation.parameters.iter().find(|it| it.place == Place::Path && it.name == *name)?;
        Some(style::parts(name, &values.iter().find(|(own, _)| own == name)?.1, parameter.style))
    };
    let parts = pieces.iter().flat_map(|piece| match piece {
        Piece::Fixed(fixed) => vec![SegmentPart::Fixed(fixed.clone().into())],
        Piece::Variable(name) => {
            variable(name).map_or(vec![SegmentPart::Variable(Value::Integer(1))], Vec::from)
        }
    });
    style::segment(parts.collect())
}

/// Builds the `Cookie` header. If all its cookies are masked, it is marked secret so that it is not sent.
fn cookie_header(cookies: Entries) -> Option<(Text, Value)> {
    if cookies.present.is_empty() {
        return None;
    }
    let all_masked = cookies.present.iter().all(|(_, value)| value.has_mark(&Mark::Secret));
    let header = Value::encoded(Codec::Cookies, cookies.into_map(), None);
    Some(("Cookie".into(), if all_masked { header.marked(Mark::Secret) } else { header }))
}
