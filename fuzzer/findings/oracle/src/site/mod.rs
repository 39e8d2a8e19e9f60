//! Identifies and locates a fault. The best evidence is the stack of a panic, then the stack at which the error was
//! reported, then the branches that led to it. The wording of the error is the last resort.
//!
//! A site's identity depends on one run alone. Other runs may only choose its location, among its suspects.

mod anchor;
mod caller;
mod exits;
mod frame;
mod path;
mod report;
mod stack;
mod suspect;
mod trail;
mod varying;
mod wording;

use spanfuzz_observation::{Call, Exchange, Location, Log};

pub use anchor::Anchor;
pub use path::SpanPath;
pub use stack::{RuntimeError, is_runtime_error};
pub use suspect::{EdgeHistory, Suspect};
pub(crate) use varying::VaryingTokens;
pub use wording::{WORDING_BYTES, Wording, first_words, wording};

/// How much of an error's text is kept. It is redacted before it is shortened, so this must hold whole secrets.
const ERROR_TEXT_BYTES: usize = 6000;

/// Where a fault is. Two symptoms of one kind are the same fault if their `place` and `detail` are equal.
#[derive(Clone, Debug, Default)]
pub struct Site {
    pub place: String,
    pub detail: String,
    /// What the faults of one family have in common, if that is not the place.
    pub family: Option<String>,
    /// Whether the same place in another service is a different site.
    pub in_service: bool,
    pub location: Option<Location>,
    /// Replaces the place and the detail in the fingerprint, if they contain line numbers.
    pub anchor: Option<Anchor>,
    /// The start of the error's own text.
    pub error_text: String,
    /// The places among which other runs choose the location.
    pub suspects: Vec<Suspect>,
    /// The source of the detail, if only the wording identifies the fault.
    pub wording: Option<Wording>,
    /// What it has in common with the faults that may have the same cause. It may be empty.
    pub cause: String,
    pub runtime_error: Option<RuntimeError>,
}

impl Site {
    pub fn named(place: String) -> Self {
        Self { place, in_service: true, ..Self::default() }
    }

    fn at(file: &str, line: u64) -> Self {
        let anchor = Some(Anchor::new(file.rsplit('/').next().unwrap_or_default(), "", line));
        Self {
            location: Some(Location { file: file.into(), line, is_guess: false }),
            anchor,
            ..Self::named(format!("{file}:{line}"))
        }
    }

    fn with_error_text(self, text: &[u8]) -> Self {
        Self { error_text: String::from_utf8_lossy(&text[..text.len().min(ERROR_TEXT_BYTES)]).into(), ..self }
    }

    fn into_guess(self) -> Self {
        Self { location: self.location.map(|location| Location { is_guess: true, ..location }), ..self }
    }

    pub fn in_any_service(self) -> Self {
        Self { in_service: false, ..self }
    }

    pub fn of_operation(exchange: &Exchange) -> Self {
        Self::named(exchange.step.operation.to_string())
    }

    /// Identifies a fault by its wording, which is only meaningful within one operation.
    pub fn of_wording(exchange: &Exchange, status: u16, text: &[u8]) -> Self {
        let place = format!("{status} {}", exchange.step.operation);
        let wording = Wording::new(text, &exchange.step.request);
        Self { detail: wording.text(&[]), wording: Some(wording), ..Self::named(place) }.with_error_text(text)
    }

    /// Identifies a fault by the callee's address and route, without the values in them.
    pub fn of_call(exchange: &Exchange, call: &Call) -> Self {
        let detail = wording(call.operation.as_bytes(), &exchange.step.request);
        Self { detail, ..Self::named(format!("{} {}", call.protocol, call.status)) }
    }

    pub fn of_statement(log: &Log) -> Self {
        if log.file.is_empty() { Self::named(String::new()) } else { Self::at(&log.file, log.line) }
    }
}
