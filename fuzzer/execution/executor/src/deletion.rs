//! The result of a request that deletes one of our objects, and what it proves.

use spanfuzz_safety::TrackedObject;

/// An operation that has failed this often, and has never deleted anything, is not tried again.
const MAX_FAILURES: u32 = 16;

pub enum Deletion {
    Done,
    NotFound,
    Rejected(String),
    /// The request may succeed later.
    Postponed(String),
}

/// How the deletes of one operation have ended so far.
#[derive(Clone, Copy, Default)]
pub struct DeletionHistory {
    has_deleted: bool,
    failures: u32,
}

impl DeletionHistory {
    /// Returns `true` if the object is gone. "Not found" from a route that may not exist proves nothing.
    pub fn record(&mut self, object: &TrackedObject, deletion: &Deletion) -> bool {
        let is_gone = match deletion {
            Deletion::Done => true,
            Deletion::NotFound => self.has_deleted || !object.is_guess,
            Deletion::Rejected(_) | Deletion::Postponed(_) => false,
        };
        self.has_deleted |= matches!(deletion, Deletion::Done);
        self.failures = self.failures.saturating_add((!is_gone).into());
        is_gone
    }

    pub(crate) fn is_given_up(self) -> bool {
        !self.has_deleted && self.failures >= MAX_FAILURES
    }
}

/// The name of an object's deleting operation for the log. A guessed name may contain parts of a response.
pub(crate) fn logged_operation(object: &TrackedObject) -> &str {
    if object.is_guess { "DELETE on a guessed path" } else { &object.operation }
}
