//! What a status code says about a request. Every protocol reports its outcomes as HTTP status codes.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StatusClass {
    /// Status 0: the request timed out, or its connection was dropped.
    NoResponse,
    Informational,
    Success,
    Redirect,
    /// A 4xx status.
    Rejection,
    ServerError,
    /// Outside the ranges that HTTP defines.
    Unknown,
}

impl StatusClass {
    pub fn of(status: u16) -> Self {
        match status {
            0 => Self::NoResponse,
            100..200 => Self::Informational,
            200..300 => Self::Success,
            300..400 => Self::Redirect,
            400..500 => Self::Rejection,
            500..600 => Self::ServerError,
            _ => Self::Unknown,
        }
    }

    pub fn contains(self, status: u16) -> bool {
        Self::of(status) == self
    }

    /// Whether a response arrived and reports a failure: a status of 400 or more.
    pub fn is_error(self) -> bool {
        matches!(self, Self::Rejection | Self::ServerError | Self::Unknown)
    }
}

/// Whether a rejection is about the login or the load, and so says nothing about the request itself.
pub fn is_transient_rejection(status: u16) -> bool {
    matches!(status, 401 | 408 | 429)
}
