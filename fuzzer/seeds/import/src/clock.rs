//! Reads the times at which files say that their requests were made.

use spanfuzz_ir::time::{midnight, month_number};

/// Unix milliseconds, from RFC 3339 and its looser spellings, an access log's `06/May/2024:07:08:09 +0200`, or
/// a count of seconds or their fractions. A time with no zone is taken as UTC.
pub fn parse(text: &str) -> Option<i64> {
    let text = text.trim_matches(['[', ']', ' ']);
    if let Ok(count) = text.parse::<f64>() {
        let mut scaled = [1e3, 1.0, 1e-3, 1e-6].into_iter().map(|scale| count * scale);
        return scaled.find(|ms| (1e11..1e14).contains(ms)).map(|ms| ms as i64);
    }
    let (local, zone) = text.split_at(text.get(16..)?.find(['+', '-']).map_or(text.len(), |at| at + 16));
    let mut parts = local.split(['-', '/', ':', 'T', 't', ' ', 'Z', 'z']);
    let mut part = || parts.next();
    let (first, month, third) = (part()?, part()?, part()?);
    let (year, day) = if first.len() == 4 { (first, third) } else { (third, first) };
    let number = |digits: &str| digits.parse::<u16>().ok().map(i64::from);
    let month = number(month).or_else(|| month_number(month))?;
    let midnight = midnight(number(year)?, month, number(day)?)?;
    let minutes = number(part()?)? * 60 + number(part()?)?;
    let seconds =
        part()?.replace(',', ".").parse::<f64>().ok().filter(|seconds| (0.0..61.0).contains(seconds))?;
    let ahead = zone.split(' ').next()?.replace(':', "").parse::<i16>().map_or(0, i64::from);
    Some(midnight + (minutes - ahead / 100 * 60 - ahead % 100) * 60_000 + (seconds * 1e3).round() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_one_instant_agrees() {
        for text in [
            "2024-05-06T07:08:09Z",
            "2024-05-06T00:08:09.000-07:00",
            "2024/05/06 07:08:09.000",
            "[06/May/2024:12:38:09 +0530]",
            "1714979289.0",
            "1714979289000000000",
        ] {
            assert_eq!(parse(text), Some(1_714_979_289_000), "{text}");
        }
        assert_eq!(parse("yesterday, around noon"), None);
    }
}
