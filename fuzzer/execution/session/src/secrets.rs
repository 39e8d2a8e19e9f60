//! Remembers every secret that the session has held, and masks them in text.
//!
//! Renewals add secrets for as long as a campaign runs, so the cost of a search must not grow with their number. Each
//! secret is indexed by its last bytes, where tokens differ most, and a bit set rules out nearly every position.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use spanfuzz_ir::{Codec, MASK, Value};

/// A shorter secret is not masked, because it would match unrelated text.
const MIN_LENGTH: usize = 6;

/// A shorter cookie is assumed to be a preference and not a secret, unless the user names it.
pub const SHORTEST_SECRET_COOKIE: usize = 12;

const FILTER_BITS: u32 = 18;

type Suffix = [u8; MIN_LENGTH];

#[derive(Default)]
pub struct Secrets(RefCell<Index>);

#[derive(Default)]
struct Index {
    by_suffix: HashMap<Suffix, Vec<Vec<u8>>>,
    filter: Vec<u64>,
}

impl Secrets {
    /// Adds a secret, in each encoding in which a service may echo it.
    pub fn add(&self, secret: &[u8]) {
        if secret.len() < MIN_LENGTH {
            return;
        }
        let encode = |codec: Codec| Value::encoded(codec, Value::text(secret), None).bytes().into_owned();
        let quoted = encode(Codec::Json);
        let (json, percent) = (&quoted[1..quoted.len() - 1], encode(Codec::Percent));
        let forms = [
            secret.to_vec(),
            json.to_vec(),
            String::from_utf8_lossy(json).replace('/', "\\/").into(),
            String::from_utf8_lossy(&percent).replace("%20", "+").into(),
            percent,
            encode(Codec::Xml),
            encode(Codec::Base64 { url_safe: false, padded: false }),
            encode(Codec::Base64 { url_safe: true, padded: false }),
        ];
        let mut index = self.0.borrow_mut();
        for form in forms {
            index.insert(form);
        }
    }

    /// Adds a header's value. After a scheme such as `Bearer`, only the rest is secret.
    pub fn add_header(&self, value: &[u8]) {
        let scheme = value.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let credential = value[scheme..].strip_prefix(b" ").filter(|rest| rest.len() >= MIN_LENGTH);
        self.add(credential.unwrap_or(value));
    }

    pub fn all(&self) -> Vec<Vec<u8>> {
        self.0.borrow().by_suffix.values().flatten().cloned().collect()
    }

    pub fn redact(&self, text: &[u8]) -> Option<Vec<u8>> {
        let found = self.0.borrow().find(text);
        let mut masked = Vec::new();
        let mut done = 0;
        for range in &found {
            masked.extend_from_slice(&text[done..range.start]);
            masked.extend_from_slice(MASK.as_bytes());
            done = range.end;
        }
        (done > 0).then(|| [&masked, &text[done..]].concat())
    }

    /// Returns text that is safe to print: one short line, with no secrets and no control characters.
    pub fn excerpt(&self, text: &[u8]) -> String {
        let masked = self.redact(text);
        let text = String::from_utf8_lossy(masked.as_deref().unwrap_or(text));
        text.trim().chars().take(300).map(|c| if c.is_control() { ' ' } else { c }).collect()
    }
}

impl Index {
    fn insert(&mut self, secret: Vec<u8>) {
        let Some(&suffix) = secret.last_chunk() else { return };
        let (word, bit) = filter_position(&suffix);
        self.filter.resize(1 << (FILTER_BITS - 6), 0);
        self.filter[word] |= bit;
        let known = self.by_suffix.entry(suffix).or_default();
        if !known.contains(&secret) {
            known.push(secret);
        }
    }

    /// Returns the ranges that contain secrets, in order. Overlapping ranges are merged.
    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        if self.filter.is_empty() {
            return found;
        }
        for (end, suffix) in (MIN_LENGTH..).zip(text.array_windows()) {
            let (word, bit) = filter_position(suffix);
            if self.filter[word] & bit == 0 {
                continue;
            }
            let secrets = self.by_suffix.get(suffix).into_iter().flatten();
            if let Some(length) = secrets.filter(|secret| text[..end].ends_with(secret)).map(Vec::len).max() {
                let mut start = end - length;
                while let Some(earlier) = found.pop_if(|earlier| earlier.end > start) {
                    start = start.min(earlier.start);
                }
                found.push(start..end);
            }
        }
        found
    }
}

fn filter_position(suffix: &Suffix) -> (usize, u64) {
    let mut word = [0; 8];
    word[..MIN_LENGTH].copy_from_slice(suffix);
    let hash = u64::from_le_bytes(word).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - FILTER_BITS);
    (hash as usize / 64, 1 << (hash % 64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_however_it_is_escaped() {
        let secrets = Secrets::default();
        secrets.add(b"a/b \"c\"&d");
        secrets.add(b"pin");
        for spelling in
            ["a/b \"c\"&d", r#"a\/b \"c\"&d"#, "a%2Fb+%22c%22%26d", "a/b \"c\"&amp;d", "YS9iICJjIiZk"]
        {
            assert_eq!(secrets.excerpt(format!("<{spelling}>\x1b{spelling}").as_bytes()), "<***> ***");
        }
        assert_eq!(secrets.redact(b"a/b and a pin"), None);
    }

    #[test]
    fn no_secret_is_left_even_where_they_overlap() {
        let mut rng = fastrand::Rng::with_seed(6);
        let mut text = |length| (0..rng.usize(length)).map(|_| rng.u8(b'a'..=b'b')).collect::<Vec<u8>>();
        for _ in 0..500 {
            let (secrets, known, sample) =
                (Secrets::default(), [text(6..7), text(6..9), text(8..12)], text(0..90));
            for secret in &known {
                secrets.add(secret);
            }
            let leaks = |text: &[u8]| known.iter().any(|secret| memchr::memmem::find(text, secret).is_some());
            let masked = secrets.redact(&sample);
            assert_eq!(masked.is_some(), leaks(&sample));
            assert!(!leaks(&masked.unwrap_or_default()));
        }
    }
}
