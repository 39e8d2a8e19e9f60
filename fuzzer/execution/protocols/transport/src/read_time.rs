//! How long a response that may be an endless stream is read.
//!
//! Nothing tells an endless stream from a slow one in advance. So the time shrinks while an operation's streams stay
//! open, and grows while they end.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadTime(Duration);

impl ReadTime {
    pub const LONGEST: Self = Self(Duration::from_secs(2));
    pub const SHORTEST: Self = Self(Duration::from_millis(30));

    /// Returns the time, which stays well under the timeout of a request.
    pub fn within(self, timeout: Duration) -> Duration {
        self.0.min(timeout / 2)
    }

    pub fn after_open_stream(self) -> Self {
        Self((self.0 / 4).max(Self::SHORTEST.0))
    }

    pub fn after_ended_stream(self) -> Self {
        Self((self.0 * 2).min(Self::LONGEST.0))
    }
}
