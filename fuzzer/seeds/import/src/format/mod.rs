//! The supported formats, and format detection from the first bytes of a file.

mod body;
mod curl;
mod environment;
mod har;
mod http_file;
mod log;
pub mod openapi;
mod postman;
pub mod proto;
mod recording;
mod sink;
mod template;

pub use environment::Environment;
pub use sink::{Notes, Sink};

use crate::error::Problem;
use crate::json;
use crate::source::Source;

pub struct Format {
    /// Receives the start of the file, without leading white space and comments.
    recognises: fn(&str) -> bool,
    pub read: fn(&mut Source, &mut Sink) -> Result<(), Problem>,
}

/// If several formats recognise the same input, the first one wins.
const FORMATS: &[Format] =
    &[recording::FORMAT, har::FORMAT, postman::FORMAT, http_file::FORMAT, curl::FORMAT, log::FORMAT];

const SUPPORTED: &str = "Seeds can be HAR files, Postman collections, curl commands, .http files, access logs,\n\
                         API descriptions, .proto files, descriptor sets and recordings made by `spanfuzz record`.";

/// Returns the start of a file without leading blank lines and comments. The text is only used to detect the format,
/// so invalid UTF-8 is left for the reader to report.
fn without_preface(head: &[u8]) -> String {
    let text = String::from_utf8_lossy(head).replace("\r\n", "\n").replace('\r', "\n");
    let is_preface = |line: &&str| line.trim().is_empty() || json::is_comment(line.as_bytes());
    let preface: usize = text.split_inclusive('\n').take_while(is_preface).map(str::len).sum();
    text[preface..].trim_start().into()
}

pub fn detect(head: &[u8]) -> Result<&'static Format, Problem> {
    let text = &*without_preface(head);
    if head.starts_with(b"\x7fELF") {
        return Err(
            Problem::new("it is an executable").fix("`spanfuzz proto extract` finds its gRPC schema.")
        );
    }
    if let Some(kind) = known_other(head, text) {
        return Err(Problem::new(format!("it is {kind}, which spanfuzz cannot read")).fix(SUPPORTED));
    }
    recognise(text).ok_or_else(|| match text {
        "" if !head.trim_ascii().is_empty() => Problem::new("it contains only comments"),
        "" => Problem::new("it is empty"),
        _ if environment::is_postman(text) => only_variables(),
        _ if json::starts_too_deep(head) => json::too_deep(),
        _ => Problem::new("its format is not recognised").fix(SUPPORTED),
    })
}

/// Finds the format of a file. One format can embed another, as when a `.http` file posts a log line, so this tries
/// longer and longer prefixes and takes the earliest match.
fn recognise(text: &str) -> Option<&'static Format> {
    let line_ends = (1_usize..).zip(text.match_indices('\n'));
    let ends = line_ends.filter(|(line, _)| *line <= 32 || line.is_power_of_two()).map(|(_, (end, _))| end);
    ends.chain([text.len()]).find_map(|end| FORMATS.iter().find(|format| (format.recognises)(&text[..end])))
}

pub fn only_variables() -> Problem {
    Problem::new("it is an environment, which contains variables but no requests")
        .fix("Pass it together with the collection or .http file that uses it.")
}

/// Identifies common unsupported formats, so that the error can name them.
fn known_other(head: &[u8], text: &str) -> Option<&'static str> {
    Some(match head {
        [b'P', b'K', 3, 4, ..] => "a zip archive",
        [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', b'1'..=b'9', ..] => "compressed with a tool other than gzip",
        [0xd4, 0xc3, 0xb2, 0xa1, ..] | [0x0a, 0x0d, 0x0d, 0x0a, ..] => "a packet capture",
        _ if head.get(257..262) == Some(b"ustar") => "a tar archive",
        _ if text.starts_with('{') && opens(text, "requests") && opens(text, "order") => {
            "a Postman collection of version 1"
        }
        _ if text.starts_with('{') && has_key(text, "__export_format") => "an Insomnia export",
        _ => return None,
    })
}

/// Returns the text after each occurrence of a JSON key. `head` may be truncated, so it is searched and not parsed.
fn values<'a>(head: &'a str, key: &str) -> impl Iterator<Item = &'a str> {
    let quoted = format!("\"{key}\"");
    let uses: Vec<usize> = head.match_indices(&quoted).map(|(at, _)| at + quoted.len()).collect();
    uses.into_iter().filter_map(|end| Some(head[end..].trim_start().strip_prefix(':')?.trim_start()))
}

fn has_key(head: &str, key: &str) -> bool {
    values(head, key).next().is_some()
}

/// Returns whether the key's value is a list or an object.
fn opens(head: &str, key: &str) -> bool {
    values(head, key).any(|value| value.starts_with(['[', '{']))
}
