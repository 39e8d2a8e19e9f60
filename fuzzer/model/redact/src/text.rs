//! Masks secrets in unstructured text, such as an error page, a log line, invalid JSON or a GraphQL query.

use spanfuzz_ir::credentials::{is_secret_field, looks_random};
use spanfuzz_ir::{Codec, Text};

use crate::escapes::Unescaped;
use crate::known::KnownValues;
use crate::notation::Notation;
use crate::spans::{self, Span, runs};
use crate::{names, shapes, stand_in};

/// An error is often quoted in another, which escapes it again.
const MAX_LAYERS: usize = 3;

const MIN_BASE64_LENGTH: usize = 16;

/// Where a text comes from. Each kind hides more than the one before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TextKind {
    /// A part of recorded traffic. It will be sent again, so keys and personal numbers get stand-ins.
    Traffic,
    /// What a service has responded, logged or panicked with.
    Evidence,
    /// A line of our debug log, where no value is worth keeping.
    Log,
}

#[derive(Clone, Copy)]
pub struct TextSearch<'a> {
    kind: TextKind,
    known: &'a [&'a KnownValues],
    is_dropped: &'a dyn Fn(&[u8]) -> bool,
}

/// Masks a service's text without knowing the user's credentials.
pub fn mask_evidence(text: &str) -> String {
    TextSearch::new(TextKind::Evidence, &[]).mask_str(text)
}

impl<'a> TextSearch<'a> {
    pub fn new(kind: TextKind, known: &'a [&'a KnownValues]) -> Self {
        Self { kind, known, is_dropped: &|_| false }
    }

    /// Also masks the values after the names that pass this test.
    pub fn dropping(self, is_dropped: &'a dyn Fn(&[u8]) -> bool) -> Self {
        Self { is_dropped, ..self }
    }

    /// Returns `None` if nothing needs to be hidden.
    pub fn mask(&self, text: &[u8]) -> Option<Vec<u8>> {
        let masked = spans::mask(text, self.find(text));
        match self.kind {
            TextKind::Traffic => stand_in::in_text(masked.as_deref().unwrap_or(text)).or(masked),
            TextKind::Evidence | TextKind::Log => masked,
        }
    }

    pub fn mask_str(&self, text: &str) -> String {
        self.mask(text.as_bytes()).map_or_else(|| text.into(), |masked| Text::from(masked).to_string())
    }

    pub(crate) fn find(&self, text: &[u8]) -> Vec<Span> {
        through_escapes(text, &|text| {
            let mut found = self.find_unescaped(text);
            if self.kind >= TextKind::Evidence {
                found.extend(self.find_in_base64(text));
            }
            found
        })
    }

    /// Finds the credentials that their notation shows.
    pub(crate) fn find_by_notation(&self, text: &[u8]) -> Vec<Span> {
        let is_prose = self.kind >= TextKind::Evidence;
        let is_secret = |name: &[u8], value: &[u8]| {
            let is_secret =
                if is_prose { names::is_secret_in_evidence(name, value) } else { is_secret_field(name) };
            is_secret || (self.is_dropped)(name)
        };
        Notation { is_secret: &is_secret, is_prose }.find(text)
    }

    fn find_unescaped(&self, text: &[u8]) -> Vec<Span> {
        let mut found = self.find_by_notation(text);
        for known in self.known {
            found.extend(known.find(text));
        }
        if self.kind >= TextKind::Evidence {
            for known in self.known {
                found.extend(known.find_traces(text));
            }
            found.extend(shapes::find(text).into_iter().map(|shape| shape.span));
            found.extend(shapes::mail_addresses(text).chain(shapes::random_words(text)));
            let words = runs(text, |byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            found.extend(words.filter(|word| is_cut_jwt(&text[word.clone()])));
        }
        if self.kind == TextKind::Log {
            let words = runs(text, |byte| byte.is_ascii_alphanumeric() || b"_+~%-".contains(&byte));
            found.extend(words.filter(|word| looks_random(&text[word.clone()])));
        }
        found
    }

    /// Finds the words of base64 that have a secret inside.
    fn find_in_base64(&self, text: &[u8]) -> impl Iterator<Item = Span> {
        runs(text, |byte| byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte)).filter(move |word| {
            let codec = Codec::Base64 { url_safe: false, padded: false };
            word.len() >= MIN_BASE64_LENGTH
                && codec.decode(&text[word.clone()]).is_some_and(|inner| {
                    let inner = inner.to_text();
                    inner.as_str().is_some() && !self.find_unescaped(&inner).is_empty()
                })
        })
    }
}

fn is_cut_jwt(word: &[u8]) -> bool {
    word.starts_with(b"eyJ") && word.contains(&b'.')
}

