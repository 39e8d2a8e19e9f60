//! One model of an API, for every protocol. Nothing here does I/O.
//!
//! A [`Resource`] is a kind of object with a key. A [`Binding`] says where the values of a key or of a field come from.
//! Names and shapes only suggest and rank bindings (`names`, `shape`, `rank`). A binding is confirmed once the live
//! service has accepted its value and rejected an unused one.
//!
//! The explorer, the importers, the mutators, the guard, the clean-up and the checkers all ask this crate. None of
//! them has a word list of its own for keys or effects.

mod binding;
pub mod candidate;
mod corrections;
pub mod creation;
mod field;
pub mod fresh;
pub mod guess;
mod model;
pub mod names;
mod objects;
mod operation;
mod place;
pub mod rank;
pub mod request;
mod resource;
mod router;
pub mod shape;
#[cfg(test)]
mod tests;
pub mod traffic;
mod user;

pub use binding::{Binding, Evidence, Source, Target};
pub use corrections::{BindingEntry, CorrectionError, Corrections, EffectEntry, FieldEntry, Scalar};
pub use field::{Field, Role};
pub use model::{Facts, Knowledge, Model, OperationId, Status, UNLISTED};
pub use objects::{Deletion, Object};
pub use operation::{
    DeclaredResult, Effect, Kind, OperationInfo, Segment, Variable, Verb, is_logout, is_removal,
    is_unsafe_to_read,
};
pub use place::{Place, PlaceError, RequestPart};
pub use resource::{KeySlot, Resource, ResourceId};
pub use user::User;
