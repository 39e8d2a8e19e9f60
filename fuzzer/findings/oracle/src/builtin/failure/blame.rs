//! Finds the root causes in a trace.
//!
//! A failure propagates up through the callers, which log it, throw and return a 5xx in turn. A timeout or a
//! cancellation propagates down, and the callees log that. Neither is a separate fault.

use spanfuzz_ir::name::mentions;
use spanfuzz_ir::{ProtocolId, StatusClass};
use spanfuzz_observation::{
    Call, EdgeTable, Exchange, FindingKind, Level, Log, Panic, ROOT_CALL, Severity, Span,
};

use crate::Symptom;
use crate::site::{Site, SpanPath, WORDING_BYTES, is_runtime_error};

/// How much of a body is kept as evidence. It leaves room for the logs in a finding's message.
pub(super) const EVIDENCE_BYTES: usize = 6000;

/// Two logs that share an ending of this length report one error, which was passed from one place to the other.
const SAME_ERROR_BYTES: usize = 12;

/// An error code in the response to a call.
pub(super) struct Code {
    pub call: u64,
    pub symptom: Symptom,
}

/// 501 and 505 count as rejections, because they say that the server does not support what the request asks for.
pub(super) fn is_server_error(status: u16) -> bool {
    StatusClass::ServerError.contains(status) && !is_rejection(status)
}

pub(super) fn is_rejection(status: u16) -> bool {
    StatusClass::Rejection.contains(status) || matches!(status, 501 | 505)
}

pub(super) fn root_causes(exchange: &Exchange, codes: &[Code], edges: &EdgeTable) -> Vec<Symptom> {
    let blame = Blame { exchange, codes, edges };
    let mut symptoms = Vec::new();
    for span in &exchange.trace.spans {
        let has_error = !span.logs.is_empty() || !span.panics.is_empty() || !span.handled.is_empty();
        let is_quiet = !has_error && !is_server_error(span.status);
        if !is_quiet || !codes.is_empty() || span.calls.iter().any(has_failed) {
            blame.span(span, &mut symptoms);
        }
    }
    let without_agent = codes.iter().filter(|code| exchange.trace.callees(code.call).next().is_none());
    symptoms.extend(without_agent.map(|code| code.symptom.clone()));
    if !symptoms.is_empty() && was_provoked(exchange) {
        symptoms.retain(|symptom| matches!(symptom.kind, FindingKind::Panic | FindingKind::FatalLog));
    }
    if exchange.request.malformed {
        symptoms.retain(|symptom| symptom.kind == FindingKind::Panic || is_server_error(symptom.status));
    }
    symptoms
}

/// The gRPC client marks the response to an unparsable message, or to a call that the fuzzer itself aborted.
/// Libraries report those as internal errors.
fn was_provoked(exchange: &Exchange) -> bool {
    exchange.response.as_ref().is_ok_and(|response| response.provocation().is_some())
}

struct Blame<'a> {
    exchange: &'a Exchange,
    codes: &'a [Code],
    edges: &'a EdgeTable,
}

