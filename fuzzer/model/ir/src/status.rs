//! What a status code says about a request. Every protocol gives its outcomes as HTTP status codes.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StatusClass {
    /// Status 0: the request timed out, or its connection was dropped.
    NoResponse,
    Informational,
    Success,
    Redirect,
    /// 4xx.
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
}

/// Whether a rejection is about the login or the load, and so says nothing about the request itself.
pub fn is_transient_rejection(status: u16) -> bool {
    matches!(status, 401 | 408 | 429)
}
