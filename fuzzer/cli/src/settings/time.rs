//! The value of the flags that take a length of time.

use std::str::FromStr;
use std::time::Duration;

const MAX: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// A length of time, such as `90s` or `1h 30m`. A bare number is in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Time(pub Duration);

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let duration = match text.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(text).ok(),
        };
        match duration {
            Some(duration) if duration <= MAX => Ok(Self(duration)),
            _ => Err("expected a time such as 500ms, 60s or 2h, of at most 10 years"),
        }
    }
}
