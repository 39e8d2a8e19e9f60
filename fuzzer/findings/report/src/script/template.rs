//! Turns a tree into pieces.
//!
//! The real codecs write all that is known. Each live value is swapped for a word that no codec escapes, and the
//! bytes are cut where it turns up. The script then only has to escape the value as its place would.

use spanfuzz_ir::{Codec, Descend, Mark, Text, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::live::Variables;
use super::piece::Piece;

/// What [`Value::write`] would append in a run. `key` is the nearest map key above the value.
pub fn pieces(value: &Value, key: Option<&Text>, variables: &mut Variables) -> Vec<Piece> {
    let made = match value {
        _ if !is_live(value) => None,
        Value::Marked(marked) => Some(match variables.of(marked, key) {
            Some(variable) => vec![variable],
            None => pieces(&marked.value, key, variables),
        }),
        Value::Encoded(encoded) => encode(&encoded.codec, &encoded.tree, key, variables),
        _ => encode(&Codec::Json, value, key, variables),
    };
    made.unwrap_or_else(|| vec![Piece::Bytes(value.bytes().into())])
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
        Codec::Jwt if matches!(tree.bare(), Value::Map(_)) => return Some(token(tree.bare(), variables)),
        Codec::Json | Codec::Xml | Codec::Multipart { .. } => {
            return Some(fill(codec, tree, key, usize::MAX, variables));
        }
        Codec::Form | Codec::Path | Codec::Url | Codec::Cookies | Codec::Tokens => {
            return Some(fill(codec, tree, key, 1, variables));
        }
        Codec::Delimited { .. } | Codec::Pairs { .. } => return Some(fill(codec, tree, key, 1, variables)),
        _ => {
            variables.give_up();
            return None;
        }
    };
    Some(vec![Piece::Filtered(pieces(tree, key, variables), filter)])
}

fn base64(url_safe: bool, padded: bool) -> String {
    format!(
        "to_base64{}{}",
        if url_safe { " | tr +/ -_" } else { "" },
        if padded { "" } else { " | tr -d =" }
    )
}

fn token(parts: &Value, variables: &mut Variables) -> Vec<Piece> {
    let parts = parts.children().flat_map(|(name, part)| {
        let filter =
            if name.is_some_and(|name| name == "signature") { "cat".into() } else { base64(true, false) };
        [Piece::Bytes(b".".into()), Piece::Filtered(pieces(part, name, variables), filter)]
    });
    parts.skip(1).collect()
}

/// `levels` is how many levels of lists and maps the codec itself writes. Those below go as JSON.
fn fill(
    codec: &Codec,
    tree: &Value,
    key: Option<&Text>,
    levels: usize,
    variables: &mut Variables,
) -> Vec<Piece> {
    // A hash of the bytes around it does not occur in them.
    let word = format!("slot{:x}x", xxh3_64(&tree.bytes()));
    let mut stencil = Stencil { codec, word, slots: Vec::new(), variables };
    let mut bytes = Vec::new();
    codec.encode(&stencil.blank(tree, key, levels), &mut bytes);

    let (mut made, mut rest) = (Vec::new(), &bytes[..]);
    let word = stencil.word.as_bytes();
    while let Some(at) = memchr::memmem::find(rest, word) {
        made.push(Piece::Bytes(rest[..at].into()));
        let number = &rest[at + word.len()..];
        let digits = number.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let slot = number[..digits].iter().fold(0, |slot, digit| slot * 10 + usize::from(digit - b'0'));
        made.extend(stencil.slots.get(slot).into_iter().flatten().cloned());
        rest = number.get(digits + 1..).unwrap_or_default();
    }
    made.push(Piece::Bytes(rest.into()));
    made.retain(|piece| *piece != Piece::Bytes(Vec::new()));
    made
}

struct Stencil<'a> {
    codec: &'a Codec,
    word: String,
    slots: Vec<Vec<Piece>>,
    variables: &'a mut Variables,
}

impl Stencil<'_> {
    /// The tree with a numbered word in place of each live value.
    fn blank(&mut self, value: &Value, key: Option<&Text>, levels: usize) -> Value {
        match value.bare() {
            _ if !is_live(value) => value.clone(),
            Value::List(items) if levels > 0 => {
                Value::list(items.iter().map(|item| self.blank(item, key, levels - 1)))
            }
            Value::Map(entries) if levels > 0 => Value::map(
                entries.iter().map(|(name, entry)| (name.clone(), self.blank(entry, Some(name), levels - 1))),
            ),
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
                let word = Text::from(format!("{}{}x", self.word, self.slots.len()));
                self.slots.push(match filter {
                    Some(filter) => vec![Piece::Filtered(live, filter.into())],
                    None => live,
                });
                if is_string { Value::Text(word) } else { Value::Number(word) }
            }
        }
    }
}
