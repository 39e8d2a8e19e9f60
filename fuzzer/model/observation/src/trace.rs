//! What one request did, in every service that it reached.

use std::fmt;

use ahash::AHashMap;
use spanfuzz_ir::ProtocolId;

use crate::{EdgeId, ServiceId};

/// The call ID of a request that the fuzzer itself sends.
pub const ROOT_CALL: u64 = 1;

/// Any further spans of a trace are dropped.
const MAX_SPANS: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The spans, in the order of their first reports.
    pub spans: Vec<Span>,
    /// The IDs of the spans that the response itself acknowledged, and whose reports are therefore expected.
    pub acknowledged: Vec<u64>,
}

/// One service's part of a trace.
#[derive(Clone, Debug, Default)]
pub struct Span {
    pub service: ServiceId,
    pub id: u64,
    /// The call that opened it.
    pub call: u64,
    /// The status, or 0 if it sent no response.
    pub status: u16,
    /// Each edge with its hit count, in the order of first hits.
    pub edges: Vec<(EdgeId, u8)>,
    /// How many of the last edges were first hit after the response was sent.
    pub late_edges: usize,
    pub calls: Vec<Call>,
    pub logs: Vec<Log>,
    pub panics: Vec<Panic>,
    /// Runtime errors that the service caught and turned into a response of any status. None is also in `panics`.
    pub handled: Vec<Panic>,
    /// This is `None` unless the status is a server error. An agent of an earlier release never reports it.
    pub error_site: Option<ErrorSite>,
    /// Comparisons, requirements and payloads are reported only if the request's tag asks for them.
    pub comparisons: Vec<Comparison>,
    pub requirements: Vec<Requirement>,
    pub payloads: Vec<Payload>,
    /// A [`BLACK_BOX_SERVICE`](crate::BLACK_BOX_SERVICE) edge for each SQL query that returned a row.
    pub found_rows: Vec<EdgeId>,
    /// Whether the span is still working after its response, so that a late report will follow.
    pub working: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub id: u64,
    /// The ID of the span that the callee acknowledged, or 0.
    pub ack: u64,
    pub protocol: String,
    pub operation: String,
    pub status: u16,
    pub error: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Log {
    pub level: Level,
    pub message: String,
    pub file: String,
    pub line: u64,
    /// The stack of the statement or of the exception that it logged, in the form of [`Panic::stack`]. It may be empty.
    pub stack: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// The log comes from a logger that has no levels.
    Plain,
    Error,
    Fatal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Panic {
    pub message: String,
    pub stack: String,
}

/// Where a span first set a 5xx status, or a gRPC or Bolt error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorSite {
    pub status: u16,
    /// The stack at that moment, in the form of [`Panic::stack`]: innermost frame first, without the agent's own
    /// frames. It is empty if the agent has none.
    pub stack: String,
    /// How many of [`Span::edges`] had been hit by then.
    pub edges_before: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Comparison {
    /// Identifies the comparison in the code, within one process.
    pub site: u64,
    pub test: ComparisonKind,
    /// Numbers are in decimal.
    pub left: Vec<u8>,
    /// The constant or the pattern, if there is one.
    pub right: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ComparisonKind {
    Integers,
    Strings,
    Prefix,
    Suffix,
    Contains,
    CaseInsensitive,
    Reals,
}

impl Comparison {
    /// Whether one of the service's dependencies made it.
    pub fn is_in_library(&self) -> bool {
        self.site & 1 << 32 != 0
    }

    pub fn is_of_numbers(&self) -> bool {
        matches!(self.test, ComparisonKind::Integers | ComparisonKind::Reals)
    }
}

/// What a parser or a validator required of a value and did not get, or a part of the request that the code looked up.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub kind: RequirementKind,
    pub value: Vec<u8>,
    pub expected: String,
}

/// Says what [`Requirement::expected`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RequirementKind {
    /// A regular expression.
    Pattern,
    /// A text that would have been accepted.
    Example,
    /// The bounds of a number or a length, as `MIN..MAX`.
    Range,
    /// The name of a query parameter.
    Parameter,
    Header,
}

/// The bodies of a call between services, or of an SQL statement.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Payload {
    /// The call's ID, or 0 for an SQL statement.
    pub call: u64,
    /// Whether the span handled the call. Otherwise it made the call.
    pub served: bool,
    pub protocol: String,
    pub operation: String,
    pub request: Body,
    pub response: Body,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Body {
    pub media_type: String,
    pub bytes: Vec<u8>,
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.file.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "{} ({}:{})", self.message, self.file, self.line)
        }
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.message, self.stack.trim_end())
    }
}

