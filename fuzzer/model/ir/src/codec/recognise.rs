//! Guesses the codec of a value from its appearance.
//!
//! A wrong guess is worse than a missed one, because a mutation inside an encoding that is not there corrupts the
//! whole value. Words, hashes, UUIDs, dates and addresses must therefore match nothing here.

use super::hessian::{Dialect, Grammar};
use super::{Codec, cut, gzip, is_readable, multipart, protobuf, radix};
use crate::{Value, time};

type Recogniser = fn(&[u8]) -> Option<Codec>;

/// These are tried in order, until one returns a codec that can decode the value.
pub const RECOGNISERS: [Recogniser; 11] = [
    by_signature,
    hessian_object,
    protobuf_message,
    hex,
    base64,
    url,
    cookies,
    map,
    percent,
    scheme_and_credential,
    list,
];

/// Separators that do not occur in prose.
const RARE_SEPARATORS: &[u8] = b"\x01\x1e\x1f|^";
/// Separators that also occur in prose.
const COMMON_SEPARATORS: &[u8] = b";,#~:";

const SCHEMES: [&str; 8] = ["basic", "token", "jwt", "apikey", "api-key", "dpop", "negotiate", "oauth"];

/// Recognises the formats that have distinctive first and last bytes.
fn by_signature(bytes: &[u8]) -> Option<Codec> {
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

/// Recognises Hessian that starts with a class definition.
fn hessian_object(bytes: &[u8]) -> Option<Codec> {
    let [b'O' | b'C', ..] = bytes else { return None };
    let dialect = Dialect::of(bytes, Grammar::Draft)?;
    (!dialect.classes.is_empty()).then(|| Codec::Hessian(dialect.into()))
}

fn protobuf_message(bytes: &[u8]) -> Option<Codec> {
    (bytes.iter().any(u8::is_ascii_control) && is_message(bytes, 0)).then_some(Codec::Protobuf)
}

/// Random bytes often parse as protobuf, so this also requires what a real encoder writes: low field numbers in
/// ascending order, and either some text or only varints.
fn is_message(bytes: &[u8], depth: usize) -> bool {
    let Some(Value::Map(fields)) = protobuf::decode(bytes) else { return false };
    let numbers: Vec<u32> = fields.iter().filter_map(|(key, _)| protobuf::number(key)).collect();
    let is_distinctive = |value: &Value| match value {
        Value::Text(text) => text.len() >= 3 && text.is_ascii(),
        Value::Bytes(inner) => depth < 4 && (inner.starts_with(gzip::MAGIC) || is_message(inner, depth + 1)),
        _ => false,
    };
    let is_varint = |key: &[u8], value: &Value| matches!(value, Value::Integer(_)) && key.len() == 1;
    let is_ordered = numbers.is_sorted() && numbers.first() <= Some(&15) && numbers.last() <= Some(&2047);
    is_ordered
        && (fields.iter().any(|(_, value)| is_distinctive(value))
            || fields.len() >= 2 && fields.iter().all(|(key, value)| is_varint(key, value)))
}

/// Whether decoded bytes have a structure that is unlikely to occur by chance.
fn is_document(bytes: &[u8]) -> bool {
    by_signature(bytes).is_some_and(|codec| codec == Codec::Gzip || codec.decode(bytes).is_some())
        || protobuf_message(bytes).is_some()
}

fn is_plain_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b" :_-.@,/=&|".contains(byte))
}

fn hex(bytes: &[u8]) -> Option<Codec> {
    let upper = bytes.iter().any(u8::is_ascii_uppercase);
    let lower = bytes.iter().any(u8::is_ascii_lowercase);
    if bytes.len() < 8 || (upper && lower) {
        return None;
    }
    let inner = radix::from_hex(bytes)?;
    // Phone and card numbers are digits only, and pairs of digits are mostly printable.
    let is_text = match bytes.len() {
        ..16 => false,
        16..32 => (upper || lower) && is_plain_text(&inner),
        32..64 => (upper || lower) && is_readable(&inner),
        _ => is_readable(&inner),
    };
    (is_text || (upper || lower) && is_document(&inner)).then_some(Codec::Hex { upper })
}

