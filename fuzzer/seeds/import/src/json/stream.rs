//! Streams the items of a JSON file one at a time, so that memory use does not depend on the file's size.

use super::{MAX_NESTING, is_comment, too_deep};
use crate::error::Problem;
use crate::source::{MAX_PIECE, Source, check_text, too_large};

/// Returns whether the records are in a JSON list or pretty-printed, instead of one per line.
fn is_document(head: &[u8]) -> bool {
    match head.trim_ascii_start() {
        [b'[', rest @ ..] => rest.trim_ascii_start().starts_with(b"{"),
        [b'{', b'\r' | b'\n', ..] => true,
        _ => false,
    }
}

/// Visits the records of a JSON Lines file, even if a tool has indented them or wrapped them in a list.
pub fn each_record(
    source: &mut Source,
    mut visit: impl FnMut(usize, Result<&[u8], String>),
) -> Result<(), Problem> {
    if !is_document(source.buffered()?) {
        let encoding = source.encoding;
        return source.each_line(|number, line| {
            if !is_comment(line) {
                visit(number, check_text(line, number, encoding).map(str::as_bytes));
            }
        });
    }
    if skip(source, b"")? == Some(b'[') {
        source.advance(1);
    }
    each_item(source, visit).map(drop)
}

/// Returns whether the start of a file is JSON that exceeds the nesting limit.
pub fn starts_too_deep(head: &[u8]) -> bool {
    let mut scanner = Scanner::default();
    scanner.end_in(head.trim_ascii_start());
    scanner.deepest > MAX_NESTING
}

/// Advances past the `[` of the next list under this key, at any depth. Returns whether there was one.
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

/// Visits each value up to the end of the list, with the number of its first line. A value that is too large, too
/// deep or invalid text is passed as an error, and reading continues. Returns whether the list was closed before the
/// end of the file.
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
        match take_piece(source, &mut piece)? {
            Some(problem) => visit(line, Err(problem.cause)),
            None => visit(line, check_text(&piece, line, source.encoding).map(str::as_bytes)),
        }
    }
    Ok(false)
}

/// Skips white space and the bytes in `also`, and returns the next byte.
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

/// Copies one JSON value into `piece`. If the value exceeds a limit, skips it and returns the problem.
fn take_piece(source: &mut Source, piece: &mut Vec<u8>) -> Result<Option<Problem>, Problem> {
    piece.clear();
    let (mut scanner, mut problem) = (Scanner::default(), None);
    loop {
        let buffered = source.buffered()?;
        let end = scanner.end_in(buffered);
        let count = end.unwrap_or(buffered.len());
        if scanner.deepest > MAX_NESTING {
            problem = Some(too_deep());
        } else if piece.len() + count > MAX_PIECE {
            problem = Some(too_large("the entry"));
        } else if problem.is_none() {
            piece.extend_from_slice(&buffered[..count]);
        }
        source.advance(count);
        if end.is_some() || count == 0 {
            return Ok(problem);
        }
    }
}

/// Finds the end of a JSON value by matching quotes and brackets, across buffer boundaries.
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
