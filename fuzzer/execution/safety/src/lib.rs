//! Keeps a campaign away from other people's data, and keeps track of the objects that it creates.
//!
//! A write may name only an object that the same run of the sequence has created, or one that the seeds write to. As
//! a result, clients need no shared state, a stored sequence is just as safe on another day, and an ID that a wiped
//! service issues again is not mistaken for one of ours.
//!
//! - `scan` finds the objects and hosts that a request names.
//! - `permissions` holds what the user's seeds allow.
//! - `guard` judges each step by those two.
//! - `deleter` knows how to delete an object, and `object_log` records which objects still exist.
//! - `reader` knows how to read an object, and `proof` whether its `contents` are still ours.

mod contents;
mod deleter;
mod guard;
mod hosts;
mod name_cache;
mod object;
mod object_log;
mod permissions;
mod pin;
mod proof;
mod reader;
mod reason;
mod scan;
mod settings;
#[cfg(test)]
mod tests;

pub use contents::{Contents, Document};
pub use guard::{Guard, RunOwnership, Verdict, created_object};
pub use object::{Change, TrackedObject};
pub use object_log::{Error, ObjectLog};
pub use permissions::SeedPermissions;
pub use pin::Pin;
pub use proof::{Likeness, Proof, Prover, Write};
pub use reader::{Lookup, Reader};
pub use reason::Reason;
pub use settings::{CleanupConfig, Reset, Safety};
