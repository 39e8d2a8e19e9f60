//! The input language: sequences of steps, whose requests are value trees.
//!
//! - A [`Sequence`] is a list of [`Step`]s. Each has an [`Operation`] and a request that is made of [`Part`]s.
//! - A [`Value`] is a tree, which a [`Codec`] turns into bytes. A [`Mark`] says how to treat one of its nodes.
//! - [`bind`] resolves the marks for one run, and [`http`] turns the result into a message.
//! - Users name operations with a [`Pattern`], and nodes with a [`TreePath`].
//!
//! Nothing here does I/O. These types are stored in users' corpora with postcard, which writes variants by
//! position. Add new variants at the end, and change a struct only together with the format version.

pub mod bind;
pub mod codec;
pub mod credentials;
pub mod files;
pub mod guess;
pub mod host;
pub mod http;
pub mod name;
pub mod protobuf;
pub mod regex;
pub mod sql;
pub mod stored;
pub mod time;
pub mod yaml;

mod fresh;
mod hint;
mod mark;
mod operation;
mod part;
mod path;
mod pattern;
mod protocol;
mod sequence;
mod status;
mod text;
mod value;
mod walk;

pub use codec::Codec;
pub use hint::Hint;
pub use mark::{Hop, MASK, Mark, Marked, Reference};
pub use operation::Operation;
pub use part::{Part, StepFlag};
pub use path::{PathStep, TreePath};
pub use pattern::{Pattern, PatternError};
pub use protocol::*;
pub use sequence::{Sequence, Step, StepId};
pub use status::{StatusClass, is_transient_rejection};
pub use text::Text;
pub use value::{Encoded, MAX_DEPTH, Value};
pub use walk::{Descend, Place};
