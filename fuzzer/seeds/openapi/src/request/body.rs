//! Encodes a request body in its media type.

use spanfuzz_ir::files::{self, SampleFile};
use spanfuzz_ir::{Codec, Hint, Mark, Text, Value};

use super::style::pairs;
use super::xml;
use crate::description::{Body, Style, essence, is_json};
use crate::schema::Schemas;

const BOUNDARY: &str = "spanfuzz-boundary";

/// Returns the `Content-Type` and the encoded body.
pub fn encoded(value: Value, body: &Body, schemas: &Schemas) -> (String, Value) {
    let (media, is_map) = (essence(&body.media), matches!(value.bare(), Value::Map(_)));
    let is_text = !is_map && !matches!(value.bare(), Value::List(_));
    let (codec, tree) = match &*media {
        "application/x-www-form-urlencoded" if is_map => {
            let style = |name: &Text| body.styles.iter().find(|it| it.0 == *name).map(|it| it.1);
            let entries =
                |name: &Text, value: &Value| pairs(name, value, style(name).unwrap_or(Style::Exploded));
            (Codec::Form, rewritten(&value, entries))
        }
        _ if media.starts_with("multipart/") && is_map => {
            let tree = rewritten(&value, |name, value| parts(name, value, body, schemas));
            let value = Value::encoded(Codec::Multipart { boundary: BOUNDARY.into() }, tree, None);
            return (format!("{media}; boundary={BOUNDARY}"), value);
        }
        _ if media.ends_with("xml") && !is_text => (Codec::Xml, xml::document(&value, body.schema, schemas)),
        _ if is_text && !is_json(&media) => return (body.media.clone(), value),
        _ => (Codec::Json, value),
    };
    (body.media.clone(), Value::encoded(codec, tree, None))
}

/// Rewrites each entry of a map, including the absent entries in its hint.
fn rewritten(map: &Value, rewrite: impl Fn(&Text, &Value) -> Vec<(Text, Value)>) -> Value {
    let entries = map.bare().entries().iter().flat_map(|(name, value)| rewrite(name, value));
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
        let mut entries = Vec::new();
        let (media, content) = match value.bare() {
            Value::List(_) | Value::Map(_) => {
                (stated.unwrap_or("application/json"), Value::encoded(Codec::Json, value.clone(), None))
            }
            content if is_file || matches!(content, Value::Bytes(_)) => {
                let file = stated.and_then(SampleFile::for_media_type);
                let file =
                    file.or_else(|| SampleFile::with_content(&content.bytes())).unwrap_or(&files::TEXT);
                entries.push(("filename", Value::text(file_name(file, stated))));
                (stated.unwrap_or(file.media_type()), value.clone())
            }
            _ => match stated {
                Some(media) => (media, value.clone()),
                None => return (name.clone(), value.clone()),
            },
        };
        entries.extend([("Content-Type", Value::text(media).marked(Mark::Rare)), ("content", content)]);
        (name.clone(), Value::map(entries))
    };
    match value.bare() {
        Value::List(items) if !stated.is_some_and(is_json) => items.iter().map(part).collect(),
        _ => vec![part(value)],
    }
}

/// Names an upload. A media type without a sample file, such as `video/mp4`, still determines the extension.
fn file_name(file: &SampleFile, stated: Option<&str>) -> String {
    let unknown = stated.filter(|media| SampleFile::for_media_type(media).is_none());
    match unknown.and_then(|media| media.split_once('/')) {
        Some((_, subtype)) if subtype.chars().all(char::is_alphanumeric) => format!("sample.{subtype}"),
        _ => file.file_name(),
    }
}
