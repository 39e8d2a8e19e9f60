//! The value tree. Clones share their subtrees, and an edit copies only the path to what it changes.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Codec, Mark, Marked, Text};

/// No tree is deeper than this, so recursion over one is safe.
pub const MAX_DEPTH: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    /// A whole number in canonical decimal form.
    Integer(i64),
    /// Any other number, kept exactly as it was written: `1.50`, `1e400`, `-0`.
    Number(Text),
    Text(Text),
    Bytes(Text),
    List(#[serde(deserialize_with = "nested")] Arc<Vec<Value>>),
    /// The entries are ordered, and a key may repeat.
    Map(#[serde(deserialize_with = "nested")] Arc<Vec<(Text, Value)>>),
    Encoded(#[serde(deserialize_with = "nested")] Arc<Encoded>),
    Marked(#[serde(deserialize_with = "nested")] Arc<Marked>),
}

/// A tree that its parent sees as bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Encoded {
    pub codec: Codec,
    pub tree: Value,
    /// The bytes that the tree came from. They are sent as long as the tree is not edited.
    pub original: Option<Text>,
}

impl Value {
    pub fn text(text: impl Into<Text>) -> Self {
        Self::Text(text.into())
    }

    pub fn list(items: impl IntoIterator<Item = Value>) -> Self {
        Self::List(Arc::new(items.into_iter().collect()))
    }

    pub fn map<K: Into<Text>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        Self::Map(Arc::new(entries.into_iter().map(|(key, value)| (key.into(), value)).collect()))
    }

    pub fn encoded(codec: Codec, tree: Value, original: Option<Text>) -> Self {
        Self::Encoded(Arc::new(Encoded { codec, tree, original }))
    }

    pub fn marked(self, mark: Mark) -> Self {
        Self::Marked(Arc::new(Marked { mark, value: self }))
    }

    /// Parses text from an untyped place, such as a query. The result is written back as the same bytes.
    pub fn scalar(bytes: &[u8]) -> Self {
        match bytes {
            b"true" => Self::Bool(true),
            b"false" => Self::Bool(false),
            _ => Self::number(bytes).unwrap_or_else(|| Self::text(bytes)),
        }
    }

    /// Reads a number in JSON's grammar.
    pub fn number(bytes: &[u8]) -> Option<Self> {
        fn digits(bytes: &[u8]) -> Option<&[u8]> {
            let count = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
            (count > 0).then(|| &bytes[count..])
        }
        let unsigned = bytes.strip_prefix(b"-").unwrap_or(bytes);
        let mut rest = unsigned.strip_prefix(b"0").or_else(|| digits(unsigned))?;
        if let [b'.', fraction @ ..] = rest {
            rest = digits(fraction)?;
        }
        if let [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] = rest {
            rest = digits(exponent)?;
        }
        rest.is_empty().then(|| match str::from_utf8(bytes).ok().and_then(|text| text.parse().ok()) {
            Some(integer) if bytes != b"-0" => Self::Integer(integer),
            _ => Self::Number(bytes.into()),
        })
    }

    /// Returns the value without its marks.
    pub fn bare(&self) -> &Value {
        match self {
            Self::Marked(marked) => marked.value.bare(),
            other => other,
        }
    }

    /// Returns the first map entry with this key, looking through marks and encodings.
    pub fn field(&self, key: impl AsRef<[u8]>) -> Option<&Value> {
        match self.bare() {
            Self::Map(entries) => {
                entries.iter().find(|(name, _)| **name == *key.as_ref()).map(|entry| &entry.1)
            }
            Self::Encoded(encoded) => encoded.tree.field(key),
            _ => None,
        }
    }

    /// Returns the entries of a map, or an empty slice for any other value.
    pub fn entries(&self) -> &[(Text, Value)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    /// Returns the items of a list, looking through marks. Any other value counts as a list of itself.
    pub fn as_items(&self) -> &[Value] {
        match self.bare() {
            Self::List(items) => items,
            other => std::slice::from_ref(other),
        }
    }

    /// Appends the value as it would appear in an untyped place. Lists and maps are written as JSON.
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => {}
            Self::Bool(truth) => out.extend_from_slice(if *truth { b"true" } else { b"false" }),
            Self::Integer(integer) => out.extend_from_slice(itoa::Buffer::new().format(*integer).as_bytes()),
            Self::Number(bytes) | Self::Text(bytes) | Self::Bytes(bytes) => out.extend_from_slice(bytes),
            Self::List(_) | Self::Map(_) => Codec::Json.encode(self, out),
            Self::Encoded(encoded) => match &encoded.original {
                Some(original) => out.extend_from_slice(original),
                None => encoded.codec.encode(&encoded.tree, out),
            },
            Self::Marked(marked) => marked.value.write(out),
        }
    }

    /// Returns the bytes that [`Value::write`] appends, borrowing them if possible.
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        let stored = match self.bare() {
            Self::Number(bytes) | Self::Text(bytes) | Self::Bytes(bytes) => Some(bytes),
            Self::Encoded(encoded) => encoded.original.as_ref(),
            _ => None,
        };
        stored.map(|bytes| Cow::Borrowed(&**bytes)).unwrap_or_else(|| {
            let mut out = Vec::new();
            self.write(&mut out);
            Cow::Owned(out)
        })
    }

    /// Returns the bytes that [`Value::write`] appends, sharing them if possible.
    pub fn to_text(&self) -> Text {
        match self.bare() {
            Self::Number(bytes) | Self::Text(bytes) | Self::Bytes(bytes) => bytes.clone(),
            other => (*other.bytes()).into(),
        }
    }
}

/// Rejects a stored tree that is too deep, before it overflows the stack.
fn nested<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });
    let depth = DEPTH.get();
    if depth >= MAX_DEPTH {
        return Err(D::Error::custom("the tree is too deep"));
    }
    DEPTH.set(depth + 1);
    let result = T::deserialize(deserializer);
    DEPTH.set(depth);
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scalar_has_a_type_and_keeps_its_spelling() {
        assert_eq!(Value::scalar(b"-12"), Value::Integer(-12));
        assert_eq!(Value::scalar(b"true"), Value::Bool(true));
        for number in ["-0", "1.50", "1e400", "99999999999999999999"] {
            assert_eq!(Value::scalar(number.as_bytes()), Value::Number(number.into()));
        }
        for text in ["007", "+1", "1.", "1e", "-", ""] {
            assert_eq!(Value::scalar(text.as_bytes()), Value::text(text));
        }
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let bytes: Vec<u8> = (0..rng.usize(..6)).map(|_| b"-+.e0019"[rng.usize(..8)]).collect();
            assert_eq!(Value::scalar(&bytes).bytes(), bytes);
        }
    }
}
