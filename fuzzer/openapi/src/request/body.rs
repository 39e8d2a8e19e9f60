//! Writes a body in its media type.

use spanfuzz_ir::{Codec, Hint, Mark, Text, Value};

use super::style::pairs;
use crate::description::{Body, Style, essence, is_json};
use crate::schema::{SchemaId, Schemas};

const BOUNDARY: &str = "spanfuzz-boundary";

/// The `Content-Type`, and the body.
pub fn encoded(value: Value, body: &Body, schemas: &Schemas) -> (String, Value) {
    let (media, is_map) = (essence(&body.media), matches!(value.bare(), Value::Map(_)));
    let is_text = !is_map && !matches!(value.bare(), Value::List(_));
    let (codec, tree) = match &*media {
        "application/x-www-form-urlencoded" if is_map => {
            let style = |name: &Text| body.styles.iter().find(|it| it.0 == *name).map(|it| it.1);
            (
                Codec::Form,
                rewritten(&value, |name, value| pairs(name, value, style(name).unwrap_or(Style::Exploded))),
            )
        }
        _ if media.starts_with("multipart/") && is_map => {
            let tree = rewritten(&value, |name, value| parts(name, value, body, schemas));
            let value = Value::encoded(Codec::Multipart { boundary: BOUNDARY.into() }, tree, None);
            return (format!("{media}; boundary={BOUNDARY}"), value);
        }
        _ if media.ends_with("xml") && !is_text => {
            let schema = schemas.merged(&[body.schema], Some(0));
            let name = schema.xml.as_ref().and_then(|xml| xml.name.clone()).or(schema.name.clone());
            let root = elements(&name.unwrap_or("root".into()), &value, &[body.schema], schemas, true);
            (Codec::Xml, Value::map(root))
        }
        _ if is_text && !is_json(&media) => return (body.media.clone(), value),
        _ => (Codec::Json, value),
    };
    (body.media.clone(), Value::encoded(codec, tree, None))
}

/// A map with each entry rewritten, and each that its hint offers.
fn rewritten(map: &Value, rewrite: impl Fn(&Text, &Value) -> Vec<(Text, Value)>) -> Value {
    let entries = map.bare().children().filter_map(|(name, value)| Some(rewrite(name?, value))).flatten();
    let absent = match map {
        Value::Marked(marked) if let Mark::Hint(hint) = &marked.mark => &hint.absent[..],
        _ => &[],
    };
    let absent = absent.iter().flat_map(|(name, value)| rewrite(name, value)).collect();
    Value::map(entries).hinted(Hint { absent, ..Hint::default() })
}

fn parts(name: &Text, value: &Value, body: &Body, schemas: &Schemas) -> Vec<(Text, Value)> {
    let form = schemas.merged(&[body.schema], Some(0));
    let field = schemas.merged(form.property(name).unwrap_or_default(), Some(0));
    let formats = [field.format.clone(), schemas.merged(&field.items, Some(0)).format.clone()];
    let is_file = formats.iter().flatten().any(|format| format == "binary");
    let stated = body.part_types.iter().find(|(part, _)| part == name).map(|(_, media)| media.as_str());
    let part = |value: &Value| {
        let (media, content) = match value.bare() {
            Value::List(_) | Value::Map(_) => {
                (Some("application/json"), Value::encoded(Codec::Json, value.clone(), None))
            }
            _ => (is_file.then_some("text/plain"), value.clone()),
        };
        let Some(media) = stated.or(media) else { return (name.clone(), content) };
        let extension = media.rsplit('/').next().filter(|it| !["plain", "octet-stream"].contains(it));
        let file =
            is_file.then(|| ("filename", Value::text(format!("sample.{}", extension.unwrap_or("txt")))));
        let rest = [("Content-Type", Value::text(media).marked(Mark::Rare)), ("content", content)];
        (name.clone(), Value::map(file.into_iter().chain(rest)))
    };
    match value.bare() {
        Value::List(items) if !stated.is_some_and(is_json) => items.iter().map(part).collect(),
        _ => vec![part(value)],
    }
}

/// The XML elements, or the attribute, that a field becomes.
fn elements(
    name: &Text,
    value: &Value,
    ids: &[SchemaId],
    schemas: &Schemas,
    is_root: bool,
) -> Vec<(Text, Value)> {
    let schema = schemas.merged(ids, Some(0));
    let xml = schema.xml.as_deref();
    let name = xml.and_then(|xml| xml.name.clone()).unwrap_or(name.clone());
    let children = value.bare().children().flat_map(|(key, child)| match key {
        Some(key) => elements(key, child, schema.property(key).unwrap_or_default(), schemas, false),
        None => elements(&name, child, &schema.items, schemas, false),
    });
    match value.bare() {
        Value::List(_) if !is_root && !xml.is_some_and(|xml| xml.wrapped) => children.collect(),
        Value::List(_) | Value::Map(_) => vec![(name.clone(), Value::map(children))],
        _ if xml.is_some_and(|xml| xml.attribute) => vec![(format!("@{name}").into(), value.clone())],
        _ => vec![(name.clone(), value.clone())],
    }
}
