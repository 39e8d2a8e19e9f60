//! Validates a response against the description.
//!
//! Validation is lenient wherever the description is ambiguous: `oneOf` is treated as `anyOf`, and formats and
//! patterns are not checked.

use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Codec, Value};

use crate::description::{DescribedOperation, Description, essence, is_json};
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
        let Mismatch { kind, place, what } = self.check_response(operation, response).err()?;
        Some(SchemaViolation { operation: operation.name.to_string(), kind, place, what })
    }

    fn check_response(&self, operation: &DescribedOperation, response: &Response) -> Result<(), Mismatch> {
        let mismatch = |kind, place: &str, what| Err(Mismatch { kind, place: place.into(), what });
        let status = response.status;
        let declared = match operation.response(status) {
            Some(declared) => declared,
            None if operation.responses.is_empty() => return Ok(()),
            None => return mismatch(ViolationKind::Status, "status", format!("{status} is not described")),
        };
        if declared.content.is_empty() || operation.method() == "HEAD" || matches!(status, 204 | 304) {
            return Ok(());
        }
        let media = essence(&response.header("content-type").map(ToString::to_string).unwrap_or_default());
        let ranges =
            [media.clone(), format!("{}/*", media.split('/').next().unwrap_or_default()), "*/*".into()];
        let described = |range: &String| declared.content.iter().find(|(own, _)| essence(own) == *range);
        let Some((_, schema)) = ranges.iter().find_map(described) else {
            if response.body.is_empty() {
                return Ok(());
            }
            let what = format!("is `{media}`, where `{}` is described", declared.content[0].0);
            return mismatch(ViolationKind::ContentType, "content type", what);
        };
        if !is_json(&media) || response.header("content-encoding").is_some() {
            return Ok(());
        }
        let Some(body) = Codec::Json.decode(&response.body) else {
            return mismatch(ViolationKind::Syntax, "body", "is not JSON".into());
        };
        let mut checker = Checker { schemas: &self.schemas, visits: 0 };
        checker.check(&body, &[*schema], 0, false).map_err(|mismatch| mismatch.within("body"))
    }
}

pub struct Mismatch {
    kind: ViolationKind,
    place: String,
    what: String,
}

impl Mismatch {
    fn new(kind: ViolationKind, what: impl Into<String>) -> Self {
        Self { kind, place: String::new(), what: what.into() }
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
            if !arms.iter().any(|arm| self.check(value, &[*arm], level + 1, true).is_ok()) {
                return Err(Mismatch::new(ViolationKind::Union, "has none of the described forms"));
            }
        }
        if let Value::Map(_) = value {
            let is_secret = |ids| self.schemas.merged(ids, None).write_only;
            for name in schema.required.iter().filter(|name| value.field(&***name).is_none()) {
                if !schema.property(name).is_some_and(is_secret) {
                    let mismatch = Mismatch::new(ViolationKind::Required, "is missing");
                    return Err(mismatch.within(&format!(".{name}")));
                }
            }
        }
        let is_closed = schema.closed && !is_arm && schema.unions.is_empty();
        for (index, (name, child)) in value.children().enumerate() {
            let mut check = |ids| self.check(child, ids, level + 1, false);
            match name.map(|name| (name, schema.property(name))) {
                Some((name, Some(ids))) => {
                    check(ids).map_err(|mismatch| mismatch.within(&format!(".{name}")))?
                }
                Some((name, None)) if is_closed => {
                    let what = format!("has the unlisted field `{name}`");
                    return Err(Mismatch::new(ViolationKind::Unlisted, what));
                }
                Some((_, None)) => check(schema.other_properties.as_slice()).map_err(|it| it.within(".*"))?,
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
    if !schema.kinds.is_empty() && !schema.kinds.iter().any(allows) {
        let what = format!("is {}, where {} is described", kind.name(), schema.kind().name());
        return Err(Mismatch::new(ViolationKind::Type, what));
    }
    // Compare loosely, because YAML authors often write `1` where they mean "1".
    let equals = |member: &Value| {
        member.bytes() == value.bytes() || number(member).is_some_and(|own| Some(own) == number(value))
    };
    if !schema.members.is_empty() && kind != Kind::Object && !schema.members.iter().any(equals) {
        return Err(Mismatch::new(ViolationKind::Enum, "is none of the described values"));
    }
    let out_of_bounds = |what: String| Err(Mismatch::new(ViolationKind::Bounds, what));
    if kind != Kind::String
        && let Some(number) = number(value)
    {
        for (bound, sign, name) in [(schema.minimum, 1.0, "minimum"), (schema.maximum, -1.0, "maximum")] {
            let Some(bound) = bound else { continue };
            let margin = (number - bound.value) * sign;
            if margin < 0.0 || (margin == 0.0 && bound.exclusive) {
                return out_of_bounds(format!("is past its {name} of {}", bound.value));
            }
        }
    }
    let length = match kind {
        Kind::String => String::from_utf8_lossy(&value.bytes()).chars().count(),
        Kind::Array | Kind::Object => value.bare().children().count(),
        Kind::Null | Kind::Boolean | Kind::Integer | Kind::Number => return Ok(()),
    };
    match (schema.shortest, schema.longest) {
        (Some(shortest), _) if length < shortest => out_of_bounds(format!("is shorter than {shortest}")),
        (_, Some(longest)) if length > longest => out_of_bounds(format!("is longer than {longest}")),
        _ => Ok(()),
    }
}
