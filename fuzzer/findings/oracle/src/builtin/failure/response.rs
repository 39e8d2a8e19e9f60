//! Faults that only the fuzzer's own request shows: a 5xx, a dropped connection, a hang or a slow response.

use std::time::Duration;

use spanfuzz_ir::http::Request;
use spanfuzz_observation::{Exchange, Failure, FindingKind, ROOT_CALL, Severity};

use super::blame::{error_logs, is_rejection, is_server_error, response_evidence};
use crate::Symptom;
use crate::site::Site;

/// A server may reject a larger request without reading it, and its response is lost when the connection is reset.
/// A response that echoes such a request may also be longer than the fuzzer reads.
const MAX_HEAD_BYTES: usize = 8000;
const MAX_BODY_BYTES: usize = 256 << 10;

/// Returns what is wrong with the response, unless one of the `causes` in its trace explains it.
pub(super) fn unexplained(
    exchange: &Exchange,
    causes: &[Symptom],
    limit: Option<Duration>,
) -> Option<Symptom> {
    let mut causes = causes.iter().filter(|cause| cause.severity > Severity::Note);
    // A span that logs an error or recovers from a panic, and then responds normally, explains no failure.
    let explains = |cause: &Symptom| {
        cause.kind == FindingKind::ErrorCode || cause.status == 0 || is_server_error(cause.status)
    };
    // A handler that we gave up on failed after the timeout, so it also hung.
    let came_later = |cause: &Symptom| {
        exchange.timed_out()
            && exchange.trace.callees(ROOT_CALL).any(|span| Some(span.service) == cause.service)
    };
    if causes.clone().any(|cause| explains(cause) && !came_later(cause)) {
        return None;
    }
    let symptom = match &exchange.response {
        Ok(response) if is_server_error(response.status) => {
            // The missing report would name the cause, and the next run will deliver it.
            if !exchange.trace.is_complete() {
                return None;
            }
            let site = Site::of_wording(exchange, response.status, &response.body);
            let message = response_evidence(exchange);
            let symptom = Symptom::at(site, FindingKind::ServerError, Severity::Medium, exchange, message);
            return Some(Symptom { service: None, ..symptom });
        }
        _ if exchange.request.malformed => return None,
        // The time of a stream is how long the fuzzer chose to read it.
        Ok(_) if causes.next().is_some() || exchange.was_truncated => return None,
        Ok(_) => slow(exchange, limit?)?,
        Err(failure) => no_response(exchange, failure)?,
    };
    Some(Symptom { needs_isolation: true, ..symptom })
}

fn slow(exchange: &Exchange, limit: Duration) -> Option<Symptom> {
    if exchange.took <= limit {
        return None;
    }
    let message =
        format!("the response took over {} ms: {} ms", limit.as_millis(), exchange.took.as_millis());
    Some(Symptom {
        time_limit: Some(limit),
        ..Symptom::new(FindingKind::Slow, Severity::Low, exchange, message)
    })
}

fn no_response(exchange: &Exchange, failure: &Failure) -> Option<Symptom> {
    let Exchange { request, trace, .. } = exchange;
    if opens_a_tunnel(request) {
        return None;
    }
    match failure {
        // Which spans report before the timeout is a race, so their logs are evidence but not part of the ID.
        Failure::TimedOut => {
            let waited = exchange.took.as_millis() as u64 / 10 * 10;
            let mut message = format!("no response within {waited} ms");
            message.extend(trace.spans.iter().flat_map(error_logs).map(|log| format!("\n{log}")));
            let symptom = Symptom::new(FindingKind::Hang, Severity::High, exchange, message);
            Some(Symptom { time_limit: Some(Duration::from_millis(waited)), ..symptom })
        }
        Failure::Unreachable(_) => None,
        Failure::Dropped | Failure::Garbled(_) => {
            let was_rejected = trace.callees(ROOT_CALL).next().is_some_and(|span| is_rejection(span.status));
            if was_rejected || is_oversized(request) {
                return None;
            }
            Some(Symptom::new(FindingKind::Dropped, Severity::High, exchange, failure.to_string()))
        }
    }
}

fn opens_a_tunnel(request: &Request) -> bool {
    request.method == *"CONNECT" || request.method == *"PRI"
}

fn is_oversized(request: &Request) -> bool {
    let headers: usize = request.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
    request.method.len() + request.target.len() + headers > MAX_HEAD_BYTES
        || request.body.as_ref().is_some_and(|body| body.len() > MAX_BODY_BYTES)
}
