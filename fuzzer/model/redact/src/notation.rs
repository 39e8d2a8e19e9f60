//! Finds secrets by the text around them: after a name, after a scheme such as `Bearer`, and in a URL.

use memchr::memmem;
use spanfuzz_ir::credentials::{is_secret_value, split_scheme};
use spanfuzz_ir::name::is_among;
use spanfuzz_ir::{Codec, MASK};

use crate::known::is_plain;
use crate::spans::{Span, count_while};

/// How far a name's value is looked for in HTML, and the end of a URL's password.
const LOOK_AHEAD: usize = 256;

const NO_VALUE: &str = "null nil none true false undefined <nil>";

pub struct Notation<'a> {
    /// Takes a name and its value.
    pub is_secret: &'a dyn Fn(&[u8], &[u8]) -> bool,
    /// Whether the text is a service's own: prose with values in it, and not data.
    pub is_prose: bool,
}

impl Notation<'_> {
    pub fn find(&self, text: &[u8]) -> Vec<Span> {
        let (mut found, mut at) = (Vec::new(), 0);
        while at < text.len() {
            let end = at + count_while(&text[at..], is_in_word);
            let span = if end > at { self.find_at(text, at..end) } else { None };
            at = span.as_ref().map_or(end, |span| span.end).max(at + 1);
            found.extend(span);
        }
        found
    }

    /// Returns the secret that a word is, or introduces.
    fn find_at(&self, text: &[u8], span: Span) -> Option<Span> {
        let (before, word, after) = (&text[..span.start], &text[span.clone()], &text[span.end..]);
        if is_secret_value(word.strip_suffix(b".").unwrap_or(word)) {
            return Some(span);
        }
        let is_secret = |value: &Span| {
            let value = &after[value.clone()];
            let is_absent = self.is_prose && is_among(value.to_ascii_lowercase(), NO_VALUE);
            (self.is_secret)(word, value) && !is_absent && !before.ends_with(b"$")
        };
        let value = user_in_url(after)
            .or_else(|| password_in_data_source(after))
            .or_else(|| after_scheme(word, after))
            .or_else(|| self.value_after_name(before, word, after).filter(is_secret))?;
        // A scheme says how the credential is used, and is not secret.
        let scheme = split_scheme(&after[value.clone()]).0.len();
        Some(span.end + value.start + scheme..span.end + value.end).filter(|span| !span.is_empty())
    }

    /// Finds the value in the text `after` a name: `=abc`, `": "abc"`, `>abc<`, or HTML's `" value="abc"`.
    fn value_after_name(&self, before: &[u8], name: &[u8], after: &[u8]) -> Option<Span> {
        let skip = |from: usize, over: &[u8]| from + count_while(&after[from..], |byte| over.contains(&byte));
        let mut sign = skip(0, b"\\\"'] ");
        if before.ends_with(b"name=\"") || before.ends_with(b"name='") {
            let tag = after[..after.len().min(LOOK_AHEAD)].split(|&byte| byte == b'>').next()?;
            sign = [" value=", " content="]
                .iter()
                .find_map(|name| Some(memmem::find(tag, name.as_bytes())? + name.len() - 1))?;
        }
        // Finding the end of a value may mean reading far, so the name is checked first, as if its value were random.
        if !b"=:><".contains(after.get(sign)?) || !(self.is_secret)(name, b"a1b2c3d4e5f6a7b8") {
            return None;
        }
        let is_arrow = after[sign..].starts_with(b"=>");
        let start = skip(sign + 1 + usize::from(is_arrow), b" \t\r\n");
        let until = |from: usize, ends: &[u8]| from..from + length_until(&after[from..], ends);
        let is_quoted_name =
            after.starts_with(b"\"") || after.starts_with(b"\\\"") || after.starts_with(b"'");
        let starts_line = matches!(before.iter().rfind(|&&byte| byte != b' '), None | Some(b'\n'));
        match (after[sign], &after[start..]) {
            (b'>', _) if before.ends_with(b"<") => Some(until(start, b"<")),
            (b'<', _) if self.is_prose && before.ends_with(b">") => next_cell(after),
            (b'=' | b':', [b'\\', b'"', rest @ ..]) => {
                Some(start + 2..start + 2 + memmem::find(rest, b"\\\"").unwrap_or(rest.len()))
            }
            (b'=' | b':', [quote @ (b'"' | b'\''), rest @ ..]) => {
                Some(start + 1..start + 1 + quoted_length(rest, *quote))
            }
            (b':', [b'[', ..]) if is_quoted_name => Some(until(start + 1, b"]")),
            (b':', [b'{', ..]) if is_quoted_name => Some(until(start + 1, b"}")),
            (b':', _) if is_quoted_name => Some(until(start, b",}]\r\n")),
            (b':', [b':', ..]) | (b'=', [b'=', ..]) => None,
            (b':' | b'=', _) if self.is_prose && after[sign..start].contains(&b'\n') => None,
            (b':', rest) if self.is_prose => {
                let length = prose_value_length(rest, starts_line, start == sign + 1)?;
                Some(start..start + length)
            }
            // This is YAML or a header. A colon in the middle of a line is more likely to be prose.
            (b':', _) if starts_line => Some(until(start, b"\r\n")),
            // In a list of variables, a value is the rest of its line and may have any character.
            (b'=', _) if self.is_prose && starts_line && !name.iter().any(u8::is_ascii_lowercase) => {
                Some(start..start + line_length(&after[start..]))
            }
            (b'=', rest) => {
                let scheme = split_scheme(rest).0.len();
                Some(start..until(start + scheme, b"&;,\"'<>) \t\r\n").end)
            }
            _ => None,
        }
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

/// An escaped line break ends a value as a real one does.
fn length_until(text: &[u8], ends: &[u8]) -> usize {
    let is_end = |&at: &usize| {
        ends.contains(&text[at]) || (ends.contains(&b'\n') && matches!(text[at..], [b'\\', b'n' | b'r', ..]))
    };
    (0..text.len()).find(is_end).unwrap_or(text.len())
}

fn quoted_length(text: &[u8], quote: u8) -> usize {
    let mut end = 0;
    while text.get(end).is_some_and(|&byte| byte != quote) {
        end += if text[end] == b'\\' { 2 } else { 1 };
    }
    end.min(text.len())
}

/// The length of a line, which may be the last one in a JSON string or an HTML element.
fn line_length(text: &[u8]) -> usize {
    let line = &text[..length_until(text, b"\r\n")];
    let ends = ["\"}", "\"]", "\",", "</", "<br"].iter().filter_map(|end| memmem::find(line, end.as_bytes()));
    ends.min().unwrap_or(line.len())
}

/// After a colon, prose more often has an explanation than a value: `invalid token: it has expired`.
fn prose_value_length(text: &[u8], starts_line: bool, is_adjacent: bool) -> Option<usize> {
    let scheme = split_scheme(text).0.len();
    let length = scheme + length_until(&text[scheme..], b",\"'<>)} \t\r\n");
    let (word, line) = (&text[scheme..length], &text[..line_length(text)]);
    let is_line_number = is_adjacent && word.len() < 6 && word.iter().all(u8::is_ascii_digit);
    let is_unusual =
        word.len() >= 6 && word.iter().any(|byte| byte.is_ascii_digit() || b"-_=".contains(byte));
    if word.contains(&b'=') && word.ends_with(b";") {
        // These are cookies.
        Some(line.len())
    } else if is_line_number {
        None
    } else if starts_line && !line.contains(&b' ') {
        Some(line.len())
    } else {
        (scheme > 0 || is_adjacent || is_unusual).then_some(length)
    }
}

/// Finds the text of the next cell of an HTML table, as in a debug page's list of settings.
fn next_cell(after: &[u8]) -> Option<Span> {
    let near = &after[..after.len().min(LOOK_AHEAD)];
    let mut at = memmem::find(near, b"<td")?;
    if !near.starts_with(b"</t") || memmem::find(&near[..at], b"</tr").is_some() {
        return None;
    }
    while after.get(at) == Some(&b'<') {
        at += memchr::memchr(b'>', near.get(at..)?)? + 1;
        at += count_while(&after[at..], |byte| byte.is_ascii_whitespace());
    }
    Some(at..at + length_until(&after[at..], b"<"))
}

fn user_in_url(after_scheme: &[u8]) -> Option<Span> {
    let rest = after_scheme.strip_prefix(b"://")?;
    let authority = &rest[..length_until(rest, b"/?#\"'<> \r\n")];
    if let Some(end) = memchr::memrchr(b'@', authority) {
        return Some(3..3 + end);
    }
    // What follows the colon is not a port, so it may be a password with a slash in it, or one that was cut off.
    let colon = memchr::memchr(b':', authority)?;
    let port = &authority[colon + 1..];
    if authority.starts_with(b"[") || port.iter().all(|byte| !byte.is_ascii_alphabetic()) {
        return None;
    }
    let url = &rest[..length_until(&rest[..rest.len().min(LOOK_AHEAD)], b"\"'<> \r\n")];
    let is_cut = authority.len() == rest.len() || authority.ends_with(b"...");
    memchr::memchr(b'@', url).or(is_cut.then_some(authority.len())).map(|end| 3..3 + end)
}

/// Go's MySQL driver names a database as `user:password@tcp(host)/name`.
fn password_in_data_source(after_user: &[u8]) -> Option<Span> {
    let rest = after_user.strip_prefix(b":")?;
    let word = &rest[..length_until(&rest[..rest.len().min(LOOK_AHEAD)], b":\" \r\n")];
    let end = ["@tcp(", "@unix("].iter().find_map(|host| memmem::find(word, host.as_bytes()))?;
    Some(1..1 + end)
}

fn after_scheme(word: &[u8], after: &[u8]) -> Option<Span> {
    let is_bearer = word.eq_ignore_ascii_case(b"bearer");
    if !is_bearer && word != b"Basic" {
        return None;
    }
    let rest = after.strip_prefix(b" ")?;
    let token = &rest[..count_while(rest, |byte| is_in_word(byte) || b"+/=~".contains(&byte))];
    let is_credential = if is_bearer {
        let bare = token.strip_suffix(b".").unwrap_or(token);
        bare.len() >= MASK.len() && !is_plain(bare) && !bare.iter().all(u8::is_ascii_lowercase)
    } else {
        let pair = Codec::Base64 { url_safe: false, padded: true }.decode(token)?.to_text();
        pair.contains(&b':') && pair.as_str().is_some()
    };
    is_credential.then_some(1..1 + token.len())
}
