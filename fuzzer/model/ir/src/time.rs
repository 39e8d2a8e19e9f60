//! Timestamps: reading one, and writing another instant in the same format.

use crate::Value;

pub const HOUR_MS: i64 = 3_600_000;
pub const DAY_MS: i64 = 24 * HOUR_MS;

/// A number is taken for a Unix time if it falls between 2001 and 2100.
const UNIX_SECONDS: std::ops::Range<i64> = 1_000_000_000..4_102_444_800;

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const WEEKDAYS_FROM_1970: [&str; 7] = ["Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"];

enum Format<'a> {
    /// Seconds followed by this many digits, as in `1700000000123` or `1700000000.123`.
    Unix {
        point: &'a str,
        digits: usize,
    },
    Date,
    /// RFC 3339, where the seconds and the zone may be missing.
    Iso {
        gap: char,
        seconds: bool,
        digits: usize,
        zone: &'a str,
        zone_ms: i64,
    },
    /// `Sun, 06 Nov 1994 08:49:37 GMT`. Cookies may have dashes in the date.
    Http {
        gap: char,
    },
}

/// The instant that a value names, in milliseconds since 1970. A time with no zone is read as UTC.
pub fn parse(value: &Value) -> Option<i64> {
    read(spelling(value)?.as_str()?).map(|(instant, _)| instant)
}

/// The instant `now_ms + offset_ms` in the format and type of `recorded`, if that is a timestamp.
pub fn moved(recorded: &Value, now_ms: i64, offset_ms: i64) -> Option<Value> {
    let spelling = spelling(recorded)?;
    let (_, format) = read(spelling.as_str()?)?;
    // A date's offset was measured to its midnight. Rounding up keeps "tomorrow" tomorrow at any hour.
    let offset_ms = match format {
        Format::Date => offset_ms.checked_add(DAY_MS - 1)?.div_euclid(DAY_MS).checked_mul(DAY_MS)?,
        _ => offset_ms,
    };
    let instant = now_ms
        .checked_add(offset_ms)
        .filter(|ms| (days(1, 1, 2)..days(9999, 12, 31)).contains(&(ms / DAY_MS)))?;
    let text = write(instant, &format);
    match recorded.bare() {
        Value::Text(_) => Some(Value::text(text)),
        _ => Value::number(text.as_bytes()),
    }
}

/// An instant as `2024-05-01T09:30:00Z`.
pub fn rfc3339(instant_ms: i64) -> String {
    write(instant_ms, &Format::Iso { gap: 'T', seconds: true, digits: 0, zone: "Z", zone_ms: 0 })
}

/// An instant as `Wed, 01 May 2024 09:30:00 GMT`.
pub fn http_date(instant_ms: i64) -> String {
    write(instant_ms, &Format::Http { gap: ' ' })
}

fn spelling(value: &Value) -> Option<crate::Text> {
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
    let usual = if point.is_empty() { matches!(digits, 0 | 3 | 6 | 9) } else { (1..=9).contains(&digits) };
    usual.then_some((seconds * 1000 + milliseconds(fraction)?, Format::Unix { point, digits }))
}

fn read_iso(text: &str) -> Option<(i64, Format<'_>)> {
    if &text[4..5] != "-" || &text[7..8] != "-" {
        return None;
    }
    let midnight = midnight(number(&text[..4])?, number(&text[5..7])?, number(&text[8..10])?)?;
    let Some(gap) = text[10..].chars().next() else { return Some((midnight, Format::Date)) };
    let rest = text[10..].strip_prefix(['T', 't', ' '])?;
    let (clock, zone) = rest.split_at(rest.find(['Z', 'z', '+', '-']).unwrap_or(rest.len()));
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, ""));
    let zone_ms = match zone.split_at(zone.len().min(1)) {
        ("" | "Z" | "z", "") => 0,
        (sign @ ("+" | "-"), size) => {
            let minutes = size.get(2..)?.trim_start_matches(':');
            let size = time_of_day(&format!("{}:{minutes:0>2}", &size[..2]))?;
            if sign == "+" { size } else { -size }
        }
        _ => return None,
    };
    let format = Format::Iso { gap, seconds: clock.len() > 5, digits: fraction.len(), zone, zone_ms };
    Some((midnight + time_of_day(clock)? + milliseconds(fraction)? - zone_ms, format))
}

