//! Access logs. Each line is read by itself, as JSON or in the combined format, after whatever prefix a
//! container runtime or syslog gave it.

mod combined;
mod structured;

use spanfuzz_ir::{Codec, Value};

use super::{Format, Sink, has_key};
use crate::error::Problem;
use crate::exchange::Exchange;
use crate::json;
use crate::source::Source;

pub const FORMAT: Format = Format { recognises, read };

const NO_REQUEST: &str = "it holds no HTTP request";

fn recognises(head: &str) -> bool {
    let has_method = || {
        ["method", "request_method", "requestMethod", "RequestMethod"].iter().any(|key| has_key(head, key))
    };
    (is_document(head.as_bytes()) && (has_method() || head.contains(" HTTP/")))
        || head.lines().any(|line| entry(line.as_bytes()).is_ok())
}

/// Whether the entries are in one JSON list, or are spread over several lines each.
fn is_document(head: &[u8]) -> bool {
    match head.trim_ascii_start() {
        [b'[', rest @ ..] => rest.trim_ascii_start().starts_with(b"{"),
        [b'{', b'\r' | b'\n', ..] => true,
        _ => false,
    }
}

fn read(source: &mut Source, sink: &mut Sink) -> Result<(), Problem> {
    if !is_document(source.buffered()?) {
        return source.each_line(|number, line| sink.take(format_args!("line {number}"), entry(line)));
    }
    if json::skip(source, b"")? == Some(b'[') {
        source.advance(1);
    }
    json::each_item(source, |number, item| {
        let exchange = item.map_err(|problem| problem.cause).and_then(|item| structured::exchange(&item));
        sink.take(format_args!("line {number}"), exchange);
    })?;
    Ok(())
}

fn entry(line: &[u8]) -> Result<Exchange, String> {
    // A brace after the first quote is inside a combined line's request or user agent.
    let start = memchr::memchr2(b'{', b'"', line).filter(|&at| line[at] == b'{');
    let document = start.zip(memchr::memrchr(b'}', line)).and_then(|(start, end)| line.get(start..=end));
    match document.and_then(parse) {
        Some(document) => structured::exchange(&document),
        None if start == Some(0) => {
            Err(json::parse(line, 1).err().map_or(NO_REQUEST.into(), |problem| problem.cause))
        }
        None => combined::exchange(line),
    }
}

/// Without `escape=json`, nginx writes `\x22` for a quote, which JSON does not allow.
fn parse(document: &[u8]) -> Option<Value> {
    let mended = || String::from_utf8_lossy(document).replace("\\x", "\\u00");
    Codec::Json.decode(document).or_else(|| Codec::Json.decode(mended().as_bytes()))
}

/// An exchange from `GET /path HTTP/1.1`. Scanners and TLS handshakes leave all sorts of other things there.
fn from_request_line(line: &str) -> Result<Exchange, String> {
    let (method, rest) = line.split_once(' ').ok_or(NO_REQUEST)?;
    let target = rest.rsplit_once(" HTTP/").map_or(rest, |(target, _)| target).trim();
    if method.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'-') && is_target(target) {
        Exchange::new(method, target)
    } else {
        Err(NO_REQUEST.into())
    }
}

fn is_target(text: &str) -> bool {
    text.starts_with('/') || text.starts_with("http://") || text.starts_with("https://")
}

/// Logs write `-` for what a request did not have.
fn present(text: &str) -> Option<&str> {
    (!text.is_empty() && text != "-").then_some(text)
}