impl Blame<'_> {
    fn span(&self, span: &Span, symptoms: &mut Vec<Symptom>) {
        let path = SpanPath::new(span, self.edges);
        let abandoned = self.is_abandoned(span);
        let is_secondary = abandoned || span.calls.iter().any(|call| self.returned_error(call));
        let symptom = |kind: FindingKind, severity, site, message: String| Symptom {
            service: Some(span.service),
            status: span.status,
            ..Symptom::at(site, kind, severity, self.exchange, message)
        };

        // Throwing is a way to propagate a callee's failure, but a runtime error while handling it is a separate
        // fault.
        let own = |panic: &&Panic| !is_secondary || is_runtime_error(&panic.message);
        let panic = span.panics.iter().find(own);
        if let Some(panic) = panic {
            let severity = match (is_rejection(span.status), is_runtime_error(&panic.message)) {
                (false, _) => Severity::High,
                (true, true) => Severity::Low,
                (true, false) => Severity::Note,
            };
            let site = Site::of_panic(panic, &path);
            symptoms.push(symptom(FindingKind::Panic, severity, site, panic.to_string()));
        }
        // The service caught these, but it did not mean them to happen, whatever status it then returned.
        let handled = span.handled.first();
        if let Some(error) = handled {
            let severity = match (is_server_error(span.status), is_rejection(span.status)) {
                (true, _) => Severity::High,
                (false, true) => Severity::Low,
                (false, false) => Severity::Medium,
            };
            let site = Site::of_handled(error, &path);
            symptoms.push(symptom(FindingKind::Panic, severity, site, error.to_string()));
        }
        if !abandoned {
            let unexplained =
                span.calls.iter().filter(|call| has_failed(call) && !self.is_explained_by_callee(call));
            symptoms.extend(unexplained.map(|call| self.failed_call(span, call)));
        }
        if is_secondary || panic.is_some() || handled.is_some() {
            return;
        }

        let log_site = |log: &Log| {
            Site::of_log(self.exchange, log, &path)
                .unwrap_or_else(|| Site::of_wording(self.exchange, 0, log.message.as_bytes()))
        };
        if let Some(log) = span.logs.iter().find(|log| log.level == Level::Fatal) {
            symptoms.push(symptom(FindingKind::FatalLog, Severity::High, log_site(log), log.to_string()));
        } else if is_server_error(span.status) {
            let site = self.server_error_site(span, &path);
            let message = self.server_error_message(span);
            symptoms.push(symptom(FindingKind::ServerError, Severity::Medium, site, message));
        } else if let Some(code) = self.codes.iter().find(|code| code.call == span.call) {
            let mut symptom = code.symptom.clone();
            if let Some(log) = distinct_errors(span).last() {
                symptom.site = Site { family: symptom.site.family, in_service: false, ..log_site(log) };
                symptom.message += &format!("\n{log}");
            }
            symptoms.push(symptom);
        } else if is_rejection(span.status) {
            // This can happen on every rejection, so it must be cheap and does not search the edges.
            let note = |log: &Log| {
                symptom(FindingKind::ErrorLog, Severity::Note, Site::of_statement(log), log.to_string())
            };
            symptoms.extend(error_logs(span).next().map(note));
        } else {
            let finding =
                |log: &Log| symptom(FindingKind::ErrorLog, Severity::Low, log_site(log), log.to_string());
            symptoms.extend(distinct_errors(span).map(finding));
        }
    }

    fn server_error_site<'a>(&self, span: &Span, path: &'a SpanPath<'a>) -> Site {
        let exchange = self.exchange;
        let log = distinct_errors(span).last();
        let response = exchange.response.as_ref().ok().filter(|response| is_server_error(response.status));
        let body = response.map_or(&[][..], |response| &response.body);
        // The response body is evidence only for the first service. For a service behind it, the body depends on the
        // route.
        let own_body = if span.call == ROOT_CALL { body } else { &[] };
        Site::of_failure(exchange, path, span.error_site.as_ref(), log, own_body).unwrap_or_else(|| {
            Site::of_wording(exchange, span.status, log.map_or(body, |log| log.message.as_bytes()))
        })
    }

    fn server_error_message(&self, span: &Span) -> String {
        let exchange = self.exchange;
        let mut lines: Vec<String> = span.logs.iter().map(Log::to_string).collect();
        if exchange.status() == span.status {
            lines.insert(0, response_evidence(exchange));
        } else {
            let front = exchange.outcome_text(200);
            lines.push(format!("{} behind the front, which answered: {front}", span.status));
        }
        lines.join("\n")
    }

    fn failed_call(&self, caller: &Span, call: &Call) -> Symptom {
        let outcome = if call.status == 0 { call.error.clone() } else { call.status.to_string() };
        let mut message = format!("{} -> {outcome}", call.operation);
        let spans = self.exchange.trace.callees(call.id).chain([caller]);
        message.extend(spans.flat_map(error_logs).map(|log| format!("\n{log}")));
        message.extend(caller.panics.iter().map(|panic| format!("\n{}", panic.message)));
        let (kind, severity) = if has_timed_out(call) {
            (FindingKind::Hang, Severity::High)
        } else {
            (FindingKind::FailedCall, Severity::Medium)
        };
        Symptom {
            service: Some(caller.service),
            status: call.status,
            needs_isolation: call.status == 0 || has_timed_out(call),
            ..Symptom::at(Site::of_call(self.exchange, call), kind, severity, self.exchange, message)
        }
    }

    /// Returns whether the call gave its caller an error to report. A publisher never learns of its subscribers'
    /// errors.
    fn returned_error(&self, call: &Call) -> bool {
        has_failed(call)
            || (call.protocol != ProtocolId::Mqtt.name()
                && self.codes.iter().any(|code| code.call == call.id))
    }

    /// Returns whether a span behind a failed call takes the blame, or will when its report arrives.
    fn is_explained_by_callee(&self, call: &Call) -> bool {
        let mut callees = self.exchange.trace.callees(call.id).peekable();
        let is_at_fault = |span: &Span| {
            let has_failed_call = span.calls.iter().any(has_failed);
            let crashed = !span.panics.is_empty() || span.logs.iter().any(|log| log.level == Level::Fatal);
            if self.is_abandoned(span) {
                !span.handled.is_empty() || span.panics.iter().any(|panic| is_runtime_error(&panic.message))
            } else {
                is_server_error(span.status) || crashed || has_failed_call
            }
        };
        (call.ack != 0 && callees.peek().is_none()) || callees.any(is_at_fault)
    }

    /// Returns whether the span's caller stopped waiting for it.
    fn is_abandoned(&self, span: &Span) -> bool {
        if span.call == ROOT_CALL {
            return self.exchange.timed_out() || self.exchange.was_truncated;
        }
        let mut calls = self.exchange.trace.spans.iter().flat_map(|span| &span.calls);
        calls.any(|call| call.id == span.call && (has_timed_out(call) || is_cancelled(call)))
    }
}

