//! Parses the common and combined log formats, and the similar formats of Envoy, HAProxy and load balancers. Each has
//! a quoted request line, with the client address and the time somewhere before it.

use std::net::{IpAddr, SocketAddr};

use super::{NO_REQUEST, from_request_line, present};
use crate::clock;
use crate::exchange::{Exchange, parse_status};

pub fn exchange(line: &[u8]) -> Result<Exchange, String> {
    // Unquoted and quoted pieces alternate.
    let pieces = pieces(line);
    let mut quoted = pieces.iter().enumerate().skip(1).step_by(2);
    let (at, mut exchange) =
        quoted.find_map(|(at, piece)| Some((at, from_request_line(piece).ok()?))).ok_or(NO_REQUEST)?;
    let before = pieces[..at].join(" ");
    let words = || before.split_whitespace();

    let after = pieces.get(at + 1).and_then(|piece| piece.split_whitespace().next());
    exchange.response.status =
        after.map_or_else(|| words().find_map(parse_status), parse_status).unwrap_or(0);
    let bracketed = before.split('[').skip(1).filter_map(|rest| rest.split(']').next());
    exchange.time = bracketed.chain(words().filter(|word| word.contains(':'))).find_map(clock::parse);

    let later = |count: usize| pieces.get(at + 2 * count).and_then(|piece| present(piece));
    let referer = later(1).filter(|referer| referer.contains("://") && !referer.contains(' '));
    // Load balancers log the user agent where the combined format has the referrer.
    let agent = if referer.is_some() { later(2) } else { later(1).or(later(2)) };
    let agent = agent.filter(|agent| agent.contains('/'));
    exchange.default_header("Referer", referer.unwrap_or_default());
    exchange.default_header("User-Agent", agent.unwrap_or_default());

    let address = |word: &str| word.parse::<IpAddr>().or(word.parse().map(|both: SocketAddr| both.ip())).ok();
    let client = later(3).and_then(address).or_else(|| words().find_map(address));
    let client =
        client.map_or_else(|| words().next().unwrap_or_default().into(), |address| address.to_string());
    exchange.user = Some(format!("{client} {}", agent.unwrap_or_default()).into());
    Ok(exchange)
}

/// Splits the line at quotes and decodes the escapes of Apache and nginx. Non-ASCII bytes are percent-encoded.
fn pieces(mut line: &[u8]) -> Vec<String> {
    let (mut pieces, mut piece) = (Vec::new(), String::new());
    while let Some(&first) = line.first() {
        let hex = || u8::from_str_radix(str::from_utf8(line.strip_prefix(b"\\x")?.get(..2)?).ok()?, 16).ok();
        let (byte, length) = match (hex(), line) {
            (Some(byte), _) => (byte, 4),
            (_, [b'\\', escaped @ (b'"' | b'\\'), ..]) => (*escaped, 2),
            _ => (first, 1),
        };
        line = &line[length..];
        match byte {
            b'"' if length == 1 => pieces.push(std::mem::take(&mut piece)),
            ..0x80 => piece.push(char::from(byte)),
            _ => piece += percent_encoding::percent_encode_byte(byte),
        }
    }
    // Drop a last piece whose quote is never closed, because the line was truncated.
    if pieces.len().is_multiple_of(2) {
        pieces.push(piece);
    }
    pieces
}
