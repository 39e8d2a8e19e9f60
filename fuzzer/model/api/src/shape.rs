//! What the shape of a value suggests about the object that it identifies.

use memchr::memchr_iter;
use spanfuzz_ir::{Mark, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const MAX_ID: usize = 256;

const UUID_LENGTH: usize = 36;
const OBJECT_ID_LENGTH: usize = 24;

/// Few counters reach this range, and it still fits in 32 bits.
const UNUSED_IDS: std::ops::Range<i64> = 2_000_000_000..2_147_000_000;

/// Returns whether an ID is so random that no other object of any kind has it, even after the data is wiped.
pub fn is_unique(id: &[u8]) -> bool {
    let changes = id.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
    id.len() >= 16 && (is_uuid(id) || changes.count() >= 4)
}

pub fn is_uuid(text: &[u8]) -> bool {
    let fits = |(at, byte): (usize, &u8)| match at {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    text.len() == UUID_LENGTH && text.iter().enumerate().all(fits)
}

/// Returns whether a path segment looks like an ID: `17`, a UUID or `ord_8f3k`, but not `v2` or `oauth2`.
pub fn looks_variable(segment: &[u8]) -> bool {
    let digits = segment.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_version = matches!(segment, [b'v' | b'V', b'0'..=b'9', ..]) && digits <= 3;
    let is_number = !segment.iter().any(u8::is_ascii_alphabetic);
    let is_numbered = matches!(segment, [.., b'-' | b'_', b'0'..=b'9']);
    let is_word = [b"base64", b"sha256", b"sha512"].iter().any(|word| segment.ends_with(*word))
        || matches!(segment, b"i18n" | b"l10n" | b"x509");
    segment.contains(&b'@')
        || (digits > 0
            && !is_version
            && !is_word
            && (digits > 1 || is_number || is_numbered || segment.len() >= 20))
}

/// Returns whether a value is unlikely to appear twice by chance.
pub fn is_distinctive(value: &[u8]) -> bool {
    let count = |class: fn(&u8) -> bool| value.iter().filter(|byte| class(byte)).count();
    let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
    let is_amount = value.iter().all(|byte| byte.is_ascii_digit() || b".-".contains(byte));
    if is_amount {
        digits == value.len() && digits >= 7 && !value.ends_with(b"000")
    } else {
        let is_mixed =
            digits > 0 || (value.len() >= 12 && capitals >= 4 && capitals < count(u8::is_ascii_alphabetic));
        value.len() >= 8 && is_mixed && !value.contains(&b' ')
    }
}

/// Returns the parts of a text that are IDs in any context: UUIDs and MongoDB object IDs.
pub fn obvious_ids(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_object_id =
        text.len() == OBJECT_ID_LENGTH && text.iter().all(u8::is_ascii_hexdigit) && is_unique(text);
    let hyphens = memchr_iter(b'-', if text.len() < UUID_LENGTH { &[] } else { text });
    let uuids =
        hyphens.filter_map(|at| text.get(at.checked_sub(8)?..at - 8 + UUID_LENGTH)).filter(|it| is_uuid(it));
    uuids.chain(is_object_id.then_some(text))
}

/// Returns whether even a lenient service would find no object for this value. Such values find faults, so the guard
/// lets them through.
pub fn identifies_no_object(value: &[u8]) -> bool {
    let start = value.iter().position(u8::is_ascii_alphanumeric).unwrap_or(value.len());
    let end = value.iter().rposition(u8::is_ascii_alphanumeric).map_or(start, |last| last + 1);
    let (before, core) = (&value[..start], &value[start..end]);
    match core {
        [] => value.is_ascii() && !value.iter().any(|byte| b"*%".contains(byte)),
        [b'0'..=b'9', ..] if before == b"-" => true,
        // `41abc` is often read as 41.
        [b'0'..=b'9', ..] => value == b"0" || is_integer_limit(value),
        _ if obvious_ids(value).next().is_some() => false,
        _ => core.len() > MAX_ID || core.iter().any(|byte| b"\"'<>`$|{}".contains(byte)),
    }
}

/// Returns whether a lenient service may parse a number from the start of a value, such as 41 from ` 41abc`.
pub fn starts_as_number(value: &[u8]) -> bool {
    value.iter().find(|byte| byte.is_ascii_alphanumeric()).is_some_and(u8::is_ascii_digit)
}

/// Returns whether the value is at the upper limit of an integer type. A greater number could wrap around to 1, which
/// may be the ID of an existing object.
pub fn is_integer_limit(value: &[u8]) -> bool {
    let number = str::from_utf8(value).ok().and_then(|text| text.parse::<u64>().ok());
    number.is_some_and(|number| {
        [i32::MAX as u64, 1 << 31, u32::MAX.into(), i64::MAX as u64, 1 << 63, u64::MAX].contains(&number)
    })
}

/// Returns a value of the same shape that identifies no object.
pub fn unused(like: &Value, nonce: u64) -> Value {
    let bytes = like.bytes();
    match &*bytes {
        // Only the end of a fresh value is regenerated, and a lenient service may parse `3f2504e0-…` as 3.
        [b'0'..=b'9', rest @ ..] if is_unique(&bytes) => {
            return Value::text([b"f", rest].concat()).marked(Mark::Fresh);
        }
        text if starts_as_number(text) => {}
        text => return Value::text(text).marked(Mark::Fresh),
    }
    let offset = xxh3_64_with_seed(&bytes, nonce) % (UNUSED_IDS.end - UNUSED_IDS.start) as u64;
    typed_like(like, &Value::Integer(UNUSED_IDS.start + offset as i64).bytes())
}

/// Returns `text` as a number if `other` is a number, and as text otherwise.
pub fn typed_like(other: &Value, text: &[u8]) -> Value {
    let is_number = matches!(other.bare(), Value::Integer(_) | Value::Number(_));
    if is_number && let Some(number) = Value::number(text) { number } else { Value::text(text) }
}

/// Returns the keys and plain values in JSON that may be invalid. Some parsers stop reading before they reach the
/// error.
pub fn fields_in_invalid_json(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    memchr_iter(b':', text).filter_map(|colon| {
        let key = text[..colon].trim_ascii_end().strip_suffix(b"\"")?;
        let key = key[key.len().saturating_sub(MAX_ID)..].rsplit(|&byte| byte == b'"').next()?;
        let rest = text[colon + 1..].trim_ascii_start();
        let rest = rest.strip_prefix(b"[").unwrap_or(rest).trim_ascii_start();
        let rest = &rest[..rest.len().min(MAX_ID)];
        let value = match rest {
            [b'"', rest @ ..] => rest.split(|&byte| byte == b'"').next()?,
            _ => rest.split(|byte| !byte.is_ascii_digit()).next()?,
        };
        Some((key, value))
    })
}
