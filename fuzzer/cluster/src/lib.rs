//! What the boxes of a campaign send each other, over NATS JetStream. The bodies are the callers' business.
//!
//! A `courier` makes its `rounds`: it reads the news, empties the `outbox`, and takes a share of the `traffic`.
//! Each of the two is a `stream` of `parcel`s by key.

mod access;
mod courier;
mod outbox;
mod parcel;
mod rounds;
mod stream;
mod traffic;

use std::io;

use tokio::runtime::{Builder, Runtime};

pub use access::{Access, Given};
pub use courier::{Arrival, Courier, Parcel, Turn};
pub use outbox::Post;
pub use parcel::{Flaw, Head, MAX_BODY};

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

    pub fn cause(&self) -> String {
        self.to_string().lines().next().unwrap_or_default().into()
    }
}

fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}
