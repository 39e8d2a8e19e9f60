//! Makes up values of the same shape as private ones, so that requests still pass validation.
//!
//! A stand-in depends only on the value that it replaces, so equal values stay equal across files and runs. It is
//! drawn from a hash with far fewer bits than the value has, so trying every possible value does not reveal it.

use std::ops::RangeInclusive;

use ahash::AHashSet;
use fastrand::Rng;
use spanfuzz_ir::{MASK, Text, Value};
use xxhash_rust::xxh3::xxh3_64;

use crate::names::is_sensitive;
use crate::shapes::{self, Shape, is_test_card, passes_luhn, without_punctuation};
use crate::spans::{self, Span};

/// The rarest valid shape, a date with a check digit, comes up about once in 300 draws.
const MAX_DRAWS: usize = 20_000;
const MAX_SEED_BITS: usize = 24;

/// A shorter value, such as a card's security code, may be an unrelated number elsewhere.
const MIN_REMEMBERED_LENGTH: usize = 6;
const MAX_REMEMBERED: usize = 1 << 16;

/// Chooses the stand-ins of one body of traffic.
#[derive(Default)]
pub struct StandIns {
    /// The hashes of the values that only their names have shown to be private.
    named: AHashSet<u64>,
}

impl StandIns {
    /// Notes a field, so that a private value is also replaced where it has no name, as in a path.
    pub fn learn(&mut self, name: &[u8], value: &[u8]) {
        if value.len() >= MIN_REMEMBERED_LENGTH
            && self.named.len() < MAX_REMEMBERED
            && is_private(name, value)
        {
            self.named.insert(xxh3_64(value));
        }
    }

    /// Returns the stand-in for a node that is private as a whole. A number stays a number.
    pub fn of(&self, name: &[u8], node: &Value) -> Option<Value> {
        let value = node.bytes();
        let is_whole = |shape: Shape| shape.span.end == value.len();
        let new = if shapes::at_start(&value).is_some_and(is_whole) || Self::is_private_key(&value) {
            in_text(&value)?
        } else if self.named.contains(&xxh3_64(&value)) || is_private(name, &value) {
            let had_checksum = passes_luhn(&without_punctuation(&value));
            draw(&value, 0, |new| !had_checksum || passes_luhn(&without_punctuation(new)))
        } else {
            return None;
        };
        let is_number = matches!(node, Value::Integer(_) | Value::Number(_));
        Some(Value::number(&new).filter(|_| is_number).unwrap_or(Value::Text(Text::from(new))))
    }

    /// Whether a value is a PEM block with a private key. It is data that is being uploaded, even if its field is named
    /// like a credential.
    pub fn is_private_key(value: &[u8]) -> bool {
        value.starts_with(b"-----BEGIN ") && !shapes::find(value).is_empty()
    }
}

fn is_private(name: &[u8], value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_digit)
        && !value.starts_with(b"{")
        && !value.starts_with(b"[")
        && is_sensitive(name, value)
        && !is_test_card(&without_punctuation(value))
}

/// Replaces the keys and personal numbers in a text. Returns `None` if it has none.
pub fn in_text(text: &[u8]) -> Option<Vec<u8>> {
    let found = shapes::find(text);
    if found.is_empty() {
        return None;
    }
    let mut new = text.to_vec();
    for Shape { span, public_length, .. } in found {
        let old = &text[span.clone()];
        let shape = shapes::at_start(old);
        new[span].copy_from_slice(&draw(old, public_length, |new| {
            shape.is_none() || shapes::at_start(new) == shape
        }));
    }
    (new != text).then_some(new)
}

/// Replaces a value of unknown meaning, such as a name. A mail address moves to a domain that delivers no mail.
pub fn of_anything(value: &[u8]) -> Vec<u8> {
    if shapes::at_start(value).is_some_and(|shape| shape.span.end == value.len()) {
        return in_text(value).unwrap_or(MASK.into());
    }
    let (local, domain) = match memchr::memchr(b'@', value) {
        Some(at) => (&value[..at], "@example.com"),
        None => (value, ""),
    };
    let other_scripts: Vec<Span> = spans::runs(local, |byte| !byte.is_ascii()).collect();
    let ascii = spans::replace(local, other_scripts, |run| vec![b'a'; run.len().div_ceil(2)]);
    [draw(ascii.as_deref().unwrap_or(local), 0, |_| true), domain.into()].concat()
}

