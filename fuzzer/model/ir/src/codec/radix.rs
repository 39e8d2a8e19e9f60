//! Base64 and hex.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE, URL_SAFE_NO_PAD};

/// Reads either alphabet, padded or not.
pub fn from_base64(bytes: &[u8]) -> Option<Vec<u8>> {
    let url_safe = memchr::memchr2(b'-', b'_', bytes).is_some();
    engine(url_safe, bytes.ends_with(b"=")).decode(bytes).ok()
}

pub fn to_base64(bytes: &[u8], url_safe: bool, padded: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(engine(url_safe, padded).encode(bytes).as_bytes());
}

fn engine(url_safe: bool, padded: bool) -> &'static impl Engine {
    match (url_safe, padded) {
        (false, true) => &STANDARD,
        (false, false) => &STANDARD_NO_PAD,
        (true, true) => &URL_SAFE,
        (true, false) => &URL_SAFE_NO_PAD,
    }
}

pub fn from_hex(bytes: &[u8]) -> Option<Vec<u8>> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect()
}

pub fn to_hex(bytes: &[u8], upper: bool, out: &mut Vec<u8>) {
    let digits = if upper { b"0123456789ABCDEF" } else { b"0123456789abcdef" };
    out.extend(bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(|digit| digits[usize::from(digit)]));
}