impl Trace {
    /// Returns whether every acknowledged span has reported. The trace of a request that reached no agent is complete
    /// and empty.
    pub fn is_complete(&self) -> bool {
        let expected = self.acknowledged.iter().copied().chain(self.calls().map(|call| call.ack));
        expected.filter(|&ack| ack != 0).all(|ack| self.spans.iter().any(|span| span.id == ack))
    }

    /// Returns the spans that a call opened. There are several if a proxy without an agent fanned out or retried.
    pub fn callees(&self, call: u64) -> impl Iterator<Item = &Span> {
        self.spans.iter().filter(move |span| span.call == call)
    }

    pub fn is_working(&self) -> bool {
        self.spans.iter().any(|span| span.working)
    }

    /// Returns whether some request was not acknowledged by an agent, in which case unexpected spans may still
    /// arrive.
    pub fn has_unacknowledged_call(&self) -> bool {
        self.acknowledged.is_empty() || self.calls().any(|call| call.ack == 0)
    }

    /// Returns whether a service published a message that no subscriber has reported yet. There may be no subscriber.
    pub fn has_undelivered_message(&self) -> bool {
        self.calls()
            .any(|call| call.protocol == ProtocolId::Mqtt.name() && self.callees(call.id).next().is_none())
    }

    /// Returns whether the fuzzer's own request, and every call that got no response, has a span that has reported.
    pub fn has_all_abandoned_spans(&self) -> bool {
        let unanswered = self.calls().filter(|call| call.status == 0).map(|call| call.id);
        unanswered.chain([ROOT_CALL]).all(|call| self.callees(call).next().is_some())
    }

    fn calls(&self) -> impl Iterator<Item = &Call> {
        self.spans.iter().flat_map(|span| &span.calls)
    }

    /// Adds a span's first report, or merges its late report.
    pub fn add_report(&mut self, report: Span) {
        let room = self.spans.len() < MAX_SPANS;
        match self.spans.iter_mut().find(|span| span.id == report.id) {
            Some(span) if span.working => span.extend(report),
            None if room => self.spans.push(report),
            _ => {}
        }
    }
}

impl Span {
    /// Removes edges, and keeps the positions that refer to the others true.
    pub fn retain_edges(&mut self, keep: impl Fn(EdgeId) -> bool) {
        let kept = |edges: &[(EdgeId, u8)]| edges.iter().filter(|edge| keep(edge.0)).count();
        if let Some(site) = &mut self.error_site {
            site.edges_before = kept(&self.edges[..site.edges_before]);
        }
        self.late_edges = kept(&self.edges[self.edges.len() - self.late_edges..]);
        self.edges.retain(|edge| keep(edge.0));
    }

    fn extend(&mut self, late: Span) {
        let places: AHashMap<EdgeId, usize> =
            self.edges.iter().enumerate().map(|(at, edge)| (edge.0, at)).collect();
        for (edge, hits) in late.edges {
            match places.get(&edge) {
                Some(&at) => self.edges[at].1 = self.edges[at].1.saturating_add(hits),
                None => self.edges.push((edge, hits)),
            }
        }
        self.late_edges = self.edges.len() - places.len();
        self.calls.extend(late.calls);
        self.logs.extend(late.logs);
        self.panics.extend(late.panics);
        self.handled.extend(late.handled);
        self.comparisons.extend(late.comparisons);
        self.requirements.extend(late.requirements);
        self.payloads.extend(late.payloads);
        self.found_rows.extend(late.found_rows);
        self.working = false;
    }
}
