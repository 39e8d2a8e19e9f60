//! The formats, and how a file's start tells which one it has.

mod body;
mod environment;
mod har;
mod recording;
mod sink;

pub use environment::Environment;
pub use sink::{Notes, Sink};

use crate::error::Problem;
use crate::source::Source;

pub struct Format {
    /// Sees the start of the file, without leading white space.
    recognises: fn(&str) -> bool,
    pub read: fn(&mut Source, &mut Sink) -> Result<(), Problem>,
}

/// The first that recognises a file reads it, so those that are sure of themselves come first.
const FORMATS: &[Format] = &[recording::FORMAT, har::FORMAT];

const SUPPORTED: &str = "Seeds can be HAR files, Postman collections, curl commands, .http files, access logs\n\
                         and recordings made by `spanfuzz record`.";

pub fn detect(head: &[u8]) -> Result<&'static Format, Problem> {
    let text = String::from_utf8_lossy(head);
    let text = text.trim_start();
    if let Some(kind) = known_other(head, text) {
        return Err(Problem::new(format!("it is {kind}, which spanfuzz cannot read")).fix(SUPPORTED));
    }
    FORMATS.iter().find(|format| (format.recognises)(text)).ok_or_else(|| match text {
        "" => Problem::new("it is empty"),
        _ if environment::is_postman(text) => only_variables(),
        _ if text.bytes().filter(|byte| b"[{".contains(byte)).count()
            > 64 + text.matches([']', '}']).count() * 2 =>
        {
            crate::json::too_deep()
        }
        _ => Problem::new("its format is not recognised").fix(SUPPORTED),
    })
}

pub fn only_variables() -> Problem {
    Problem::new("it is an environment, which holds variables and no request")
        .fix("Name it beside the collection or the .http file that uses it.")
}

/// Files that people will try, and that deserve to be refused by name.
fn known_other(head: &[u8], text: &str) -> Option<&'static str> {
    let first_lines = || text.lines().take(200);
    let declares = |key: &str| {
        let is_version =
            |value: &str| value.trim_start_matches([' ', '"', '\'']).starts_with(['1', '2', '3']);
        let in_yaml = |line: &str| line.strip_prefix(key)?.strip_prefix(':').map(is_version);
        let in_json = text.starts_with('{') && has_key(text, "info") && values(text, key).any(is_version);
        in_json || first_lines().any(|line| in_yaml(line) == Some(true))
    };
    let is_proto = |line: &str| {
        (line.starts_with("syntax") && line.contains("proto"))
            || line.starts_with("edition = ")
            || ((line.starts_with("service ") || line.starts_with("message "))
                && line.trim_end().ends_with('{'))
    };
    Some(match head {
        [b'P', b'K', 3, 4, ..] => "a zip archive",
        [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', b'1'..=b'9', ..] => "compressed by another tool than gzip",
        [0xd4, 0xc3, 0xb2, 0xa1, ..] | [0x0a, 0x0d, 0x0d, 0x0a, ..] => "a packet capture",
        _ if head.get(257..262) == Some(b"ustar") => "a tar archive",
        _ if declares("openapi") || declares("swagger") => "an OpenAPI description",
        _ if first_lines().any(is_proto) => "a .proto file",
        _ if text.starts_with('{') && opens(text, "requests") && opens(text, "order") => {
            "a Postman collection of version 1"
        }
        _ if text.starts_with('{') && has_key(text, "__export_format") => "an Insomnia export",
        _ => return None,
    })
}

/// What follows each use of a key in the start of a JSON file, which cannot be parsed since it may be cut.
fn values<'a>(head: &'a str, key: &str) -> impl Iterator<Item = &'a str> {
    let quoted = format!("\"{key}\"");
    let uses: Vec<usize> = head.match_indices(&quoted).map(|(at, _)| at + quoted.len()).collect();
    uses.into_iter().filter_map(|end| Some(head[end..].trim_start().strip_prefix(':')?.trim_start()))
}

fn has_key(head: &str, key: &str) -> bool {
    values(head, key).next().is_some()
}

/// Whether the key holds a list or an object.
fn opens(head: &str, key: &str) -> bool {
    values(head, key).any(|value| value.starts_with(['[', '{']))
}
