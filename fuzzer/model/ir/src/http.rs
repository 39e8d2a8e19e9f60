//! HTTP messages, and how they map to trees.
//!
//! A request's tree is a map of `method`, `path`, `query`, `headers` and, if there is one, `body`.
//! A response's is a map of `headers`, with names in lower case, and `body`.
//!
//! The other protocols use the same shape and report their outcomes as HTTP statuses, so the code that handles steps
//! is shared. A tree may have extra parts that only its protocol reads.

use std::io::Write;

use percent_encoding::percent_encode_byte;

use crate::{Codec, Hop, Mark, Part, ProtocolId, StatusClass, StepFlag, Text, Value};

/// Headers that the sender writes itself, or that would change how the response is framed. A tree cannot set them, so
/// no mutation can change the trace tag or make one request look like two.
const RESERVED: [&str; 12] = [
    "accept-encoding",
    "baggage",
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "te",
    "traceparent",
    "tracestate",
    "transfer-encoding",
    "upgrade",
];

/// This is sent unless the request has its own user agent. Some services and firewalls reject a request that has none.
pub const USER_AGENT: &str = concat!("spanfuzz/", env!("CARGO_PKG_VERSION"));

/// Whether a tree may not set this header. The name is read as a lenient server would read it: up to the first colon,
/// ignoring bytes that are invalid in a name.
pub fn is_reserved(header: &[u8]) -> bool {
    let name = || header.iter().take_while(|&&byte| byte != b':').filter(|&&byte| is_token(byte));
    RESERVED.iter().any(|reserved| name().map(u8::to_ascii_lowercase).eq(reserved.bytes()))
}

/// Whether a byte is valid in a method or a header name.
pub fn is_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-!#$%&'*+.^_`|~".contains(&byte)
}

/// Whether HTTP defines a method as read-only.
pub fn is_read(method: &[u8]) -> bool {
    matches!(method, b"GET" | b"HEAD" | b"OPTIONS")
}

/// Whether a status is a success or a redirect.
pub fn succeeded(status: u16) -> bool {
    matches!(StatusClass::of(status), StatusClass::Success | StatusClass::Redirect)
}

/// Whether a response arrived and is not a server error. It may be a rejection.
pub fn was_handled(status: u16) -> bool {
    (1..500).contains(&status)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub method: Text,
    /// The path and the query, escaped.
    pub target: Vec<u8>,
    pub headers: Vec<(Text, Text)>,
    pub body: Option<Vec<u8>>,
    /// Whether the head is sent as it is, even though it is not valid HTTP. The connection cannot be reused
    /// afterwards.
    pub malformed: bool,
}

impl Request {
    /// Builds the request to send. Headers that hold masked credentials are left out.
    pub fn from_tree(tree: &Value) -> Self {
        Self::read(tree, |value| !value.has_mark(&Mark::Secret))
    }

    /// Builds the request for display, including the headers that hold masked credentials.
    pub fn from_tree_for_display(tree: &Value) -> Self {
        Self::read(tree, |_| true)
    }

    fn read(tree: &Value, keep: impl Fn(&Value) -> bool) -> Self {
        let part = |part: Part| part.of(tree).unwrap_or(&Value::Null);
        let mut target = Vec::with_capacity(128);
        part(Part::Path).write(&mut target);
        let malformed = StepFlag::Malformed.is_set(tree);
        if !target.starts_with(b"/") {
            target.insert(0, b'/');
        }
        let query = part(Part::Query).bytes();
        if !query.is_empty() {
            target.push(b'?');
            target.extend_from_slice(&query);
        }
        let headers = part(Part::Headers).bare().children().filter_map(|(name, value)| {
            name.filter(|name| !is_reserved(name) && keep(value)).map(|name| (name.clone(), value.to_text()))
        });
        let body = Part::Body.of(tree).map(|body| {
            let mut bytes = Vec::with_capacity(256);
            body.write(&mut bytes);
            bytes
        });
        Self { method: part(Part::Method).to_text(), target, headers: headers.collect(), body, malformed }
    }

    /// Returns the target without its query.
    pub fn path(&self) -> &[u8] {
        self.target.split(|&byte| byte == b'?').next().unwrap_or_default()
    }

    /// Returns the part of the target after the `?`.
    pub fn query(&self) -> &[u8] {
        self.target.get(self.path().len() + 1..).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&Text> {
        find(&self.headers, name)
    }

    /// Sets a header, replacing any existing values.
    pub fn set_header(&mut self, name: Text, value: Text) {
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(&name));
        self.headers.push((name, value));
    }

    /// Appends the request as HTTP/1.1. `extra` holds complete header lines. Bytes that would break the framing are
    /// percent-escaped, so the result is always exactly one request. In a malformed request, only line ends are
    /// escaped.
    pub fn write(&self, host: &str, extra: &[u8], out: &mut Vec<u8>) {
        let raw = |byte: u8| self.malformed && !b"\r\n".contains(&byte);
        let token = |byte: u8| is_token(byte) || raw(byte);
        escape(&self.method, token, out);
        out.push(b' ');
        escape(&self.target, |byte| byte.is_ascii_graphic() || raw(byte), out);
        // A malformed header line can fold into the line above it, so the trace tag must not be that line.
        for piece in [b" HTTP/1.1\r\n", extra, b"Host: ", host.as_bytes(), b"\r\n"] {
            out.extend_from_slice(piece);
        }
        for (name, value) in self.headers.iter().filter(|(name, _)| !name.is_empty()) {
            escape(name, token, out);
            out.extend_from_slice(b": ");
            escape(value, |byte| byte == b'\t' || !byte.is_ascii_control() || raw(byte), out);
            out.extend_from_slice(b"\r\n");
        }
        let body = self.body.as_deref().unwrap_or_default();
        if self.body.is_some() || matches!(&*self.method, b"POST" | b"PUT" | b"PATCH") {
            _ = write!(out, "Content-Length: {}\r\n", body.len());
        }
        out.extend_from_slice(b"\r\n");
        out.extend_from_slice(body);
    }

