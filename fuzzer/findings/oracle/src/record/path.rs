//! Paths into a value tree: `.field`, `["any key"]`, `[2]` and `[*]`.

use std::fmt;

use spanfuzz_ir::Value;
use spanfuzz_ir::codec::infer;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(pub Vec<Hop>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hop {
    Field(String),
    Index(usize),
    Every,
}

pub fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl Path {
    /// The path at the start of a text, and the rest of the text.
    pub fn read(mut text: &str) -> (Self, &str) {
        let mut hops = Vec::new();
        while let Some((hop, rest)) = hop(text) {
            hops.push(hop);
            text = rest;
        }
        (Self(hops), text)
    }

    /// The values that it leads to. A null is no value.
    pub fn values(&self, tree: &Value) -> Vec<Value> {
        let mut found = Vec::new();
        collect(&self.0, tree, &mut found);
        found
    }
}

fn hop(text: &str) -> Option<(Hop, &str)> {
    if let Some(rest) = text.strip_prefix('.') {
        let (name, rest) = rest.split_at(rest.find(|c| !is_name_character(c)).unwrap_or(rest.len()));
        return (!name.is_empty()).then(|| (Hop::Field(name.into()), rest));
    }
    let (inside, rest) = text.strip_prefix('[')?.split_once(']')?;
    let quoted = ['"', '\''].into_iter().find_map(|quote| inside.strip_prefix(quote)?.strip_suffix(quote));
    let hop = match quoted {
        Some(name) => Hop::Field(name.into()),
        None if inside == "*" => Hop::Every,
        None => Hop::Index(inside.parse().ok()?),
    };
    Some((hop, rest))
}

fn collect(hops: &[Hop], value: &Value, found: &mut Vec<Value>) {
    let Some((hop, rest)) = hops.split_first() else {
        return found.extend(Some(value.clone()).filter(|value| *value != Value::Null));
    };
    match (value, hop) {
        (Value::Encoded(encoded), _) => collect(hops, &encoded.tree, found),
        // Text is decoded only if a path leads into it.
        (Value::Text(bytes) | Value::Bytes(bytes), _) => {
            if let Value::Encoded(encoded) = infer(bytes) {
                let mut tree = &encoded.tree;
                while let Value::Encoded(inner) = tree {
                    tree = &inner.tree;
                }
                if matches!(tree, Value::List(_) | Value::Map(_)) {
                    collect(hops, tree, found);
                }
            }
        }
        (Value::Map(entries), Hop::Field(name)) => {
            // Databases differ in the case of column names.
            let blind = || entries.iter().find(|(key, _)| key.eq_ignore_ascii_case(name.as_bytes()));
            let entry = entries.iter().find(|(key, _)| **key == *name.as_bytes()).or_else(blind);
            entry.into_iter().for_each(|(_, value)| collect(rest, value, found));
        }
        (_, Hop::Field(_)) => {}
        (_, Hop::Index(at)) => {
            value.children().skip(*at).take(1).for_each(|(_, item)| collect(rest, item, found))
        }
        (_, Hop::Every) => value.children().for_each(|(_, item)| collect(rest, item, found)),
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|hop| match hop {
            Hop::Field(name) if !name.is_empty() && name.chars().all(is_name_character) => {
                write!(f, ".{name}")
            }
            Hop::Field(name) => write!(f, "['{name}']"),
            Hop::Index(at) => write!(f, "[{at}]"),
            Hop::Every => write!(f, "[*]"),
        })
    }
}

#[cfg(test)]
mod tests {
    use spanfuzz_ir::Codec;

    use super::*;

    #[test]
    fn a_path_leads_through_lists_and_encodings() {
        let json = br#"{"a-b":[{"N":1},{"n":null},{"n":3}],"token":"eyJhbW91bnQiOjQyLCJ1bml0IjoiY2VudCJ9"}"#;
        let tree = Codec::Json.decode(json).unwrap();
        for (text, expected) in [
            ("['a-b'][*].n", &[1, 3][..]),
            ("['a-b'][2].n", &[3]),
            (".token.amount", &[42]),
            (".token.x.y", &[]),
        ] {
            let (path, rest) = Path::read(text);
            assert_eq!((path.to_string(), rest), (text.into(), ""));
            assert_eq!(path.values(&tree), expected.iter().map(|&n| Value::Integer(n)).collect::<Vec<_>>());
        }
    }
}
