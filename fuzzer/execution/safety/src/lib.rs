//! Keeps a campaign away from other people's data, and keeps track of the objects that it creates.
//!
//! A write is sent only if it creates an object, addresses one that the same run of the sequence has created, or is a
//! seed's write with its selectors unchanged. As a result, clients need no shared state, a stored sequence is just as
//! safe on another day, and an ID that a wiped service issues again is not mistaken for one of ours.
//!
//! - `scan` finds the objects and hosts that a request names, and `input` lists all values of a write.
//! - `permissions` holds what the seeds and descriptions show, as read by `routes`, `selection` and `verb`.
//! - `guard` judges each step by those.
//! - `deleter` knows how to delete an object, and `object_log` records which objects still exist.
//! - `reader` knows how to read an object, and `proof` whether its `contents` are still ours.

mod contents;
mod deleter;
mod guard;
mod hosts;
mod input;
mod name_cache;
mod object;
mod object_log;
mod permissions;
mod pin;
mod pinned_path;
mod proof;
mod reader;
mod reason;
mod recipients;
mod routes;
mod scan;
mod selection;
mod settings;
#[cfg(test)]
mod tests;
mod value;
mod verb;

pub use contents::{Contents, Document};
pub use guard::{Guard, RunOwnership, Verdict, created_object};
pub use object::{Change, TrackedObject};
pub use object_log::{Error, ObjectLog};
pub use permissions::{SeedPermissions, Trust};
pub use pin::Pin;
pub use proof::{Likeness, Proof, Prover, Write};
pub use reader::{Lookup, Reader};
pub use reason::Reason;
pub use settings::{CleanupConfig, Reset, Safety};
