//! Finds what in a trace went wrong by itself.
//!
//! A failure travels up through the callers, which log it, throw and answer 5xx in turn. Giving up travels down,
//! and the callees complain of it. Neither is a further fault.

use spanfuzz_ir::name::mentions;
use spanfuzz_observation::{
    Call, EdgeTable, Exchange, FindingKind, Level, Log, Panic, ROOT_CALL, Severity, Span,
};

use super::error_code::Code;
use crate::Symptom;
use crate::site::{Site, SpanPath, WORDING_BYTES, is_runtime_error};

/// How much of a body is evidence. It leaves room in a finding for the logs.
pub(super) const EVIDENCE: usize = 6000;

/// Two logs that end alike for this long tell of one error, which was passed on between them.
const SAME_ERROR: usize = 12;

/// 501 and 505 say that the request asks for what the server does not have.
pub(super) fn is_server_error(status: u16) -> bool {
    (500..600).contains(&status) && !is_rejection(status)
}

pub(super) fn is_rejection(status: u16) -> bool {
    matches!(status, 400..=499 | 501 | 505)
}

pub(super) fn root_causes(exchange: &Exchange, codes: &[Code], edges: &EdgeTable) -> Vec<Symptom> {
    let blame = Blame { exchange, codes, edges };
    let mut symptoms = Vec::new();
    for span in &exchange.trace.spans {
        let is_quiet = span.logs.is_empty() && span.panics.is_empty() && !is_server_error(span.status);
        if !is_quiet || !codes.is_empty() || span.calls.iter().any(has_failed) {
            blame.span(span, &mut symptoms);
        }
    }
    let unwatched = codes.iter().filter(|code| exchange.trace.callees(code.call).next().is_none());
    symptoms.extend(unwatched.map(|code| code.symptom.clone()));
    if !symptoms.is_empty() && was_provoked(exchange) {
        symptoms.retain(|symptom| matches!(symptom.kind, FindingKind::Panic | FindingKind::FatalLog));
    }
    if exchange.request.malformed {
        symptoms.retain(|symptom| symptom.kind == FindingKind::Panic || is_server_error(symptom.status));
    }
    symptoms
}

