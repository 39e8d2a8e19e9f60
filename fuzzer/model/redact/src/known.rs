//! Finds values that are known to be secret.
//!
//! Renewals add tokens for as long as a campaign runs, so the cost of a search must not grow with their number. A bit
//! set of their first bytes rules out nearly every position, and a sorted set decides the rest.

use std::cell::{Ref, RefCell};
use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included, Unbounded};

use memchr::memmem;
use spanfuzz_ir::credentials::split_scheme;
use spanfuzz_ir::name::{squashed, stem};
use spanfuzz_ir::{Codec, Part, Value};

use crate::spans::{self, Span, count_while, is_whole_word};
use crate::text::{TextKind, TextSearch};

/// A shorter value would match unrelated text, so it is found by its position or as a whole word.
const MIN_LENGTH: usize = 6;

/// This much of the start of a secret is masked whatever follows it.
const LONG_PREFIX: usize = 16;

/// Short and named values are searched for one by one, so their number is limited.
const MAX_LISTED: usize = 256;

const FILTER_BITS: u32 = 14;
const EXCERPT_CHARS: usize = 300;

#[derive(Default)]
pub struct KnownValues {
    /// The values of at least [`MIN_LENGTH`] bytes, in each encoding in which a service may echo them.
    long: BTreeSet<Vec<u8>>,
    filter: Vec<u64>,
    /// The short values that are not ordinary words or small numbers.
    short: Vec<Vec<u8>>,
    named: Vec<NamedValue>,
}

/// A value with the header, cookie, parameter or field that carries it.
#[derive(PartialEq)]
struct NamedValue {
    part: Option<Part>,
    /// The name without case or punctuation.
    name: String,
    value: Vec<u8>,
}

/// Whether a value is an ordinary word. With the password `password`, searching for it would mask half of a text.
pub fn is_plain(value: &[u8]) -> bool {
    value.len() < 12 && value.iter().all(u8::is_ascii_alphabetic)
}

impl KnownValues {
    pub fn add(&mut self, value: &[u8]) {
        if value.len() < MIN_LENGTH {
            let min_length = if value.iter().all(u8::is_ascii_digit) { 4 } else { 3 };
            let is_new = !self.short.iter().any(|known| known == value);
            if value.len() >= min_length && !is_plain(value) && is_new && self.short.len() < MAX_LISTED {
                self.short.push(value.into());
            }
            return;
        }
        let encode = |codec: Codec| Value::encoded(codec, Value::text(value), None).bytes().into_owned();
        let quoted = encode(Codec::Json);
        let (json, percent) = (&quoted[1..quoted.len() - 1], encode(Codec::Percent));
        let forms = [
            value.to_vec(),
            json.to_vec(),
            String::from_utf8_lossy(json).replace('/', "\\/").into(),
            String::from_utf8_lossy(&percent).replace("%20", "+").into(),
            percent,
            encode(Codec::Xml),
            encode(Codec::Base64 { url_safe: false, padded: false }),
            encode(Codec::Base64 { url_safe: true, padded: false }),
            encode(Codec::Hex { upper: false }),
        ];
        self.filter.resize(1 << (FILTER_BITS - 6), 0);
        for form in forms {
            let Some(prefix) = form.first_chunk() else { continue };
            let (word, bit) = filter_position(prefix);
            self.filter[word] |= bit;
            self.long.insert(form);
        }
    }

    /// Adds a value that was found in traffic, unless it is too short or plain to be told from ordinary data.
    pub fn add_if_distinctive(&mut self, value: &[u8]) {
        let value = split_scheme(value).1;
        if value.len() >= MIN_LENGTH && !is_plain(value) {
            self.add(value);
        }
    }

    /// Adds a value that is masked after this name, however short it is.
    pub(crate) fn add_named(&mut self, part: Option<Part>, name: &[u8], value: &[u8]) {
        let named = NamedValue { part, name: squashed(name), value: value.into() };
        if !value.is_empty() && self.named.len() < MAX_LISTED && !self.named.contains(&named) {
            self.named.push(named);
        }
    }

    /// Whether the session writes this value under this name, in this part of a request.
    pub(crate) fn is_written_at(&self, part: Part, name: &[u8], value: &[u8]) -> bool {
        let value = without_scheme(value);
        self.named.iter().any(|it| it.part == Some(part) && it.value == value && it.name == squashed(name))
    }

    /// Returns the values that are searched for everywhere, in each of their encodings.
    pub fn all(&self) -> impl Iterator<Item = &[u8]> {
        self.long.iter().map(Vec::as_slice)
    }

