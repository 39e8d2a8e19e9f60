//! How an error looks from outside, which is all that tells faults apart where no agent saw them.

use memchr::memmem;
use spanfuzz_ir::{Descend, Mark, Value};

/// How much of a text, and how many of its words, tell faults apart.
pub const WORDING_BYTES: usize = 400;
const WORDING_WORDS: usize = 16;

/// An error starts with the service's own words. What follows is more often of the input.
pub(super) const FIRST_WORDS: usize = 6;

pub fn first_words(error: &[u8], request: &Value) -> Vec<String> {
    wording(error, request).split_whitespace().take(FIRST_WORDS).map(String::from).collect()
}

/// The words of an error that are the service's own: no numbers or IDs, and no echo of the request.
pub fn wording(error: &[u8], request: &Value) -> String {
    let mut sent = Vec::new();
    request.walk(|node, place| {
        match node {
            // The words of a route are the service's own.
            Value::Marked(marked) if marked.mark == Mark::Rare => return Descend::No,
            // So are the pieces into which a malformed path breaks them.
            Value::Marked(_) if place.path == [1] => return Descend::No,
            Value::Text(text) => sent.push(text),
            _ => {}
        }
        Descend::Yes
    });
    let words =
        error[..error.len().min(WORDING_BYTES)].split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'\\');
    let own = words.filter(|word| {
        let letters = word.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        (3..=24).contains(&letters)
            && word.len() <= letters + 2
            && word[letters..].iter().all(u8::is_ascii_digit)
            && !word.iter().all(u8::is_ascii_hexdigit)
            && !sent.iter().any(|text| is_echo(word, text))
    });
    own.take(WORDING_WORDS).map(String::from_utf8_lossy).collect::<Vec<_>>().join(" ")
}

/// Whether the word stands in the text as a value. An error may name a field whatever the request holds, and text
/// that was once a body has field names in it. A long word may be the start of one that the service cut short.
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
    fn a_piece_of_a_malformed_path_is_no_echo() {
        let request =
            Value::map([("method", Value::Null), ("path", Value::text("/row s").marked(Mark::Pinned))]);
        assert_eq!(wording(b"no such row", &request), "such row");
    }

    #[test]
    fn a_word_is_no_echo_where_it_is_a_field_name_or_part_of_another_word() {
        for sent in [r#"{"age":-1 }"#, "age=-1", "a page of agents"] {
            assert_eq!(wording(b"a negative age", &Value::text(sent)), "negative age", "{sent}");
        }
    }
}
