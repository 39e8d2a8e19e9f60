//! A date in UTC.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

/// Held as `2027-01-31`, which sorts as dates do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day(String);

impl Day {
    pub fn today() -> Self {
        Self::after(Duration::ZERO)
    }

    fn after(time: Duration) -> Self {
        Self(humantime::format_rfc3339_seconds(SystemTime::now() + time).to_string()[..10].into())
    }

    pub(crate) fn written(text: &str) -> Option<Self> {
        let is_date = text.len() == 10 && humantime::parse_rfc3339(&format!("{text}T00:00:00Z")).is_ok();
        is_date.then(|| Self(text.into()))
    }
}

/// A date, or a time from now.
impl FromStr for Day {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = humantime::parse_duration(text).ok().filter(|time| *time <= LONGEST);
        Self::written(text)
            .or(time.map(Self::after))
            .ok_or_else(|| format!("`{text}` is no date such as 2027-01-31, and no time such as 30d"))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