fn read_http(text: &str) -> Option<(i64, Format<'_>)> {
    let (weekday, rest) = text.strip_suffix(" GMT")?.split_once(", ")?;
    let [day, month, year, clock] = rest.split([' ', '-']).collect::<Vec<_>>()[..] else { return None };
    let instant = midnight(number(year)?, month_number(month)?, number(day)?)? + time_of_day(clock)?;
    let gap = if rest.contains('-') { '-' } else { ' ' };
    WEEKDAYS_FROM_1970.contains(&weekday).then_some((instant, Format::Http { gap }))
}

fn number(digits: &str) -> Option<i64> {
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}

fn milliseconds(fraction: &str) -> Option<i64> {
    fraction.bytes().all(|byte| byte.is_ascii_digit()).then(|| number(&format!("{fraction:0<3.3}")))?
}

fn time_of_day(clock: &str) -> Option<i64> {
    let mut parts = clock.split(':').map(|part| number(part).filter(|_| part.len() == 2));
    let (hour, minute, second) = (parts.next()??, parts.next()??, parts.next().unwrap_or(Some(0))?);
    (hour < 24 && minute < 60 && second <= 60 && parts.next().is_none())
        .then_some(((hour * 60 + minute) * 60 + second) * 1000)
}

/// 1 for `Jan`.
pub fn month_number(name: &str) -> Option<i64> {
    MONTHS.iter().position(|month| *month == name).map(|at| at as i64 + 1)
}

/// The instant at which a day starts, if the calendar has that day.
pub fn midnight(year: i64, month: i64, day: i64) -> Option<i64> {
    let plausible = (1..=9999).contains(&year) && (1..=12).contains(&month) && (1..=31).contains(&day);
    let days = plausible.then(|| days(year, month, day))?;
    (date(days) == (year, month, day)).then_some(days * DAY_MS)
}

/// Days since 1970. Years are counted from March, which puts the leap day last.
fn days(year: i64, month: i64, day: i64) -> i64 {
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    year * 365 + year / 4 - year / 100 + year / 400 + (month * 153 + 2) / 5 + day - 719_469
}

/// The year, month and day that lie so many days after 1970.
fn date(since_1970: i64) -> (i64, i64, i64) {
    let about = 1970 + since_1970 * 400 / 146_097;
    let year = (about - 2..=about + 1).rfind(|&year| days(year, 1, 1) <= since_1970).unwrap_or(about);
    let month = (1..=12).rfind(|&month| days(year, month, 1) <= since_1970).unwrap_or(1);
    (year, month, since_1970 - days(year, month, 1) + 1)
}

fn write(instant: i64, format: &Format<'_>) -> String {
    let local = if let Format::Iso { zone_ms, .. } = format { instant + zone_ms } else { instant };
    let (days, second) = (local.div_euclid(DAY_MS), local.rem_euclid(DAY_MS) / 1000);
    let (year, month, day) = date(days);
    let clock = format!("{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60);
    let fraction = |digits: usize| format!("{:0<digits$.digits$}", format!("{:03}", local.rem_euclid(1000)));
    match *format {
        Format::Unix { point, digits } => format!("{}{point}{}", local.div_euclid(1000), fraction(digits)),
        Format::Date => format!("{year:04}-{month:02}-{day:02}"),
        Format::Iso { gap, seconds, digits, zone, .. } => {
            let clock = if seconds { &clock } else { &clock[..5] };
            let point = if digits > 0 { "." } else { "" };
            format!("{year:04}-{month:02}-{day:02}{gap}{clock}{point}{}{zone}", fraction(digits))
        }
        Format::Http { gap } => {
            let (weekday, month) =
                (WEEKDAYS_FROM_1970[days.rem_euclid(7) as usize], MONTHS[month as usize - 1]);
            format!("{weekday}, {day:02}{gap}{month}{gap}{year:04} {clock} GMT")
        }
    }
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
    fn any_instant_reads_back_and_damage_never_panics() {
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
