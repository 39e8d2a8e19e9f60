//! Where a fault is. The best evidence is a stack, then a log statement, then the branch that led to the error.
//! Wording is the last resort.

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

/// Two symptoms of one kind are one fault if they agree in `place` and `detail`.
#[derive(Clone, Debug, Default)]
pub struct Site {
    pub place: String,
    pub detail: String,
    /// What the fault's family shares, if that is not the place.
    pub family: Option<String>,
    /// Whether the same place in another service is another site.
    pub in_service: bool,
    pub location: Option<Location>,
    /// Stands for the place and the detail where they name lines.
    pub anchor: Option<Anchor>,
    /// The error's own text.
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

    fn saying(self, text: &[u8]) -> Self {
        Self { error_text: String::from_utf8_lossy(&text[..text.len().min(WORDING_BYTES)]).into(), ..self }
    }

    pub fn in_any_service(self) -> Self {
        Self { in_service: false, ..self }
    }

    pub fn of_operation(exchange: &Exchange) -> Self {
        Self::named(exchange.step.operation.to_string())
    }

    /// How a failure looked means something only within one operation.
    pub fn of_wording(exchange: &Exchange, status: u16, text: &[u8]) -> Self {
        let place = format!("{status} {}", exchange.step.operation);
        Self { detail: wording(text, &exchange.step.request), ..Self::named(place) }
    }

    /// The callee's address and route, less the values in them.
    pub fn of_call(exchange: &Exchange, call: &Call) -> Self {
        let detail = wording(call.operation.as_bytes(), &exchange.step.request);
        Self { detail, ..Self::named(format!("{} {}", call.protocol, call.status)) }
    }

    pub fn of_statement(log: &Log) -> Self {
        if log.file.is_empty() { Self::named(String::new()) } else { Self::at(&log.file, log.line) }
    }

    /// The statement, unless it logs on behalf of others: then what led to it.
    pub fn of_log(log: &Log, path: &SpanPath) -> Option<Self> {
        if log.file.is_empty() {
            return None;
        }
        let statement = Self::of_statement(log).saying(log.message.as_bytes());
        let Some(at) = path.before(&log.file, log.line) else { return Some(statement) };
        let statement =
            Self { anchor: Some(path.anchor(at, log.line)), ..Self::at(&path.key(at).file, log.line) };
        let cause = path.logs_for_others(at).then(|| path.decision_before(at)).flatten();
        Some(cause.unwrap_or(statement).saying(log.message.as_bytes()))
    }

    /// Why a span answered 5xx, by the log of that error if there is one. `body` is what the span answered.
    pub fn of_failure(exchange: &Exchange, path: &SpanPath, log: Option<&Log>, body: &[u8]) -> Option<Self> {
        let logged_at = log.and_then(|log| path.before(&log.file, log.line));
        let is_shared = logged_at.map_or_else(|| path.ends_in_middleware(), |at| path.is_middleware(at));
        if let Some(site) =
            log.filter(|_| logged_at.is_none() || !is_shared).and_then(|log| Self::of_log(log, path))
        {
            return Some(site);
        }
        let site = path.decision_before(path.answered_at())?.saying(body);
        if !is_shared {
            // A library made the error, after it had called the service's code over and over. Which branch of that came
            // last is chance, so an answer that says enough is better evidence.
            let words = first_words(body, &exchange.step.request);
            if words.len() == FIRST_WORDS && path.ends_in_repeated_branch() {
                return Some(Self::named(format!("{} {}", exchange.status(), words.join(" "))));
            }
            return Some(site);
        }
        // Middleware makes an answer of every handler's errors, and what ran last before it may be just as shared.
        let texts = [log.map_or(&[][..], |log| log.message.as_bytes()), body];
        let detail = texts.map(|text| wording(text, &exchange.step.request)).join("\n");
        let family = Some(format!("{} {}", site.place, exchange.step.operation));
        Some(Self { anchor: site.anchor.map(|anchor| anchor.and(&detail)), detail, family, ..site })
    }
}
