//! What the NATS client reports to its owner.

use std::fmt::Display;

pub enum BrokerEvent {
    /// Another node, or an earlier run, has published this.
    Message(Envelope),
    /// The stream has been read to its end and may lack some of this node's data, so the node should post it all.
    ResendNeeded {
        is_new_stream: bool,
    },
    /// Recorded visits that only this node has received. More arrive once it is ready again.
    Traffic(Vec<Envelope>),
    /// Everything posted before the sync is stored, and everything that others had stored by then has arrived.
    Synced,
    /// The broker could not be reached, even by a connection that was made after the sync was requested.
    SyncFailed,
    Notice(String),
}

impl BrokerEvent {
    pub fn skipped(name: &str, why: impl Display) -> Self {
        Self::Notice(format!("skipped {name}: {why}"))
    }
}

/// A message as it was received, before it is decoded.
pub struct Envelope {
    /// The stream and the sequence number, by which an operator can find the message.
    pub name: String,
    pub body: Vec<u8>,
}
