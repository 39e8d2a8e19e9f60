//! What an answer means, given what was sent.
//!
//! gRPC answers a message that does not parse, and a deadline that has passed, with the codes of a server's
//! fault. When a call brought that on itself, its response is a refusal and says so in [`PROVOKED`].

use spanfuzz_ir::Text;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::name::mentions;
use spanfuzz_observation::Failure;

use super::connection::{Answer, End};
use crate::Method;
use crate::message::Form;

/// The header of a response whose call failed, or was ended, by our own doing. The statuses of its spans prove
/// nothing.
pub const PROVOKED: &str = "spanfuzz-provoked";

/// Parts of what the libraries say of a call that they cannot read. Some say nothing.
const COMPLAINTS: [&str; 12] = [
    "cardinality",
    "decod",
    "header",
    "marshal",
    "metadata",
    "pars",
    "processing rpc",
    "protobuf",
    "serializ",
    "thrown by handler",
    "too many",
    "utf",
];

/// Parts of what they say of a message, or of metadata, over their limit of size. Its code is that of a rate
/// limit, which would make a campaign wait.
const TOO_LARGE: [&str; 6] =
    ["larger than max", "maximum size", "message size", "metadata size", "size limit", "too large"];

/// What we know of a call beside its answer.
pub struct Sent<'a> {
    pub method: &'a Method,
    pub form: Form,
    /// Whether it set a deadline that came before our own patience would end.
    pub is_hurried: bool,
    pub is_overdue: bool,
}

pub fn response(answer: &Answer, sent: &Sent) -> Result<Response, Failure> {
    let respond = |status: u16, body: Text, provoked: Option<&str>| {
        let theirs = answer.metadata.iter().filter(|(name, _)| *name != "content-type" && *name != PROVOKED);
        let headers = (theirs.map(|(name, value)| (name.as_str(), value.as_bytes())))
            .chain([("content-type", &b"application/json"[..])])
            .chain(provoked.map(|why| (PROVOKED, why.as_bytes())));
        Ok(Response {
            status,
            headers: headers.map(|(name, value)| (name.into(), value.into())).collect(),
            body,
        })
    };
    let messages = || sent.method.response_json(&answer.frames).unwrap_or_default();
    let overdue = sent.is_overdue.then_some("deadline");
    match (answer.grpc_status(), answer.end) {
        (Some(status), _) if status.is_ok() => respond(200, messages(), overdue),
        (Some(status), _) if status.http == 429 && mentions(&status.message, &TOO_LARGE) => {
            respond(413, status.json(), overdue)
        }
        (Some(status), _) if status.http < 500 => respond(status.http, status.json(), overdue),
        (Some(status), _) if sent.is_overdue || (sent.is_hurried && status.http == 504) => {
            respond(408, status.json(), Some("deadline"))
        }
        (Some(status), _) if status.http == 500 && is_refusal(sent.form, &status.message) => {
            respond(400, status.json(), Some("malformed"))
        }
        (Some(status), _) => respond(status.http, status.json(), None),
        // A proxy's own answer.
        _ if answer.status >= 300 => respond(answer.status, answer.frames.as_slice().into(), overdue),
        _ if sent.is_overdue => respond(408, Text::default(), overdue),
        (None, End::TooLong) => respond(200, messages(), Some("cancelled")),
        (None, End::Late) if sent.method.descriptor.is_server_streaming() => {
            respond(200, messages(), Some("cancelled"))
        }
        (None, End::Late) => Err(Failure::TimedOut),
        (None, End::Reset) => Err(Failure::Dropped),
        (None, End::Whole) => Err(Failure::Garbled("the call ended with no grpc-status".into())),
    }
}

/// Whether an internal error is the library's, about the form of the call.
fn is_refusal(form: Form, message: &Text) -> bool {
    match form {
        Form::Sound => false,
        Form::Doubtful => message.is_empty() || mentions(message, &COMPLAINTS),
        Form::Broken => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_of_size_is_told_from_a_limit_of_rate() {
        for (message, is_size) in [
            ("grpc: received message after decompression larger than max 4194304", true),
            ("gRPC message exceeds maximum size 4194304: 2147483647", true),
            ("Received message exceeds the maximum configured message size.", true),
            ("etcdserver: too many requests", false),
            ("Quota exceeded for requests per minute", false),
            ("", false),
        ] {
            assert_eq!(mentions(message.as_bytes(), &TOO_LARGE), is_size, "{message}");
        }
    }
}
