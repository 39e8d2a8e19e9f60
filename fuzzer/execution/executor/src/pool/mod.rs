//! The object pool keeps objects that sequences have created, so that a costly parent is created only once.
//!
//! A sequence always contains the steps that create its objects, so it also runs on an empty instance. The pool only
//! lets a run skip such a step: if an earlier run sent the same step, that exchange is used in place of a new one.
//! `store` holds the objects, `plan` works out which steps of a sequence qualify, and `loan` lends objects to one run.
//!
//! Runs that leave an object unchanged share it. A run that writes to an object gets exclusive use of it.

mod loan;
mod plan;
mod store;

pub use loan::Loan;
pub use plan::allow_seed;
pub use store::Pool;
