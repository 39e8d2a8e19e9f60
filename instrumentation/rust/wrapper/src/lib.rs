//! Compiles a Rust crate with probes on the edges of the user's code, on stable Rust.
//!
//! LLVM's SanitizerCoverage places the probes. By default it runs after optimisation and on every
//! function, and most functions of a service are library generics. So a crate is compiled twice:
//!
//! 1. The survey stops at unoptimised IR. [`ir`] reads it, and [`edges`] picks the user's edges.
//! 2. The real compilation probes only the functions that hold such edges, reports the comparisons
//!    that [`compare`] picks, and then optimises. [`preload`] hooks into rustc to do that.
//!
//! The keys are stored in a section of the binary, each with the symbol of its function, and the
//! [`constants`] in another. [`graft`] adds hooks to libraries, and [`agent`] links the agent that they call.

mod agent;
mod attachment;
mod compare;
mod constants;
mod edges;
mod graft;
mod invocation;
mod ir;
mod preload;
mod probes;
mod sources;

pub use agent::Agent;
pub use graft::Library;
pub use invocation::Invocation;
pub use probes::compile;
pub use sources::{Selection, Sources};
