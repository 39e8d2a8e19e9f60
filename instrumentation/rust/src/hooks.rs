//! The entry points through which the service and its libraries call the agent.
//!
//! The functions named `spanfuzz_*` are called by the code that `spanfuzz build` grafts into libraries.
//! Their signatures are repeated in `wrapper/grafts/`, and must stay the same there.

mod channels;
mod client;
mod errors;
mod handler;
mod logs;
pub mod mqtt;
mod panics;
mod requirements;
mod server;
pub mod sql;
pub mod tasks;
