//! What the shape of a value suggests about the object that it names.

use memchr::memchr_iter;
use spanfuzz_ir::{Mark, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const MAX_ID: usize = 256;

const UUID: usize = 36;
const OBJECT_ID: usize = 24;

/// Few counters get this far, and it still fits in 32 bits.
const UNUSED: std::ops::Range<i64> = 2_000_000_000..2_147_000_000;

/// Whether no other object has this ID, of any kind, now or after a wipe.
pub fn is_unique(id: &[u8]) -> bool {
    let changes = id.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
    id.len() >= 16 && (is_uuid(id) || changes.count() >= 4)
}

pub fn is_uuid(text: &[u8]) -> bool {
    let fits = |(at, byte): (usize, &u8)| match at {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    text.len() == UUID && text.iter().enumerate().all(fits)
}

/// Whether a segment names an object by its looks: `17`, a UUID or `ord_8f3k`, but not `v2` or `oauth2`.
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

/// Whether a value is unlikely to turn up twice by chance.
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

/// The parts of a text that are IDs wherever they stand: UUIDs, and MongoDB's.
pub fn evident_ids(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_object_id = text.len() == OBJECT_ID && text.iter().all(u8::is_ascii_hexdigit) && is_unique(text);
    let hyphens = memchr_iter(b'-', if text.len() < UUID { &[] } else { text });
    let uuids = hyphens.filter_map(|at| text.get(at.checked_sub(8)?..at - 8 + UUID)).filter(|it| is_uuid(it));
    uuids.chain(is_object_id.then_some(text))
}

/// Whether even a lenient service would find no object by it. Such values find faults, so they are sent.
pub fn names_nothing(value: &[u8]) -> bool {
    let start = value.iter().position(u8::is_ascii_alphanumeric).unwrap_or(value.len());
    let end = value.iter().rposition(u8::is_ascii_alphanumeric).map_or(start, |last| last + 1);
    let (before, core) = (&value[..start], &value[start..end]);
    match core {
        [] => value.is_ascii() && !value.iter().any(|byte| b"*%".contains(byte)),
        [b'0'..=b'9', ..] if before == b"-" => true,
        // `41abc` is often read as 41.
        [b'0'..=b'9', ..] => value == b"0" || is_extreme(value),
        _ if evident_ids(value).next().is_some() => false,
        _ => core.len() > MAX_ID || core.iter().any(|byte| b"\"'<>`$|{}".contains(byte)),
    }
}

/// Whether a lenient service may read a number from its start, as 41 from ` 41abc`.
pub fn starts_as_number(value: &[u8]) -> bool {
    value.iter().find(|byte| byte.is_ascii_alphanumeric()).is_some_and(u8::is_ascii_digit)
}

/// Whether it is the greatest number of an integer type. One more would wrap to 0 and two more to 1, which may exist.
pub fn is_extreme(value: &[u8]) -> bool {
    let number = str::from_utf8(value).ok().and_then(|text| text.parse::<u64>().ok());
    number.is_some_and(|number| {
        [i32::MAX as u64, 1 << 31, u32::MAX.into(), i64::MAX as u64, 1 << 63, u64::MAX].contains(&number)
    })
}

/// A value of the same shape that names no object.
pub fn unused(like: &Value, nonce: u64) -> Value {
    let bytes = like.bytes();
    match &*bytes {
        // Only the end is drawn anew, and `3f2504e0-…` may be read as 3.
        [b'0'..=b'9', rest @ ..] if is_unique(&bytes) => {
            return Value::text([b"f", rest].concat()).marked(Mark::Fresh);
        }
        text if starts_as_number(text) => {}
        text => return Value::text(text).marked(Mark::Fresh),
    }
    let offset = xxh3_64_with_seed(&bytes, nonce) % (UNUSED.end - UNUSED.start) as u64;
    typed_like(like, &Value::Integer(UNUSED.start + offset as i64).bytes())
}

/// The text, as a number if the other is one.
pub fn typed_like(other: &Value, text: &[u8]) -> Value {
    let is_number = matches!(other.bare(), Value::Integer(_) | Value::Number(_));
    Value::number(text).filter(|_| is_number).unwrap_or_else(|| Value::text(text))
}

/// The keys and plain values in JSON that may be broken. Some parsers stop reading before the break.
pub fn loose_fields(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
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
