//! Formats text for people. Text from a service or a file must not be able to control a terminal or confuse a parser.

use serde::Serialize;

/// Returns whether a character moves the cursor, reorders or hides its neighbours, or is not allowed in XML.
pub fn is_control_character(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
                | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

/// Replaces each such character with an escape like `\u{1b}`. Newlines and tabs are kept.
pub fn sanitize(text: &str) -> String {
    escape_controls(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

/// Like [`sanitize`], but also escapes newlines and tabs.
pub fn one_line(text: &str) -> String {
    escape_controls(text, &[])
}

fn escape_controls(text: &str, kept: &[char]) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_control_character(character) && !kept.contains(&character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Truncates to this many characters, and adds an ellipsis if there were more.
pub fn truncate(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// Formats a number like `12,345`.
pub fn grouped(number: impl TryInto<u64>) -> String {
    let digits = number.try_into().unwrap_or(u64::MAX).to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Formats a number with its noun, like `1 edge` or `12,345 edges`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = grouped(number);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Formats a duration like `0.4s`, `12s`, `3m 05s` or `2h 10m`.
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        ..10 if seconds.fract() != 0.0 => format!("{seconds:.1}s"),
        whole @ ..60 => format!("{whole}s"),
        whole @ ..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
    }
}

/// Formats a status, where 0 means that there was no response.
pub fn status_text(status: u16) -> String {
    if status == 0 { "no response".into() } else { status.to_string() }
}

/// Returns the first words of an error response that are the service's own: those without digits that the request does
/// not contain. Two responses with the same words are probably the same error.
pub fn error_words<'a>(response: &'a str, request: &str) -> Vec<&'a str> {
    const MAX_WORDS: usize = 16;
    let words = response.split(|character: char| !character.is_alphanumeric());
    let own = words.filter(|word| {
        word.len() >= 3
            && word.chars().all(char::is_alphabetic)
            && !word.chars().all(|character| character.is_ascii_hexdigit())
            && !request.contains(word)
    });
    own.take(MAX_WORDS).collect()
}

/// Returns JSON that is safe to print, with control characters escaped even where JSON does not require it.
pub fn json(value: &impl Serialize) -> String {
    let plain = serde_json::to_string_pretty(value).expect("reports are plain data");
    let mut safe = String::with_capacity(plain.len() + 1);
    for character in plain.chars().chain(['\n']) {
        if is_control_character(character) && character != '\n' {
            safe += &format!("\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(sanitize("a\x1b[2J\r\nb\rc\u{9b}é\u{202e}"), "a\\u{1b}[2J\nb\\rc\\u{9b}é\\u{202e}");
        assert_eq!(one_line("a\n\tb"), "a\\n\\tb");
    }

    #[test]
    fn json_loses_nothing_and_prints_safely() {
        let every: String = ('\0'..='\u{10010}').collect();
        let written = json(&every);
        assert!(!written.trim_end().contains(is_control_character));
        assert_eq!(serde_json::from_str::<String>(&written).unwrap(), every);
    }

    #[test]
    fn the_words_of_an_error_leave_out_ids_and_the_input() {
        let response = r#"{"Fehler":"kein Regal für lovelace","id":"3f25-dead-r41x"}"#;
        assert_eq!(error_words(response, "GET /lovelace"), ["Fehler", "kein", "Regal", "für"]);
    }

    #[test]
    fn numbers_and_durations_are_formatted() {
        assert_eq!([count(1, "edge"), count(1_234_567, "edge")], ["1 edge", "1,234,567 edges"]);
        assert_eq!(
            [0.44, 5.0, 59.7, 185.0, 7800.0].map(duration),
            ["0.4s", "5s", "1m 00s", "3m 05s", "2h 10m"]
        );
        assert_eq!([truncate("héllo", 2), truncate("hé", 2)], ["hé…", "hé"]);
    }
}
