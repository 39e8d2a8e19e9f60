//! Holds an answer against the description.
//!
//! Where the description can be read in two ways, the lenient one counts: `oneOf` is taken as `anyOf`, and formats
//! and patterns are not checked.

use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Codec, Value};

use crate::description::{Description, essence, is_json};
use crate::schema::{Kind, Schema, SchemaId, Schemas, number};

/// A check gives up, and finds nothing, after this many values or levels.
const MAX_VISITS: usize = 20_000;
const MAX_LEVELS: usize = 64;

/// How an answer departs from the description.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    /// The operation, as the description names it.
    pub operation: String,
    pub broken: Broken,
    /// `status`, `content type`, or a place such as `body.items[].price`. It holds no data of the answer.
    pub place: String,
    /// Such as `is string, where integer is described`.
    pub what: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Broken {
    Status,
    ContentType,
    /// The body is no JSON. One that was cut short is none either.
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
    /// The first thing that is wrong with the answer to a request such as `GET /v1/orders/7`, with no query.
    /// Nothing is wrong if the description does not know the request.
    pub fn check(&self, request: &str, response: &Response) -> Option<Breach> {
        let operation = &self.operations[self.find(request)?];
        let breach = |broken, place: &str, what| {
            Some(Breach { operation: operation.name.to_string(), broken, place: place.into(), what })
        };
        let answer = match operation.answer(response.status) {
            Some(answer) => answer,
            None if operation.answers.is_empty() => return None,
            None => return breach(Broken::Status, "status", format!("{} is not described", response.status)),
        };
        if answer.content.is_empty() || operation.method == "HEAD" || matches!(response.status, 204 | 304) {
            return None;
        }
        let media = essence(&response.header("content-type").map(ToString::to_string).unwrap_or_default());
        let ranges = [media.clone(), format!("{}/*", media.split('/').next()?), "*/*".into()];
        let described = |range: &String| answer.content.iter().find(|(own, _)| essence(own) == *range);
        let Some((_, schema)) = ranges.iter().find_map(described) else {
            let what = format!("is `{media}`, where `{}` is described", answer.content[0].0);
            return breach(Broken::ContentType, "content type", what).filter(|_| !response.body.is_empty());
        };
        if !is_json(&media) || response.header("content-encoding").is_some() {
            return None;
        }
        let Some(body) = Codec::Json.decode(&response.body) else {
            return breach(Broken::Syntax, "body", "is not JSON".into());
        };
        let flaw = Checker { schemas: &self.schemas, visits: 0 }.check(&body, &[*schema], 0, false).err()?;
        breach(flaw.broken, &format!("body{}", flaw.place), flaw.what)
    }
}

pub struct Flaw {
    broken: Broken,
    place: String,
    what: String,
}

impl Flaw {
    fn unless(holds: bool, broken: Broken, what: impl FnOnce() -> String) -> Result<(), Self> {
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
    /// An arm of a union does not know the fields that stand beside the union.
    fn check(&mut self, value: &Value, ids: &[SchemaId], level: usize, is_arm: bool) -> Result<(), Flaw> {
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
            Flaw::unless(suits, Broken::Union, || "has none of the described forms".into())?;
        }
        if let Value::Map(_) = value {
            let is_secret = |ids| self.schemas.merged(ids, None).write_only;
            for name in schema.required.iter().filter(|name| value.field(&***name).is_none()) {
                let excused = schema.property(name).is_some_and(is_secret);
                Flaw::unless(excused, Broken::Required, || "is missing".into())
                    .map_err(|flaw| flaw.within(&format!(".{name}")))?;
            }
        }
        let is_closed = schema.closed && !is_arm && schema.unions.is_empty();
        for (index, (name, child)) in value.children().enumerate() {
            let mut check = |ids| self.check(child, ids, level + 1, false);
            match name.map(|name| (name, schema.property(name))) {
                Some((name, Some(ids))) => check(ids).map_err(|flaw| flaw.within(&format!(".{name}")))?,
                Some((name, None)) => {
                    Flaw::unless(!is_closed, Broken::Unlisted, || {
                        format!("has the unlisted field `{name}`")
                    })?;
                    check(schema.other_properties.as_slice()).map_err(|flaw| flaw.within(".*"))?;
                }
                None => check(schema.first_items.get(index..=index).unwrap_or(&schema.items))
                    .map_err(|flaw| flaw.within("[]"))?,
            }
        }
        Ok(())
    }
}

/// Checks a value without its children.
pub fn check_alone(value: &Value, schema: &Schema) -> Result<(), Flaw> {
    let kind = Kind::of(value);
    let allows = |own: &Kind| *own == kind || (*own, kind) == (Kind::Number, Kind::Integer);
    Flaw::unless(schema.kinds.is_empty() || schema.kinds.iter().any(allows), Broken::Type, || {
        format!("is {}, where {} is described", kind.name(), schema.kind().name())
    })?;
    // YAML does not tell `1` from "1" unless it is quoted.
    let equals = |member: &Value| {
        member.bytes() == value.bytes() || number(member).is_some_and(|own| Some(own) == number(value))
    };
    let is_free = schema.members.is_empty() || kind == Kind::Object;
    Flaw::unless(is_free || schema.members.iter().any(equals), Broken::Enum, || {
        "is none of the described values".into()
    })?;
    if let Some(number) = number(value).filter(|_| kind != Kind::String) {
        for (bound, sign, name) in [(schema.minimum, 1.0, "minimum"), (schema.maximum, -1.0, "maximum")] {
            let Some(bound) = bound else { continue };
            let margin = (number - bound.value) * sign;
            Flaw::unless(margin > 0.0 || (margin == 0.0 && !bound.exclusive), Broken::Bounds, || {
                format!("is past its {name} of {}", bound.value)
            })?;
        }
    }
    let length = match kind {
        Kind::String => String::from_utf8_lossy(&value.bytes()).chars().count(),
        Kind::Array | Kind::Object => value.bare().children().count(),
        _ => return Ok(()),
    };
    let (shortest, longest) = (schema.shortest.unwrap_or(0), schema.longest.unwrap_or(usize::MAX));
    Flaw::unless(length >= shortest, Broken::Bounds, || format!("is shorter than {shortest}"))?;
    Flaw::unless(length <= longest, Broken::Bounds, || format!("is longer than {longest}"))
}
