//! Runs a [`Campaign`]: the processes around the engine, and what happens when services crash or are redeployed.
//!
//! - `launch` is the launcher, which forks the clients, brokers their `message`s and writes the out folder.
//! - `client` is one of those processes. It drives one engine, finds the sequence that killed a service, and rechecks
//!   the findings when a new build begins an `epoch`.
//! - `node` connects the launcher to the other nodes of a cluster.
//! - `replay` decides whether a stored finding still fails.

mod campaign;
mod client;
mod epoch;
mod error;
mod event;
mod launch;
mod message;
mod node;
mod replay;
mod shared_memory;
mod shared_state;

pub use campaign::{Campaign, Extensions};
pub use error::Error;
pub use event::{Ending, Event};
pub use launch::{cluster_summary, download_campaign, has_corpus, run};
pub use node::mail::ClusterNode;
pub use replay::{Controls, Replay, Replayer, Verdict};
pub use shared_state::MAX_CLIENTS;
