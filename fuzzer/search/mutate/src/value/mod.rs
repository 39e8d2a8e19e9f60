//! Mutators of one node. Each is registered by a line in the table of `havoc`.

pub mod container;
pub mod known;
pub mod number;
pub mod phrase;
pub mod retype;
pub mod shape;
pub mod text;
pub mod unseen;
