//! Locates a fault. The best evidence is a stack trace, then a log statement, then the branch that led to the error.
//! The wording of the error is the last resort.

mod anchor;
mod branch;
mod frame;
mod names;
mod stack;
mod wording;

use spanfuzz_observation::{Call, Exchange, Location, Log};

pub use anchor::Anchor;
pub use branch::SpanPath;
pub use names::is_generic;
pub use stack::is_runtime_error;
use wording::FIRST_WORDS;
pub use wording::{WORDING_BYTES, first_words, wording};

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
}

impl Site {
    pub fn named(place: String) -> Self {
        Self { place, in_service: true, ..Self::default() }
    }

    fn at(file: &str, line: u64) -> Self {
        let anchor = Some(Anchor::new(file.rsplit('/').next().unwrap_or_default(), "", line));
        Self {
            location: Some(Location { file: file.into(), line }),
            anchor,
            ..Self::named(format!("{file}:{line}"))
        }
    }

    fn with_error_text(self, text: &[u8]) -> Self {
        Self { error_text: String::from_utf8_lossy(&text[..text.len().min(WORDING_BYTES)]).into(), ..self }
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
        Self { detail: wording(text, &exchange.step.request), ..Self::named(place) }
    }

    /// Identifies a fault by the callee's address and route, without the values in them.
    pub fn of_call(exchange: &Exchange, call: &Call) -> Self {
        let detail = wording(call.operation.as_bytes(), &exchange.step.request);
        Self { detail, ..Self::named(format!("{} {}", call.protocol, call.status)) }
    }

    pub fn of_statement(log: &Log) -> Self {
        if log.file.is_empty() { Self::named(String::new()) } else { Self::at(&log.file, log.line) }
    }

    /// Returns the log statement, or the branch that led to it if the statement logs errors for other code.
    pub fn of_log(log: &Log, path: &SpanPath) -> Option<Self> {
        if log.file.is_empty() {
            return None;
        }
        let statement = Self::of_statement(log).with_error_text(log.message.as_bytes());
        let Some(at) = path.before(&log.file, log.line) else { return Some(statement) };
        let statement =
            Self { anchor: Some(path.anchor(at, log.line)), ..Self::at(&path.key(at).file, log.line) };
        let cause = if path.logs_for_others(at) { path.decision_before(at) } else { None };
        Some(cause.unwrap_or(statement).with_error_text(log.message.as_bytes()))
    }

    /// Returns the site of a span's 5xx. `log` is the log of that error, if any, and `body` is what the span
    /// returned.
    pub fn of_failure(exchange: &Exchange, path: &SpanPath, log: Option<&Log>, body: &[u8]) -> Option<Self> {
        let logged_at = log.and_then(|log| path.before(&log.file, log.line));
        let is_shared = logged_at.map_or_else(|| path.ends_in_middleware(), |at| path.is_middleware(at));
        if (logged_at.is_none() || !is_shared)
            && let Some(site) = log.and_then(|log| Self::of_log(log, path))
        {
            return Some(site);
        }
        let site = path.decision_before(path.edges_before_response())?.with_error_text(body);
        if !is_shared {
            // A library produced the error after calling the service's code repeatedly. It is chance which branch ran
            // last, so a response with enough words is better evidence.
            let words = first_words(body, &exchange.step.request);
            if words.len() == FIRST_WORDS && path.ends_in_repeated_branch() {
                return Some(Self::named(format!("{} {}", exchange.status(), words.join(" "))));
            }
            return Some(site);
        }
        // Middleware turns the errors of every handler into responses, and the code before it may be shared too. So
        // the wording also counts.
        let texts = [log.map_or(&[][..], |log| log.message.as_bytes()), body];
        let detail = texts.map(|text| wording(text, &exchange.step.request)).join("\n");
        let family = Some(format!("{} {}", site.place, exchange.step.operation));
        Some(Self { anchor: site.anchor.map(|anchor| anchor.with_detail(&detail)), detail, family, ..site })
    }
}
