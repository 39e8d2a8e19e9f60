//! Finds the encodings in a value, and those in its parts, until only plain values are left.
//!
//! The result is always written as the bytes that it was read from. What lies past a limit stays undecoded.

use std::sync::Arc;

use super::hessian::{self, Dialect};
use super::recognise::RECOGNISERS;
use super::{Codec, MAX_BYTES, cut, gzip, leaf, multipart};
use crate::{Text, Value};

/// Encodings inside each other.
const MAX_LAYERS: usize = 16;

/// Levels of the tree. This leaves half of [`crate::MAX_DEPTH`] to marks and mutations.
const MAX_LEVELS: usize = 100;

const MAX_NODES: usize = 100_000;

/// Bytes examined in all layers together, so that many small bombs cost no more than a few large ones.
const MAX_WORK: usize = 4 * MAX_BYTES;

/// Reads a value from a place that has no types, such as a header: `5` is an integer.
/// Inside a typed encoding, text stays text.
pub fn infer(bytes: &[u8]) -> Value {
    Budget::full().guess(&bytes.into(), Depth::default()).unwrap_or_else(|| leaf(bytes))
}

/// Reads a body. Its content type is tried first, but clients often name the wrong one.
pub fn infer_body(content_type: Option<&[u8]>, bytes: &[u8]) -> Value {
    let declared = content_type.and_then(|content_type| declared(content_type, bytes));
    declared.and_then(|codec| codec.infer(bytes)).unwrap_or_else(|| infer(bytes))
}

fn declared(content_type: &[u8], bytes: &[u8]) -> Option<Codec> {
    let media_type = cut(content_type, b';').0.trim_ascii().to_ascii_lowercase();
    match str::from_utf8(&media_type).ok()? {
        _ if bytes.is_empty() || bytes.starts_with(gzip::MAGIC) => None,
        // Anything parses as a form, and curl calls every body one.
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
    /// Like [`Codec::wrap`], and infers the encodings inside too. For a place whose codec is known.
    pub fn infer(&self, bytes: &[u8]) -> Option<Value> {
        Budget::full().open(self, &bytes.into(), Depth::default())
    }
}

#[derive(Clone, Copy, Default)]
struct Depth {
    layers: usize,
    levels: usize,
}

/// What is left to spend on one value.
struct Budget {
    nodes: usize,
    work: usize,
}

impl Budget {
    fn full() -> Self {
        Self { nodes: MAX_NODES, work: MAX_WORK }
    }

    fn guess(&mut self, bytes: &Text, depth: Depth) -> Option<Value> {
        // Nothing shorter has a structure, and most values are short.
        if bytes.len() < 2 || !self.allows(bytes, depth) {
            return None;
        }
        RECOGNISERS
            .iter()
            .filter_map(|recognise| recognise(bytes))
            .find_map(|codec| self.open(&codec, bytes, depth))
    }

    fn allows(&self, bytes: &[u8], depth: Depth) -> bool {
        depth.layers < MAX_LAYERS && bytes.len() <= MAX_BYTES.min(self.work)
    }

    fn open(&mut self, codec: &Codec, bytes: &Text, depth: Depth) -> Option<Value> {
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

    /// Replaces each leaf that is encoded.
    fn expand(&mut self, node: &mut Value, parent: &Codec, key: &[u8], depth: Depth) {
        let below = Depth { levels: depth.levels + 1, ..depth };
        match node {
            Value::List(items) => {
                Arc::make_mut(items).iter_mut().for_each(|item| self.expand(item, parent, key, below));
            }
            Value::Map(entries) => {
                Arc::make_mut(entries)
                    .iter_mut()
                    .for_each(|(key, value)| self.expand(value, parent, key, below));
            }
            // Hex can be all digits, but a number in JSON must stay a number.
            Value::Number(_) if matches!(parent, Codec::Json | Codec::Hessian(_)) => {}
            Value::Number(bytes) | Value::Text(bytes) | Value::Bytes(bytes) => {
                let bytes = bytes.clone();
                let inner = match (parent, key) {
                    (Codec::Url, b"origin") | (Codec::Jwt, b"signature") => None,
                    (Codec::Url, b"path") => self.open(&Codec::Path, &bytes, depth),
                    (Codec::Url, b"query") if bytes.contains(&b'=') => self.open(&Codec::Form, &bytes, depth),
                    // Inside a message, another message needs less proof.
                    (Codec::Protobuf, _) if matches!(node, Value::Bytes(_)) => {
                        self.guess(&bytes, depth).or_else(|| self.open(&Codec::Protobuf, &bytes, depth))
                    }
                    _ => self.guess(&bytes, depth),
                };
                if let Some(inner @ Value::Encoded(_)) = inner {
                    *node = inner;
                }
            }
            _ => {}
        }
    }
}

/// A tree's count of nodes and of levels.
fn measure(tree: &Value) -> (usize, usize) {
    let children = tree.children().map(|(_, child)| measure(child));
    children.fold((1, 1), |(nodes, levels), child| (nodes + child.0, levels.max(child.1 + 1)))
}
