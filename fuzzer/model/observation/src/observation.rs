//! The result of one run of a sequence.

use std::time::Duration;

use spanfuzz_ir::http::{Request, Response, succeeded};
use spanfuzz_ir::{Sequence, Step, StepId, Value};

use crate::{EdgeId, Failure, Trace};

/// The pseudo-service of the edges that need no agent: one for each status of each operation. They are the only
/// feedback in a black-box run. The edges for SQL queries that found a row are its too, since they are no code.
pub const BLACK_BOX_SERVICE: &str = "";

/// The headers by which HTTP and gRPC services say how long to wait.
const WAIT_HEADERS: [&str; 2] = ["retry-after", "grpc-retry-pushback-ms"];

const MAX_CUT_WORD: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// There is one exchange for each step that was sent or borrowed.
    pub exchanges: Vec<Exchange>,
    /// Whether the run ended early because the budget ran out, the target was unreachable or a service died. Such a
    /// run says nothing about the sequence.
    pub cut_short: bool,
    /// The run's share of the campaign's time, in seconds.
    pub cost: f64,
    /// The number of repeated requests, which have no exchange of their own.
    pub polls: usize,
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub step: Step,
    /// The step's tree with its live values filled in.
    pub bound: Value,
    /// The request as it was sent, including credentials.
    pub request: Request,
    pub response: Result<Response, Failure>,
    /// The time until the response arrived or the fuzzer stopped waiting.
    pub took: Duration,
    /// Whether the response was too long or an endless stream, so that it was closed while the service was still
    /// writing.
    pub was_truncated: bool,
    /// Whether the step was not sent in this run, because the pool lent an object that an earlier run created with
    /// it.
    pub is_borrowed: bool,
    /// The [`BLACK_BOX_SERVICE`] edge of this operation and status.
    pub status_edge: EdgeId,
    pub trace: Trace,
}

impl Exchange {
    /// Returns the status, or 0 if there was no response.
    pub fn status(&self) -> u16 {
        self.response.as_ref().map_or(0, |response| response.status)
    }

    pub fn succeeded(&self) -> bool {
        succeeded(self.status())
    }

    /// What a handler runs after a timeout depends on when the fuzzer hung up, so it is no coverage to keep.
    pub fn features(&self) -> impl Iterator<Item = Feature> {
        let spans = if self.timed_out() { &[] } else { &self.trace.spans[..] };
        let edges = spans.iter().flat_map(|span| &span.edges);
        let outcomes = spans.iter().flat_map(|span| &span.found_rows).chain([&self.status_edge]);
        edges.map(|&(edge, hits)| Feature::of(edge, hits)).chain(outcomes.map(|&edge| Feature::of(edge, 1)))
    }

    /// Returns a hash of the edges that the request hit, which ignores their hit counts.
    pub fn path_hash(&self) -> u64 {
        let mixed = |feature: Feature| {
            (u64::from(feature.edge.0) + 1)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29)
                .wrapping_pow(3)
        };
        self.features().map(mixed).fold(0, u64::wrapping_add)
    }

    /// Returns whether this is a message that its broker accepted.
    pub fn is_delivered(&self) -> bool {
        self.step.protocol.is_brokered() && self.succeeded()
    }

    pub fn was_dropped(&self) -> bool {
        matches!(self.response, Err(Failure::Dropped))
    }

    pub fn timed_out(&self) -> bool {
        matches!(self.response, Err(Failure::TimedOut))
    }

    /// Returns whether the service rejected the request temporarily, with a 503 that says when to retry.
    pub fn is_throttled(&self) -> bool {
        let asks_to_wait =
            |response: &Response| WAIT_HEADERS.iter().any(|name| response.header(name).is_some());
        self.status() == 503 && self.response.as_ref().is_ok_and(asks_to_wait)
    }

    /// Returns the status and the start of the body, or why there was no response.
    pub fn outcome_text(&self, limit: usize) -> String {
        match &self.response {
            Ok(Response { status, body, .. }) => {
                format!("{status} {}", String::from_utf8_lossy(whole_words(body, limit))).trim_end().into()
            }
            Err(failure) => failure.to_string(),
        }
    }
}

/// Returns at most `limit` bytes of a text. A word that the limit would cut is left out, because the start of a secret
/// may not be recognised as one. If the word is longer than [`MAX_CUT_WORD`], enough of it is left for that.
fn whole_words(text: &[u8], limit: usize) -> &[u8] {
    let Some(window) = text.get(..=limit) else { return text };
    let is_gap = |byte: &u8| byte.is_ascii_whitespace() || b"\"'<>,".contains(byte);
    let cut_word = window.iter().rev().take(MAX_CUT_WORD).position(is_gap);
    &text[..limit - cut_word.unwrap_or(0)]
}

impl Observation {
    /// Returns the features of every span of every step. A feature may appear more than once.
    pub fn features(&self) -> impl Iterator<Item = Feature> {
        self.exchanges.iter().flat_map(Exchange::features)
    }

    /// Returns a hash of the edges that the run hit, which ignores their hit counts.
    pub fn path_hash(&self) -> u64 {
        self.exchanges.iter().map(Exchange::path_hash).fold(0, u64::wrapping_add)
    }

    /// Returns how many requests the run sent.
    pub fn requests(&self) -> usize {
        self.polls + self.exchanges.iter().filter(|exchange| !exchange.is_borrowed).count()
    }

    pub fn exchange(&self, step: StepId) -> Option<&Exchange> {
        self.exchanges.iter().find(|exchange| exchange.step.id == step)
    }

    /// Returns the sequence as it was sent: without withheld steps, and with the guard's changes. Only that version
    /// is safe to send without the guard.
    pub fn as_sent(&self, sequence: &Sequence) -> Sequence {
        let steps: Vec<Step> = self.exchanges.iter().map(|exchange| exchange.step.clone()).collect();
        if steps.is_empty() { sequence.clone() } else { Sequence { steps } }
    }

    /// Returns whether the fuzzer may learn from the run. A sequence that hangs would occupy a slot each time it is
    /// scheduled.
    pub fn is_usable(&self) -> bool {
        !self.cut_short && !self.exchanges.iter().any(Exchange::timed_out)
    }
}

/// An edge, and one of AFL's eight buckets of hit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feature {
    pub edge: EdgeId,
    /// Exactly one bit is set.
    pub bucket: u8,
}

impl Feature {
    pub fn of(edge: EdgeId, hits: u8) -> Self {
        let bucket = match hits {
            0..=1 => 1,
            2 => 2,
            3 => 4,
            4..=7 => 8,
            8..=15 => 16,
            16..=31 => 32,
            32..=127 => 64,
            128.. => 128,
        };
        Self { edge, bucket }
    }
}
