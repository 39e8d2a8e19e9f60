//! Takes the items of a JSON file in turn, so that a huge one needs little memory.

use super::{MAX_NESTING, is_remark, too_deep};
use crate::error::Problem;
use crate::source::{MAX_PIECE, Source, too_large};

/// Whether records are in one list or spread over several lines each, rather than one to a line.
fn is_document(head: &[u8]) -> bool {
    match head.trim_ascii_start() {
        [b'[', rest @ ..] => rest.trim_ascii_start().starts_with(b"{"),
        [b'{', b'\r' | b'\n', ..] => true,
        _ => false,
    }
}

/// Gives the records of a file of JSON lines, also after a tool has indented them or made them a list.
pub fn each_record(
    source: &mut Source,
    mut visit: impl FnMut(usize, Result<&[u8], String>),
) -> Result<(), Problem> {
    if !is_document(source.buffered()?) {
        return source.each_line(|number, line| {
            if !is_remark(line) {
                visit(number, Ok(line));
            }
        });
    }
    if skip(source, b"")? == Some(b'[') {
        source.advance(1);
    }
    each_item(source, visit).map(drop)
}

/// Whether the start of a file is JSON that opens more levels than are allowed.
pub fn starts_too_deep(head: &[u8]) -> bool {
    let mut scanner = Scanner::default();
    scanner.end_in(head.trim_ascii_start());
    scanner.deepest > MAX_NESTING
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

/// Gives each value up to the end of the list or of the file, with its first line. One that is too large
/// or too deep costs only itself. False if the file ended first.
pub fn each_item(
    source: &mut Source,
    mut visit: impl FnMut(usize, Result<&[u8], String>),
) -> Result<bool, Problem> {
    let mut piece = Vec::new();
    while let Some(next) = skip(source, b",")? {
        if next == b']' {
            source.advance(1);
            return Ok(true);
        }
        let line = source.line;
        let refusal = take_piece(source, &mut piece)?;
        visit(line, refusal.map_or(Ok(&piece), |problem| Err(problem.cause)));
    }
    Ok(false)
}

/// The next byte that is neither white space nor one of these.
fn skip(source: &mut Source, also: &[u8]) -> Result<Option<u8>, Problem> {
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
