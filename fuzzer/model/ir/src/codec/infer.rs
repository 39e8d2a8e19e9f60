//! Decodes a value recursively, detecting each encoding, until only plain values are left.
//!
//! The result is always written back as the bytes that it was read from. Anything beyond a limit stays undecoded.

use std::sync::Arc;

use super::hessian::{self, Dialect};
use super::recognise::RECOGNISERS;
use super::{Codec, MAX_BYTES, cut, gzip, leaf, multipart};
use crate::{Text, Value};

/// The maximum number of nested encodings.
const MAX_LAYERS: usize = 16;

/// The maximum depth of the tree. This leaves half of [`crate::MAX_DEPTH`] for marks and mutations.
const MAX_LEVELS: usize = 100;

const MAX_NODES: usize = 100_000;

/// The maximum number of bytes examined in all layers together, so that many small decompression bombs cost no more
/// than a few large ones.
const MAX_WORK: usize = 4 * MAX_BYTES;

/// Decodes a value from an untyped place, such as a header, where `5` is an integer. Inside a typed encoding such as
/// JSON, text stays text.
pub fn infer(bytes: &[u8]) -> Value {
    Budget::full().guess(&bytes.into(), Depth::default()).unwrap_or_else(|| leaf(bytes))
}

/// Decodes a body. The content type is tried first but is not trusted, because clients often send the wrong one.
pub fn infer_body(content_type: Option<&[u8]>, bytes: &[u8]) -> Value {
    let declared = content_type.and_then(|content_type| declared_codec(content_type, bytes));
    declared.and_then(|codec| codec.infer(bytes)).unwrap_or_else(|| infer(bytes))
}

fn declared_codec(content_type: &[u8], bytes: &[u8]) -> Option<Codec> {
    let media_type = cut(content_type, b';').0.trim_ascii().to_ascii_lowercase();
    match str::from_utf8(&media_type).ok()? {
        _ if bytes.is_empty() || bytes.starts_with(gzip::MAGIC) => None,
        // Anything parses as a form, and curl sends this content type by default.
        "application/x-www-form-urlencoded" => {
            let is_document = matches!(bytes.trim_ascii_start(), [b'{' | b'[' | b'<', ..]);
            (bytes.contains(&b'=') && !is_document).then_some(Codec::Form)
        }
        name if name.starts_with("multipart/") => {
            Some(Codec::Multipart { boundary: multipart::boundary(bytes)?.into() })
        }
        name if name.ends_with("ndjson") || name.ends_with("jsonl") => {
            Some(Codec::Delimited { separator: b'\n' })
        }
        name if name.ends_with("json") => Some(Codec::Json),
        name if name.ends_with("xml") => Some(Codec::Xml),
        name if name.ends_with("protobuf") || name.ends_with("proto") => Some(Codec::Protobuf),
        name if name.contains("hessian") => {
            Some(Codec::Hessian(Dialect::of(bytes, hessian::declared_grammar(content_type))?.into()))
        }
        _ => None,
    }
}

impl Codec {
    /// Decodes like [`Codec::wrap`], and also infers the nested encodings. Use this where the outer codec is known.
    pub fn infer(&self, bytes: &[u8]) -> Option<Value> {
        Budget::full().decode(self, &bytes.into(), Depth::default())
    }
}

#[derive(Clone, Copy, Default)]
struct Depth {
    layers: usize,
    levels: usize,
}

/// The remaining allowance for decoding one value.
struct Budget {
    nodes: usize,
    work: usize,
}

impl Budget {
    fn full() -> Self {
        Self { nodes: MAX_NODES, work: MAX_WORK }
    }

    fn guess(&mut self, bytes: &Text, depth: Depth) -> Option<Value> {
        // A shorter value cannot have any structure, and most values are short.
        if bytes.len() < 2 || !self.allows(bytes, depth) {
            return None;
        }
        RECOGNISERS
            .iter()
            .filter_map(|recognise| recognise(bytes))
            .find_map(|codec| self.decode(&codec, bytes, depth))
    }

    fn allows(&self, bytes: &[u8], depth: Depth) -> bool {
        depth.layers < MAX_LAYERS && bytes.len() <= MAX_BYTES.min(self.work)
    }

    fn decode(&mut self, codec: &Codec, bytes: &Text, depth: Depth) -> Option<Value> {
        if !self.allows(bytes, depth) {
            return None;
        }
        let tree = codec.decode(bytes);
        let inflated = match (codec, &tree) {
            (Codec::Gzip, Some(inner)) => inner.bytes().len(),
            (Codec::Gzip, None) => MAX_BYTES,
            _ => 0,
        };
        self.work = self.work.saturating_sub(bytes.len() + inflated);

        let mut tree = tree?;
        let (nodes, levels) = measure(&tree);
        if nodes > self.nodes || depth.levels + levels >= MAX_LEVELS {
            // Otherwise a document that is too large would be split at its commas instead.
            return Some(leaf(bytes));
        }
        self.nodes -= nodes;
        self.expand(&mut tree, codec, b"", Depth { layers: depth.layers + 1, levels: depth.levels + 1 });
        Some(Value::encoded(codec.clone(), tree, Some(bytes.clone())))
    }

    /// Replaces each encoded leaf with its decoded tree.
    fn expand(&mut self, node: &mut Value, parent: &Codec, key: &[u8], depth: Depth) {
        let below = Depth { levels: depth.levels + 1, ..depth };
        match node {
            Value::List(items) => {
                for item in Arc::make_mut(items) {
                    self.expand(item, parent, key, below);
                }
            }
            Value::Map(entries) => {
                for (key, value) in Arc::make_mut(entries) {
                    self.expand(value, parent, key, below);
                }
            }
            // Hex can be all digits, but a number in JSON must stay a number.
            Value::Number(_) if matches!(parent, Codec::Json | Codec::Hessian(_)) => {}
            Value::Number(bytes) | Value::Text(bytes) | Value::Bytes(bytes) => {
                let bytes = bytes.clone();
                let inner = match (parent, key) {
                    (Codec::Url, b"origin") | (Codec::Jwt, b"signature") => None,
                    (Codec::Url, b"path") => self.decode(&Codec::Path, &bytes, depth),
                    (Codec::Url, b"query") if bytes.contains(&b'=') => {
                        self.decode(&Codec::Form, &bytes, depth)
                    }
                    // Inside a protobuf message, any bytes that parse are assumed to be a nested message.
                    (Codec::Protobuf, _) if matches!(node, Value::Bytes(_)) => {
                        self.guess(&bytes, depth).or_else(|| self.decode(&Codec::Protobuf, &bytes, depth))
                    }
                    _ => self.guess(&bytes, depth),
                };
                if let Some(inner @ Value::Encoded(_)) = inner {
                    *node = inner;
                }
            }
            Value::Null | Value::Bool(_) | Value::Integer(_) | Value::Encoded(_) | Value::Marked(_) => {}
        }
    }
}

/// Returns the number of nodes in a tree, and its number of levels.
fn measure(tree: &Value) -> (usize, usize) {
    let children = tree.children().map(|(_, child)| measure(child));
    children.fold((1, 1), |(nodes, levels), child| (nodes + child.0, levels.max(child.1 + 1)))
}
