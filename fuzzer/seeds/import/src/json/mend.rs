//! Makes JSON of what people and careless programs write for it.

use memchr::{memchr, memmem};

/// Whether a line is a comment, or the fence of a Markdown block.
pub fn is_remark(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [b'#', ..] | [b'/', b'/', ..] | [b'`', b'`', b'`', ..])
}

/// Drops comments and trailing commas, and respells `NaN`, no-break spaces and nginx's `\x22`.
pub fn mend(mut rest: &[u8]) -> Vec<u8> {
    let (mut mended, mut in_string) = (Vec::with_capacity(rest.len()), false);
    while let Some(&first) = rest.first() {
        let not_number =
            || ["NaN", "Infinity", "-Infinity"].into_iter().find(|word| rest.starts_with(word.as_bytes()));
        let (length, spelling): (usize, &[u8]) = match rest {
            [b'\\', b'x', ..] => (2, b"\\u00"),
            [b'\\', _, ..] => (2, &rest[..2]),
            _ if in_string => (1, &rest[..1]),
            [b'#' | b'/' | b'`', ..] if is_remark(rest) => (memchr(b'\n', rest).unwrap_or(rest.len()), b""),
            [b'/', b'*', ..] => (memmem::find(rest, b"*/").map_or(rest.len(), |end| end + 2), b""),
            [0xc2, 0xa0, ..] => (2, b" "),
            _ => not_number().map_or((1, &rest[..1]), |word| (word.len(), b"null")),
        };
        if !in_string && b"]}".contains(&first) {
            let end = mended.trim_ascii_end().len();
            if mended[..end].ends_with(b",") {
                mended.remove(end - 1);
            }
        }
        in_string ^= first == b'"';
        mended.extend_from_slice(spelling);
        rest = &rest[length..];
    }
    if mended.ends_with(b",") {
        mended.pop();
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_stands_outside_strings_is_dropped() {
        let written = "```json\n{/* a */\"b//,]\\\"\\x22\":[NaN,\u{a0}1, // c\n],}\n```";
        assert_eq!(mend(written.as_bytes()), b"\n{\"b//,]\\\"\\u0022\":[null, 1 \n]}\n");
    }
}
