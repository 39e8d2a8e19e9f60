//! The fuzzer's side of the agent protocol (`instrumentation/protocol`): it tags requests, listens to
//! every agent, and joins their reports into one [`Trace`] per request.
//!
//! Everything here runs on one thread, inside a tokio `LocalSet`.

mod address;
mod agents;
mod described;
mod edges;
mod error;
pub mod frame;
mod link;
mod tag;
mod tls;
mod trace;

pub use agents::{Agents, Care, OpenTrace, Peer, Settings};
pub use described::{Constants, Described, EnumSet, Record, Topics};
pub use edges::{EdgeId, EdgeKey, EdgeTable, Fingerprint, ServiceId};
pub use error::{Cause, Error};
pub use tag::{Ask, ROOT_CALL, Tag, acknowledged};
pub use trace::{Body, Call, Comparison, Level, Log, Panic, Payload, Span, Test, Trace};
