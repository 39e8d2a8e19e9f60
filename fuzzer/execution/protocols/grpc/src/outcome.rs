//! Converts the server's reply to a response, taking into account what was sent.
//!
//! gRPC reports an unparsable message and an expired deadline with the same codes as a server fault. When the call
//! itself caused that, the response is a rejection (4xx), and is marked with a [`Provocation`].

use spanfuzz_ir::http::Response;
use spanfuzz_ir::name::mentions;
use spanfuzz_ir::{Provocation, Text};
use spanfuzz_observation::Failure;
use spanfuzz_protobuf::Method;
use spanfuzz_protobuf::message::Validity;

use crate::connection::{End, Reply};

/// Fragments of the errors that libraries give for a call that they cannot parse. Some give no message.
const PARSE_ERRORS: [&str; 12] = [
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

/// Fragments of the errors for a message or metadata that is too large. These have the same code as a rate limit,
/// which would make the campaign wait.
const TOO_LARGE: [&str; 6] =
    ["larger than max", "maximum size", "message size", "metadata size", "size limit", "too large"];

/// What the client knows about a call, apart from the reply.
pub struct Sent<'a> {
    pub method: &'a Method,
    pub validity: Validity,
    /// Whether the call set a deadline that is shorter than the client's own timeout.
    pub has_short_deadline: bool,
    pub is_overdue: bool,
}

pub fn response(reply: &Reply, sent: &Sent) -> Result<Response, Failure> {
    let respond = |status: u16, body: Text, provocation: Option<Provocation>| {
        let metadata = reply.metadata.iter().filter(|(name, _)| *name != "content-type");
        let headers = metadata.map(|(name, value)| (name.as_str().into(), value.as_bytes().into()));
        let mut response = Response { status, headers: headers.collect(), body };
        response.headers.push(("content-type".into(), "application/json".into()));
        response.set_provocation(provocation);
        Ok(response)
    };
    let messages = || sent.method.response_json(&reply.frames).unwrap_or_default();
    let overdue = sent.is_overdue.then_some(Provocation::Deadline);
    match (reply.grpc_status(), reply.end) {
        (Some(status), _) if status.is_ok() => respond(200, messages(), overdue),
        (Some(status), _) if status.http == 429 && mentions(&status.message, &TOO_LARGE) => {
            respond(413, status.json(), overdue)
        }
        (Some(status), _) if status.http < 500 => respond(status.http, status.json(), overdue),
        (Some(status), _) if sent.is_overdue || (sent.has_short_deadline && status.http == 504) => {
            respond(408, status.json(), Some(Provocation::Deadline))
        }
        (Some(status), _) if status.http == 500 && is_parse_error(sent.validity, &status.message) => {
            respond(400, status.json(), Some(Provocation::Malformed))
        }
        (Some(status), _) => respond(status.http, status.json(), None),
        // The response came from a proxy.
        _ if reply.status >= 300 => respond(reply.status, reply.frames.as_slice().into(), overdue),
        _ if sent.is_overdue => respond(408, Text::default(), overdue),
        (None, End::TooLong) => respond(200, messages(), Some(Provocation::Cancelled)),
        (None, End::TimedOut) if sent.method.descriptor().is_server_streaming() => {
            respond(200, messages(), Some(Provocation::Cancelled))
        }
        (None, End::TimedOut) => Err(Failure::TimedOut),
        (None, End::Reset) => Err(Failure::Dropped),
        (None, End::Complete) => Err(Failure::Garbled("the call ended with no grpc-status".into())),
    }
}

/// Returns true if an internal error comes from the gRPC library's failure to parse the call.
fn is_parse_error(validity: Validity, message: &Text) -> bool {
    match validity {
        Validity::Valid => false,
        Validity::Doubtful => message.is_empty() || mentions(message, &PARSE_ERRORS),
        Validity::Invalid => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_limits_are_distinguished_from_rate_limits() {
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
