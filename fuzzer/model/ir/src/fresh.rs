//! Generates a unique value with the same shape as the recorded one, so that it passes the same validation.

use fastrand::Rng;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Value;

/// Characters are randomised, starting from the end, until there are this many possible values.
const ENOUGH_VARIANTS: u64 = 1 << 40;

/// A value with fewer possible values than this would soon repeat, so it is made longer.
const MIN_VARIANTS: u64 = 10_000_000;

pub(crate) fn generate(recorded: &Value, nonce: u64) -> Value {
    let bytes = recorded.bytes();
    let mut rng = Rng::with_seed(xxh3_64_with_seed(&bytes, nonce));
    match *recorded.bare() {
        Value::Integer(wide) if wide > i64::from(i32::MAX) => {
            let lowest = 10_i64.pow(wide.ilog10());
            Value::Integer(rng.i64(lowest..lowest.saturating_mul(10)))
        }
        Value::Integer(_) | Value::Number(_) => Value::Integer(rng.i64(1_000_000..i64::from(i32::MAX))),
        _ => Value::text(redraw(&bytes, &mut rng)),
    }
}

fn redraw(recorded: &[u8], rng: &mut Rng) -> Vec<u8> {
    // An e-mail address keeps its domain.
    let (local_part, domain) =
        recorded.split_at(recorded.iter().position(|&byte| byte == b'@').unwrap_or(recorded.len()));
    let hex =
        local_part.len() >= 16 && local_part.iter().all(|&byte| byte.is_ascii_hexdigit() || byte == b'-');
    let class = |byte: u8| match byte {
        b'0'..=b'9' => Some(b'0'..=b'9'),
        b'a'..=b'z' => Some(b'a'..=if hex { b'f' } else { b'z' }),
        b'A'..=b'Z' => Some(b'A'..=if hex { b'F' } else { b'Z' }),
        _ => None,
    };

    let mut text = local_part.to_vec();
    let mut variants = 1_u64;
    for byte in text.iter_mut().rev() {
        if variants < ENOUGH_VARIANTS
            && let Some(class) = class(*byte)
        {
            variants *= class.len() as u64;
            *byte = rng.u8(class);
        }
    }
    let last = text.iter().rev().find_map(|&byte| class(byte)).unwrap_or(b'a'..=b'z');
    while variants < MIN_VARIANTS {
        variants *= last.len() as u64;
        text.push(rng.u8(last.clone()));
    }
    text.extend_from_slice(domain);
    text
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn shape(text: &str) -> String {
        let class = |c: char| match c {
            '0'..='9' => '9',
            'a'..='z' => 'a',
            'A'..='Z' => 'A',
            other => other,
        };
        text.chars().map(class).collect()
    }

    #[test]
    fn a_new_value_has_the_shape_of_the_old() {
        let new = |text: &str| generate(&Value::text(text), 1).to_text().to_string();
        assert_eq!(shape(&new("978-0-14-044913-6")), "999-9-99-999999-9");
        assert_eq!(shape(&new("SKU-12345")), "AAA-99999");
        assert!(new("grace.hopper@example.test").ends_with("@example.test"));
        let uuid = new("3f2504e0-4f89-41d3-9a0c-0305e82c3301");
        assert!(uuid.starts_with("3f2504e0-4f89-41d3-9a0c-"), "{uuid}");
        assert!(uuid.len() == 36 && uuid[24..].bytes().all(|byte| byte.is_ascii_hexdigit()), "{uuid}");
    }

    #[test]
    fn even_short_values_do_not_repeat() {
        for recorded in
            [Value::text(""), Value::text("a"), Value::text("7"), Value::Integer(1), Value::Integer(i64::MAX)]
        {
            let made: HashSet<Value> = (0..300).map(|nonce| generate(&recorded, nonce)).collect();
            assert_eq!(made.len(), 300, "{recorded:?}");
        }
    }
}
