//! Keeps a campaign away from other people's data, and keeps track of its own.
//!
//! A write may name only what its own run of the sequence made, or what the seeds write to. So clients share nothing,
//! a stored sequence is as safe on another day, and an ID that a wiped service hands out again is not taken for ours.
//!
//! - `survey` finds the objects and hosts that a request names, by what the API model says of its fields.
//! - `seeded` is what the user's seeds allow.
//! - `guard` judges each step by those.
//! - `deleter` knows how an object is deleted, and `ledger` which ones are still there.

mod deleter;
mod guard;
mod hosts;
mod ledger;
mod lexicon;
mod pin;
mod reason;
mod seeded;
mod survey;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use spanfuzz_api::{Effect, Model, OperationInfo};

pub use deleter::Object;
pub use guard::{Change, Guard, Verdict, Visit, created_object};
pub use ledger::{Error, ObjectLog};
pub use pin::Pin;
pub use reason::Reason;
pub use seeded::Seeded;

/// What may be done to a system. By default, steps go as they are written, but no write takes an ID from a read.
#[derive(Clone, Default)]
pub struct Safety {
    /// All data may be changed.
    pub disposable: bool,
    pub read_only: bool,
    pub pins: Vec<Pin>,
    /// Whether requests carry credentials, which a logout or a new password would spoil.
    pub has_login: bool,
    /// Operations that are sent even though they may.
    pub login_exceptions: Vec<String>,
    /// Set when steps are mutants. Then a value that a step holds is no longer the user's word.
    pub seeded: Option<Arc<Seeded>>,
    /// The API model that the run starts with.
    pub model: Arc<Model>,
    pub keeping: Option<CleanupConfig>,
    pub reset: Option<Reset>,
}

impl Safety {
    /// Whether `--read-only` withholds every request of an operation.
    pub fn forbids(&self, operation: &str) -> bool {
        let known = self.model.id_of(operation).map(|id| self.model.operations()[id].effect);
        self.read_only && known.unwrap_or_else(|| OperationInfo::parse(operation).effect) != Effect::Read
    }
}

/// How a campaign keeps track of what it makes.
#[derive(Clone)]
pub struct CleanupConfig {
    pub out: PathBuf,
    /// How many objects one client leaves standing.
    pub cap: usize,
}

#[derive(Clone)]
pub struct Reset {
    pub command: String,
    pub every: Duration,
    /// Where the command's output goes.
    pub log: PathBuf,
}
