//! The input language: sequences of steps, whose requests are value trees.
//!
//! Nothing here does I/O. These types are stored in users' corpora through postcard, which writes
//! variants by position: add new ones at the end, and change a struct only with a new format version.

pub mod bind;
pub mod codec;
pub mod files;
mod fresh;
pub mod guess;
mod hint;
pub mod host;
pub mod http;
mod mark;
pub mod name;
mod sequence;
mod severity;
pub mod stored;
mod text;
pub mod time;
mod value;
mod walk;

pub use codec::Codec;
pub use hint::Hint;
pub use mark::{Hop, MASK, Mark, Marked, Reference};
pub use sequence::{Protocol, Sequence, Step, StepId};
pub use severity::Severity;
pub use text::Text;
pub use value::{Encoded, MAX_DEPTH, Value};
pub use walk::{Descend, Place};
