//! Which codecs a value may be in, going by its looks.
//!
//! A wrong guess costs more than a missed one: a mutation inside an imagined encoding spoils the whole value.
//! So words, hashes, UUIDs, dates and addresses must match nothing here.

use super::hessian::{Dialect, Grammar};
use super::{Codec, cut, gzip, is_readable, multipart, protobuf, radix};
use crate::{Value, time};

type Recogniser = fn(&[u8]) -> Option<Codec>;

/// Each is asked in turn, until the codec that one names can decode the value.
pub const RECOGNISERS: [Recogniser; 11] =
    [by_opening, object, message, hex, base64, url, cookies, map, percent, words, list];

/// Separators that prose does not use, and those that it does.
const RARE_SEPARATORS: &[u8] = b"\x01\x1e\x1f|^";
const COMMON_SEPARATORS: &[u8] = b";,#~:";

const SCHEMES: [&str; 8] = ["basic", "token", "jwt", "apikey", "api-key", "dpop", "negotiate", "oauth"];

/// Formats that announce themselves.
fn by_opening(bytes: &[u8]) -> Option<Codec> {
    match bytes.trim_ascii() {
        _ if bytes.starts_with(gzip::MAGIC) => Some(Codec::Gzip),
        [b'{', .., b'}'] | [b'[', .., b']'] => Some(Codec::Json),
        // A document that was serialised twice.
        [b'"', b'{' | b'[', .., b'"'] => Some(Codec::Json),
        [b'<', .., b'>'] | [0xef, 0xbb, 0xbf, b'<', .., b'>'] => Some(Codec::Xml),
        [b'-', b'-', .., b'-', b'-'] => {
            Some(Codec::Multipart { boundary: multipart::boundary(bytes)?.into() })
        }
        [b'e', b'y' | b'w', ..] if bytes.iter().filter(|&&byte| byte == b'.').count() == 2 => {
            Some(Codec::Jwt)
        }
        _ => None,
    }
}

/// Hessian that opens with the definition of a class.
fn object(bytes: &[u8]) -> Option<Codec> {
    let dialect = matches!(bytes, [b'O' | b'C', ..]).then(|| Dialect::of(bytes, Grammar::Draft))??;
    (!dialect.classes.is_empty()).then(|| Codec::Hessian(dialect.into()))
}

fn message(bytes: &[u8]) -> Option<Codec> {
    (bytes.iter().any(u8::is_ascii_control) && is_message(bytes, 0)).then_some(Codec::Protobuf)
}

/// Random bytes often parse as protobuf, so this asks for what an encoder writes: low field numbers in order,
/// and either some text or nothing but varints.
fn is_message(bytes: &[u8], depth: usize) -> bool {
    let Some(Value::Map(fields)) = protobuf::decode(bytes) else { return false };
    let numbers: Vec<u32> = fields.iter().filter_map(|(key, _)| protobuf::number(key)).collect();
    let is_telling = |value: &Value| match value {
        Value::Text(text) => text.len() >= 3 && text.is_ascii(),
        Value::Bytes(inner) => depth < 4 && (inner.starts_with(gzip::MAGIC) || is_message(inner, depth + 1)),
        _ => false,
    };
    let is_varint = |key: &[u8], value: &Value| matches!(value, Value::Integer(_)) && key.len() == 1;
    let is_orderly = numbers.is_sorted() && numbers.first() <= Some(&15) && numbers.last() <= Some(&2047);
    is_orderly
        && (fields.iter().any(|(_, value)| is_telling(value))
            || fields.len() >= 2 && fields.iter().all(|(key, value)| is_varint(key, value)))
}

/// Whether decoded bytes have a structure that chance does not produce.
fn is_document(bytes: &[u8]) -> bool {
    by_opening(bytes).is_some_and(|codec| codec == Codec::Gzip || codec.decode(bytes).is_some())
        || message(bytes).is_some()
}

fn is_wordy(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b" :_-.@,/=&|".contains(byte))
}

fn hex(bytes: &[u8]) -> Option<Codec> {
    let (upper, lower) = (bytes.iter().any(u8::is_ascii_uppercase), bytes.iter().any(u8::is_ascii_lowercase));
    let inner = (bytes.len() >= 8 && !(upper && lower)).then(|| radix::from_hex(bytes))??;
    // Phone and card numbers are digits only, and pairs of digits are mostly printable.
    let is_text = match bytes.len() {
        ..16 => false,
        16..32 => (upper || lower) && is_wordy(&inner),
        32..64 => (upper || lower) && is_readable(&inner),
        _ => is_readable(&inner),
    };
    (is_text || (upper || lower) && is_document(&inner)).then_some(Codec::Hex { upper })
}

fn base64(bytes: &[u8]) -> Option<Codec> {
    let inner = (bytes.len() >= 8).then(|| radix::from_base64(bytes))??;
    let has_padding = bytes.ends_with(b"=");
    let has_capitals = bytes.iter().filter(|byte| byte.is_ascii_uppercase()).count() >= 2;
    let is_text = match bytes.len() {
        ..12 => is_wordy(&inner) && (has_padding || has_capitals && inner.contains(&b':')),
        12..24 => is_wordy(&inner) && has_capitals || has_padding && is_readable(&inner),
        _ => is_readable(&inner),
    };
    // Where the value does not show its dialect, the usual ones are standard with padding and URL-safe without.
    let has = |signs: &[u8]| bytes.iter().any(|byte| signs.contains(byte));
    let padded = has_padding || bytes.len().is_multiple_of(4) && !has(b"-_");
    let url_safe = has(b"-_") || !padded && !has(b"+/");
    (is_text || is_document(&inner)).then_some(Codec::Base64 { url_safe, padded })
}

