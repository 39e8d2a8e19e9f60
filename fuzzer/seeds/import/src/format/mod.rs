//! The formats, and how a file's start tells which one it has.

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
    /// Sees the start of the file, without leading white space and comments.
    recognises: fn(&str) -> bool,
    pub read: fn(&mut Source, &mut Sink) -> Result<(), Problem>,
}

/// Where two recognise the same start of a file, the first reads it.
const FORMATS: &[Format] =
    &[recording::FORMAT, har::FORMAT, postman::FORMAT, http_file::FORMAT, curl::FORMAT, log::FORMAT];

const SUPPORTED: &str = "Seeds can be HAR files, Postman collections, curl commands, .http files, access logs,\n\
                         API descriptions, .proto files, descriptor sets and recordings made by `spanfuzz record`.";

/// The start of a file as text, from its first line that is no comment.
fn without_preface(head: &[u8]) -> String {
    let text = String::from_utf8_lossy(head).replace("\r\n", "\n").replace('\r', "\n");
    let is_preface = |line: &&str| line.trim().is_empty() || json::is_remark(line.as_bytes());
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
        "" if !head.trim_ascii().is_empty() => Problem::new("it holds only comments"),
        "" => Problem::new("it is empty"),
        _ if environment::is_postman(text) => only_variables(),
        _ if json::starts_too_deep(head) => json::too_deep(),
        _ => Problem::new("its format is not recognised").fix(SUPPORTED),
    })
}

/// One format's file may quote another's, as a `.http` file does that posts a log line. So the formats are shown
/// more and more of the start, and the earliest evidence decides.
fn recognise(text: &str) -> Option<&'static Format> {
    let line_ends = (1_usize..).zip(text.match_indices('\n'));
    let ends = line_ends.filter(|(line, _)| *line <= 32 || line.is_power_of_two()).map(|(_, (end, _))| end);
    ends.chain([text.len()]).find_map(|end| FORMATS.iter().find(|format| (format.recognises)(&text[..end])))
}

pub fn only_variables() -> Problem {
    Problem::new("it is an environment, which holds variables and no request")
        .fix("Name it beside the collection or the .http file that uses it.")
}

/// Files that people will try, and that deserve to be refused by name.
fn known_other(head: &[u8], text: &str) -> Option<&'static str> {
    Some(match head {
        [b'P', b'K', 3, 4, ..] => "a zip archive",
        [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', b'1'..=b'9', ..] => "compressed by another tool than gzip",
        [0xd4, 0xc3, 0xb2, 0xa1, ..] | [0x0a, 0x0d, 0x0d, 0x0a, ..] => "a packet capture",
        _ if head.get(257..262) == Some(b"ustar") => "a tar archive",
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
