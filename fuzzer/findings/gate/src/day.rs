//! A date in UTC.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

const MAX_DURATION: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day(Date);

impl Day {
    pub fn today() -> Self {
        Self::from_now(Duration::ZERO)
    }

    fn from_now(duration: Duration) -> Self {
        Self(Offset::UTC.to_datetime(Timestamp::now() + duration).date())
    }

    /// Accepts only the form `2027-01-31`.
    pub(crate) fn parse_date(text: &str) -> Option<Self> {
        let date: Date = text.parse().ok()?;
        (date.year() >= 0 && date.to_string() == text).then_some(Self(date))
    }
}

/// Parses a date, or a duration from now.
impl FromStr for Day {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match humantime::parse_duration(text) {
            Ok(duration) if duration <= MAX_DURATION => Ok(Self::from_now(duration)),
            _ => Self::parse_date(text).ok_or_else(|| {
                format!(
                    "invalid date `{text}`: expected a date such as 2027-01-31, or a duration such as 30d"
                )
            }),
        }
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
