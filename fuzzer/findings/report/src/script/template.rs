//! Turns a value tree into pieces.
//!
//! The real codecs encode everything that is known in advance. Each live value is replaced by a placeholder that no
//! codec escapes, and the output is split at the placeholders. The script then only has to escape each live value as
//! its codec would.

use spanfuzz_ir::{Codec, Descend, Mark, Text, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::live::Variables;
use super::piece::Piece;

/// Returns the pieces for what [`Value::write`] would append in a run. `key` is the nearest map key above the value.
pub fn pieces(value: &Value, key: Option<&Text>, variables: &mut Variables) -> Vec<Piece> {
    let result = match value {
        _ if !is_live(value) => None,
        Value::Marked(marked) => Some(match variables.of(marked, key) {
            Some(variable) => vec![variable],
            None => pieces(&marked.value, key, variables),
        }),
        Value::Encoded(encoded) => encode(&encoded.codec, &encoded.tree, key, variables),
        _ => encode(&Codec::Json, value, key, variables),
    };
    result.unwrap_or_else(|| vec![Piece::Bytes(value.bytes().into())])
}

pub fn has_mark(value: &Value, wanted: impl Fn(&Mark, &Value) -> bool) -> bool {
    let mut found = false;
    value.walk(|node, _| {
        found |= matches!(node, Value::Marked(marked) if wanted(&marked.mark, &marked.value));
        if found { Descend::No } else { Descend::Yes }
    });
    found
}

fn is_live(value: &Value) -> bool {
    has_mark(value, |mark, _| {
        matches!(mark, Mark::Reference(_) | Mark::Fresh | Mark::Time { .. } | Mark::Secret)
    })
}

fn encode(codec: &Codec, tree: &Value, key: Option<&Text>, variables: &mut Variables) -> Option<Vec<Piece>> {
    let filter = match *codec {
        Codec::Percent => "percent".into(),
        Codec::Base64 { url_safe, padded } => base64(url_safe, padded),
        Codec::Hex { upper } => if upper { "to_hex | tr a-f A-F" } else { "to_hex" }.into(),
        Codec::Gzip => "gzip -c".into(),
        Codec::Jwt if matches!(tree.bare(), Value::Map(_)) => return Some(jwt(tree.bare(), variables)),
        Codec::Json | Codec::Xml | Codec::Multipart { .. } => {
            return Some(fill(codec, tree, key, usize::MAX, variables));
        }
        Codec::Form
        | Codec::Path
        | Codec::Url
        | Codec::Cookies
        | Codec::Tokens
        | Codec::Delimited { .. }
        | Codec::Pairs { .. } => return Some(fill(codec, tree, key, 1, variables)),
        _ => {
            variables.cannot_refresh(has_mark(tree, |mark, _| matches!(mark, Mark::Reference(_))));
            return None;
        }
    };
    Some(vec![Piece::Filtered(pieces(tree, key, variables), filter)])
}

fn base64(url_safe: bool, padded: bool) -> String {
    let alphabet = if url_safe { " | tr +/ -_" } else { "" };
    let padding = if padded { "" } else { " | tr -d =" };
    format!("to_base64{alphabet}{padding}")
}

fn jwt(parts: &Value, variables: &mut Variables) -> Vec<Piece> {
    let parts = parts.children().flat_map(|(name, part)| {
        let filter =
            if name.is_some_and(|name| name == "signature") { "cat".into() } else { base64(true, false) };
        [Piece::Bytes(b".".into()), Piece::Filtered(pieces(part, name, variables), filter)]
    });
    parts.skip(1).collect()
}

/// `levels` is how many levels of lists and maps the codec encodes itself. Deeper ones are encoded as JSON.
fn fill(
    codec: &Codec,
    tree: &Value,
    key: Option<&Text>,
    levels: usize,
    variables: &mut Variables,
) -> Vec<Piece> {
    // The surrounding bytes cannot contain their own hash.
    let placeholder = format!("slot{:x}x", xxh3_64(&tree.bytes()));
    let mut template = Template { codec, placeholder, slots: Vec::new(), variables };
    let mut bytes = Vec::new();
    codec.encode(&template.with_placeholders(tree, key, levels), &mut bytes);

    let (mut result, mut rest) = (Vec::new(), &bytes[..]);
    let placeholder = template.placeholder.as_bytes();
    while let Some(at) = memchr::memmem::find(rest, placeholder) {
        result.push(Piece::Bytes(rest[..at].into()));
        let number = &rest[at + placeholder.len()..];
        let digits = number.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let slot = number[..digits].iter().fold(0, |slot, digit| slot * 10 + usize::from(digit - b'0'));
        result.extend(template.slots.get(slot).into_iter().flatten().cloned());
        rest = number.get(digits + 1..).unwrap_or_default();
    }
    result.push(Piece::Bytes(rest.into()));
    result.retain(|piece| *piece != Piece::Bytes(Vec::new()));
    result
}

struct Template<'a> {
    codec: &'a Codec,
    placeholder: String,
    slots: Vec<Vec<Piece>>,
    variables: &'a mut Variables,
}

impl Template<'_> {
    /// Returns the tree with a numbered placeholder for each live value.
    fn with_placeholders(&mut self, value: &Value, key: Option<&Text>, levels: usize) -> Value {
        match value.bare() {
            _ if !is_live(value) => value.clone(),
            Value::List(items) if levels > 0 => {
                Value::list(items.iter().map(|item| self.with_placeholders(item, key, levels - 1)))
            }
            Value::Map(entries) if levels > 0 => {
                Value::map(entries.iter().map(|(name, entry)| {
                    (name.clone(), self.with_placeholders(entry, Some(name), levels - 1))
                }))
            }
            recorded => {
                let is_string = matches!(recorded, Value::Text(_) | Value::Bytes(_) | Value::Encoded(_));
                let filter = match self.codec {
                    Codec::Json if is_string => Some("in_json"),
                    Codec::Json => Some("as_json"),
                    Codec::Form => Some("percent"),
                    Codec::Path => Some("in_path"),
                    Codec::Xml => Some("in_xml"),
                    _ => None,
                };
                let live = pieces(value, key, self.variables);
                if matches!(live[..], [Piece::Bytes(_)]) {
                    return value.clone();
                }
                let placeholder = Text::from(format!("{}{}x", self.placeholder, self.slots.len()));
                self.slots.push(match filter {
                    Some(filter) => vec![Piece::Filtered(live, filter.into())],
                    None => live,
                });
                if is_string { Value::Text(placeholder) } else { Value::Number(placeholder) }
            }
        }
    }
}
