//! Mutators that change one node. Each is registered by one line in `builtin`.

pub mod container;
pub mod known;
pub mod number;
pub mod phrase;
pub mod retype;
pub mod shape;
pub mod text;
pub mod unseen;
