//! Queries and form bodies. A key with no `=` has the value null.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use super::cut;
use crate::Value;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'*');

pub fn decode(bytes: &[u8]) -> Value {
    let pairs = bytes.split(|&byte| byte == b'&').filter(|pair| !pair.is_empty());
    Value::map(pairs.map(|pair| {
        let (key, value) = cut(pair, b'=');
        (unescape(key), value.map_or(Value::Null, |value| Value::scalar(&unescape(value))))
    }))
}

pub fn unescape(bytes: &[u8]) -> Vec<u8> {
    let spaced: Vec<u8> = bytes.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    Cow::from(percent_decode(&spaced)).into_owned()
}

pub fn encode(tree: &Value, out: &mut Vec<u8>) {
    let Value::Map(entries) = tree.bare() else { return escape(&tree.bytes(), out) };
    for (index, (key, value)) in entries.iter().enumerate() {
        if index > 0 {
            out.push(b'&');
        }
        escape(key, out);
        if *value.bare() != Value::Null {
            out.push(b'=');
            escape(&value.bytes(), out);
        }
    }
}

pub fn escape(bytes: &[u8], out: &mut Vec<u8>) {
    for piece in percent_encode(bytes, ESCAPED) {
        out.extend_from_slice(piece.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_typed_and_keys_may_repeat() {
        let expected = [
            ("n", Value::Integer(2)),
            ("n", Value::text("a b&")),
            ("e", Value::text("")),
            ("flag", Value::Null),
        ];
        assert_eq!(decode(b"n=2&n=a+b%26&e=&flag"), Value::map(expected));
    }

    #[test]
    fn any_bytes_survive_as_keys_and_values() {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut bytes = || (0..rng.usize(..6)).map(|_| rng.u8(..)).collect::<Vec<u8>>();
        for _ in 0..3000 {
            let tree = Value::map([(bytes(), Value::scalar(&bytes())), (bytes(), Value::scalar(&bytes()))]);
            let mut encoded = Vec::new();
            encode(&tree, &mut encoded);
            assert_eq!(decode(&encoded), tree);
        }
    }
}
