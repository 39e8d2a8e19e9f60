//! Serialises parameters in OpenAPI's styles, for a path, query, header or form.

use spanfuzz_ir::{Codec, Mark, Text, Value};

use crate::description::Style;

/// A segment with more parts than this is flattened into one string.
const MAX_PARTS: usize = 16;

/// Returns the entries that a parameter adds to a query, a form or the cookies.
pub fn pairs(name: &Text, value: &Value, style: Style) -> Vec<(Text, Value)> {
    let children = value.bare().children();
    match (style, value.bare()) {
        (Style::Deep, Value::List(_) | Value::Map(_)) => {
            let nested = |key: Option<&Text>| format!("{name}[{}]", key.cloned().unwrap_or_default()).into();
            children.flat_map(|(key, child)| pairs(&nested(key), child, style)).collect()
        }
        (Style::Exploded, Value::List(_) | Value::Map(_)) => {
            children.map(|(key, child)| (key.unwrap_or(name).clone(), child.clone())).collect()
        }
        _ => vec![(name.clone(), single(value, style))],
    }
}

/// Serialises a parameter as a single value.
pub fn single(value: &Value, style: Style) -> Value {
    match style {
        Style::Json => Value::encoded(Codec::Json, value.clone(), None),
        Style::Joined(separator) => joined(value, separator, false),
        Style::Label { explode: true } => joined(value, b'.', true),
        Style::Exploded | Style::Deep => joined(value, b',', true),
        Style::Label { .. } | Style::Matrix { .. } => joined(value, b',', false),
    }
}

fn joined(value: &Value, separator: u8, explode: bool) -> Value {
    let codec = match value.bare() {
        Value::List(_) => Codec::Delimited { separator },
        Value::Map(_) => Codec::Pairs { separator, assign: if explode { b'=' } else { separator } },
        _ => return value.clone(),
    };
    Value::encoded(codec, value.clone(), None)
}

pub enum SegmentPart {
    Fixed(Vec<u8>),
    Variable(Value),
}

/// Returns the prefix and the value that a path parameter adds to its segment.
pub fn parts(name: &Text, value: &Value, style: Style) -> [SegmentPart; 2] {
    let (prefix, value) = match (style, value.bare()) {
        (Style::Matrix { explode: true }, Value::List(_) | Value::Map(_)) => {
            (";".into(), joined(&Value::map(pairs(name, value, Style::Exploded)), b';', true))
        }
        (Style::Matrix { .. }, _) => (format!(";{name}="), single(value, style)),
        (Style::Label { .. }, _) => (".".into(), single(value, style)),
        _ => (String::new(), single(value, style)),
    };
    [SegmentPart::Fixed(prefix.into()), SegmentPart::Variable(value)]
}

/// Builds a segment such as `Shelves(58)`. It is split at the bytes next to each variable, so that the variable stays
/// a separate node and can become a reference.
pub fn segment(mut parts: Vec<SegmentPart>) -> Value {
    parts.retain(|part| !matches!(part, SegmentPart::Fixed(fixed) if fixed.is_empty()));
    let rare = |bytes: &[u8]| Value::text(bytes).marked(Mark::Rare);
    let split = |separator, first, rest| {
        Value::encoded(Codec::Delimited { separator }, Value::list([first, segment(rest)]), None)
    };
    let is_short = parts.len() <= MAX_PARTS;
    match &mut parts[..] {
        [] => rare(b""),
        [SegmentPart::Fixed(fixed)] => rare(fixed),
        [SegmentPart::Variable(value)] => value.clone(),
        [SegmentPart::Fixed(fixed), ..] if is_short => {
            let (separator, first) = (fixed.pop().unwrap_or_default(), std::mem::take(fixed));
            split(separator, rare(&first), parts)
        }
        [SegmentPart::Variable(value), SegmentPart::Fixed(fixed), ..] if is_short => {
            let (separator, first) = (fixed.remove(0), value.clone());
            split(separator, first, parts.split_off(1))
        }
        _ => {
            let bytes = parts.into_iter().flat_map(|part| match part {
                SegmentPart::Fixed(fixed) => fixed,
                SegmentPart::Variable(value) => value.bytes().into_owned(),
            });
            Value::text(bytes.collect::<Vec<u8>>())
        }
    }
}