/// The gRPC client marks an answer to a message that cannot be parsed, or to a call that it cut short itself.
/// Libraries count those as internal errors.
fn was_provoked(exchange: &Exchange) -> bool {
    exchange.answer.as_ref().is_ok_and(|response| response.header("spanfuzz-provoked").is_some())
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
        let excused = abandoned || span.calls.iter().any(|call| self.went_wrong(call));
        let symptom = |kind: FindingKind, severity, site, message: String| Symptom {
            service: Some(span.service),
            status: span.status,
            ..Symptom::at(site, kind, severity, self.exchange, message)
        };

        // To throw is a way to pass a failure on, but to trip over it is a fault of its own.
        let own = |panic: &&Panic| !excused || is_runtime_error(&panic.message);
        let panic = span.panics.iter().find(own);
        if let Some(panic) = panic {
            let severity = match (is_rejection(span.status), is_runtime_error(&panic.message)) {
                (false, _) => Severity::High,
                (true, true) => Severity::Low,
                (true, false) => Severity::Note,
            };
            symptoms.push(symptom(
                FindingKind::Panic,
                severity,
                Site::of_panic(panic, &path),
                panic.to_string(),
            ));
        }
        if !abandoned {
            let unexplained = span.calls.iter().filter(|call| has_failed(call) && !self.has_culprit(call));
            symptoms.extend(unexplained.map(|call| self.failed_call(span, call)));
        }
        if excused || panic.is_some() {
            return;
        }

        let log_site = |log: &Log| {
            Site::of_log(log, &path)
                .unwrap_or_else(|| Site::of_wording(self.exchange, 0, log.message.as_bytes()))
        };
        if let Some(log) = span.logs.iter().find(|log| log.level == Level::Fatal) {
            symptoms.push(symptom(FindingKind::FatalLog, Severity::High, log_site(log), log.to_string()));
        } else if is_server_error(span.status) {
            let (site, message) = self.server_error(span, &path);
            symptoms.push(symptom(FindingKind::ServerError, Severity::Medium, site, message));
        } else if let Some(code) = self.codes.iter().find(|code| code.call == span.call) {
            let mut coded = code.symptom.clone();
            if let Some(log) = stories(span).last() {
                coded.site = Site { family: coded.site.family, in_service: false, ..log_site(log) };
                coded.message += &format!("\n{log}");
            }
            symptoms.push(coded);
        } else if is_rejection(span.status) {
            // This may come with every refusal, so the edges are not searched.
            let note = |log: &Log| {
                symptom(FindingKind::ErrorLog, Severity::Note, Site::of_statement(log), log.to_string())
            };
            symptoms.extend(error_logs(span).next().map(note));
        } else {
            let finding =
                |log: &Log| symptom(FindingKind::ErrorLog, Severity::Low, log_site(log), log.to_string());
            symptoms.extend(stories(span).map(finding));
        }
    }

    fn server_error(&self, span: &Span, path: &SpanPath) -> (Site, String) {
        let exchange = self.exchange;
        let log = stories(span).last();
        let answer = exchange.answer.as_ref().ok().filter(|answer| is_server_error(answer.status));
        let body = answer.map_or(&[][..], |answer| &answer.body);
        // Only the front's own answer is its wording: behind it, the body depends on the route.
        let own_body = if span.call == ROOT_CALL { body } else { &[] };
        let site = Site::of_failure(exchange, path, log, own_body).unwrap_or_else(|| {
            Site::of_wording(exchange, span.status, log.map_or(body, |log| log.message.as_bytes()))
        });
        let mut lines: Vec<String> = span.logs.iter().map(Log::to_string).collect();
        if exchange.status() == span.status {
            lines.insert(0, response_evidence(exchange));
        } else {
            lines.push(format!(
                "{} behind the front, which answered: {}",
                span.status,
                exchange.outcome_text(200)
            ));
        }
        (site, lines.join("\n"))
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

    /// Whether the caller has reason to complain. A publisher does not hear how its subscribers fare.
    fn went_wrong(&self, call: &Call) -> bool {
        has_failed(call) || (call.protocol != "mqtt" && self.codes.iter().any(|code| code.call == call.id))
    }

    /// Whether a span behind a failed call takes the blame, or will once its report comes.
    fn has_culprit(&self, call: &Call) -> bool {
        let mut callees = self.exchange.trace.callees(call.id).peekable();
        let is_guilty = |span: &Span| {
            let gave_up_first = span.calls.iter().any(has_failed);
            let crashed = !span.panics.is_empty() || span.logs.iter().any(|log| log.level == Level::Fatal);
            if self.is_abandoned(span) {
                span.panics.iter().any(|panic| is_runtime_error(&panic.message))
            } else {
                is_server_error(span.status) || crashed || gave_up_first
            }
        };
        (call.ack != 0 && callees.peek().is_none()) || callees.any(is_guilty)
    }

    /// Whether its caller stopped waiting for it.
    fn is_abandoned(&self, span: &Span) -> bool {
        if span.call == ROOT_CALL {
            return self.exchange.timed_out() || self.exchange.was_hung_up_on;
        }
        let mut calls = self.exchange.trace.spans.iter().flat_map(|span| &span.calls);
        calls.any(|call| call.id == span.call && (has_timed_out(call) || is_cancelled(call)))
    }
}

fn has_failed(call: &Call) -> bool {
    is_server_error(call.status) || (call.status == 0 && !call.error.is_empty() && !is_cancelled(call))
}

fn has_timed_out(call: &Call) -> bool {
    // gRPC's client makes up the status of a deadline that has passed.
    (call.status == 504 && call.protocol == "grpc" && call.ack == 0)
        || (call.status == 0 && mentions(call.error.as_bytes(), &["timeout", "timed out", "deadline"]))
}

fn is_cancelled(call: &Call) -> bool {
    call.status == 499
        || (call.status == 0 && mentions(call.error.as_bytes(), &["cancel"]) && !has_timed_out(call))
}

/// With a logger that has no levels, a program writes the level itself.
pub(super) fn error_logs(span: &Span) -> impl Iterator<Item = &Log> {
    const LABELS: [&str; 6] = ["ERROR", "[ERROR]", "[ERR]", "level=error", "FATAL", "[FATAL]"];
    span.logs
        .iter()
        .filter(|log| log.level >= Level::Error || LABELS.iter().any(|it| log.message.starts_with(it)))
}

/// The first log of each error.
fn stories(span: &Span) -> impl Iterator<Item = &Log> {
    let repeats = |log: &Log, earlier: &Log| {
        let ends = log.message.bytes().rev().zip(earlier.message.bytes().rev());
        ends.take_while(|(one, other)| one == other).count() >= SAME_ERROR
    };
    let logs = error_logs(span).enumerate();
    logs.filter(move |(at, log)| !error_logs(span).take(*at).any(|earlier| repeats(log, earlier)))
        .map(|(_, log)| log)
}

/// The answer, with its start on one line. Findings of a family whose first lines agree are taken for one, and
/// the first line of a body may be no more than `{`.
pub(super) fn response_evidence(exchange: &Exchange) -> String {
    let text = exchange.outcome_text(EVIDENCE);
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
