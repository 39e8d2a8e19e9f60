//! The status of a gRPC call, and its HTTP equivalent.

use percent_encoding::percent_decode;
use spanfuzz_ir::{Text, Value};

/// The name of each status code, in numerical order, with the HTTP status that the agent protocol maps it to.
const CODES: [(&str, u16); 17] = [
    ("OK", 200),
    ("CANCELLED", 499),
    ("UNKNOWN", 500),
    ("INVALID_ARGUMENT", 400),
    ("DEADLINE_EXCEEDED", 504),
    ("NOT_FOUND", 404),
    ("ALREADY_EXISTS", 409),
    ("PERMISSION_DENIED", 403),
    ("RESOURCE_EXHAUSTED", 429),
    ("FAILED_PRECONDITION", 400),
    ("ABORTED", 409),
    ("OUT_OF_RANGE", 400),
    ("UNIMPLEMENTED", 405),
    ("INTERNAL", 500),
    ("UNAVAILABLE", 503),
    ("DATA_LOSS", 500),
    ("UNAUTHENTICATED", 401),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub name: &'static str,
    pub http: u16,
    pub message: Text,
}

impl Status {
    /// Reads the status from a response's metadata. Returns `None` if the call has not ended.
    pub fn read<'a>(metadata: impl Fn(&str) -> Option<&'a [u8]>) -> Option<Self> {
        let code = str::from_utf8(metadata("grpc-status")?).ok().and_then(|code| code.parse::<usize>().ok());
        let (name, http) = *code.and_then(|code| CODES.get(code)).unwrap_or(&("UNKNOWN", 500));
        let message = metadata("grpc-message").unwrap_or_default();
        Some(Self { name, http, message: percent_decode(message).collect::<Vec<u8>>().into() })
    }

    pub fn is_ok(&self) -> bool {
        self.http == 200
    }

    /// Returns the JSON body that represents a failed call.
    pub fn json(&self) -> Text {
        Value::map([("code", Value::text(self.name)), ("message", Value::Text(self.message.clone()))])
            .to_text()
    }
}
