//! The input language: sequences of steps, whose requests are value trees.
//!
//! Nothing here does I/O. These types are stored in users' corpora through postcard, which writes
//! variants by position: add new ones at the end, and change a struct only with a new format version.

pub mod bind;
pub mod codec;
pub mod credentials;
pub mod files;
mod fresh;
pub mod guess;
mod hint;
pub mod host;
pub mod http;
mod mark;
pub mod name;
mod operation;
mod part;
mod pattern;
pub mod protobuf;
mod protocol;
mod sequence;
mod status;
pub mod stored;
mod text;
pub mod time;
mod value;
mod walk;
pub mod yaml;

pub use codec::Codec;
pub use hint::Hint;
pub use mark::{Hop, MASK, Mark, Marked, Reference};
pub use operation::Operation;
pub use part::{Part, StepFlag};
pub use pattern::Pattern;
pub use protocol::*;
pub use sequence::{Sequence, Step, StepId};
pub use status::{StatusClass, is_transient_rejection};
pub use text::Text;
pub use value::{Encoded, MAX_DEPTH, Value};
pub use walk::{Descend, Place};
