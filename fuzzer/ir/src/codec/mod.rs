//! Codecs: the ways in which a tree becomes bytes.
//!
//! `encode` takes any tree, because mutators change types freely. `decode` reads one level: what it
//! returns holds no encoded nodes.

mod form;
mod json;
mod path;

use serde::{Deserialize, Serialize};

use crate::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Codec {
    Json,
    /// A query or a form body: a map.
    Form,
    /// A URL's path: a list of segments.
    Path,
}

impl Codec {
    pub fn decode(&self, bytes: &[u8]) -> Option<Value> {
        match self {
            Self::Json => json::decode(bytes),
            Self::Form => Some(form::decode(bytes)),
            Self::Path => path::decode(bytes),
        }
    }

    pub fn encode(&self, tree: &Value, out: &mut Vec<u8>) {
        match self {
            Self::Json => json::encode(tree, out),
            Self::Form => form::encode(tree, out),
            Self::Path => path::encode(tree, out),
        }
    }

    /// Decodes into a node that remembers its bytes.
    pub fn wrap(&self, bytes: &[u8]) -> Option<Value> {
        Some(Value::encoded(self.clone(), self.decode(bytes)?, Some(bytes.into())))
    }
}
