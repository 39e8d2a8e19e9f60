//! Parses the request timestamps found in logs and captures.

use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

/// Returns Unix milliseconds. Accepts RFC 3339 and its looser variants, an access log's `06/May/2024:07:08:09 +0200`,
/// and a Unix time in any unit from seconds to nanoseconds. A time without a zone is read as UTC.
pub fn parse(text: &str) -> Option<i64> {
    let text = text.trim_matches(['[', ']', ' ']);
    if let Ok(count) = text.parse::<f64>() {
        let mut scaled = [1e3, 1.0, 1e-3, 1e-6].into_iter().map(|scale| count * scale);
        return scaled.find(|ms| (1e11..1e14).contains(ms)).map(|ms| ms as i64);
    }
    let text = text.replace('/', "-").replace(',', ".");
    let date_format = match text.as_bytes().get(..4)? {
        year if year.iter().all(u8::is_ascii_digit) => "%Y-%m-%d",
        [.., letter] if letter.is_ascii_alphabetic() => "%d-%b-%Y",
        _ => "%d-%m-%Y",
    };
    let (date, length) = BrokenDownTime::parse_prefix(date_format, &text).ok()?;
    let rest = text.get(length..)?.strip_prefix(['T', 't', ' ', ':'])?;
    let (time, length) = BrokenDownTime::parse_prefix("%H:%M:%S%.f", rest).ok()?;
    let zone = rest.get(length..)?.trim_start();
    let mut offset = Offset::UTC;
    if zone.starts_with(['+', '-']) {
        let is_compact = zone.as_bytes().get(3).is_some_and(u8::is_ascii_digit);
        offset =
            BrokenDownTime::parse_prefix(if is_compact { "%z" } else { "%:::z" }, zone).ok()?.0.offset()?;
    }
    let local = date.to_date().ok()?.to_datetime(time.to_time().ok()?);
    Some(offset.to_timestamp(local).ok()?.as_millisecond())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_gives_the_same_instant() {
        for text in [
            "2024-05-06T07:08:09Z",
            "2024-05-06T00:08:09.000-07:00",
            "2024/05/06 07:08:09.000",
            "[06/May/2024:12:38:09 +0530]",
            "06/May/2024:07:08:09.000",
            "06/05/2024 07:08:09",
            "2024-05-06 09:08:09,000 +0200 CEST",
            "2024-05-06 09:08:09+02",
            "1714979289.0",
            "1714979289000000000",
        ] {
            assert_eq!(parse(text), Some(1_714_979_289_000), "{text}");
        }
        assert_eq!(parse("01/Oct/2024:00:00:00 +0000"), Some(1_727_740_800_000));
        assert_eq!(parse("yesterday, around noon"), None);
    }
}
