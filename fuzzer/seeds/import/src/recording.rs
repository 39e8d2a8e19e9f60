//! The format that `spanfuzz record` writes: one JSON object per line, for each exchange.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

/// The value of [`Line::spanfuzz`] in the lines that this version writes and reads.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    /// The format's version.
    pub spanfuzz: u32,
    /// The time at which the request arrived, in RFC 3339 format.
    #[serde(default)]
    pub time: String,
    /// An opaque ID that is the same for the requests of one user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    pub request: Request,
    /// This is absent if the service did not respond.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response: Option<Response>,
    /// This is present only for a gRPC call, whose bodies are then its messages as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Schema>,
}

/// A base64-encoded descriptor set that contains the called method.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Schema(String);

impl Schema {
    pub fn new(bytes: &[u8]) -> Self {
        Self(STANDARD.encode(bytes))
    }

    pub fn into_bytes(self) -> Result<Vec<u8>, base64::DecodeError> {
        STANDARD.decode(self.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    /// The path and the query.
    pub url: String,
    #[serde(default)]
    pub headers: Vec<(String, String)>,
    #[serde(flatten)]
    pub body: Body,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Response {
    pub status: u16,
    #[serde(default)]
    pub headers: Vec<(String, String)>,
    #[serde(flatten)]
    pub body: Body,
}

/// A body is stored in `body` if it is UTF-8 and in `body_base64` otherwise. An empty body uses neither.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Body {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

impl Body {
    pub fn new(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok("") => Self::default(),
            Ok(text) => Self { body: Some(text.into()), body_base64: None },
            Err(_) => Self { body: None, body_base64: Some(STANDARD.encode(bytes)) },
        }
    }

    pub fn into_bytes(self) -> Result<Vec<u8>, base64::DecodeError> {
        match self.body_base64 {
            Some(encoded) => STANDARD.decode(encoded),
            None => Ok(self.body.unwrap_or_default().into_bytes()),
        }
    }
}
