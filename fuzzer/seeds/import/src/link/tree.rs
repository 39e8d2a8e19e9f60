//! Decodes messages into trees, including nested encodings.

use percent_encoding::percent_decode;
use spanfuzz_ir::codec::{html, infer, infer_body, infer_object};
use spanfuzz_ir::credentials::is_secret_header;
use spanfuzz_ir::http::{Response, is_reserved};
use spanfuzz_ir::name::is_among;
use spanfuzz_ir::{Codec, Mark, Part, ProtocolId, Value};

use crate::exchange::Exchange;

/// Headers that clients send to every service, and that handlers rarely read.
const BOILERPLATE: &str = "accept accept-charset accept-language cache-control content-encoding content-type dnt \
                           origin postman-token pragma priority proxy-connection referer \
                           upgrade-insecure-requests user-agent via x-requested-with";

/// Response headers whose values a client may reuse, in addition to credentials and `x-` headers.
const REUSABLE_HEADERS: &str = "content-location etag last-modified location operation-location set-cookie";

pub fn is_boilerplate(header: &[u8]) -> bool {
    let header = header.to_ascii_lowercase();
    header.starts_with(b"sec-") || is_among(header, BOILERPLATE)
}

pub fn request(Exchange { protocol, request, .. }: &Exchange) -> Value {
    let path = request.path();
    let headers = request.headers.iter().filter(|(name, _)| !is_reserved(name));
    let parts = [
        (Part::Method.name(), Value::Text(request.method.clone())),
        (Part::Path.name(), decoded(Codec::Path, path)),
        (Part::Query.name(), decoded(Codec::Form, request.query())),
        (Part::Headers.name(), Value::map(headers.map(|(name, value)| (name.clone(), header(name, value))))),
    ];
    let content_type = request.header("content-type").map(|text| &**text);
    let body = request.body.as_ref().map(|body| match protocol {
        Some(ProtocolId::Bolt) => {
            let class: Vec<u8> = percent_decode(path.get(1..).unwrap_or_default()).collect();
            infer_object(&class, content_type, body)
        }
        _ => infer_body(content_type, body),
    });
    Value::map(parts.into_iter().chain(body.map(|body| (Part::Body.name(), body))))
}

/// Like [`Response::tree`], but decoded, and with only the headers whose values a client may reuse.
pub fn response(response: &Response) -> Value {
    let headers = response.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value));
    let headers = headers.filter(|(name, _)| {
        is_among(name, REUSABLE_HEADERS)
            || name.starts_with(b"x-")
            || name.ends_with(b"-id")
            || is_secret_header(name)
    });
    let headers = Value::map(headers.map(|(name, value)| (name.clone(), header(&name, value))));
    let content_type = response.header("content-type").map(|text| &**text);
    let mut parts =
        vec![(Part::Headers.name(), headers), (Part::Body.name(), infer_body(content_type, &response.body))];
    // An HTML page may also be well-formed XML. Its form fields come last, so they win if a value is in both.
    if html::is_page(content_type, &response.body)
        && let Some(fields) = Codec::Html.infer(&response.body)
    {
        parts.push((Part::Body.name(), fields));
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

/// Marks the method as never mutated, and boilerplate headers as rarely mutated.
pub fn mark_fixed_parts(request: &mut Value) {
    if let Some(method) = Part::Method.index(request) {
        request.mark(&[method], Mark::Pinned);
    }
    mark_headers(request, Mark::Rare, |name, value| {
        is_boilerplate(name) && !matches!(value, Value::Marked(_))
    });
}

pub fn mark_headers(request: &mut Value, mark: Mark, is_wanted: impl Fn(&[u8], &Value) -> bool) {
    let Some(part) = Part::Headers.index(request) else { return };
    let headers = Part::Headers.of(request).cloned().unwrap_or_default();
    for (index, (name, value)) in (0..).zip(headers.entries()) {
        if is_wanted(name, value) {
            request.mark(&[part, index], mark.clone());
        }
    }
}
