//! Text from a service or a file stays text: it must not steer a terminal, a browser or a parser.

use std::fmt::{self, Write};

use serde::Serialize;

/// Whether a character moves the cursor, reorders or hides its neighbours, or is not allowed in XML.
pub fn steers(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
                | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

/// Spells out each character that steers, as in `\u{1b}`. Line ends and tabs stay.
pub fn harmless(text: &str) -> String {
    spell_out(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

/// The same for a place that holds one line.
pub fn one_line(text: &str) -> String {
    spell_out(text, &[])
}

fn spell_out(text: &str, kept: &[char]) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if steers(character) && !kept.contains(&character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// At most so many characters, and an ellipsis if there were more.
pub fn cut(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// `12,345`.
pub fn grouped(number: impl TryInto<u64>) -> String {
    let digits = number.try_into().unwrap_or(u64::MAX).to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `1 edge`, `12,345 edges`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = grouped(number);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// `0.4s`, `12s`, `3m 05s`, `2h 10m`.
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        ..10 if seconds.fract() != 0.0 => format!("{seconds:.1}s"),
        whole @ ..60 => format!("{whole}s"),
        whole @ ..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
    }
}

/// A status, or what 0 stands for.
pub fn outcome(status: u16) -> String {
    if status == 0 { "no answer".into() } else { status.to_string() }
}

/// Text for HTML or XML, in an element or in a quoted attribute.
pub struct Markup<'a>(pub &'a str);

impl fmt::Display for Markup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        harmless(self.0).chars().try_for_each(|character| match character {
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '&' => f.write_str("&amp;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&#39;"),
            _ => f.write_char(character),
        })
    }
}

/// JSON that is safe to print: the characters that steer are escaped, even where JSON allows them bare.
pub fn json(value: &impl Serialize) -> String {
    let plain = serde_json::to_string_pretty(value).expect("reports are plain data");
    let mut safe = String::with_capacity(plain.len() + 1);
    for character in plain.chars().chain(['\n']) {
        if steers(character) && character != '\n' {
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
    fn what_steers_is_spelled_out() {
        assert_eq!(harmless("a\x1b[2J\r\nb\rc\u{9b}é\u{202e}"), "a\\u{1b}[2J\nb\\rc\\u{9b}é\\u{202e}");
        assert_eq!(one_line("a\n\tb"), "a\\n\\tb");
        assert_eq!(Markup("<a b='\"'>&\0").to_string(), "&lt;a b=&#39;&quot;&#39;&gt;&amp;\\u{0}");
    }

    #[test]
    fn json_loses_nothing_and_prints_safely() {
        let every: String = ('\0'..='\u{10010}').collect();
        let written = json(&every);
        assert!(!written.trim_end().contains(steers));
        assert_eq!(serde_json::from_str::<String>(&written).unwrap(), every);
    }

    #[test]
    fn figures_read_easily() {
        assert_eq!([count(1, "edge"), count(1_234_567, "edge")], ["1 edge", "1,234,567 edges"]);
        assert_eq!(
            [0.44, 5.0, 59.7, 185.0, 7800.0].map(duration),
            ["0.4s", "5s", "1m 00s", "3m 05s", "2h 10m"]
        );
        assert_eq!([cut("héllo", 2), cut("hé", 2)], ["hé…", "hé"]);
    }
}
