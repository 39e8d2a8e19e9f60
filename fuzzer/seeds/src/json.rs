//! Reads JSON files: a document at once, or the items of a huge one in turn.
//!
//! Documents are parsed by the IR's codec, which forgives what exporters get wrong: invalid UTF-8, lone
//! surrogates and raw control characters.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use spanfuzz_ir::{Codec, Value};

use crate::error::Problem;
use crate::source::{MAX_PIECE, Source, too_large};

/// As deep as the codec goes.
const MAX_NESTING: usize = 64;

/// Parses a document that starts on the given line of its file.
pub fn parse(bytes: &[u8], first_line: usize) -> Result<Value, Problem> {
    Codec::Json.decode(bytes).ok_or_else(|| match serde_json::from_slice::<IgnoredAny>(bytes) {
        Ok(_) => too_deep().at_line(first_line),
        Err(error) => Problem::new(explain(&error)).at_line(first_line + error.line().saturating_sub(1)),
    })
}

pub fn too_deep() -> Problem {
    Problem::new(format!("the JSON is nested more than {MAX_NESTING} levels deep"))
}

/// Whether the start of a file is JSON that opens more levels than are allowed.
pub fn starts_too_deep(head: &[u8]) -> bool {
    let mut scanner = Scanner::default();
    scanner.end_in(head.trim_ascii_start());
    scanner.deepest > MAX_NESTING
}

/// The parser's complaint, without a position that is only right within the piece that it saw.
pub fn explain(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.split(" at line ").next() {
        Some(cause) if !error.is_eof() => format!("the JSON is malformed: {cause}"),
        _ => "the JSON is cut short".into(),
    }
}

/// Lenient access: what is missing, null or of another type reads as empty.
pub trait Json {
    fn get(&self, key: &str) -> &Value;
    fn items(&self) -> &[Value];
    fn string(&self) -> Cow<'_, str>;
    fn is_null(&self) -> bool;
    fn is_true(&self) -> bool;
}

impl Json for Value {
    fn get(&self, key: &str) -> &Value {
        self.field(key).unwrap_or(&Value::Null)
    }

    fn items(&self) -> &[Value] {
        if let Value::List(items) = self { items } else { &[] }
    }

    fn string(&self) -> Cow<'_, str> {
        match self.bytes() {
            Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
            Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        }
    }

    fn is_null(&self) -> bool {
        *self == Value::Null
    }

    fn is_true(&self) -> bool {
        self.bytes().eq_ignore_ascii_case(b"true")
    }
}

/// Moves past the `[` of the first list under this key, at any depth. False if there is none.
pub fn enter_list(source: &mut Source, key: &str) -> Result<bool, Problem> {
    let quoted = format!("\"{key}\"");
    let (mut piece, mut after_key) = (Vec::new(), false);
    while let Some(next) = skip(source, b":")? {
        if next == b'"' {
            take_piece(source, &mut piece)?;
            after_key = piece == quoted.as_bytes();
        } else {
            source.advance(1);
            if std::mem::take(&mut after_key) && next == b'[' {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Gives each value up to the end of the list or of the file, with its first line. One that does not parse
/// costs only itself. False if the file ended first.
pub fn each_item(
    source: &mut Source,
    mut visit: impl FnMut(usize, Result<Value, Problem>),
) -> Result<bool, Problem> {
    let mut piece = Vec::new();
    while let Some(next) = skip(source, b",")? {
        if next == b']' {
            source.advance(1);
            return Ok(true);
        }
        let line = source.line;
        let value = take_piece(source, &mut piece)?.map_or_else(|| parse(&piece, line), Err);
        visit(line, value);
    }
    Ok(false)
}

/// The next byte that is neither white space nor one of these.
pub fn skip(source: &mut Source, also: &[u8]) -> Result<Option<u8>, Problem> {
    loop {
        let buffered = source.buffered()?;
        let count =
            buffered.iter().take_while(|byte| byte.is_ascii_whitespace() || also.contains(byte)).count();
        let next = buffered.get(count).copied();
        source.advance(count);
        if next.is_some() || count == 0 {
            return Ok(next);
        }
    }
}

/// Copies one value by matching its quotes and brackets. Gives the reason if it is passed over instead.
fn take_piece(source: &mut Source, piece: &mut Vec<u8>) -> Result<Option<Problem>, Problem> {
    piece.clear();
    let (mut scanner, mut refusal) = (Scanner::default(), None);
    loop {
        let buffered = source.buffered()?;
        let end = scanner.end_in(buffered);
        let count = end.unwrap_or(buffered.len());
        if scanner.deepest > MAX_NESTING {
            refusal = Some(too_deep());
        } else if piece.len() + count > MAX_PIECE {
            refusal = Some(too_large("the entry"));
        } else if refusal.is_none() {
            piece.extend_from_slice(&buffered[..count]);
        }
        source.advance(count);
        if end.is_some() || count == 0 {
            return Ok(refusal);
        }
    }
}

#[derive(Default)]
struct Scanner {
    depth: usize,
    deepest: usize,
    in_string: bool,
    escaped: bool,
}

impl Scanner {
    fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        while at < bytes.len() {
            if std::mem::take(&mut self.escaped) {
                at += 1;
                continue;
            }
            if self.in_string {
                at += memchr::memchr2(b'"', b'\\', &bytes[at..])?;
            }
            let byte = bytes[at];
            at += 1;
            match byte {
                b'\\' => self.escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            self.deepest = self.deepest.max(self.depth);
            let in_word =
                bytes.get(at).is_some_and(|next| !b",]{[\"".contains(next)) && !b"\"}]".contains(&byte);
            if self.depth == 0 && !self.in_string && !in_word {
                return Some(at);
            }
        }
        None
    }
}
