//! The ways in which a request can fail without a response.

/// Why a request got no response. These texts end up in findings, whose words baselines hash, so they must not
/// change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Unreachable(String),
    #[error("the connection was dropped")]
    Dropped,
    #[error("no answer came in time")]
    TimedOut,
    #[error("the answer cannot be read: {0}")]
    Garbled(String),
}
