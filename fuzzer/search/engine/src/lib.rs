//! One client's search. It does not fork, and it does not write the out folder.
//!
//! The [`Engine`] plays rounds. In each, a [`Policy`] draws a corpus entry and a [`Task`], and the task's runs are
//! sent through a [`Backend`]. What the engine finds is returned as [`Event`]s.
//!
//! - `policy` and `task` hold the two traits, their built-in implementations and their registries.
//! - `priority` says which kind of work goes first, whatever the policy.
//! - `job` holds the work that is in flight. Each kind of job is one `async fn`.
//! - `procedure` holds the experiments that jobs and tasks are made of, such as triage and minimising.
//! - [`components`] holds our implementations of LibAFL's traits, and `corpus` puts them together.

mod backend;
#[macro_use]
pub mod components;
mod context;
mod controls;
mod corpus;
mod dispatcher;
mod distil;
mod engine;
mod entry;
mod event;
mod gauge;
mod job;
mod learning;
mod needed_keys;
mod policy;
mod priority;
mod procedure;
mod recent_writes;
mod registry;
mod round;
mod stats;
mod strategy;
mod task;
#[cfg(test)]
mod tests;

pub use backend::{Backend, LiveBackend};
pub use context::TaskContext;
pub use distil::distil;
pub use engine::{Engine, EngineConfig};
pub use entry::{CorpusEntry, EntryInfo, Measurement};
pub use event::Event;
pub use fastrand::Rng;
pub use job::confirm::Crash;
pub use job::outage::Outage;
pub use libafl::corpus::CorpusId;
pub use policy::builtin::Policies;
pub use policy::interface::{Policy, PolicyError, ROUND_SIZE, Readiness, RoundResult, TaskKind, TaskState};
pub use registry::Registry;
pub use spanfuzz_executor::{ExecOptions, Execute, TraceFlags};
pub use spanfuzz_schedule::Draw;
pub use stats::StatsDelta;
pub use strategy::{Aids, ClientId, Cost, Mutation, Strategy};
pub use task::analysis::{Analysis, QueuedExecutor};
pub use task::builtin::Tasks;
pub use task::interface::{Action, Created, ExecRequest, Minimised, Task, TaskError, TaskSetup};
