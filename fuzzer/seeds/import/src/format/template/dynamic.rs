//! Dynamic variables such as `{{$guid}}`, which a client generates for each request. An import generates them
//! deterministically, and marks them so that each run regenerates them.

use spanfuzz_ir::name::squashed;
use spanfuzz_ir::time::{self, DAY_MS, HOUR_MS};
use xxhash_rust::xxh3::xxh3_128;

/// The "current" time for a file without timestamps. It is far from any date that a user is likely to have typed.
pub const NOW_MS: i64 = 1_111_111_111_000;

pub enum Dynamic {
    Unique(String),
    Time(String),
    Plain(String),
}

/// Evaluates a variable, given without its `$`: `randomInt 1 9`, `random.integer(1, 9)`, `timestamp -1 d`.
pub fn value(variable: &str, seed: u64) -> Dynamic {
    let mut parts = variable.split([' ', '(', ',', ')']).filter(|part| !part.is_empty());
    let name = squashed(parts.next().unwrap_or_default().as_bytes());
    let arguments: Vec<&str> = parts.collect();
    let hex = format!("{:032x}", xxh3_128(&seed.to_le_bytes()));
    let contains_any = |parts: &str| parts.split(' ').any(|part| name.contains(part));
    let plain = |value: &str| Dynamic::Plain(value.into());
    let instant = NOW_MS + offset(&arguments).unwrap_or(0);
    match name.as_str() {
        "timestamp" => Dynamic::Time((instant / 1000).to_string()),
        "timestampms" => Dynamic::Time(instant.to_string()),
        _ if arguments.first() == Some(&"rfc1123") => Dynamic::Time(time::http_date(instant)),
        _ if contains_any("datefuture") => Dynamic::Time(time::rfc3339(instant + 30 * DAY_MS)),
        _ if contains_any("datepast daterecent") => Dynamic::Time(time::rfc3339(instant - DAY_MS)),
        _ if contains_any("timestamp date") => Dynamic::Time(time::rfc3339(instant)),
        _ if contains_any("uuid guid") => Dynamic::Unique(format!(
            "{}-{}-4{}-a{}-{}",
            &hex[..8],
            &hex[8..12],
            &hex[13..16],
            &hex[17..20],
            &hex[20..]
        )),
        _ if contains_any("email") => Dynamic::Unique(format!("u{}@example.test", &hex[..9])),
        _ if contains_any("username hexadecimal") => Dynamic::Unique(format!("a{}", &hex[..9])),
        _ if contains_any("randomint randomnumber") => {
            plain(arguments.first().filter(|lowest| lowest.parse::<i64>().is_ok()).unwrap_or(&"42"))
        }
        _ if contains_any("price float latitude longitude") => plain("12.5"),
        _ if contains_any("boolean") => plain("true"),
        _ if contains_any("phone") => plain("202-555-0143"),
        _ if contains_any("url image") => plain("https://example.test/a"),
        "randomip" => plain("192.0.2.1"),
        _ if contains_any("countrycode") => plain("NL"),
        _ if contains_any("currencycode") => plain("EUR"),
        _ => plain("sample"),
    }
}

/// Parses a trailing time offset such as `-3 h` into milliseconds.
fn offset(arguments: &[&str]) -> Option<i64> {
    let [.., count, unit] = arguments else { return None };
    let unit_ms = match *unit {
        "ms" => 1,
        "s" => 1000,
        "m" => 60_000,
        "h" => HOUR_MS,
        "d" => DAY_MS,
        "w" => 7 * DAY_MS,
        "M" => 30 * DAY_MS,
        "y" => 365 * DAY_MS,
        _ => return None,
    };
    Some(i64::from(count.parse::<i16>().ok()?) * unit_ms)
}
