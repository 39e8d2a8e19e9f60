//! Printing. Text from a service or a file must not steer the terminal, and a closed pipe is no error.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Whether the cursor stands at the end of a status line.
static STATUS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Prints a line of results, to standard output.
macro_rules! say {
    ($($text:tt)*) => { $crate::terminal::line(std::io::stdout(), &format!($($text)*)) };
}

/// Prints a line about the work itself, to standard error.
macro_rules! tell {
    ($($text:tt)*) => { $crate::terminal::line(std::io::stderr(), &format!($($text)*)) };
}

pub(crate) use {say, tell};

pub fn line(mut out: impl Write, text: &str) {
    clear_status();
    let _ = writeln!(out, "{}", harmless(text));
}

pub fn is_live() -> bool {
    io::stderr().is_terminal()
}

/// Shows a line that the next one replaces. It is cut at the terminal's edge, since a wrapped line would stay.
pub fn status(text: &str) {
    STATUS_SHOWN.store(true, Relaxed);
    let _ = write!(io::stderr(), "\r\x1b[?7l{}\x1b[K\x1b[?7h", harmless(text));
}

fn clear_status() {
    if STATUS_SHOWN.swap(false, Relaxed) {
        let _ = write!(io::stderr(), "\r\x1b[K");
    }
}

/// Puts each line after the first further in.
pub fn indented(text: &str, width: usize) -> String {
    text.trim_end().replace('\n', &format!("\n{:width$}", ""))
}

/// `1 edge`, `12,345 edges`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let digits = number.try_into().unwrap_or(u64::MAX).to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{} {noun}{}", groups.join(","), if digits == "1" { "" } else { "s" })
}

fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let steers =
            character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if steers && !matches!(character, '\n' | '\t') {
            safe.extend(character.escape_default());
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
    fn escapes_stay_text() {
        assert_eq!(harmless("a\x1b[2J\r\nb\rc\u{9b}é"), "a\\u{1b}[2J\nb\\rc\\u{9b}é");
        assert_eq!([count(1, "edge"), count(1_234_567, "edge")], ["1 edge", "1,234,567 edges"]);
    }
}
