//! Parses timestamps, and writes another instant in the same format. The calendar arithmetic is `jiff`'s.

use std::ops::Range;

use jiff::SignedDuration;
use jiff::civil::{DateTime, date, datetime};
use jiff::fmt::temporal::Pieces;

use crate::{Text, Value};

pub const HOUR_MS: i64 = 3_600_000;
pub const DAY_MS: i64 = 24 * HOUR_MS;

/// Instants are counted from a civil time, because `jiff::Timestamp` cannot hold 9999-12-31, a common "never".
const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

/// A number is treated as a Unix time if it falls between 2001 and 2100.
const UNIX_SECONDS: Range<i64> = 1_000_000_000..4_102_444_800;

/// The times whose year has four digits in every time zone.
const WRITABLE: Range<DateTime> = date(1, 1, 2).at(0, 0, 0, 0)..date(9999, 12, 31).at(0, 0, 0, 0);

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
        has_dashes: bool,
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
    write(instant_ms, &Format::Http { has_dashes: false })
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
    let seconds = text[..10].parse().ok().filter(|seconds| UNIX_SECONDS.contains(seconds))?;
    let (point, fraction) = text[10..].split_at(usize::from(text[10..].starts_with('.')));
    let digits = fraction.len();
    let is_usual = if point.is_empty() { matches!(digits, 0 | 3 | 6 | 9) } else { (1..=9).contains(&digits) };
    if !is_usual || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let milliseconds: i64 = format!("{fraction:0<3.3}").parse().ok()?;
    Some((seconds * 1000 + milliseconds, Format::Unix { point, digits }))
}

fn read_iso(text: &str) -> Option<(i64, Format<'_>)> {
    // ISO 8601 has more spellings than `Format` can reproduce, and `jiff` accepts them.
    let has_shape = matches!(
        text.as_bytes()[4..],
        [b'-', _, _, b'-', _, _] | [b'-', _, _, b'-', _, _, _, _, _, b':', ..]
    );
    if !has_shape || text.starts_with("0000") || text.contains([',', '[']) {
        return None;
    }
    let pieces = Pieces::parse(text).ok()?;
    let local_ms = from_civil(pieces.date().to_datetime(pieces.time().unwrap_or_default()));
    let Some(separator) = text[10..].chars().next() else { return Some((local_ms, Format::Date)) };
    let rest = &text[11..];
    let (clock, zone) = rest.split_at(rest.find(['Z', 'z', '+', '-']).unwrap_or(rest.len()));
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, ""));
    let zone_ms = pieces.to_numeric_offset().map_or(0, |offset| i64::from(offset.seconds()) * 1000);
    let format =
        Format::Iso { separator, has_seconds: clock.len() > 5, digits: fraction.len(), zone, zone_ms };
    Some((local_ms - zone_ms, format))
}

fn read_http(text: &str) -> Option<(i64, Format<'_>)> {
    // The weekday is skipped, because `jiff` rejects one that does not fit the date.
    let rest = text.strip_suffix(" GMT")?.get(3..)?.strip_prefix(", ")?;
    let has_dashes = rest.contains('-');
    let time = DateTime::strptime(http_layout(has_dashes), rest).ok()?;
    Some((from_civil(time), Format::Http { has_dashes }))
}

fn http_layout(has_dashes: bool) -> &'static str {
    if has_dashes { "%d-%b-%Y %H:%M:%S" } else { "%d %b %Y %H:%M:%S" }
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
        Format::Http { has_dashes } => {
            let time = to_civil(instant);
            format!("{}, {} GMT", time.strftime("%a"), time.strftime(http_layout(has_dashes)))
        }
    }
}

fn from_civil(time: DateTime) -> i64 {
    time.duration_since(EPOCH).as_millis() as i64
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
        for text in
            ["2023-02-29", "2024-01-01T25:00", "2024-01-01x", "999999999", "16000000001", "978-0-14-044"]
        {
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
