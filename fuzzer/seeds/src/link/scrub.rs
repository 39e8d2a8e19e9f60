//! Masks credentials inside text that no codec could take apart: broken JSON, a GraphQL query, a log message.

use std::ops::Range;

use memchr::memmem;
use spanfuzz_ir::Text;

use crate::credentials::{MASK, is_secret_field, is_secret_value};

/// The text without its credentials, if it has any. `known` are those that were seen elsewhere.
pub fn scrub(text: &[u8], known: &[Text]) -> Option<Vec<u8>> {
    let mut found: Vec<Range<usize>> = assignments(text).chain(tokens(text)).chain(users(text)).collect();
    for secret in known.iter().filter(|secret| secret.len() < text.len()) {
        found.extend(memmem::find_iter(text, &**secret).map(|at| at..at + secret.len()));
    }
    found.sort_unstable_by_key(|range| range.start);
    let (mut scrubbed, mut done) = (Vec::new(), 0);
    for range in found {
        if range.start >= done {
            scrubbed.extend([&text[done..range.start], MASK.as_bytes()].concat());
        }
        done = done.max(range.end);
    }
    (done > 0).then(|| [&scrubbed, &text[done..]].concat())
}

/// Values are followed this far, which keeps the search linear.
const MAX_VALUE: usize = 4096;

fn run(text: &[u8], start: usize, goes_on: impl Fn(u8) -> bool) -> Range<usize> {
    start..start + text[start..].iter().take(MAX_VALUE).take_while(|&&byte| goes_on(byte)).count()
}

/// The values in `password=abc` and `"token": "abc"`. After a colon only quoted text counts, since prose has them.
fn assignments(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    memchr::memchr2_iter(b'=', b':', text).filter_map(|sign| {
        let before = &text[sign.saturating_sub(64)..sign];
        let end = before.iter().rposition(|byte| !b"\"'\\ ".contains(byte))? + 1;
        let name =
            before[..end].rsplit(|byte| !byte.is_ascii_alphanumeric() && !b"_-".contains(byte)).next()?;
        is_secret_field(name).then_some(())?;
        let start = run(text, sign + 1, |byte| byte == b' ' || byte == b'\\').end;
        let value = match *text.get(start)? {
            quote @ (b'"' | b'\'') => {
                let value = run(text, start + 1, |byte| byte != quote);
                value.start..value.end - usize::from(text[start - 1] == b'\\' && text[value.end - 1] == b'\\')
            }
            _ if text[sign] == b'=' && start == sign + 1 => {
                run(text, start, |byte| !byte.is_ascii_whitespace() && !b"&;,\"'<)".contains(&byte))
            }
            _ => return None,
        };
        (!value.is_empty()).then_some(value)
    })
}

fn tokens(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_part = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    let starts = memmem::find_iter(text, "eyJ").filter(move |&at| at == 0 || !is_part(text[at - 1]));
    starts.map(move |at| run(text, at, is_part)).filter(|range| is_secret_value(&text[range.clone()]))
}

/// The `ada:secret` in `https://ada:secret@host`.
fn users(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    memmem::find_iter(text, "://").filter_map(|at| {
        let authority = run(text, at + 3, |byte| byte.is_ascii_graphic() && !b"/?#\"'<>,".contains(&byte));
        Some(authority.start..authority.start + memchr::memrchr(b'@', &text[authority])?)
    })
}

pub fn replace(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut replaced, mut done) = (Vec::new(), 0);
    for at in memmem::find_iter(text, old) {
        replaced.extend([&text[done..at], new].concat());
        done = at + old.len();
    }
    [&replaced, &text[done..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_prose_stays() {
        let scrubbed = |text: &str| {
            scrub(text.as_bytes(), &["k9-known".into()]).map(|bytes| Text::from(bytes).to_string())
        };
        for (text, expected) in [
            (r#"{"user": "ada", "password": "a b", // x"#, r#"{"user": "ada", "password": "***", // x"#),
            (r#"login(password: \"abc\") { id }"#, r#"login(password: \"***\") { id }"#),
            ("see ftp://ada:pw@host/x?api_key=abc&n=1", "see ftp://***@host/x?api_key=***&n=1"),
            ("a eyJh.eyJi.c and k9-known.", "a *** and ***."),
        ] {
            assert_eq!(scrubbed(text).as_deref(), Some(expected));
        }
        assert_eq!(scrubbed("Forgot my password: help! mutation($token: String!)"), None);
    }
}