    /// Whether the text is exactly one of the values that are searched for everywhere.
    pub fn has(&self, text: &[u8]) -> bool {
        self.long.contains(text)
    }

    /// Whether the text contains one of the values that are searched for everywhere.
    pub fn is_in(&self, text: &[u8]) -> bool {
        self.candidates(text).any(|at| self.longest_at(&text[at..]).is_some())
    }

    /// Masks the known values, and nothing else. Returns `None` if the text has none.
    pub fn mask(&self, text: &[u8]) -> Option<Vec<u8>> {
        spans::mask(text, self.find(text))
    }

    /// Finds the long values anywhere, and the others after their names.
    pub(crate) fn find(&self, text: &[u8]) -> Vec<Span> {
        let mut found = self.find_long(text);
        for NamedValue { name, value, .. } in &self.named {
            let all = memmem::find_iter(text, value).map(|at| at..at + value.len());
            found.extend(all.filter(|span| is_whole_word(text, span) && follows(&text[..span.start], name)));
        }
        found
    }

    pub(crate) fn find_long(&self, text: &[u8]) -> Vec<Span> {
        self.candidates(text).filter_map(|at| Some(at..at + self.longest_at(&text[at..])?)).collect()
    }

    /// Finds what a service's text may also have: a short value as a word, or a long one that was cut off.
    pub(crate) fn find_traces(&self, text: &[u8]) -> Vec<Span> {
        let mut found = Vec::new();
        for value in &self.short {
            let all = memmem::find_iter(text, value).map(|at| at..at + value.len());
            found.extend(all.filter(|span| is_whole_word(text, span)));
        }
        for at in self.candidates(text) {
            let rest = &text[at..];
            let before = self.long.range::<[u8], _>((Unbounded, Included(rest))).next_back();
            let after = self.long.range::<[u8], _>((Excluded(rest), Unbounded)).next();
            let length = before.into_iter().chain(after).map(|value| common_length(value, rest)).max();
            let (start, next) = rest.split_at(length.unwrap_or(0));
            let ends_line = matches!(next.first(), None | Some(b'\r' | b'\n' | b'"'));
            let has_ellipsis = next.starts_with(b"...") || next.starts_with("…".as_bytes());
            let is_cut = has_ellipsis || (ends_line && !is_plain(start));
            if start.len() >= LONG_PREFIX || (start.len() >= MIN_LENGTH && is_cut) {
                found.push(at..at + start.len());
            }
        }
        found
    }

    /// The offsets at which a long value may start.
    fn candidates(&self, text: &[u8]) -> impl Iterator<Item = usize> {
        let searched = if self.long.is_empty() { &[] } else { text };
        searched.array_windows().enumerate().filter_map(|(at, prefix)| {
            let (word, bit) = filter_position(prefix);
            (self.filter[word] & bit != 0).then_some(at)
        })
    }

    /// Returns the length of the longest value that the text starts with.
    fn longest_at(&self, mut text: &[u8]) -> Option<usize> {
        while text.len() >= MIN_LENGTH {
            let value = self.long.range::<[u8], _>((Unbounded, Included(text))).next_back()?;
            if text.starts_with(value) {
                return Some(value.len());
            }
            text = &text[..common_length(value, text)];
        }
        None
    }
}

fn common_length(one: &[u8], other: &[u8]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

fn filter_position(prefix: &[u8; MIN_LENGTH]) -> (usize, u64) {
    let mut word = [0; 8];
    word[..MIN_LENGTH].copy_from_slice(prefix);
    let hash = u64::from_le_bytes(word).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - FILTER_BITS);
    (hash as usize / 64, 1 << (hash % 64))
}

/// Whether a text ends with a name and its punctuation: `key=`, `"key": "`, `Key: Bearer ` or `/keys/`.
fn follows(before: &[u8], name: &str) -> bool {
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    let mut before = before;
    for _ in 0..2 {
        let gap = before.iter().rev().take_while(|byte| b" :=\"'\\/[>".contains(byte)).count();
        let (rest, punctuation) = before.split_at(before.len() - gap);
        let (rest, word) = rest.split_at(rest.len() - rest.iter().rev().take_while(is_in_name).count());
        let word = squashed(word);
        if word == name || (word.len() > 2 && stem(&word) == stem(name.trim_end_matches("id"))) {
            return true;
        }
        // The word may be a scheme.
        if punctuation != b" " {
            break;
        }
        before = rest;
    }
    false
}

