//! Writes values where there is only text: in a path, a query, a header or a form.

use spanfuzz_ir::{Codec, Mark, Text, Value};

use crate::description::Style;

/// A segment with more parts than this is one text.
const MAX_PARTS: usize = 16;

/// The entries that a parameter adds to a query, a form or the cookies.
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

/// A parameter as one value.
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

pub enum Part {
    Fixed(Vec<u8>),
    Variable(Value),
}

/// What a path parameter adds to its segment.
pub fn parts(name: &Text, value: &Value, style: Style) -> [Part; 2] {
    let (prefix, value) = match (style, value.bare()) {
        (Style::Matrix { explode: true }, Value::List(_) | Value::Map(_)) => {
            (";".into(), joined(&Value::map(pairs(name, value, Style::Exploded)), b';', true))
        }
        (Style::Matrix { .. }, _) => (format!(";{name}="), single(value, style)),
        (Style::Label { .. }, _) => (".".into(), single(value, style)),
        _ => (String::new(), single(value, style)),
    };
    [Part::Fixed(prefix.into()), Part::Variable(value)]
}

/// A segment such as `Shelves(58)`. It is split at the bytes beside each variable, which so stays a node of its
/// own and can be a reference.
pub fn segment(mut parts: Vec<Part>) -> Value {
    parts.retain(|part| !matches!(part, Part::Fixed(fixed) if fixed.is_empty()));
    let rare = |bytes: &[u8]| Value::text(bytes).marked(Mark::Rare);
    let split = |separator, first, rest| {
        Value::encoded(Codec::Delimited { separator }, Value::list([first, segment(rest)]), None)
    };
    let is_short = parts.len() <= MAX_PARTS;
    match &mut parts[..] {
        [] => rare(b""),
        [Part::Fixed(fixed)] => rare(fixed),
        [Part::Variable(value)] => value.clone(),
        [Part::Fixed(fixed), ..] if is_short => {
            let (separator, first) = (fixed.pop().unwrap_or_default(), std::mem::take(fixed));
            split(separator, rare(&first), parts)
        }
        [Part::Variable(value), Part::Fixed(fixed), ..] if is_short => {
            let (separator, first) = (fixed.remove(0), value.clone());
            split(separator, first, parts.split_off(1))
        }
        _ => {
            let bytes = parts.into_iter().flat_map(|part| match part {
                Part::Fixed(fixed) => fixed,
                Part::Variable(value) => value.bytes().into_owned(),
            });
            Value::text(bytes.collect::<Vec<u8>>())
        }
    }
}