    /// Formats the request for display. The host is a placeholder, because the real one is given at run time.
    pub fn wire(&self) -> String {
        let mut out = Vec::new();
        self.write("target", b"", &mut out);
        String::from_utf8_lossy(&out).into_owned()
    }

    /// Formats a request of any protocol for display.
    pub fn wire_for(&self, protocol: ProtocolId) -> String {
        protocol.show(self)
    }
}

fn escape(mut bytes: &[u8], allowed: impl Fn(u8) -> bool, out: &mut Vec<u8>) {
    while let Some(at) = bytes.iter().position(|&byte| !allowed(byte)) {
        out.extend_from_slice(&bytes[..at]);
        out.extend_from_slice(percent_encode_byte(bytes[at]).as_bytes());
        bytes = &bytes[at + 1..];
    }
    out.extend_from_slice(bytes);
}

fn find<'a>(headers: &'a [(Text, Text)], name: &str) -> Option<&'a Text> {
    headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name.as_bytes())).map(|(_, value)| value)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(Text, Text)>,
    pub body: Text,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&Text> {
        find(&self.headers, name)
    }

    /// Returns the tree that references point into. Nothing in it is decoded yet.
    pub fn tree(&self) -> Value {
        let headers =
            self.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), Value::Text(value.clone())));
        Value::map([("headers", Value::map(headers)), ("body", Value::Text(self.body.clone()))])
    }

    /// Returns the value that the hops lead to in [`Response::tree`].
    pub fn follow(&self, hops: &[Hop]) -> Option<Value> {
        match hops {
            [Hop::Field(part), rest @ ..] if part == "body" => Value::Text(self.body.clone()).follow(rest),
            _ => self.tree().follow(hops),
        }
    }
}

/// Returns the hops from the root of a response into its JSON body.
pub fn json_hops() -> Vec<Hop> {
    vec![Hop::Field("body".into()), Hop::Decode(Codec::Json)]
}

/// Returns the hops from the root of a response to one of its headers.
pub fn header_hops(name: &str) -> Vec<Hop> {
    vec![Hop::Field("headers".into()), Hop::Field(name.to_ascii_lowercase().into())]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(headers: Value) -> Value {
        Value::map([
            ("method", Value::text("POST")),
            ("path", Codec::Path.wrap(b"/a/%7e").unwrap()),
            ("query", Codec::Form.wrap(b"q=a+b").unwrap()),
            ("headers", headers),
            ("body", Codec::Json.wrap(b"[ 1 ]").unwrap()),
        ])
    }

    #[test]
    fn an_unmutated_tree_is_sent_as_it_was_recorded() {
        let wire = Request::from_tree(&tree(Value::map([("X-Tenant", Value::Integer(4))]))).wire();
        assert_eq!(
            wire,
            "POST /a/%7e?q=a+b HTTP/1.1\r\nHost: target\r\nX-Tenant: 4\r\nContent-Length: 5\r\n\r\n[ 1 ]"
        );
    }

    #[test]
    fn a_tree_cannot_touch_the_tag_or_the_framing() {
        let headers = Value::map([
            ("Baggage", Value::text("spanfuzz=1")),
            ("content-LENGTH", Value::Integer(0)),
            ("a: b\r\nc", Value::text("d\r\ntraceparent: e")),
        ]);
        let wire = Request::from_tree(&tree(headers)).wire();
        let lines: Vec<&str> = wire.lines().skip(2).collect();
        assert_eq!(lines, ["a%3A%20b%0D%0Ac: d%0D%0Atraceparent: e", "Content-Length: 5", "", "[ 1 ]"]);
    }

    #[test]
    fn a_malformed_head_is_sent_raw_but_is_still_one_request() {
        let headers = [("a b", "\0\r\nc"), ("Content-Length\t", "9"), (" host: x", "y")];
        let tree = Value::map([
            ("method", Value::text("G T")),
            ("path", Value::text("/a b\n")),
            ("headers", Value::map(headers.map(|(name, value)| (name, Value::text(value))))),
            (StepFlag::Malformed.key(), Value::Null),
        ]);
        assert_eq!(
            Request::from_tree(&tree).wire(),
            "G T /a b%0A HTTP/1.1\r\nHost: target\r\na b: \0%0D%0Ac\r\n\r\n"
        );
    }

    #[test]
    fn a_masked_credential_is_shown_and_not_sent() {
        let tree = tree(Value::map([("Authorization", Value::text("***").marked(Mark::Secret))]));
        assert_eq!(Request::from_tree(&tree).headers, []);
        assert_eq!(Request::from_tree_for_display(&tree).header("authorization"), Some(&"***".into()));
    }
}
