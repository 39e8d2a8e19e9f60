//! Extracts the wording of an error, which is all that distinguishes faults in a service without an agent.

use memchr::memmem;
use spanfuzz_ir::{Descend, Mark, Part, Value};

/// How many bytes of a text, and how many of its words, are used to distinguish faults.
pub const WORDING_BYTES: usize = 400;
const WORDING_WORDS: usize = 16;

/// An error message starts with the service's own words. Later words are more often taken from the input.
const FIRST_WORDS: usize = 6;

pub fn first_words(error: &[u8], request: &Value) -> Vec<String> {
    wording(error, request).split_whitespace().take(FIRST_WORDS).map(String::from).collect()
}

/// Returns the words of an error that come from the service, without numbers, IDs or echoes of the request.
pub fn wording(error: &[u8], request: &Value) -> String {
    Wording::new(error, request).text(&[])
}

/// The start of an error, as tokens. A token is what stands between spaces, quotes and brackets, so an ID is one
/// token whatever its alphabet. Numbers and echoes of the request are left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wording {
    pub(super) tokens: Vec<Token>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Token {
    pub bytes: Vec<u8>,
    /// The words in it that come from the service.
    pub words: Vec<String>,
}

impl Wording {
    pub fn new(error: &[u8], request: &Value) -> Self {
        let sent = sent_texts(request);
        let is_separator = |byte: &u8| byte.is_ascii_whitespace() || b"\"',:;=<>()[]{}".contains(byte);
        let mut tokens = Vec::new();
        for bytes in error[..error.len().min(WORDING_BYTES)].split(is_separator) {
            if !bytes.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii()) {
                continue;
            }
            let words = own_words(bytes, &sent);
            if !words.is_empty() || !sent.iter().any(|text| memmem::find(text, bytes).is_some()) {
                tokens.push(Token { bytes: bytes.into(), words });
            }
        }
        Self { tokens }
    }

    /// Returns the words, without those of the tokens at the `varying` positions.
    pub fn text(&self, varying: &[usize]) -> String {
        let tokens = self.tokens.iter().enumerate().filter(|(at, _)| !varying.contains(at));
        let words = tokens.flat_map(|(_, token)| &token.words).map(String::as_str);
        words.take(WORDING_WORDS).collect::<Vec<_>>().join(" ")
    }
}

fn sent_texts(request: &Value) -> Vec<&[u8]> {
    let mut sent = Vec::new();
    request.walk(|node, place| {
        match node {
            // The fixed words of a route come from the service.
            Value::Marked(marked) if marked.mark == Mark::Rare => return Descend::No,
            // So do the fragments of those words in a malformed path.
            Value::Marked(_)
                if place.path.len() == 1 && Part::containing(request, place.path) == Some(Part::Path) =>
            {
                return Descend::No;
            }
            Value::Text(text) => sent.push(&text[..]),
            _ => {}
        }
        Descend::Yes
    });
    sent
}

fn own_words(token: &[u8], sent: &[&[u8]]) -> Vec<String> {
    let mut words = Vec::new();
    for word in token.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'\\') {
        let letters = word.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        if (3..=24).contains(&letters)
            && word.len() <= letters + 2
            && word[letters..].iter().all(u8::is_ascii_digit)
            && !word.iter().all(u8::is_ascii_hexdigit)
            && !sent.iter().any(|text| is_echo(word, text))
        {
            words.push(String::from_utf8_lossy(word).into_owned());
        }
    }
    // Words of other scripts. Some of those have no spaces, so any part of the request counts as an echo.
    if !token.is_ascii() {
        let text = String::from_utf8_lossy(token);
        for word in text.split(|letter: char| letter.is_ascii() || !letter.is_alphabetic()) {
            let is_sent = sent.iter().any(|text| memmem::find(text, word.as_bytes()).is_some());
            if word.chars().count() >= 3 && !is_sent {
                words.push(word.into());
            }
        }
    }
    words
}

/// Returns whether the word appears in the text as a value. Field names do not count, because an error may name a
/// field whatever the request contains. A long word also matches as a prefix, because the service may have truncated
/// it.
fn is_echo(word: &[u8], text: &[u8]) -> bool {
    memmem::find_iter(text, word).any(|at| {
        let (before, after) = (&text[..at], &text[at + word.len()..]);
        let is_whole = !before.last().is_some_and(u8::is_ascii_alphanumeric)
            && (word.len() >= 8 || !after.first().is_some_and(u8::is_ascii_alphanumeric));
        is_whole && !after.starts_with(b"\":") && !after.starts_with(b"=")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wording_leaves_out_what_changes_from_run_to_run() {
        let request = Value::map([("name", Value::text("ada lovelace"))]);
        let error =
            br#"{"error":"no shelf for lovelace at index 17","id":"3f2504e0-dead-41d3","code":"ERR42"}"#;
        assert_eq!(wording(error, &request), "error shelf for index code ERR42");
    }

    #[test]
    fn words_of_other_scripts_count_unless_they_were_sent() {
        assert_eq!(wording("нет полки: Анна".as_bytes(), &Value::text("Анна")), "нет полки");
    }

    #[test]
    fn a_piece_of_a_malformed_path_is_not_an_echo() {
        let request =
            Value::map([("method", Value::Null), ("path", Value::text("/row s").marked(Mark::Pinned))]);
        assert_eq!(wording(b"no such row", &request), "such row");
    }

    #[test]
    fn a_word_is_not_an_echo_where_it_is_a_field_name_or_part_of_another_word() {
        for sent in [r#"{"age":-1 }"#, "age=-1", "a page of agents"] {
            assert_eq!(wording(b"a negative age", &Value::text(sent)), "negative age", "{sent}");
        }
    }
}