fn has_failed(call: &Call) -> bool {
    is_server_error(call.status) || (call.status == 0 && !call.error.is_empty() && !is_cancelled(call))
}

fn has_timed_out(call: &Call) -> bool {
    // A gRPC client generates this status itself when its deadline passes.
    (call.status == 504 && call.protocol == ProtocolId::Grpc.name() && call.ack == 0)
        || (call.status == 0 && mentions(call.error.as_bytes(), &["timeout", "timed out", "deadline"]))
}

fn is_cancelled(call: &Call) -> bool {
    call.status == 499
        || (call.status == 0 && mentions(call.error.as_bytes(), &["cancel"]) && !has_timed_out(call))
}

/// Returns the logs at level error or above. With a logger that has no levels, the program writes the level into the
/// message.
pub(super) fn error_logs(span: &Span) -> impl Iterator<Item = &Log> {
    const LABELS: [&str; 6] = ["ERROR", "[ERROR]", "[ERR]", "level=error", "FATAL", "[FATAL]"];
    span.logs
        .iter()
        .filter(|log| log.level >= Level::Error || LABELS.iter().any(|it| log.message.starts_with(it)))
}

/// Returns the first log of each distinct error.
fn distinct_errors(span: &Span) -> impl Iterator<Item = &Log> {
    let repeats = |log: &Log, earlier: &Log| {
        let ends = log.message.bytes().rev().zip(earlier.message.bytes().rev());
        ends.take_while(|(one, other)| one == other).count() >= SAME_ERROR_BYTES
    };
    let logs = error_logs(span).enumerate();
    logs.filter(move |(at, log)| !error_logs(span).take(*at).any(|earlier| repeats(log, earlier)))
        .map(|(_, log)| log)
}

/// Returns the response with its start joined into one line. Findings of one family are merged if their first lines
/// are equal, and the first line of a body may be just `{`.
pub(super) fn response_evidence(exchange: &Exchange) -> String {
    let text = exchange.outcome_text(EVIDENCE_BYTES);
    let mut lines = text.lines();
    let mut evidence = lines.next().unwrap_or_default().to_owned();
    while evidence.len() < WORDING_BYTES
        && let Some(line) = lines.next()
    {
        evidence.extend([" ", line.trim()]);
    }
    evidence.extend(lines.flat_map(|line| ["\n", line]));
    evidence
}
