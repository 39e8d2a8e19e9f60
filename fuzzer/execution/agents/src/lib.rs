//! The fuzzer's side of the agent protocol (`instrumentation/protocol`): it tags requests, listens to
//! every agent, and joins their reports into one [`Trace`] per request.
//!
//! Everything here runs on one thread, inside a tokio `LocalSet`.

mod ack;
mod address;
mod agents;
mod error;
pub mod frame;
mod link;
mod tls;

pub use ack::acknowledged;
pub use agents::{Agents, OpenTrace, Peer, Settings, TraceWait};
pub use error::{Cause, Error};
pub use spanfuzz_transport::{Tag, TraceFlags};
