//! Keeps the bodies of the call that opened a span, when its tag asks for them.
//!
//! A layer cannot wrap a request's body without changing its type. So hyper is grafted to pass the
//! agent each piece of a served body that the service reads.

use crate::frames::{Content, MAX_MESSAGE, Payload, cut};
use crate::headers::Headers;
use crate::{grpc, scope};

pub const MAX_BODY: usize = 16 << 10;

/// Passes a piece of the current request's body to the agent, which keeps it if the fuzzer asked for payloads.
///
/// Only a server that is not built on hyper 1 or actix-web, or not by `spanfuzz build`, needs to call this.
pub fn request_body(piece: &[u8]) {
    if let Some(span) = scope::current_span() {
        span.edit_served(|payload| payload.request.extend(piece));
    }
}

#[unsafe(no_mangle)]
fn spanfuzz_request_body(piece: &[u8]) {
    request_body(piece);
}

impl Payload {
    pub fn of_request(method: &str, target: &str, headers: &dyn Headers) -> Self {
        let mut payload = if grpc::is_call(headers) {
            Self::served("grpc", target.into())
        } else {
            Self::served("http", format!("{method} {target}"))
        };
        payload.request.set_type(headers);
        payload
    }

    pub fn served(protocol: &'static str, operation: String) -> Self {
        Self { served: true, protocol, operation: cut(operation, MAX_MESSAGE), ..Self::default() }
    }

    pub fn finish(mut self, call: u64) -> Self {
        if self.protocol == "grpc" {
            for content in [&mut self.request, &mut self.response] {
                let is_json = content.media_type.contains("+json");
                content.media_type =
                    if is_json { "application/json" } else { "application/x-protobuf" }.into();
                content.bytes = grpc::first_message(&content.bytes).into();
            }
        }
        Self { call, ..self }
    }
}

impl Content {
    pub fn set_type(&mut self, headers: &dyn Headers) {
        let value = headers.value("content-type", 0).and_then(|value| str::from_utf8(value).ok());
        self.media_type = cut(value.unwrap_or_default().into(), MAX_MESSAGE);
    }

    pub fn extend(&mut self, piece: &[u8]) {
        self.bytes.extend(&piece[..piece.len().min(MAX_BODY - self.bytes.len())]);
    }
}
