//! Parses timestamps, and writes another instant in the same format. The calendar arithmetic is `jiff`'s.
//!
//! The text is not parsed with `jiff`. It accepts spellings that could not be written back, and rejects some that
//! services use, such as more than nine digits of a second.

use std::ops::Range;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, date, datetime};

use crate::name::is_among;
use crate::{Text, Value};

pub const HOUR_MS: i64 = 3_600_000;
pub const DAY_MS: i64 = 24 * HOUR_MS;

/// Instants are counted from a civil time, because `jiff::Timestamp` cannot hold 9999-12-31, a common "never".
const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

/// A number is treated as a Unix time if it falls between 2001 and 2100.
const UNIX_SECONDS: Range<i64> = 1_000_000_000..4_102_444_800;

/// The times whose year has four digits in every time zone.
const WRITABLE: Range<DateTime> = date(1, 1, 2).at(0, 0, 0, 0)..date(9999, 12, 31).at(0, 0, 0, 0);

const MONTHS: &str = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec";
const WEEKDAYS: &str = "Mon Tue Wed Thu Fri Sat Sun";

enum Format<'a> {
    /// Seconds followed by this many digits, as in `1700000000123` or `1700000000.123`.
    Unix {
        point: &'a str,
        digits: usize,
    },
    Date,
    /// RFC 3339, except that the seconds and the zone may be missing.
    Iso {
        separator: char,
        has_seconds: bool,
        digits: usize,
        zone: &'a str,
        zone_ms: i64,
    },
    /// `Sun, 06 Nov 1994 08:49:37 GMT`. Cookies may have dashes in the date.
    Http {
        separator: char,
    },
}

/// Returns the instant that a value names, in milliseconds since 1970. A time without a zone is read as UTC.
pub fn parse(value: &Value) -> Option<i64> {
    read(spelling(value)?.as_str()?).map(|(instant, _)| instant)
}

/// Returns the instant `now_ms + offset_ms` in the format and type of `recorded`, if that is a timestamp.
pub fn moved(recorded: &Value, now_ms: i64, mut offset_ms: i64) -> Option<Value> {
    let spelling = spelling(recorded)?;
    let (_, format) = read(spelling.as_str()?)?;
    // A date's offset was measured to its midnight. Rounding up keeps "tomorrow" tomorrow at any hour.
    if let Format::Date = format {
        offset_ms = offset_ms.checked_add(DAY_MS - 1)?.div_euclid(DAY_MS).checked_mul(DAY_MS)?;
    }
    let instant = now_ms.checked_add(offset_ms)?;
    if !WRITABLE.contains(&to_civil(instant)) {
        return None;
    }
    let text = write(instant, &format);
    match recorded.bare() {
        Value::Text(_) => Some(Value::text(text)),
        _ => Value::number(text.as_bytes()),
    }
}

/// Formats an instant as `2024-05-01T09:30:00Z`.
pub fn rfc3339(instant_ms: i64) -> String {
    write(instant_ms, &Format::Iso { separator: 'T', has_seconds: true, digits: 0, zone: "Z", zone_ms: 0 })
}

/// Formats an instant as `Wed, 01 May 2024 09:30:00 GMT`.
pub fn http_date(instant_ms: i64) -> String {
    write(instant_ms, &Format::Http { separator: ' ' })
}

fn spelling(value: &Value) -> Option<Text> {
    matches!(value.bare(), Value::Integer(_) | Value::Number(_) | Value::Text(_)).then(|| value.to_text())
}

fn read(text: &str) -> Option<(i64, Format<'_>)> {
    if !(10..=40).contains(&text.len()) || !text.is_ascii() {
        return None;
    }
    read_unix(text).or_else(|| read_iso(text)).or_else(|| read_http(text))
}

fn read_unix(text: &str) -> Option<(i64, Format<'_>)> {
    let seconds = number(&text[..10]).filter(|seconds| UNIX_SECONDS.contains(seconds))?;
    let (point, fraction) = text[10..].split_at(usize::from(text[10..].starts_with('.')));
    let digits = fraction.len();
    let is_usual = if point.is_empty() { matches!(digits, 0 | 3 | 6 | 9) } else { (1..=9).contains(&digits) };
    is_usual.then_some((seconds * 1000 + fraction_ms(fraction)?, Format::Unix { point, digits }))
}

