//! What the nodes of a campaign send each other over NATS JetStream.
//!
//! `message` defines what they send, `tally` adds up their counts, and `merge` joins their coverage.
//!
//! The `client` queues messages in an `outbox`. Its `connection` task reads the campaign's `stream`, sends what is
//! queued, and takes this node's share of the recorded `traffic`. On the broker, each message is wrapped in a `frame`.

mod access;
mod client;
mod connection;
mod error;
mod event;
mod frame;
mod merge;
mod message;
mod outbox;
mod stream;
mod tally;
mod traffic;

pub use access::{BrokerAccess, BrokerSettings};
pub use client::NatsClient;
pub use error::Error;
pub use event::{BrokerEvent, Envelope};
pub use frame::{FrameError, Head, MAX_BODY};
pub use merge::{merge_reach, merge_sources};
pub use message::{ClusterMessage, FindingUpdate, MAX_SERVICES, Stamped, digest};
pub use outbox::OutgoingMessage;
pub use tally::{Tallies, Tally};
pub use traffic::TrafficState;
