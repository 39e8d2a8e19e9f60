//! Reads access logs. Each line is parsed independently, as JSON or in the combined format, ignoring any prefix added
//! by a container runtime or syslog.

mod combined;
mod structured;

use super::{Format, Sink};
use crate::error::Problem;
use crate::exchange::Exchange;
use crate::json;
use crate::source::Source;

pub const FORMAT: Format = Format { recognises, read };

const NO_REQUEST: &str = "it contains no HTTP request";

fn recognises(head: &str) -> bool {
    let mut found = false;
    let read = Source::open(head.as_bytes()).and_then(|(mut source, _)| {
        json::each_record(&mut source, |_, record| found = found || record.and_then(entry).is_ok())
    });
    found && read.is_ok()
}

fn read(source: &mut Source, sink: &mut Sink) -> Result<(), Problem> {
    json::each_record(source, |number, record| {
        sink.take(format_args!("line {number}"), record.and_then(entry))
    })
}

fn entry(line: &[u8]) -> Result<Exchange, String> {
    // A brace after the first quote is inside a combined line's request or user agent.
    let start = memchr::memchr2(b'{', b'"', line).filter(|&at| line[at] == b'{');
    let document = start.zip(memchr::memrchr(b'}', line)).and_then(|(start, end)| line.get(start..=end));
    match document.and_then(json::decode) {
        Some(document) => structured::exchange(&document),
        None if start == Some(0) => {
            Err(json::parse(line, 1).err().map_or(NO_REQUEST.into(), |problem| problem.cause))
        }
        None => combined::exchange(line),
    }
}

/// Parses `GET /path HTTP/1.1`. The check is strict because scanners and TLS handshakes leave garbage in this field.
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

/// Returns the text unless it is empty or `-`, which logs write for a missing value.
fn present(text: &str) -> Option<&str> {
    (!text.is_empty() && text != "-").then_some(text)
}