fn read_iso(text: &str) -> Option<(i64, Format<'_>)> {
    let [b'-', _, _, b'-', ..] = text.as_bytes()[4..] else { return None };
    let day_ms = midnight_ms(number(&text[..4])?, number(&text[5..7])?, number(&text[8..10])?)?;
    let Some(separator) = text[10..].chars().next() else { return Some((day_ms, Format::Date)) };
    let rest = text[10..].strip_prefix(['T', 't', ' '])?;
    let (clock, zone) = rest.split_at(rest.find(['Z', 'z', '+', '-']).unwrap_or(rest.len()));
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, ""));
    let zone_ms = match zone.split_at(zone.len().min(1)) {
        ("" | "Z" | "z", "") => 0,
        ("+", size) => zone_size_ms(size)?,
        ("-", size) => -zone_size_ms(size)?,
        _ => return None,
    };
    let format =
        Format::Iso { separator, has_seconds: clock.len() > 5, digits: fraction.len(), zone, zone_ms };
    Some((day_ms + clock_ms(clock)? + fraction_ms(fraction)? - zone_ms, format))
}

/// The weekday need not fit the date.
fn read_http(text: &str) -> Option<(i64, Format<'_>)> {
    let (weekday, rest) = text.strip_suffix(" GMT")?.split_once(", ")?;
    let [day, month, year, clock] = rest.split([' ', '-']).collect::<Vec<_>>()[..] else { return None };
    let month = MONTHS.split(' ').position(|name| name == month)? as i8 + 1;
    let instant = midnight_ms(number(year)?, month, number(day)?)? + clock_ms(clock)?;
    let separator = if rest.contains('-') { '-' } else { ' ' };
    is_among(weekday, WEEKDAYS).then_some((instant, Format::Http { separator }))
}

/// Parses digits that have no sign.
fn number<T: std::str::FromStr>(digits: &str) -> Option<T> {
    if digits.bytes().all(|byte| byte.is_ascii_digit()) { digits.parse().ok() } else { None }
}

fn midnight_ms(year: i16, month: i8, day: i8) -> Option<i64> {
    let midnight = DateTime::from(Date::new(year, month, day).ok()?);
    (year > 0).then(|| midnight.duration_since(EPOCH).as_millis() as i64)
}

/// Parses `09:30` or `09:30:15`. A leap second counts as the first second of the next minute, as in Unix time.
fn clock_ms(clock: &str) -> Option<i64> {
    let second: i64 = match clock.as_bytes() {
        [_, _, b':', _, _] => 0,
        [_, _, b':', _, _, b':', _, _] => number(&clock[6..])?,
        _ => return None,
    };
    let (hour, minute): (i64, i64) = (number(&clock[..2])?, number(&clock[3..5])?);
    (hour < 24 && minute < 60 && second <= 60).then_some(((hour * 60 + minute) * 60 + second) * 1000)
}

/// Parses the digits after a decimal point. There may be any number of them.
fn fraction_ms(digits: &str) -> Option<i64> {
    if digits.bytes().all(|byte| byte.is_ascii_digit()) { number(&format!("{digits:0<3.3}")) } else { None }
}

/// Parses the offset of a zone without its sign, such as `05`, `0530`, `05:30` or `05:30:15`.
fn zone_size_ms(size: &str) -> Option<i64> {
    let (hours, rest) = size.split_at_checked(2)?;
    clock_ms(&format!("{hours}:{:0>2}", rest.trim_start_matches(':')))
}

fn write(instant: i64, format: &Format<'_>) -> String {
    let fraction =
        |digits: usize| format!("{:0<digits$.digits$}", format!("{:03}", instant.rem_euclid(1000)));
    match *format {
        Format::Unix { point, digits } => format!("{}{point}{}", instant.div_euclid(1000), fraction(digits)),
        Format::Date => to_civil(instant).date().to_string(),
        Format::Iso { separator, has_seconds, digits, zone, zone_ms } => {
            let local = to_civil(instant + zone_ms);
            let clock = local.strftime(if has_seconds { "%H:%M:%S" } else { "%H:%M" });
            let point = if digits > 0 { "." } else { "" };
            format!("{}{separator}{clock}{point}{}{zone}", local.date(), fraction(digits))
        }
        Format::Http { separator } => {
            to_civil(instant).strftime(&format!("%a, %d{separator}%b{separator}%Y %H:%M:%S GMT")).to_string()
        }
    }
}