/// After a scheme such as `Bearer`, only the rest of a header's value is secret.
fn without_scheme(value: &[u8]) -> &[u8] {
    let after_word = &value[count_while(value, |byte| byte.is_ascii_alphabetic())..];
    after_word.strip_prefix(b" ").filter(|rest| rest.len() >= MIN_LENGTH).unwrap_or(split_scheme(value).1)
}

/// Every credential that a session has held, including expired ones.
#[derive(Default)]
pub struct Secrets(RefCell<KnownValues>);

impl Secrets {
    pub fn add(&self, secret: &[u8]) {
        self.0.borrow_mut().add(secret);
    }

    pub fn add_header(&self, value: &[u8]) {
        self.add(without_scheme(value));
    }

    /// Masks a value after this name in any text, whatever its length.
    pub fn add_name(&self, name: &[u8], value: &[u8]) {
        self.0.borrow_mut().add_named(None, name, without_scheme(value));
    }

    /// Like [`add_name`](Self::add_name), for a value that the session writes into every request which has its place.
    /// A stored sequence then needs only a mask there.
    pub fn add_position(&self, part: Part, name: &[u8], value: &[u8]) {
        self.0.borrow_mut().add_named(Some(part), name, without_scheme(value));
    }

    pub fn values(&self) -> Ref<'_, KnownValues> {
        self.0.borrow()
    }

    /// Returns a service's text in a form that is safe to print: one short line, with no secrets and no control
    /// characters.
    pub fn excerpt(&self, text: &[u8]) -> String {
        let masked = TextSearch::new(TextKind::Evidence, &[&self.values()]).mask(text);
        let text = String::from_utf8_lossy(masked.as_deref().unwrap_or(text));
        text.trim().chars().take(EXCERPT_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_however_it_is_escaped() {
        let secrets = Secrets::default();
        secrets.add(b"a/b \"c\"&d");
        for spelling in [
            "a/b \"c\"&d",
            r#"a\/b \"c\"&d"#,
            r#"a/b \\\"c\\\"\\u0026d"#,
            "a%2fb%20%22c%22%26d",
            "a%2Fb+%22c%22%26d",
            "a&#x2F;b &quot;c&quot;&amp;d",
            "YS9iICJjIiZk",
            "612f62202263222664",
        ] {
            assert_eq!(secrets.excerpt(format!("<{spelling}>\x1b{spelling}").as_bytes()), "<***> ***");
        }
    }

    #[test]
    fn a_short_secret_is_masked_by_its_position() {
        let secrets = Secrets::default();
        secrets.add_position(Part::Headers, b"X-Door", b"Bearer 1");
        secrets.add_position(Part::Query, b"k", b"abc");
        let wire =
            b"GET /1?k=abc&ok=abc&k=abcd HTTP/1.1\r\nX-Door: Bearer 1\r\n\r\n{\"x_door\": 1, \"n\": 1}";
        let masked =
            b"GET /1?k=***&ok=abc&k=abcd HTTP/1.1\r\nX-Door: Bearer ***\r\n\r\n{\"x_door\": ***, \"n\": 1}";
        assert_eq!(secrets.values().mask(wire).unwrap(), masked);
    }

    #[test]
    fn a_short_or_cut_secret_is_masked_in_a_service_s_text() {
        let secrets = Secrets::default();
        for secret in ["k9x2", "pin", "configured-7-made-up-value"] {
            secrets.add(secret.as_bytes());
        }
        assert_eq!(secrets.excerpt(b"k9x2 is no pin, nor is k9x2b"), "*** is no pin, nor is k9x2b");
        assert_eq!(secrets.excerpt(b"got configur... and configured-7-m"), "got ***... and ***");
        assert_eq!(secrets.excerpt(b"it is not configured"), "it is not configured");
    }

    #[test]
    fn no_secret_is_left_even_where_they_overlap() {
        let mut rng = fastrand::Rng::with_seed(6);
        let mut text = |length| (0..rng.usize(length)).map(|_| rng.u8(b'a'..=b'b')).collect::<Vec<u8>>();
        for _ in 0..500 {
            let (mut values, known, sample) =
                (KnownValues::default(), [text(6..7), text(6..9), text(8..12)], text(0..90));
            for secret in &known {
                values.add(secret);
            }
            let leaks = |text: &[u8]| known.iter().any(|secret| memmem::find(text, secret).is_some());
            let masked = values.mask(&sample);
            assert_eq!([masked.is_some(), values.is_in(&sample)], [leaks(&sample); 2]);
            assert!(!leaks(&masked.unwrap_or_default()));
        }
    }
}