fn url(bytes: &[u8]) -> Option<Codec> {
    let is_spelled_so = bytes.iter().all(|byte| byte.is_ascii_graphic() && !b"\"<>\\^|".contains(byte));
    // Binary data in base64 can start with a slash too.
    let is_data =
        bytes.starts_with(b"/") && !bytes.contains(&b'?') && (bytes.len() > 512 || bytes.contains(&b'+'));
    (bytes.len() > 1 && is_spelled_so && !is_data).then_some(Codec::Url)
}

/// The value after a key and the `assign` byte, if the piece starts so.
fn assigned(piece: &[u8], assign: u8) -> Option<&[u8]> {
    let (key, value) = cut(piece, assign);
    let starts_well = key.first().is_some_and(|byte| byte.is_ascii_alphabetic() || b"_$.".contains(byte));
    value.filter(|_| {
        starts_well && key.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-.$[]%".contains(byte))
    })
}

fn is_line(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok() && bytes.iter().all(|byte| *byte >= b' ' || RARE_SEPARATORS.contains(byte))
}

fn cookies(bytes: &[u8]) -> Option<Codec> {
    let (first, rest) = cut(bytes, b';');
    (rest?.starts_with(b" ") && assigned(first, b'=').is_some() && is_line(bytes)).then_some(Codec::Cookies)
}

fn map(bytes: &[u8]) -> Option<Codec> {
    if !is_line(bytes) || is_hex_groups(bytes) {
        return None;
    }
    let is_map = |separator: u8, assign: u8| {
        let pieces = bytes.strip_suffix(&[separator]).unwrap_or(bytes).split(move |&byte| byte == separator);
        pieces.clone().nth(1).is_some()
            && pieces
                .map(|piece| assigned(piece, assign))
                .all(|value| value.is_some_and(|v| !v.starts_with(b"//")))
    };
    let is_escaped = bytes.iter().all(|byte| byte.is_ascii_graphic() && !b"\"{}<>^|".contains(byte));
    if is_escaped && is_map(b'&', b'=') {
        return Some(Codec::Form);
    }
    let mut pairings =
        b"\x01\x1e#|;&,~".iter().flat_map(|&separator| b"^=:".map(|assign| (separator, assign)));
    if let Some((separator, assign)) = pairings.find(|&(separator, assign)| is_map(separator, assign)) {
        return Some(Codec::Pairs { separator, assign });
    }
    // One pair alone, unless its sign is only the padding of base64.
    assigned(bytes, b'=').filter(|value| value.iter().any(|&byte| byte != b'='))?;
    Some(if is_escaped && bytes.contains(&b'%') {
        Codec::Form
    } else {
        Codec::Pairs { separator: b'&', assign: b'=' }
    })
}

fn percent(bytes: &[u8]) -> Option<Codec> {
    let mut escapes = bytes.split(|&byte| byte == b'%').skip(1).peekable();
    let is_escaped = escapes.peek().is_some()
        && escapes.all(|piece| piece.get(..2).and_then(radix::from_hex).is_some())
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"%-._~*+!'()/:,@".contains(byte));
    let inner = is_escaped.then(|| super::form::unescape(bytes))?;
    (is_line(&inner) || is_readable(&inner) || is_document(&inner)).then_some(Codec::Percent)
}

/// A scheme and its credential.
fn words(bytes: &[u8]) -> Option<Codec> {
    let (scheme, credential) = cut(bytes, b' ');
    let credential = credential.filter(|word| !word.is_empty() && word.iter().all(u8::is_ascii_graphic))?;
    let is_word = credential[1..].iter().all(u8::is_ascii_lowercase);
    let is_scheme = SCHEMES.iter().any(|known| scheme.eq_ignore_ascii_case(known.as_bytes()));
    (scheme.eq_ignore_ascii_case(b"bearer")
        || is_scheme && !is_word
        || by_opening(credential) == Some(Codec::Jwt))
    .then_some(Codec::Tokens)
}

fn list(bytes: &[u8]) -> Option<Codec> {
    if !is_line(bytes) || is_hex_groups(bytes) || time::parse(&Value::text(bytes)).is_some() {
        return None;
    }
    let is_compact = !bytes.iter().any(|byte| b" \"{}<>()[]".contains(byte));
    let mut separators = RARE_SEPARATORS.iter().chain(COMMON_SEPARATORS.iter().filter(|_| is_compact));
    let splits = |separator: u8| {
        bytes.split(|&byte| byte == separator).filter(|piece| !piece.is_empty()).nth(1).is_some()
    };
    separators.find(|&&separator| splits(separator)).map(|&separator| Codec::Delimited { separator })
}

/// A time of day, an IP address with its port, or a MAC address.
fn is_hex_groups(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_hexdigit() || b":.".contains(byte))
}