fn to_civil(instant_ms: i64) -> DateTime {
    EPOCH.saturating_add(SignedDuration::from_millis(instant_ms))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2024-02-29T23:30:05.250Z
    const LEAP_NIGHT: i64 = 1_709_249_405_250;

    const FORMATS: [(&str, &str); 11] = [
        ("2001-01-01T00:00:00Z", "2024-02-29T23:30:05Z"),
        ("2001-01-01T00:00:00.000000+02:00", "2024-03-01T01:30:05.250000+02:00"),
        ("2001-01-01 00:00:00.0-0530", "2024-02-29 18:00:05.2-0530"),
        ("2001-01-01T00:00", "2024-02-29T23:30"),
        ("2001-01-01", "2024-02-29"),
        ("Sun, 06 Nov 1994 08:49:37 GMT", "Thu, 29 Feb 2024 23:30:05 GMT"),
        ("Sun, 06-Nov-1994 08:49:37 GMT", "Thu, 29-Feb-2024 23:30:05 GMT"),
        ("1600000000", "1709249405"),
        ("1600000000000", "1709249405250"),
        ("1600000000000000000", "1709249405250000000"),
        ("1600000000.12", "1709249405.25"),
    ];

    #[test]
    fn a_timestamp_moves_in_its_own_format_and_type() {
        for (recorded, expected) in FORMATS {
            assert_eq!(moved(&Value::text(recorded), LEAP_NIGHT, 0), Some(Value::text(expected)));
            let typed = moved(&Value::scalar(recorded.as_bytes()), LEAP_NIGHT, 0);
            assert_eq!(typed, Some(Value::scalar(expected.as_bytes())));
        }
        assert_eq!(parse(&Value::text("2024-03-01T01:30:05.25+02")), Some(LEAP_NIGHT));
        assert_eq!(parse(&Value::text("9999-12-31T23:59:59Z")), Some(253_402_300_799_000));
    }

    #[test]
    fn unusual_spellings_are_read_and_kept() {
        for (recorded, usual, expected) in [
            (
                "2001-01-01T00:00:00.123456789012Z",
                "2001-01-01T00:00:00.123Z",
                "2024-02-29T23:30:05.250000000000Z",
            ),
            ("2016-12-31T23:59:60Z", "2017-01-01T00:00:00Z", "2024-02-29T23:30:05Z"),
            ("2001-01-01t00:00:00z", "2001-01-01T00:00:00Z", "2024-02-29t23:30:05z"),
            ("2001-01-01T00:19:32+00:19:32", "2001-01-01T00:00:00Z", "2024-02-29T23:49:37+00:19:32"),
            ("2001-01-01T05:00:00+05:0", "2001-01-01T00:00:00Z", "2024-03-01T04:30:05+05:0"),
            ("2001-01-01T00:00:00-00:00", "2001-01-01T00:00:00Z", "2024-02-29T23:30:05-00:00"),
            ("2001-01-01T00:00:00.Z", "2001-01-01T00:00:00Z", "2024-02-29T23:30:05Z"),
            ("Sat, 31 Dec 2016 23:59:60 GMT", "2017-01-01T00:00:00Z", "Thu, 29 Feb 2024 23:30:05 GMT"),
            ("Mon, 6 Nov 1994 08:49 GMT", "1994-11-06T08:49:00Z", "Thu, 29 Feb 2024 23:30:05 GMT"),
        ] {
            assert_eq!(parse(&Value::text(recorded)), parse(&Value::text(usual)), "{recorded}");
            assert_eq!(moved(&Value::text(recorded), LEAP_NIGHT, 0), Some(Value::text(expected)));
        }
    }

    #[test]
    fn tomorrow_stays_tomorrow_at_any_hour() {
        let tomorrow = Value::text("2024-03-01");
        let offset = parse(&tomorrow).unwrap() - LEAP_NIGHT;
        for now in ["2030-06-10T00:00:00Z", "2030-06-10T23:59:59Z"] {
            let now = parse(&Value::text(now)).unwrap();
            assert_eq!(moved(&tomorrow, now, offset), Some(Value::text("2030-06-11")));
        }
    }

    #[test]
    fn other_values_are_not_timestamps() {
        for text in [
            "2023-02-29",
            "2024-01-01T25:00",
            "2024-01-01x",
            "999999999",
            "16000000001",
            "978-0-14-044",
            "0000-01-01",
            "2024-01-01T00:00+24:00",
            "2024-01-01T00:00:00,5Z",
            "Abc, 06 Nov 1994 08:49:37 GMT",
            "Sun, 06 NOV 1994 08:49:37 GMT",
        ] {
            assert_eq!(parse(&Value::text(text)), None, "{text}");
        }
    }

    #[test]
    fn any_instant_round_trips_and_corrupt_text_never_panics() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..5000 {
            let instant = rng.i64(-60_000_000_000..250_000_000_000) * 1000;
            assert_eq!(parse(&Value::text(rfc3339(instant))), Some(instant));
            assert_eq!(parse(&Value::text(http_date(instant))), Some(instant));

            let mut damaged = FORMATS[rng.usize(..FORMATS.len())].0.as_bytes().to_vec();
            let at = rng.usize(..damaged.len());
            damaged.splice(at..(at + rng.usize(..3)).min(damaged.len()), [b"9-+:. Z\xff"[rng.usize(..8)]]);
            moved(&Value::text(damaged), LEAP_NIGHT, rng.i64(..) >> rng.u8(..64));
        }
    }
}
