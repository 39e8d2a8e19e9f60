//! Runs a sequence against the target, and observes what it did in every service.
//!
//! Start at `executor`, which takes one run through these parts:
//!
//! - `guard` decides whether each step may be sent, and `pool` lends objects that earlier runs have created.
//! - `sender` sends one step, at the time that `pace` allows. `poll` repeats it while the service is still working.
//! - `access` recognises redirects to a login page, and sessions that have expired.
//! - `traces` collects what the agents report.
//! - `tracker` records the objects that runs create, and `mentions` finds them in later requests.
//! - `cleanup` deletes one, once `inspect` and `witnesses` have shown it to be ours, and `sweep` deletes them all.
//! - `reset` runs the user's reset command.
//! - `counts`, `notices` and `suspects` keep what the caller asks for afterwards, and `redact` masks credentials in it.

mod access;
mod base_path;
mod cleanup;
mod counts;
mod default_guard;
mod deletion;
mod error;
mod exclude;
mod executor;
mod fetch;
mod guard;
mod idle;
mod inspect;
mod mentions;
mod notices;
mod options;
pub mod pace;
mod poll;
mod pool;
mod redact;
mod reflect;
mod reset;
mod runtime;
mod scans;
mod sender;
mod setup;
mod sockets;
mod standalone;
mod suspects;
mod sweep;
mod targets;
mod traces;
mod tracker;
mod values;
mod witnesses;

pub use base_path::url_replaces_base_path;
pub use counts::{Counts, Miscounted, OperationCounts};
pub use error::Error;
pub use exclude::Exclusions;
pub use executor::{Execute, Executor};
pub use fetch::fetch;
pub use options::{ExecOptions, ObjectSource};
pub use pace::{Budget, Pause, Slot, Window};
pub use reflect::reflect;
pub use runtime::Runtime;
pub use setup::Setup;
pub use spanfuzz_agents::{TraceFlags, TraceWait};
pub use sweep::{SweepError, Tally};
pub use targets::Client;
