//! Finds keys and personal numbers by their shape and checksum, whatever they are called.

use memchr::memmem;

use crate::spans::{Span, count_while, runs};

/// The prefixes by which vendors make their keys recognisable.
const KEY_PREFIXES: &str = "AKIA ASIA AIza SG. dckr_pat_ gho_ ghp_ ghr_ ghs_ ghu_ github_pat_ glpat- hvs. npm_ \
    rk_live_ rk_test_ shpat_ sk- sk_live_ sk_test_ whsec_ xapp- xoxa- xoxb- xoxp- ya29.";
const MIN_KEY_LENGTH: usize = 16;

/// In a layout, `9` is a digit, `A` is a capital letter, and `X` is either.
struct Number {
    layouts: &'static [&'static str],
    /// Takes the digits and letters alone.
    is_valid: fn(&[u8]) -> bool,
    /// How many leading bytes say only what kind of number it is.
    public_length: usize,
}

const NUMBERS: [Number; 6] = [
    Number {
        layouts: &[
            "9999999999999999",
            "9999 9999 9999 9999",
            "9999-9999-9999-9999",
            "999999999999999",
            "9999 999999 99999",
        ],
        is_valid: is_card,
        public_length: 2,
    },
    // The national IDs of the United States, Brazil, Spain, Sweden and China.
    Number { layouts: &["999-99-9999"], is_valid: |_| true, public_length: 1 },
    Number { layouts: &["999.999.999-99"], is_valid: is_cpf, public_length: 0 },
    Number { layouts: &["99999999A"], is_valid: is_dni, public_length: 0 },
    Number {
        layouts: &["999999-9999"],
        is_valid: |id| is_day(&id[2..6]) && passes_luhn(id),
        public_length: 0,
    },
    Number { layouts: &["99999999999999999X"], is_valid: is_resident_id, public_length: 8 },
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub span: Span,
    /// How many leading bytes say only what kind of value it is.
    pub public_length: usize,
    /// Whether it is a key, and not a personal number.
    pub is_key: bool,
}

pub fn find(text: &[u8]) -> Vec<Shape> {
    let mut found: Vec<Shape> = private_keys(text).collect();
    let (keys, mut done) = (found.len(), 0);
    for Span { start, .. } in runs(text, |byte| byte.is_ascii_alphanumeric()) {
        if start >= done
            && let Some(shape) = at_start(&text[start..])
            && !found[..keys].iter().any(|key| key.span.contains(&start))
            && (shape.is_key || !continues_number(text[..start].iter().rev()))
        {
            done = start + shape.span.end;
            found.push(Shape { span: start..done, ..shape });
        }
    }
    found
}

/// Returns the key or number that a text starts with.
pub fn at_start(text: &[u8]) -> Option<Shape> {
    let shape = |length, public_length, is_key| Shape { span: 0..length, public_length, is_key };
    if !text.first()?.is_ascii_digit() {
        return match vendor_key(text) {
            Some(rest) => Some(shape(rest.end, rest.start, true)),
            None => iban_length(text).map(|length| shape(length, 2, false)),
        };
    }
    for Number { layouts, is_valid, public_length } in &NUMBERS {
        for layout in *layouts {
            if let Some((number, after)) = text.split_at_checked(layout.len())
                && fits(number, layout)
                && !continues_number(after.iter())
                && is_valid(&without_punctuation(number))
            {
                return Some(shape(layout.len(), *public_length, false));
            }
        }
    }
    None
}

/// Whether these neighbouring bytes make a number part of a longer one, such as a fraction or a UUID.
fn continues_number<'a>(mut outwards: impl Iterator<Item = &'a u8>) -> bool {
    match outwards.next() {
        Some(b'.' | b'-') => outwards.next().is_some_and(u8::is_ascii_hexdigit),
        next => next.is_some_and(u8::is_ascii_alphanumeric),
    }
}

fn fits(text: &[u8], layout: &str) -> bool {
    text.iter().zip(layout.bytes()).all(|(byte, class)| match class {
        b'9' => byte.is_ascii_digit(),
        b'A' => byte.is_ascii_uppercase(),
        b'X' => byte.is_ascii_digit() || byte.is_ascii_uppercase(),
        literal => *byte == literal,
    })
}

pub fn without_punctuation(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(u8::is_ascii_alphanumeric).collect()
}

/// Finds the bodies of PEM blocks. A block that was cut off ends with its last line of base64.
fn private_keys(text: &[u8]) -> impl Iterator<Item = Shape> {
    memmem::find_iter(text, b"-----BEGIN ").filter_map(|at| {
        let name = &text[at + b"-----".len()..];
        let name = &name[..memmem::find(&name[..name.len().min(64)], b"-----")?];
        memmem::find(name, b"PRIVATE KEY")?;
        let start = at + name.len() + 2 * b"-----".len();
        let body = &text[start..];
        let length = match memmem::find(body, b"-----") {
            Some(end) if body[end..].starts_with(b"-----END") => end,
            _ => count_while(body, |byte| byte.is_ascii_alphanumeric() || b"+/=\\\r\n".contains(&byte)),
        };
        Some(Shape { span: start..start + length, public_length: 0, is_key: true })
    })
}