fn base64(bytes: &[u8]) -> Option<Codec> {
    if bytes.len() < 8 {
        return None;
    }
    let inner = radix::from_base64(bytes)?;
    let has_padding = bytes.ends_with(b"=");
    let has_capitals = bytes.iter().filter(|byte| byte.is_ascii_uppercase()).count() >= 2;
    let is_text = match bytes.len() {
        ..12 => is_plain_text(&inner) && (has_padding || has_capitals && inner.contains(&b':')),
        12..24 => is_plain_text(&inner) && has_capitals || has_padding && is_readable(&inner),
        _ => is_readable(&inner),
    };
    // Where the value does not show its dialect, the usual ones are standard with padding and URL-safe without.
    let has = |signs: &[u8]| bytes.iter().any(|byte| signs.contains(byte));
    let padded = has_padding || bytes.len().is_multiple_of(4) && !has(b"-_");
    let url_safe = has(b"-_") || !padded && !has(b"+/");
    (is_text || is_document(&inner)).then_some(Codec::Base64 { url_safe, padded })
}

fn url(bytes: &[u8]) -> Option<Codec> {
    let has_url_characters = bytes.iter().all(|byte| byte.is_ascii_graphic() && !b"\"<>\\^|".contains(byte));
    // Binary data in base64 can start with a slash too.
    let is_data =
        bytes.starts_with(b"/") && !bytes.contains(&b'?') && (bytes.len() > 512 || bytes.contains(&b'+'));
    (bytes.len() > 1 && has_url_characters && !is_data).then_some(Codec::Url)
}

/// Returns the value, if the piece consists of a key, the `assign` byte and a value.
fn pair_value(piece: &[u8], assign: u8) -> Option<&[u8]> {
    let (key, value) = cut(piece, assign);
    let has_valid_start = key.first().is_some_and(|byte| byte.is_ascii_alphabetic() || b"_$.".contains(byte));
    let is_key =
        has_valid_start && key.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-.$[]%".contains(byte));
    if is_key { value } else { None }
}

fn is_line(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok() && bytes.iter().all(|byte| *byte >= b' ' || RARE_SEPARATORS.contains(byte))
}

fn cookies(bytes: &[u8]) -> Option<Codec> {
    let (first, rest) = cut(bytes, b';');
    (rest?.starts_with(b" ") && pair_value(first, b'=').is_some() && is_line(bytes)).then_some(Codec::Cookies)
}

fn map(bytes: &[u8]) -> Option<Codec> {
    if !is_line(bytes) || is_hex_groups(bytes) {
        return None;
    }
    let is_map = |separator: u8, assign: u8| {
        let pieces = bytes.strip_suffix(&[separator]).unwrap_or(bytes).split(move |&byte| byte == separator);
        pieces.clone().nth(1).is_some()
            && pieces
                .map(|piece| pair_value(piece, assign))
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
    // A single pair counts too, unless its `=` is only base64 padding.
    pair_value(bytes, b'=').filter(|value| value.iter().any(|&byte| byte != b'='))?;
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
    if !is_escaped {
        return None;
    }
    let inner = super::form::unescape(bytes);
    (is_line(&inner) || is_readable(&inner) || is_document(&inner)).then_some(Codec::Percent)
}

/// Recognises an authentication scheme followed by a credential.
fn scheme_and_credential(bytes: &[u8]) -> Option<Codec> {
    let (scheme, credential) = cut(bytes, b' ');
    let credential = credential.filter(|word| !word.is_empty() && word.iter().all(u8::is_ascii_graphic))?;
    let is_word = credential[1..].iter().all(u8::is_ascii_lowercase);
    let is_scheme = SCHEMES.iter().any(|known| scheme.eq_ignore_ascii_case(known.as_bytes()));
    (scheme.eq_ignore_ascii_case(b"bearer")
        || is_scheme && !is_word
        || by_signature(credential) == Some(Codec::Jwt))
    .then_some(Codec::Tokens)
}

fn list(bytes: &[u8]) -> Option<Codec> {
    if !is_line(bytes) || is_hex_groups(bytes) || time::parse(&Value::text(bytes)).is_some() {
        return None;
    }
    let is_compact = !bytes.iter().any(|byte| b" \"{}<>()[]".contains(byte));
    let mut separators = RARE_SEPARATORS.iter().chain(if is_compact { COMMON_SEPARATORS } else { &[] });
    let splits = |separator: u8| {
        bytes.split(|&byte| byte == separator).filter(|piece| !piece.is_empty()).nth(1).is_some()
    };
    separators.find(|&&separator| splits(separator)).map(|&separator| Codec::Delimited { separator })
}

/// Whether a value looks like a time of day, an IP address with a port, or a MAC address.
fn is_hex_groups(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_hexdigit() || b":.".contains(byte))
}
