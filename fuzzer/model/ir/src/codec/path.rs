//! A URL's path, as the list of its segments. `/` is one empty segment.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

use crate::{Mark, Value};

/// Every byte is escaped except the `pchar` set of RFC 3986.
const ESCAPED: &AsciiSet = &{
    let mut set = CONTROLS.add(b' ');
    let mut rest = b"\"#%/<>?[\\]^`{|}".as_slice();
    while let [byte, tail @ ..] = rest {
        set = set.add(*byte);
        rest = tail;
    }
    set
};

const ESCAPED_BUT_SLASH: &AsciiSet = &ESCAPED.remove(b'/');

pub fn decode(bytes: &[u8]) -> Option<Value> {
    let segments = bytes.strip_prefix(b"/")?.split(|&byte| byte == b'/');
    Some(Value::list(segments.map(|segment| Value::scalar(&Cow::from(percent_decode(segment))))))
}

pub fn encode(tree: &Value, out: &mut Vec<u8>) {
    for segment in tree.as_items() {
        out.push(b'/');
        let escaped = if segment.has_mark(&Mark::Segments) { ESCAPED_BUT_SLASH } else { ESCAPED };
        for piece in percent_encode(&segment.bytes(), escaped) {
            out.extend_from_slice(piece.as_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_stay_in_their_segment() {
        assert_eq!(
            decode(b"/a%2Fb/7/"),
            Some(Value::list([Value::text("a/b"), Value::Integer(7), Value::text("")]))
        );
        let mut rng = fastrand::Rng::with_seed(4);
        let mut segment = || Value::scalar(&(0..rng.usize(..6)).map(|_| rng.u8(..)).collect::<Vec<u8>>());
        for _ in 0..3000 {
            let tree = Value::list([segment(), segment()]);
            let mut encoded = Vec::new();
            encode(&tree, &mut encoded);
            assert!(encoded.iter().all(u8::is_ascii_graphic));
            assert_eq!(decode(&encoded), Some(tree));
        }
    }
}