/// Searches a text as it is, and again after each layer of its escapes is undone.
pub fn through_escapes(text: &[u8], find: &dyn Fn(&[u8]) -> Vec<Span>) -> Vec<Span> {
    fn search(text: &[u8], find: &dyn Fn(&[u8]) -> Vec<Span>, layers: usize) -> Vec<Span> {
        let mut found = find(text);
        if layers > 0
            && let Some(inner) = Unescaped::new(text)
        {
            found.extend(
                search(&inner.text, find, layers - 1).into_iter().map(|span| inner.in_original(span)),
            );
        }
        found
    }
    search(text, find, MAX_LAYERS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(kind: TextKind, text: &str) -> String {
        let mut known = KnownValues::default();
        known.add(b"k9-known");
        TextSearch::new(kind, &[&known]).mask_str(text)
    }

    /// In each sample, what must be masked is between « and ».
    #[track_caller]
    fn assert_masks(kind: TextKind, samples: &[&str]) {
        for sample in samples {
            let expected: Vec<&str> = sample.split(['«', '»']).step_by(2).collect();
            assert_eq!(masked(kind, &sample.replace(['«', '»'], "")), expected.join("***"));
        }
    }

    #[test]
    fn what_follows_a_secret_name_is_masked_in_any_notation() {
        assert_masks(
            TextKind::Traffic,
            &[
                r#"{"pw": "«a\"b»", "n": 1, "pw": «12», "pw": "«cut of»"#,
                r#"{"q": "login(pw: \"«a b»\")", "pw": [«"a", "b"»]"#,
                r#"<input name="pw" type="hidden" value="«a»"><pw>«b»</pw>"#,
                "user: ada\n  pw: «a b»\nsee db://«ada:x»@host/?u[pw]=«a»&n=1",
                "«eyJh.eyJi.c» or «k9-knownk9-known»!",
                "Lost my pw: help! mutation($pw: String!) <input name=\"pw\"> ada@corp.test, bearer of news",
            ],
        );
    }

    #[test]
    fn an_error_page_loses_its_secrets() {
        assert_masks(
            TextKind::Evidence,
            &[
                "DATABASE_URL=postgres://«app:made-up»@db/app\nSECRET_KEY=«a(b)&c d»\nDB_PASS=«x»\nDEBUG=1",
                r#"{"trace":"line 1\nSIGNING_KEY=«made-up»\nline 3","url":"redis:\/\/«:made-up»@db\/0"}"#,
                "next=amqp%3A%2F%2F«app%3Amade-up»%40mq%2F and mysql://«app:made/up»@db/app",
                "dial app:«made-up»@tcp(db:3306)/app, jdbc:h2:db;user=sa;password=«x»;a=b",
                "config {Host:db Password:«madeup» Port:5432} {'secret': '«x y»'} :token => \"«x»\"",
                "login failed for password: «hunter2» again, with Bearer «made-up-1» and Basic «YWRhOng=»",
                "Authorization: Bearer «abc»\nCookie: «a=b; c=d»\nX-Api-Key: «madeup»",
                "<tr><td>SECRET_KEY</td>\n<td class=\"code\"><pre>«&#x27;made up&#x27;»</pre></td></tr>",
                "{&quot;password&quot;: &quot;«made up»&quot;}",
                "state «eyJwYXNzd29yZCI6IkhVU0gifQ» of «grace@customer.invented», «DE89370400440532013000»",
                "key -----BEGIN PRIVATE KEY-----«\nMadeUp\n»-----END PRIVATE KEY----- «aB3xK9mQ2vL7pR4tZ8wN5c»",
            ],
        );
    }

    #[test]
    fn a_secret_that_was_cut_off_is_masked() {
        assert_masks(
            TextKind::Evidence,
            &[
                "at postgres://«app:made-u»",
                "got «eyJhbGciOiJub25lIn0.eyJzd»",
                "-----BEGIN RSA PRIVATE KEY-----«\nMadeUp\nMade»",
                "sent «k9-kno»",
            ],
        );
    }

    #[test]
    fn stack_traces_and_explanations_are_kept() {
        assert_masks(
            TextKind::Evidence,
            &[
                "auth: nil pointer dereference\nmain.checkToken(0xc000123456)\n\t/src/app/token.go:12 +0x1d",
                "\t/go/pkg/mod/github.com/a/b@v1.2.3-0.20240101120000-0a1b2c3d4e5f/secret.go:40",
                "BadToken: it has expired\n\tat java.base@17.0.2/a.AbstractHttp11ProtocolHandler2.run(Token.java:9)",
                "   4: shop::auth::Token::parse at http://127.0.0.1:8080/a and http://[::1]:80/b@c",
                r#"{"error":"invalid token: unexpected end","token":null,"key":"colour","max_tokens":5}"#,
                "request 3f2504e0-4f89-41d3-9a0c-0305e82c3301 by ada@example.com needs Bearer authentication.",
                "if password == stored: Basic authentication failed",
            ],
        );
    }

    #[test]
    fn the_log_loses_every_word_that_looks_random() {
        assert_masks(
            TextKind::Log,
            &["got «issued-8b3e6d20aa41» back", "operation=GRPC /a.v1.Library/AddBook"],
        );
    }

    #[test]
    fn a_known_secret_is_removed_from_any_text() {
        let pieces: Vec<&str> =
            "pw|k9-known|k9%2dknown|\"|\\|=|=>|:| |<|>|</td>|<td|[|://|@|name=\"| value=|\n|&#|;|%|é\
                                 |Bearer |-----BEGIN PRIVATE KEY-----|DE89|123-45-6789"
                .split('|')
                .collect();
        let mut rng = fastrand::Rng::with_seed(9);
        for _ in 0..10_000 {
            let text: String = (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            for kind in [TextKind::Traffic, TextKind::Evidence] {
                assert!(!masked(kind, &text).contains("known"), "{text}");
            }
        }
    }
}
