//! What the boxes of a campaign send each other, over NATS JetStream.
//!
//! `news` is what they say. `tally` adds up what they have done, and `union` joins what they have reached.
//!
//! A `courier` makes its `rounds`: it reads the news, empties the `outbox`, and takes a share of the `traffic`.
//! Each of the two is a `stream` of `parcel`s by key.

mod access;
mod courier;
mod news;
mod outbox;
mod parcel;
mod rounds;
mod stream;
mod tally;
mod traffic;
mod union;

use std::io;

use tokio::runtime::{Builder, Runtime};

pub use access::{Access, Given};
pub use courier::{Arrival, Envelope, NatsClient, Turn};
pub use news::{ClusterMessage, FindingStatus, FindingUpdate, MAX_SERVICES, digest};
pub use outbox::Post;
pub use parcel::{Flaw, Head, MAX_BODY};
pub use tally::{Tallies, Tally};
pub use union::{join_reach, join_sources};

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
