//! Decodes messages into trees, to any depth.

use percent_encoding::percent_decode;
use spanfuzz_ir::codec::{html, infer, infer_body, infer_object};
use spanfuzz_ir::http::{Response, is_reserved};
use spanfuzz_ir::name::is_among;
use spanfuzz_ir::{Codec, Mark, ProtocolId, Value};

use crate::exchange::Exchange;
use spanfuzz_ir::credentials::is_secret_header;

/// The positions of two parts in the tree of a [`request`].
const METHOD: u32 = 0;
pub const HEADERS: u32 = 3;

/// Headers that clients send whatever the service, and that handlers seldom read.
const BOILERPLATE: &str = "accept accept-charset accept-language cache-control content-encoding content-type dnt \
                           origin postman-token pragma priority proxy-connection referer \
                           upgrade-insecure-requests user-agent via x-requested-with";

/// Response headers that a client may send back, besides credentials and those that start with `x-`.
const HANDED_OUT: [&str; 6] =
    ["content-location", "etag", "last-modified", "location", "operation-location", "set-cookie"];

pub fn is_boilerplate(header: &[u8]) -> bool {
    let header = header.to_ascii_lowercase();
    header.starts_with(b"sec-") || is_among(header, BOILERPLATE)
}

pub fn request(Exchange { protocol, request, .. }: &Exchange) -> Value {
    let path = request.path();
    let headers = request.headers.iter().filter(|(name, _)| !is_reserved(name));
    let parts = [
        ("method", Value::Text(request.method.clone())),
        ("path", decoded(Codec::Path, path)),
        ("query", decoded(Codec::Form, request.query())),
        ("headers", Value::map(headers.map(|(name, value)| (name.clone(), header(name, value))))),
    ];
    let content_type = request.header("content-type").map(|text| &**text);
    let body = request.body.as_ref().map(|body| match protocol {
        Some(ProtocolId::Bolt) => {
            let class: Vec<u8> = percent_decode(path.get(1..).unwrap_or_default()).collect();
            infer_object(&class, content_type, body)
        }
        _ => infer_body(content_type, body),
    });
    Value::map(parts.into_iter().chain(body.map(|body| ("body", body))))
}

/// What [`Response::tree`] gives, but decoded, and with only the headers that may hold something to send back.
pub fn response(response: &Response) -> Value {
    let headers = response.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value));
    let headers = headers.filter(|(name, _)| {
        HANDED_OUT.iter().any(|known| known.as_bytes() == name)
            || name.starts_with(b"x-")
            || name.ends_with(b"-id")
            || is_secret_header(name)
    });
    let headers = Value::map(headers.map(|(name, value)| (name.clone(), header(&name, value))));
    let content_type = response.header("content-type").map(|text| &**text);
    let mut parts = vec![("headers", headers), ("body", infer_body(content_type, &response.body))];
    // A page may be well-formed XML too. Its fields come last, so that they win where both hold a value.
    if html::is_page(content_type, &response.body)
        && let Some(fields) = Codec::Html.infer(&response.body)
    {
        parts.push(("body", fields));
    }
    Value::map(parts)
}

fn header(name: &[u8], value: &[u8]) -> Value {
    match &name.to_ascii_lowercase()[..] {
        b"cookie" | b"set-cookie" => decoded(Codec::Cookies, value),
        b"referer" => infer(value),
        _ if is_boilerplate(name) => Value::text(value),
        _ => infer(value),
    }
}

fn decoded(codec: Codec, bytes: &[u8]) -> Value {
    codec.infer(bytes).unwrap_or_else(|| Value::text(bytes))
}

/// Tells the mutators to leave the method alone, and the boilerplate nearly so.
pub fn mark_fixed_parts(request: &mut Value) {
    request.mark(&[METHOD], Mark::Pinned);
    let headers = request.field("headers").cloned().unwrap_or_default();
    for (index, (name, value)) in headers.children().enumerate() {
        if name.is_some_and(|name| is_boilerplate(name)) && !matches!(value, Value::Marked(_)) {
            request.mark(&[HEADERS, index as u32], Mark::Rare);
        }
    }
}
