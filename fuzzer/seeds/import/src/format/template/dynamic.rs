//! Variables that a client makes up for each request, such as `{{$guid}}`. An import always makes the same
//! values, and marks tell a run how to make them anew.

use spanfuzz_ir::name::squashed;
use spanfuzz_ir::time::{self, DAY_MS, HOUR_MS};
use xxhash_rust::xxh3::xxh3_128;

/// The present of a file that has no times. It lies far from any date that a person would have typed.
pub const NOW_MS: i64 = 1_111_111_111_000;

pub enum Dynamic {
    Unique(String),
    Time(String),
    Plain(String),
}

/// The value of a variable, given without its `$`: `randomInt 1 9`, `random.integer(1, 9)`, `timestamp -1 d`.
pub fn value(variable: &str, seed: u64) -> Dynamic {
    let mut parts = variable.split([' ', '(', ',', ')']).filter(|part| !part.is_empty());
    let name = squashed(parts.next().unwrap_or_default().as_bytes());
    let arguments: Vec<&str> = parts.collect();
    let hex = format!("{:032x}", xxh3_128(&seed.to_le_bytes()));
    let holds = |parts: &str| parts.split(' ').any(|part| name.contains(part));
    let plain = |value: &str| Dynamic::Plain(value.into());
    let instant = NOW_MS + offset(&arguments).unwrap_or(0);
    match name.as_str() {
        "timestamp" => Dynamic::Time((instant / 1000).to_string()),
        "timestampms" => Dynamic::Time(instant.to_string()),
        _ if arguments.first() == Some(&"rfc1123") => Dynamic::Time(time::http_date(instant)),
        _ if holds("datefuture") => Dynamic::Time(time::rfc3339(instant + 30 * DAY_MS)),
        _ if holds("datepast daterecent") => Dynamic::Time(time::rfc3339(instant - DAY_MS)),
        _ if holds("timestamp date") => Dynamic::Time(time::rfc3339(instant)),
        _ if holds("uuid guid") => Dynamic::Unique(format!(
            "{}-{}-4{}-a{}-{}",
            &hex[..8],
            &hex[8..12],
            &hex[13..16],
            &hex[17..20],
            &hex[20..]
        )),
        _ if holds("email") => Dynamic::Unique(format!("u{}@example.test", &hex[..9])),
        _ if holds("username hexadecimal") => Dynamic::Unique(format!("a{}", &hex[..9])),
        _ if holds("randomint randomnumber") => {
            plain(arguments.first().filter(|lowest| lowest.parse::<i64>().is_ok()).unwrap_or(&"42"))
        }
        _ if holds("price float latitude longitude") => plain("12.5"),
        _ if holds("boolean") => plain("true"),
        _ if holds("phone") => plain("202-555-0143"),
        _ if holds("url image") => plain("https://example.test/a"),
        "randomip" => plain("192.0.2.1"),
        _ if holds("countrycode") => plain("NL"),
        _ if holds("currencycode") => plain("EUR"),
        _ => plain("sample"),
    }
}

/// A trailing `-3 h`.
fn offset(arguments: &[&str]) -> Option<i64> {
    let [.., count, unit] = arguments else { return None };
    let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", HOUR_MS), ("d", DAY_MS), ("w", 7 * DAY_MS)];
    let mut units = units.into_iter().chain([("M", 30 * DAY_MS), ("y", 365 * DAY_MS)]);
    Some(i64::from(count.parse::<i16>().ok()?) * units.find(|(name, _)| name == unit)?.1)
}
