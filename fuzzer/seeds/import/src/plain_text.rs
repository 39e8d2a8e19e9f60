//! Masks secrets in unstructured text, such as invalid JSON, HTML, a GraphQL query or an error message.

use std::ops::Range;

use memchr::memmem;
use spanfuzz_ir::credentials::is_secret_value;
use spanfuzz_ir::{MASK, Text};

/// Masks the `known` secrets, JWTs, and values that follow a secret name. Returns `None` if nothing needs masking.
pub fn mask(text: &[u8], known: &[Text], is_secret: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    let mut spans: Vec<Range<usize>> = Vec::new();
    let mut at = 0;
    while at < text.len() {
        let (word, rest) =
            text[at..].split_at(text[at..].iter().take_while(|&&byte| is_in_word(byte)).count());
        let end = at + word.len();
        let is_secret_name = || !word.is_empty() && is_secret(word) && !text[..at].ends_with(b"$");
        let span = if is_secret_value(word.strip_suffix(b".").unwrap_or(word)) {
            at..end
        } else if let Some(user) = user_in_url(rest) {
            end + user.start..end + user.end
        } else if is_secret_name()
            && let Some(value) = value_after_name(&text[..at], rest)
        {
            end + value.start..end + value.end
        } else {
            end..end
        };
        at = span.end.max(at + 1);
        if !span.is_empty() {
            spans.push(span);
        }
    }
    spans.extend(
        known.iter().flat_map(|secret| memmem::find_iter(text, &**secret).map(|at| at..at + secret.len())),
    );
    spans.sort_by_key(|span| span.start);

    let mut masked = text[..spans.first()?.start].to_vec();
    let mut hidden_to = 0;
    for (index, span) in spans.iter().enumerate() {
        hidden_to = span.end.max(hidden_to);
        let next = spans.get(index + 1).map(|next| next.start);
        if next.is_none_or(|next| next > hidden_to) {
            masked.extend_from_slice(MASK.as_bytes());
            masked.extend_from_slice(&text[hidden_to..next.unwrap_or(text.len())]);
        }
    }
    Some(masked)
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

fn user_in_url(after_scheme: &[u8]) -> Option<Range<usize>> {
    let authority = after_scheme.strip_prefix(b"://")?.split(|byte| b"/?#\"'<> \n".contains(byte)).next()?;
    Some(3..3 + memchr::memrchr(b'@', authority)?)
}

/// Finds the value in the text `after` a name: `=abc`, `": "abc"`, `>abc<`, or HTML's `" value="abc"`.
fn value_after_name(before: &[u8], after: &[u8]) -> Option<Range<usize>> {
    let skip =
        |from: usize, over: &[u8]| from + after[from..].iter().take_while(|byte| over.contains(byte)).count();
    let until = |from: usize, ends: &[u8]| {
        from..from + after[from..].iter().take_while(|byte| !ends.contains(byte)).count()
    };
    let mut sign = skip(0, b"\\\"'] ");
    if before.ends_with(b"name=\"") || before.ends_with(b"name='") {
        let tag = after[..after.len().min(256)].split(|&byte| byte == b'>').next()?;
        sign = [" value=", " content="]
            .iter()
            .find_map(|name| Some(memmem::find(tag, name.as_bytes())? + name.len() - 1))?;
    }
    let start = skip(after.len().min(sign + 1), b" \t\r\n");
    let is_quoted_name = after.starts_with(b"\"") || after.starts_with(b"\\\"");
    match (after.get(sign)?, &after[start..]) {
        (b'>', _) if before.ends_with(b"<") => Some(until(start, b"<")),
        (b'=' | b':', [b'\\', b'"', rest @ ..]) => {
            Some(start + 2..start + 2 + memmem::find(rest, b"\\\"").unwrap_or(rest.len()))
        }
        (b'=' | b':', [quote @ (b'"' | b'\''), rest @ ..]) => {
            let mut end = 0;
            while rest.get(end).is_some_and(|byte| byte != quote) {
                end += if rest[end] == b'\\' { 2 } else { 1 };
            }
            Some(start + 1..start + 1 + end.min(rest.len()))
        }
        (b':', [b'[', ..]) if is_quoted_name => Some(until(start + 1, b"]")),
        (b':', [b'{', ..]) if is_quoted_name => Some(until(start + 1, b"}")),
        (b':', _) if is_quoted_name => Some(until(start, b",}]\r\n")),
        // This is YAML or a header. A colon in the middle of a line is more likely to be prose.
        (b':', _) if matches!(before.iter().rfind(|&&byte| byte != b' '), None | Some(b'\n')) => {
            Some(until(start, b"\r\n"))
        }
        (b'=', _) => Some(until(start, b"&;,\"'<>) \t\r\n")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(text: &[u8]) -> Option<String> {
        mask(text, &["k9-known".into()], |name| name == b"pw").map(|bytes| Text::from(bytes).to_string())
    }

    #[test]
    fn what_follows_a_secret_name_is_masked_in_any_notation() {
        for (text, expected) in [
            (
                r#"{"pw": "a\"b", "n": 1, "pw": 12, "pw": "cut of"#,
                r#"{"pw": "***", "n": 1, "pw": ***, "pw": "***"#,
            ),
            (r#"{"q": "login(pw: \"a b\")", "pw": ["a", "b"]"#, r#"{"q": "login(pw: \"***\")", "pw": [***]"#),
            (
                r#"<input name="pw" type="hidden" value="a"><pw>b</pw>"#,
                r#"<input name="pw" type="hidden" value="***"><pw>***</pw>"#,
            ),
            (
                "user: ada\n  pw: a b\nsee db://ada:x@host/?u[pw]=a&n=1",
                "user: ada\n  pw: ***\nsee db://***@host/?u[pw]=***&n=1",
            ),
            (r#"{"user": "ada", "pw": "a b", // x"#, r#"{"user": "ada", "pw": "***", // x"#),
            ("eyJh.eyJi.c or k9-knownk9-known!", "*** or ***!"),
        ] {
            assert_eq!(masked(text.as_bytes()).as_deref(), Some(expected));
        }
        assert_eq!(masked(b"Lost my pw: help! mutation($pw: String!) <input name=\"pw\">"), None);
    }

    #[test]
    fn a_known_secret_is_removed_from_any_text() {
        let pieces = [
            "pw", "k9-known", "\"", "\\", "=", ":", " ", "<", ">", "[", "://", "@", "name=\"", " value=",
            "\n",
        ];
        let mut rng = fastrand::Rng::with_seed(9);
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            assert!(!masked(text.as_bytes()).unwrap_or_else(|| text.clone()).contains("known"), "{text}");
        }
    }
}
