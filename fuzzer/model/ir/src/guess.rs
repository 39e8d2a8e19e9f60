//! Guesses a value that a service is likely to accept, from the words in a field's name.

use crate::name::is_among;

/// Words that name the lower end of a range.
pub const LOW: &str =
    "after begin begins earliest first from gt gte in low lower min minimum since start starts";
/// Words that name the upper end of a range.
pub const HIGH: &str = "before deadline due end ends expiration expire expires expiry finish high last latest lt \
                        lte max maximum out stop till to until upper";

const TEXTS: [(&str, &str); 14] = [
    ("email mail", "ada@example.test"),
    ("url urls uri link endpoint website", "http://example.test:8080"),
    ("uuid guid", "3f2504e0-4f89-41d3-9a0c-0305e82c3301"),
    ("phone mobile", "+15555550123"),
    ("password passphrase", "Sample-Passw0rd"),
    ("currency", "USD"),
    ("country", "US"),
    ("language locale lang", "en"),
    ("zip postal postcode", "12345"),
    ("ip host hostname", "127.0.0.1"),
    ("date birthday", "2030-01-15"),
    ("time timestamp at", "2030-01-15T10:00:00Z"),
    ("json", "{\"a\":1}"),
    ("version", "1.0.0"),
];

const INTEGERS: [(&str, i64); 5] = [
    ("offset skip nanos", 0),
    ("limit size max", 10),
    ("ttl timeout duration seconds age", 30),
    ("year", 2030),
    ("port", 8080),
];

/// Whether any of the words is in a space-separated list.
pub fn any_of(words: &[String], list: &str) -> bool {
    words.iter().any(|word| is_among(word, list))
}

pub fn text(words: &[String]) -> String {
    let known = TEXTS.iter().find(|(names, _)| any_of(words, names));
    known.map_or_else(|| format!("{}1", words.concat()), |(_, text)| (*text).into())
}

pub fn integer(words: &[String]) -> i64 {
    INTEGERS.iter().find(|(names, _)| any_of(words, names)).map_or(1, |(_, value)| *value)
}
