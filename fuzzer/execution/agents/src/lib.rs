//! The fuzzer's side of the agent protocol (`instrumentation/protocol`). It tags requests, keeps a link to every
//! agent, and joins their reports into one trace for each request.
//!
//! Everything here runs on one thread, inside a tokio `LocalSet`.

mod ack;
mod address;
mod agents;
mod error;
pub mod frame;
mod link;
mod tls;

pub use spanfuzz_transport::{Tag, TraceFlags};

pub use ack::acknowledged;
pub use agents::{Agents, Health, OpenTrace, Peer, ServiceGap, Settings, TraceWait};
pub use error::{Cause, Error};
