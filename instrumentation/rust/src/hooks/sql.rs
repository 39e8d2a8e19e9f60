//! Records the statements that succeed on PostgreSQL, with their parameters and rows as JSON.

use std::fmt::Write;
use std::sync::Arc;

use crate::frames::{Content, MAX_MESSAGE, Payload, cut};
use crate::payloads::MAX_BODY;
use crate::scope;
use crate::span::Span;
use crate::tag::Tag;

const MAX_ROWS: usize = 16;

// PostgreSQL's IDs of its built-in types.
const BOOLEAN: u32 = 16;
const BIGINT: u32 = 20;
const SMALLINT: u32 = 21;
const INTEGER: u32 = 23;
const REAL: u32 = 700;
const DOUBLE: u32 = 701;
const UUID: u32 = 2950;
const JSONB: u32 = 3802;

/// A value's type ID, and its bytes unless it is NULL.
type Value<'a> = (u32, Option<&'a [u8]>);

struct Statement {
    span: Arc<Span>,
    text: String,
    parameters: Vec<String>,
    rows: Vec<String>,
}

#[unsafe(no_mangle)]
fn spanfuzz_statement_start(statement: &mut Option<Box<Statement>>, digest: &mut u64, text: &str) {
    let Some(span) = scope::current_span().filter(|span| span.has_subscriber()) else { return };
    *digest = query_digest(text);
    if span.is_asked_for(Tag::PAYLOADS) {
        let text = cut(text.into(), MAX_MESSAGE);
        *statement = Some(Box::new(Statement { span, text, parameters: Vec::new(), rows: Vec::new() }));
    }
}

#[unsafe(no_mangle)]
fn spanfuzz_found_row(digest: u64) {
    if let Some(span) = scope::current_span() {
        span.add_found_row(digest);
    }
}

/// Takes only the letters outside quoted literals, so it is the same whatever the values are.
pub fn query_digest(text: &str) -> u64 {
    let letters = text.split('\'').step_by(2).flat_map(str::bytes).filter(u8::is_ascii_alphabetic);
    let fnv = |digest: u64, letter: u8| (digest ^ u64::from(letter | 0x20)).wrapping_mul(0x100_0000_01b3);
    letters.fold(0xcbf2_9ce4_8422_2325, fnv)
}

#[unsafe(no_mangle)]
fn spanfuzz_postgres_parameters(statement: &mut Statement, values: &[Value<'_>]) {
    statement.parameters = values.iter().map(|value| to_json(*value, true)).collect();
}

#[unsafe(no_mangle)]
fn spanfuzz_postgres_row(statement: &mut Statement, is_binary: bool, names: &[&str], values: &[Value<'_>]) {
    if statement.rows.len() < MAX_ROWS {
        let field =
            |(name, value): (&&str, &Value)| format!("{}:{}", quoted(name), to_json(*value, is_binary));
        statement
            .rows
            .push(format!("{{{}}}", names.iter().zip(values).map(field).collect::<Vec<_>>().join(",")));
    }
}

#[unsafe(no_mangle)]
fn spanfuzz_statement_end(statement: Option<Box<Statement>>, has_succeeded: bool) {
    if let (Some(statement), true) = (statement, has_succeeded) {
        let Statement { span, text, parameters, rows } = *statement;
        let [request, response] = [parameters, rows].map(list);
        span.add_payload(Payload {
            protocol: "sql",
            operation: text,
            request,
            response,
            ..Payload::default()
        });
    }
}

/// Leaves out the items that do not fit, so that the list is still JSON.
fn list(mut items: Vec<String>) -> Content {
    while items.iter().map(|item| item.len() + 1).sum::<usize>() >= MAX_BODY {
        items.pop();
    }
    Content { media_type: "application/json".into(), bytes: format!("[{}]", items.join(",")).into() }
}

/// A binary value of any other type is given if it is text, as enums and domains are, and is null otherwise.
fn to_json((kind, bytes): Value, is_binary: bool) -> String {
    let decoded = bytes.and_then(|bytes| match (kind, is_binary) {
        (BOOLEAN, _) => Some(matches!(bytes, [1 | b't']).to_string()),
        (SMALLINT, true) => Some(i16::from_be_bytes(bytes.try_into().ok()?).to_string()),
        (INTEGER, true) => Some(i32::from_be_bytes(bytes.try_into().ok()?).to_string()),
        (BIGINT, true) => Some(i64::from_be_bytes(bytes.try_into().ok()?).to_string()),
        (REAL, true) => number(f32::from_be_bytes(bytes.try_into().ok()?).to_string()),
        (DOUBLE, true) => number(f64::from_be_bytes(bytes.try_into().ok()?).to_string()),
        (SMALLINT | INTEGER | BIGINT | REAL | DOUBLE, false) => number(str::from_utf8(bytes).ok()?.into()),
        (UUID, true) => {
            let digits = format!("{:032x}", u128::from_be_bytes(bytes.try_into().ok()?));
            Some(quoted(&[0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")))
        }
        // The first byte is the format's version.
        (JSONB, true) => Some(quoted(str::from_utf8(bytes.get(1..)?).ok()?)),
        _ => str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).map(quoted),
    });
    decoded.unwrap_or_else(|| "null".into())
}

fn number(text: String) -> Option<String> {
    text.parse::<f64>().is_ok_and(f64::is_finite).then_some(text)
}

/// A long text is cut, so that one column cannot crowd out its row.
fn quoted(text: &str) -> String {
    let mut json = String::from('"');
    for character in text[..text.floor_char_boundary(MAX_MESSAGE)].chars() {
        match character {
            '"' | '\\' => json.extend(['\\', character]),
            ..' ' => _ = write!(json, "\\u{:04x}", u32::from(character)),
            _ => json.push(character),
        }
    }
    json + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_of_any_type_become_json() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..20_000 {
            let kind =
                random.choice([BOOLEAN, BIGINT, SMALLINT, INTEGER, REAL, DOUBLE, UUID, JSONB, 25]).unwrap();
            let length = random.choice([0, 1, 2, 4, 8, 16]).unwrap();
            let bytes: Vec<u8> = (0..length).map(|_| random.u8(..) >> random.u8(..2)).collect();
            let json = to_json((kind, Some(&bytes)), true);
            assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok(), "{kind} {bytes:?}: {json}");
        }
        assert_eq!(to_json((DOUBLE, Some(b"NaN")), false), "null");
    }
}
