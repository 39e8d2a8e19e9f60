//! Repairs common mistakes in hand-written or carelessly generated JSON.

use memchr::{memchr, memmem};

/// Returns whether the line is a comment or a Markdown code fence.
pub fn is_comment(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [b'#', ..] | [b'/', b'/', ..] | [b'`', b'`', b'`', ..])
}

/// Removes comments and trailing commas, and rewrites `NaN`, no-break spaces and nginx's `\x22` as valid JSON.
pub fn repair(mut rest: &[u8]) -> Vec<u8> {
    let (mut repaired, mut in_string) = (Vec::with_capacity(rest.len()), false);
    while let Some(&first) = rest.first() {
        let not_number =
            || ["NaN", "Infinity", "-Infinity"].into_iter().find(|word| rest.starts_with(word.as_bytes()));
        let (length, spelling): (usize, &[u8]) = match rest {
            [b'\\', b'x', ..] => (2, b"\\u00"),
            [b'\\', _, ..] => (2, &rest[..2]),
            _ if in_string => (1, &rest[..1]),
            [b'#' | b'/' | b'`', ..] if is_comment(rest) => (memchr(b'\n', rest).unwrap_or(rest.len()), b""),
            [b'/', b'*', ..] => (memmem::find(rest, b"*/").map_or(rest.len(), |end| end + 2), b""),
            [0xc2, 0xa0, ..] => (2, b" "),
            _ => not_number().map_or((1, &rest[..1]), |word| (word.len(), b"null")),
        };
        if !in_string && b"]}".contains(&first) {
            let end = repaired.trim_ascii_end().len();
            if repaired[..end].ends_with(b",") {
                repaired.remove(end - 1);
            }
        }
        in_string ^= first == b'"';
        repaired.extend_from_slice(spelling);
        rest = &rest[length..];
    }
    if repaired.ends_with(b",") {
        repaired.pop();
    }
    repaired
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_outside_strings_is_removed() {
        let written = "```json\n{/* a */\"b//,]\\\"\\x22\":[NaN,\u{a0}1, // c\n],}\n```";
        assert_eq!(repair(written.as_bytes()), b"\n{\"b//,]\\\"\\u0022\":[null, 1 \n]}\n");
    }
}
