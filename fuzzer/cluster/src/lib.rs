//! What the boxes of a campaign send each other, over NATS JetStream.

mod access;

pub use access::{Access, Given};

/// The first line of a message is the cause, and the rest is the fix. None holds a credential.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Setting(String),
    #[error(
        "the broker at {broker} does not answer: {why}\nCheck --cluster, and that `nats-server -js` runs there."
    )]
    Unreachable { broker: String, why: String },
    #[error("the broker at {broker} cannot be used: {why}\n{fix}")]
    Refused { broker: String, why: String, fix: &'static str },
}

impl Error {
    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Unreachable { .. })
    }
}
