//! Codecs convert between trees and bytes.
//!
//! `encode` accepts any tree, because mutators change types freely. `decode` reads one layer, so its result contains
//! no encoded nodes. It accepts every dialect of its codec, since a live response may use a different boundary or
//! padding from the recorded one. [`infer`] detects the codecs of all layers.

mod compression;
mod delimited;
mod form;
mod gzip;
pub mod hessian;
pub mod html;
mod infer;
mod json;
mod jwt;
mod multipart;
mod path;
mod protobuf;
pub mod radix;
mod recognise;
#[cfg(test)]
mod tests;
mod url;
mod xml;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::hessian::infer_object;
pub use self::infer::{infer, infer_body};
use crate::{Text, Value};

/// Inference does not decode a value that is larger than this, and decompression stops at this size.
pub const MAX_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Codec {
    Json,
    /// A query or a form body: a map.
    Form,
    /// A URL's path: a list of segments.
    Path,
    /// One percent-escaped value.
    Percent,
    /// A map of `origin`, `path` and, where there are any, `query` and `fragment`.
    Url,
    /// A map from each part's name to its content, or to a map of `filename`, headers and `content`.
    Multipart {
        boundary: Text,
    },
    /// A map from each element's name to its text, or to a map of `@attribute`, `#text` and elements.
    Xml,
    Base64 {
        url_safe: bool,
        padded: bool,
    },
    Hex {
        upper: bool,
    },
    Gzip,
    /// A map of `header`, `claims` and `signature`.
    Jwt,
    /// The value of a `Cookie` or `Set-Cookie` header: a map.
    Cookies,
    /// A message with no schema: a map by field number.
    Protobuf,
    /// A list, such as `2221|2223`.
    Delimited {
        separator: u8,
    },
    /// A map, such as `channel^main#seller^shopA`.
    Pairs {
        separator: u8,
        assign: u8,
    },
    /// A list of words, such as `Bearer xyz`.
    Tokens,
    /// Java objects: see [`hessian`].
    Hessian(Arc<hessian::Dialect>),
    /// A map of the values in a page that a client may send back: see [`html`].
    Html,
}

impl Codec {
    pub fn decode(&self, bytes: &[u8]) -> Option<Value> {
        match *self {
            Self::Json => json::decode(bytes),
            Self::Form => Some(form::decode(bytes)),
            Self::Path => path::decode(bytes),
            Self::Percent => Some(leaf(&form::unescape(bytes))),
            Self::Url => url::decode(bytes),
            Self::Multipart { .. } => multipart::decode(bytes),
            Self::Xml => xml::decode(bytes),
            Self::Base64 { .. } => radix::from_base64(bytes).map(|inner| leaf(&inner)),
            Self::Hex { .. } => radix::from_hex(bytes).map(|inner| leaf(&inner)),
            Self::Gzip => gzip::inflate(bytes).map(|inner| leaf(&inner)),
            Self::Jwt => jwt::decode(bytes),
            Self::Cookies => Some(delimited::decode_cookies(bytes)),
            Self::Protobuf => protobuf::decode(bytes),
            Self::Delimited { separator } => Some(delimited::decode_list(bytes, separator)),
            Self::Pairs { separator, assign } => Some(delimited::decode_map(bytes, separator, assign)),
            Self::Tokens => Some(delimited::decode_list(bytes, b' ')),
            Self::Hessian(ref dialect) => dialect.decode(bytes),
            Self::Html => html::decode(bytes),
        }
    }

    pub fn encode(&self, tree: &Value, out: &mut Vec<u8>) {
        match *self {
            Self::Json => json::encode(tree, out),
            Self::Form => form::encode(tree, out),
            Self::Path => path::encode(tree, out),
            Self::Percent => form::escape(&tree.bytes(), out),
            Self::Url => url::encode(tree, out),
            Self::Multipart { ref boundary } => multipart::encode(tree, boundary, out),
            Self::Xml => xml::encode(tree, out),
            Self::Base64 { url_safe, padded } => radix::to_base64(&tree.bytes(), url_safe, padded, out),
            Self::Hex { upper } => radix::to_hex(&tree.bytes(), upper, out),
            Self::Gzip => gzip::deflate(&tree.bytes(), out),
            Self::Jwt => jwt::encode(tree, out),
            Self::Cookies => delimited::encode(tree, b"; ", b'=', out),
            Self::Protobuf => protobuf::encode(tree, out),
            Self::Delimited { separator } => delimited::encode(tree, &[separator], b'=', out),
            Self::Pairs { separator, assign } => delimited::encode(tree, &[separator], assign, out),
            Self::Tokens => delimited::encode(tree, b" ", b'=', out),
            Self::Hessian(ref dialect) => dialect.encode(tree, out),
            Self::Html => html::encode(tree, out),
        }
    }

    /// Decodes into a node that remembers its bytes.
    pub fn wrap(&self, bytes: &[u8]) -> Option<Value> {
        Some(Value::encoded(self.clone(), self.decode(bytes)?, Some(bytes.into())))
    }
}

/// Parses a value from an untyped place that may hold binary data.
fn leaf(bytes: &[u8]) -> Value {
    if is_readable(bytes) { Value::scalar(bytes) } else { Value::Bytes(bytes.into()) }
}

/// Whether the bytes are UTF-8 with no control characters other than white space.
fn is_readable(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| text.chars().all(|c| !c.is_control() || "\t\r\n".contains(c)))
}

/// Splits at the first `byte`. The second part is `None` if that byte does not occur.
fn cut(bytes: &[u8], byte: u8) -> (&[u8], Option<&[u8]>) {
    memchr::memchr(byte, bytes).map_or((bytes, None), |at| (&bytes[..at], Some(&bytes[at + 1..])))
}
