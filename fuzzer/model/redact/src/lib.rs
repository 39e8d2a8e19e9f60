//! Keeps secrets and personal data out of everything that is stored or shown.
//!
//! A value is recognised in one of four ways:
//!
//! - It is [known](KnownValues): the user gave it, or a login returned it.
//! - Its notation shows it, as in `password=abc` or `db://ada:abc@host`.
//! - Its shape and checksum show it, as with a private key or a card number. In traffic it gets a [stand-in](StandIns).
//! - The campaign took it from a comparison or from a live response.
//!
//! [`TextSearch`] applies the first three to any text, for the recorder, the importers and the debug log. A
//! [`Redactor`] applies all four to the sequences and runs of a campaign. Nothing here runs for an ordinary request.

mod escapes;
mod known;
mod names;
mod notation;
mod observed;
pub mod placeholder;
mod redactor;
mod shapes;
mod spans;
mod stand_in;
mod text;
mod tree;

pub use known::{KnownValues, Secrets, is_plain};
pub use names::FieldKind;
pub use redactor::{PinnedValue, Redactor, RunRedactor};
pub use stand_in::StandIns;
pub use text::{TextKind, TextSearch, mask_evidence};
