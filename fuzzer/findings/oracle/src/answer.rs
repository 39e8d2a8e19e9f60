//! Faults that only the fuzzer's own request shows: a 5xx, a dropped connection, a hang, a slow answer.

use std::time::Duration;

use spanfuzz_ir::http::Request;
use spanfuzz_observation::{Exchange, Failure, ROOT_CALL, Severity, Span};

use crate::blame::{error_logs, evidence, is_refusal, is_server_error, log_line};
use crate::fault::{Symptom, kind};
use crate::site::Site;

/// Past these sizes a server may refuse a request unread. Its answer is then lost when the connection is reset.
/// An answer that echoes such a request may also be more than the fuzzer reads.
const LONGEST_HEAD: usize = 8000;
const LONGEST_BODY: usize = 256 << 10;

const TOOK: &str = "the answer took over ";
const WAITED: &str = "no answer came in ";

/// What is wrong with the answer, unless one of the `causes` behind it accounts for that.
pub(crate) fn unexplained(
    exchange: &Exchange,
    causes: &[Symptom],
    limit: Option<Duration>,
) -> Option<Symptom> {
    let Exchange { answer, request, trace, .. } = exchange;
    let mut causes = causes.iter().filter(|cause| cause.severity > Severity::Note);
    // A span that logs an error or recovers from a panic, and then answers well, fails nobody.
    let is_explained = causes
        .clone()
        .any(|cause| cause.kind == kind::ERROR_CODE || cause.status == 0 || is_server_error(cause.status));
    let front = trace.callees(ROOT_CALL).next();
    let symptom = |kind, severity, span: Option<&Span>, site, message| {
        let service = span.map(|span| span.service);
        Some(Symptom { kind, severity, service, status: exchange.status(), site, message })
    };
    let by_operation = || Site::of_operation(exchange).in_any_service();
    match answer {
        _ if is_explained => None,
        // The report that is missing would name the cause, and the next run will bring it.
        Ok(response) if is_server_error(response.status) && !trace.is_complete() => None,
        Ok(response) if is_server_error(response.status) => {
            let site = Site::of_wording(exchange, response.status, &response.body);
            symptom(kind::SERVER_ERROR, Severity::Medium, None, site, evidence(exchange))
        }
        _ if request.malformed => None,
        Ok(_) => {
            let limit = limit.filter(|&limit| exchange.took > limit && causes.next().is_none())?;
            let message = format!("{TOOK}{} ms: {} ms", limit.as_millis(), exchange.took.as_millis());
            symptom(kind::SLOW, Severity::Low, front, by_operation(), message)
        }
        Err(_) if opens_a_tunnel(request) => None,
        // Which spans report before they are given up is a race, so they cannot be part of the ID.
        Err(Failure::TimedOut) => {
            let mut message = format!("{WAITED}{} ms", exchange.took.as_millis() / 10 * 10);
            message.extend(trace.spans.iter().flat_map(error_logs).map(|log| format!("\n{}", log_line(log))));
            symptom(kind::HANG, Severity::High, front, by_operation(), message)
        }
        Err(Failure::Unreachable(_)) => None,
        Err(_) if is_oversized(request) || front.is_some_and(|span| is_refusal(span.status)) => None,
        Err(failure) => symptom(kind::DROPPED, Severity::High, front, by_operation(), failure.to_string()),
    }
}

/// The time that a hang or a slow answer went past, from its message. A replay holds the answer to it again.
pub fn time_limit_in(message: &str) -> Option<Duration> {
    let rest = message.strip_prefix(TOOK).or(message.strip_prefix(WAITED))?;
    rest.split_once(" ms")?.0.parse().ok().map(Duration::from_millis)
}

fn opens_a_tunnel(request: &Request) -> bool {
    request.method == *"CONNECT" || request.method == *"PRI"
}

fn is_oversized(request: &Request) -> bool {
    let headers: usize = request.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
    request.method.len() + request.target.len() + headers > LONGEST_HEAD
        || request.body.as_ref().is_some_and(|body| body.len() > LONGEST_BODY)
}
