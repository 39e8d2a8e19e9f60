//! Validates a response against the description.
//!
//! Validation is lenient wherever the description is ambiguous: `oneOf` is treated as `anyOf`, and formats and
//! patterns are not checked.

use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Codec, Value};

use crate::description::{Description, essence, is_json};
use crate::schema::{Kind, Schema, SchemaId, Schemas, number};

/// Validation stops, and reports nothing, after this many values or levels.
const MAX_VISITS: usize = 20_000;
const MAX_LEVELS: usize = 64;

/// A difference between a response and the description.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaViolation {
    /// The operation, as the description names it.
    pub operation: String,
    pub kind: ViolationKind,
    /// This is `status`, `content type`, or a path such as `body.items[].price`. It contains no response data.
    pub place: String,
    /// An explanation, such as `is string, where integer is described`.
    pub what: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ViolationKind {
    Status,
    ContentType,
    /// The body is invalid or truncated JSON.
    Syntax,
    Type,
    Required,
    /// A field that a closed object does not list.
    Unlisted,
    Enum,
    Bounds,
    Union,
}

impl Description {
    /// Returns the first violation in the response to a request such as `GET /v1/orders/7`, given without its query.
    /// Returns `None` if the description has no operation for the request.
    pub fn check(&self, request: &str, response: &Response) -> Option<SchemaViolation> {
        let operation = &self.operations[self.find(request)?];
        let violation = |broken, place: &str, what| {
            Some(SchemaViolation {
                operation: operation.name.to_string(),
                kind: broken,
                place: place.into(),
                what,
            })
        };
        let declared = match operation.response(response.status) {
            Some(declared) => declared,
            None if operation.responses.is_empty() => return None,
            None => {
                return violation(
                    ViolationKind::Status,
                    "status",
                    format!("{} is not described", response.status),
                );
            }
        };
        if declared.content.is_empty() || operation.method() == "HEAD" || matches!(response.status, 204 | 304)
        {
            return None;
        }
        let media = essence(&response.header("content-type").map(ToString::to_string).unwrap_or_default());
        let ranges = [media.clone(), format!("{}/*", media.split('/').next()?), "*/*".into()];
        let described = |range: &String| declared.content.iter().find(|(own, _)| essence(own) == *range);
        let Some((_, schema)) = ranges.iter().find_map(described) else {
            if response.body.is_empty() {
                return None;
            }
            let what = format!("is `{media}`, where `{}` is described", declared.content[0].0);
            return violation(ViolationKind::ContentType, "content type", what);
        };
        if !is_json(&media) || response.header("content-encoding").is_some() {
            return None;
        }
        let Some(body) = Codec::Json.decode(&response.body) else {
            return violation(ViolationKind::Syntax, "body", "is not JSON".into());
        };
        let mismatch =
            Checker { schemas: &self.schemas, visits: 0 }.check(&body, &[*schema], 0, false).err()?;
        violation(mismatch.broken, &format!("body{}", mismatch.place), mismatch.what)
    }
}

pub struct Mismatch {
    broken: ViolationKind,
    place: String,
    what: String,
}

impl Mismatch {
    fn unless(holds: bool, broken: ViolationKind, what: impl FnOnce() -> String) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self { broken, place: String::new(), what: what() }) }
    }

    fn within(self, parent: &str) -> Self {
        Self { place: format!("{parent}{}", self.place), ..self }
    }
}

struct Checker<'a> {
    schemas: &'a Schemas,
    visits: usize,
}

impl Checker<'_> {
    /// `is_arm` is set for an arm of a union. An arm does not list the fields declared beside the union, so it is
    /// never treated as closed.
    fn check(&mut self, value: &Value, ids: &[SchemaId], level: usize, is_arm: bool) -> Result<(), Mismatch> {
        self.visits += 1;
        if self.visits > MAX_VISITS || level > MAX_LEVELS {
            return Ok(());
        }
        let schema = self.schemas.merged(ids, None);
        if *value == Value::Null && schema.nullable {
            return Ok(());
        }
        check_alone(value, &schema)?;
        for arms in &schema.unions {
            let suits = arms.iter().any(|arm| self.check(value, &[*arm], level + 1, true).is_ok());
            Mismatch::unless(suits, ViolationKind::Union, || "has none of the described forms".into())?;
        }
        if let Value::Map(_) = value {
            let is_secret = |ids| self.schemas.merged(ids, None).write_only;
            for name in schema.required.iter().filter(|name| value.field(&***name).is_none()) {
                let excused = schema.property(name).is_some_and(is_secret);
                Mismatch::unless(excused, ViolationKind::Required, || "is missing".into())
                    .map_err(|mismatch| mismatch.within(&format!(".{name}")))?;
            }
        }
        let is_closed = schema.closed && !is_arm && schema.unions.is_empty();
        for (index, (name, child)) in value.children().enumerate() {
            let mut check = |ids| self.check(child, ids, level + 1, false);
            match name.map(|name| (name, schema.property(name))) {
                Some((name, Some(ids))) => {
                    check(ids).map_err(|mismatch| mismatch.within(&format!(".{name}")))?
                }
                Some((name, None)) => {
                    Mismatch::unless(!is_closed, ViolationKind::Unlisted, || {
                        format!("has the unlisted field `{name}`")
                    })?;
                    check(schema.other_properties.as_slice()).map_err(|mismatch| mismatch.within(".*"))?;
                }
                None => check(schema.first_items.get(index..=index).unwrap_or(&schema.items))
                    .map_err(|mismatch| mismatch.within("[]"))?,
            }
        }
        Ok(())
    }
}

/// Validates a value without descending into its children.
pub fn check_alone(value: &Value, schema: &Schema) -> Result<(), Mismatch> {
    let kind = Kind::of(value);
    let allows = |own: &Kind| *own == kind || (*own, kind) == (Kind::Number, Kind::Integer);
    Mismatch::unless(
        schema.kinds.is_empty() || schema.kinds.iter().any(allows),
        ViolationKind::Type,
        || format!("is {}, where {} is described", kind.name(), schema.kind().name()),
    )?;
    // Compare loosely, because YAML authors often write `1` where they mean "1".
    let equals = |member: &Value| {
        member.bytes() == value.bytes() || number(member).is_some_and(|own| Some(own) == number(value))
    };
    let is_free = schema.members.is_empty() || kind == Kind::Object;
    Mismatch::unless(is_free || schema.members.iter().any(equals), ViolationKind::Enum, || {
        "is none of the described values".into()
    })?;
    if kind != Kind::String
        && let Some(number) = number(value)
    {
        for (bound, sign, name) in [(schema.minimum, 1.0, "minimum"), (schema.maximum, -1.0, "maximum")] {
            let Some(bound) = bound else { continue };
            let margin = (number - bound.value) * sign;
            Mismatch::unless(
                margin > 0.0 || (margin == 0.0 && !bound.exclusive),
                ViolationKind::Bounds,
                || format!("is past its {name} of {}", bound.value),
            )?;
        }
    }
    let length = match kind {
        Kind::String => String::from_utf8_lossy(&value.bytes()).chars().count(),
        Kind::Array | Kind::Object => value.bare().children().count(),
        Kind::Null | Kind::Boolean | Kind::Integer | Kind::Number => return Ok(()),
    };
    let (shortest, longest) = (schema.shortest.unwrap_or(0), schema.longest.unwrap_or(usize::MAX));
    Mismatch::unless(length >= shortest, ViolationKind::Bounds, || format!("is shorter than {shortest}"))?;
    Mismatch::unless(length <= longest, ViolationKind::Bounds, || format!("is longer than {longest}"))
}
