//! Splits names into words in any convention: `orderId`, `order_id` and `X-Order-ID` all contain `order` and `id`.

/// Returns the words of a name in lower case.
pub fn words(name: &[u8]) -> Vec<String> {
    let mut words = Vec::new();
    for run in name.split(|byte| !byte.is_ascii_alphanumeric()).filter(|run| !run.is_empty()) {
        let starts_word = |at: usize| {
            let ends_acronym = matches!(run[at + 1..], [b'a'..=b'z', ..]) && run[at + 1..] != *b"s";
            run[at].is_ascii_uppercase() && (!run[at - 1].is_ascii_uppercase() || ends_acronym)
        };
        let mut start = 0;
        for end in (1..run.len()).filter(|&at| starts_word(at)).chain([run.len()]) {
            words.push(String::from_utf8_lossy(&run[start..end]).to_ascii_lowercase());
            start = end;
        }
    }
    words
}

/// Returns the words of a name joined without separators, such as `xorderid`.
pub fn squashed(name: &[u8]) -> String {
    let letters = name.iter().filter(|byte| byte.is_ascii_alphanumeric());
    letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect()
}

/// Whether a text contains any of the parts, ignoring case. The parts must not be empty.
pub fn mentions(text: &[u8], parts: &[&str]) -> bool {
    parts.iter().any(|part| text.windows(part.len()).any(|at| at.eq_ignore_ascii_case(part.as_bytes())))
}

/// Whether a word is in a space-separated list.
pub fn is_among(word: impl AsRef<[u8]>, list: &str) -> bool {
    list.split(' ').any(|listed| listed.as_bytes() == word.as_ref())
}

/// Returns a stem that a noun shares with its plural. The stem need not be a real word.
pub fn stem(word: &str) -> String {
    let word = match word {
        "people" => "person",
        "children" => "child",
        "shelves" => "shelf",
        other => other,
    };
    word.trim_end_matches(['s', 'e', 'i', 'y']).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conventions_give_the_same_words() {
        for name in ["apiKeyId", "api_key_id", "API-Key-ID", "APIKeyID"] {
            assert_eq!(words(name.as_bytes()), ["api", "key", "id"], "{name}");
        }
        assert_eq!(words(b"orderIDs"), ["order", "ids"]);
    }

    #[test]
    fn a_noun_and_its_plural_share_a_stem() {
        for (one, many) in [("order", "orders"), ("category", "categories"), ("address", "addresses")] {
            assert_eq!(stem(one), stem(many));
        }
    }
}
