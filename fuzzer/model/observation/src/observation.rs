//! What one run of a sequence did.

use std::time::Duration;

use crate::Failure;
use crate::{EdgeId, Trace};
use spanfuzz_ir::http::{Request, Response, succeeded};
use spanfuzz_ir::{ProtocolId, Sequence, Step, StepId, Value};

/// The service of the edges that need no agent: one for each status of each operation. They are all the
/// feedback that a black-box run has.
pub const OUTSIDE: &str = "";

/// The headers by which HTTP and gRPC services say how long to wait.
const WAIT_HEADERS: [&str; 2] = ["retry-after", "grpc-retry-pushback-ms"];

#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// One for each step that was sent or borrowed.
    pub exchanges: Vec<Exchange>,
    /// The run ended early for want of budget or of a target, or a service died during it. So it says nothing of the sequence.
    pub cut_short: bool,
    /// The run's share of the campaign's time, in seconds.
    pub cost: f64,
    /// How many requests were sent again, and so have no exchange of their own.
    pub polls: usize,
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub step: Step,
    /// The step's tree with its live values put in.
    pub bound: Value,
    /// As it was sent, credentials included.
    pub request: Request,
    pub answer: Result<Response, Failure>,
    /// Until the answer came, or was given up.
    pub took: Duration,
    /// The answer was too long, and its connection was closed while the service still wrote it.
    pub was_hung_up_on: bool,
    /// It was not sent in this run. The pool lent the object that an earlier run created with the same step.
    pub is_borrowed: bool,
    /// The [`OUTSIDE`] edge of this operation and status.
    pub outcome: EdgeId,
    pub trace: Trace,
}

impl Exchange {
    /// 0 if no answer came.
    pub fn status(&self) -> u16 {
        self.answer.as_ref().map_or(0, |response| response.status)
    }

    pub fn succeeded(&self) -> bool {
        succeeded(self.status())
    }

    pub fn features(&self) -> impl Iterator<Item = Feature> {
        let edges = self.trace.spans.iter().flat_map(|span| &span.edges);
        edges.map(|&(edge, hits)| Feature::of(edge, hits)).chain([Feature::of(self.outcome, 1)])
    }

    /// Whether it is a message that its broker took.
    pub fn is_delivered(&self) -> bool {
        self.step.protocol == ProtocolId::Mqtt && self.succeeded()
    }

    pub fn was_dropped(&self) -> bool {
        matches!(self.answer, Err(Failure::Dropped))
    }

    pub fn timed_out(&self) -> bool {
        matches!(self.answer, Err(Failure::TimedOut))
    }

    /// Whether the service turned the request away for now, with a 503 that says when to try again.
    pub fn is_throttled(&self) -> bool {
        let asks_to_wait =
            |response: &Response| WAIT_HEADERS.iter().any(|name| response.header(name).is_some());
        self.status() == 503 && self.answer.as_ref().is_ok_and(asks_to_wait)
    }

    /// The status and the start of the body, or why there is neither.
    pub fn outcome_text(&self, limit: usize) -> String {
        match &self.answer {
            Ok(Response { status, body, .. }) => {
                format!("{status} {}", String::from_utf8_lossy(&body[..body.len().min(limit)]))
                    .trim_end()
                    .into()
            }
            Err(failure) => failure.to_string(),
        }
    }
}

impl Observation {
    /// The features of every span of every step. One may come more than once.
    pub fn features(&self) -> impl Iterator<Item = Feature> {
        self.exchanges.iter().flat_map(Exchange::features)
    }

    /// The same for two runs that ran the same edges in the same steps, however often.
    pub fn path(&self) -> u64 {
        let mixed = |feature: Feature| {
            (u64::from(feature.edge.0) + 1)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29)
                .wrapping_pow(3)
        };
        self.features().map(mixed).fold(0, u64::wrapping_add)
    }

    /// How many requests the run has sent.
    pub fn requests(&self) -> usize {
        self.polls + self.exchanges.iter().filter(|exchange| !exchange.is_borrowed).count()
    }

    pub fn exchange(&self, step: StepId) -> Option<&Exchange> {
        self.exchanges.iter().find(|exchange| exchange.step.id == step)
    }

    /// The sequence without the steps that were withheld, and with the others as they were amended. Only that is
    /// safe to send without the guard.
    pub fn as_sent(&self, sequence: &Sequence) -> Sequence {
        let steps: Vec<Step> = self.exchanges.iter().map(|exchange| exchange.step.clone()).collect();
        if steps.is_empty() { sequence.clone() } else { Sequence { steps } }
    }

    /// Whether the run is fit to learn from. A sequence that hangs would stall the window each time it is drawn.
    pub fn is_sound(&self) -> bool {
        !self.cut_short && !self.exchanges.iter().any(Exchange::timed_out)
    }
}

/// An edge, and one of AFL's eight buckets of hit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feature {
    pub edge: EdgeId,
    /// One bit is set.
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