/// Draws each letter and digit after the first `public_length` bytes from its own class, until the result is valid.
fn draw(old: &[u8], public_length: usize, is_valid: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let private = without_punctuation(&old[public_length..]);
    let bits = (private.len() * 3 / 2).clamp(1, MAX_SEED_BITS);
    let mut rng = Rng::with_seed(xxh3_64(&private) >> (64 - bits));
    let is_hex = private.len() >= 16 && private.iter().all(u8::is_ascii_hexdigit);
    let class = |at: usize| -> Option<RangeInclusive<u8>> {
        match old[at] {
            _ if old[..at].ends_with(b"\\") => None,
            b'1'..=b'9' if at == 0 => Some(b'1'..=b'9'),
            b'0'..=b'9' => Some(b'0'..=b'9'),
            b'a'..=b'z' => Some(b'a'..=if is_hex { b'f' } else { b'z' }),
            b'A'..=b'Z' => Some(b'A'..=if is_hex { b'F' } else { b'Z' }),
            _ => None,
        }
    };
    let mut new = old.to_vec();
    for _ in 0..MAX_DRAWS {
        for (at, byte) in new.iter_mut().enumerate().skip(public_length) {
            if let Some(class) = class(at) {
                *byte = rng.u8(class);
            }
        }
        if private.is_empty() || (new != old && is_valid(&new)) {
            break;
        }
    }
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stand_in(name: &str, value: &str) -> Option<String> {
        let new = StandIns::default().of(name.as_bytes(), &Value::text(value))?;
        Some(new.to_text().to_string())
    }

    #[test]
    fn a_stand_in_has_the_shape_and_a_valid_checksum_under_any_name() {
        let key = ["sk_live", "MadeUp0123456789abcdefgh"].join("_");
        for value in [
            "4539578763621486",
            "4539 5787 6362 1486",
            "378282246310005",
            "DE89370400440532013000",
            "GB82 WEST 1234 5698 7654 32",
            "123-45-6789",
            "529.982.247-25",
            "12345678Z",
            "811228-9874",
            "11010519491231002X",
            &key,
        ] {
            let new = stand_in("wert", value).unwrap_or_else(|| panic!("{value}"));
            assert!(new != value && stand_in("other", value).as_ref() == Some(&new), "{value}");
            assert_eq!(shapes::at_start(new.as_bytes()), shapes::at_start(value.as_bytes()), "{new}");
            let note = in_text(format!("pay to {value}.").as_bytes()).unwrap();
            assert_eq!(Text::from(note).to_string(), format!("pay to {new}."));
        }
    }

    #[test]
    fn ordinary_values_and_test_cards_are_kept() {
        for value in [
            "4539578763621487",
            "4242424242424242",
            "1767603600000000",
            "0.4539578763621486",
            "DE00370400440532013000",
            "2026-01-05",
            "3f2504e0-4f89-41d3-9a0c-0305e82c3301",
            "sk-hynix-annual-report-2024",
            "-----BEGIN PUBLIC KEY-----\nMFkw\n-----END PUBLIC KEY-----",
        ] {
            assert_eq!((stand_in("wert", value), in_text(value.as_bytes())), (None, None), "{value}");
        }
        assert_eq!(stand_in("card_number", "4111111111111111"), None);
        assert_eq!(stand_in("max_tokens", "100"), None);
    }

    #[test]
    fn a_private_key_keeps_only_its_armour() {
        let pem =
            |body: &str| format!("-----BEGIN EC PRIVATE KEY-----\n{body}\n-----END EC PRIVATE KEY-----");
        let new = stand_in("blob", &pem("MadeUp+Key/Body1")).unwrap();
        assert_eq!(new, pem(&new[31..47]));
        assert!(!new.contains("MadeUp") && !new.contains("Body"), "{new}");
    }

    #[test]
    fn a_name_makes_a_value_private_wherever_it_appears() {
        let (mut stand_ins, number) = (StandIns::default(), Value::Integer(123_456_789));
        assert_eq!(stand_ins.of(b"", &number), None);
        stand_ins.learn(b"customer_ssn", b"123456789");
        let new = stand_ins.of(b"", &number).unwrap();
        assert!(new != number && matches!(new, Value::Integer(100_000_000..1_000_000_000)), "{new:?}");
        assert_eq!(StandIns::default().of(b"ssn", &number), Some(new));
        assert!(stand_in("api_keys", "madeup0a1b2c3d4e5f").is_some());
    }
}