/// Returns the part of a key after its vendor's prefix.
fn vendor_key(text: &[u8]) -> Option<Span> {
    // Most words end too soon, and this test is cheaper than the list.
    let is_in_key = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if !text.get(..MIN_KEY_LENGTH)?.iter().copied().all(is_in_key) {
        return None;
    }
    let prefix = KEY_PREFIXES.split(' ').find(|prefix| text.starts_with(prefix.as_bytes()))?;
    let rest = &text[prefix.len()..];
    let rest = &rest[..count_while(rest, |byte| is_in_key(byte) && (byte != b'.' || prefix.ends_with('.')))];
    // A slug such as `sk-hynix-annual-report-2024` has no long run of letters and digits.
    let is_dense = runs(rest, |byte| byte.is_ascii_alphanumeric()).any(|run| run.len() >= 12);
    let is_mixed = rest.iter().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
    (rest.len() >= MIN_KEY_LENGTH && is_dense && is_mixed).then_some(prefix.len()..prefix.len() + rest.len())
}

/// An IBAN is written whole or in groups of four.
fn iban_length(text: &[u8]) -> Option<usize> {
    if !fits(text.get(..4)?, "AA99") {
        return None;
    }
    let mut end = 0;
    while end < 42 {
        let group = count_while(&text[end..], |byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
        end += group;
        let iban = without_punctuation(&text[..end]);
        if (15..=34).contains(&iban.len()) && !continues_number(text[end..].iter()) && passes_mod_97(&iban) {
            return Some(end);
        }
        if group != 4 || text.get(end) != Some(&b' ') {
            break;
        }
        end += 1;
    }
    None
}

fn passes_mod_97(iban: &[u8]) -> bool {
    let step = |rest: u32, &byte: &u8| match byte {
        b'0'..=b'9' => (rest * 10 + u32::from(byte - b'0')) % 97,
        _ => (rest * 100 + u32::from(byte - b'A') + 10) % 97,
    };
    iban[4..].iter().chain(&iban[..4]).fold(0, step) == 1
}

fn digits(number: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
    number.iter().map(|byte| usize::from(byte - b'0'))
}

fn decimal(number: &[u8]) -> usize {
    digits(number).fold(0, |value, digit| value * 10 + digit)
}

pub fn passes_luhn(number: &[u8]) -> bool {
    let weighted =
        |(place, digit): (usize, usize)| if place % 2 == 0 { digit } else { digit * 2 % 10 + digit / 5 };
    number.iter().all(u8::is_ascii_digit)
        && digits(number).rev().enumerate().map(weighted).sum::<usize>() % 10 == 0
}

/// Payment sandboxes accept only their published numbers, such as 4242 4242 4242 4242. A real card never has so few
/// different digits.
pub fn is_test_card(number: &[u8]) -> bool {
    let different = (b'0'..=b'9').filter(|digit| number.contains(digit)).count();
    (15..=16).contains(&number.len()) && different <= 3 && passes_luhn(number)
}

fn is_card(number: &[u8]) -> bool {
    let has_issuer = match decimal(&number[..2]) {
        34 | 37 => number.len() == 15,
        22..=27 | 35 | 40..=55 | 60 | 62 | 65 => number.len() == 16,
        _ => false,
    };
    has_issuer && passes_luhn(number) && !is_test_card(number)
}

fn is_cpf(id: &[u8]) -> bool {
    [9, 10].into_iter().all(|length| {
        let sum: usize = digits(&id[..length]).rev().zip(2..).map(|(digit, weight)| digit * weight).sum();
        sum * 10 % 11 % 10 == decimal(&id[length..=length])
    })
}

fn is_dni(id: &[u8]) -> bool {
    b"TRWAGMYFPDXBNJZSQVHLCKE"[decimal(&id[..8]) % 23] == id[8]
}

fn is_resident_id(id: &[u8]) -> bool {
    let sum = digits(&id[..17]).fold(0, |sum, digit| (sum + digit) * 2 % 11);
    matches!(&id[6..8], b"19" | b"20") && is_day(&id[10..14]) && b"10X98765432"[sum] == id[17]
}

fn is_day(month_and_day: &[u8]) -> bool {
    (1..=12).contains(&decimal(&month_and_day[..2])) && (1..=31).contains(&decimal(&month_and_day[2..]))
}

/// Finds mail addresses, apart from those at the domains that are reserved for examples.
pub fn mail_addresses(text: &[u8]) -> impl Iterator<Item = Span> {
    memchr::memchr_iter(b'@', text).filter_map(|at| {
        let is_local =
            |byte: &&u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"._+-".contains(byte);
        let mut start = at - text[..at].iter().rev().take_while(is_local).count();
        // The letter of an escape such as `\n` is not part of the address.
        start += usize::from(text[..start].ends_with(b"\\"));
        let rest = &text[at + 1..];
        let length = count_while(rest, |byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        let domain = str::from_utf8(&rest[..length]).ok()?.trim_end_matches('.');
        let (name, top) = domain.rsplit_once('.')?;
        let is_reserved = top == "example" || top == "invalid" || name.rsplit('.').next() == Some("example");
        // In a stack trace, `module@version/file` is a path.
        let is_address = start < at
            && top.len() >= 2
            && top.bytes().all(|byte| byte.is_ascii_alphabetic())
            && rest.get(length) != Some(&b'/');
        (is_address && !is_reserved).then_some(start..at + 1 + domain.len())
    })
}

/// Finds words that mix both cases and digits as densely as only a random token does. Hashes and UUIDs have one case,
/// and the names in a stack trace change case only a few times.
pub fn random_words(text: &[u8]) -> impl Iterator<Item = Span> {
    runs(text, |byte| byte.is_ascii_alphanumeric()).filter(|span| {
        let word = &text[span.clone()];
        let classes = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase];
        let class = |byte: &u8| classes.iter().position(|is| is(byte));
        word.len() >= 20
            && classes.iter().all(|is| word.iter().any(is))
            && word.chunk_by(|one, next| class(one) == class(next)).count() * 2 > word.len()
    })
}
