//! Recognises a 5xx that a framework sends by itself, with no failure behind it.

use spanfuzz_api::UNLISTED;
use spanfuzz_ir::name::{mentions, squashed};
use spanfuzz_observation::{Exchange, Span};

use super::{excuse_response, excuse_status};
use crate::builtin::failure::blame::{error_logs, is_server_error};

/// An error page that is requested directly has no error to describe. Spring Boot's then gives a status that HTTP
/// does not have. These are its JSON, XML and HTML forms, without punctuation.
const NO_ERROR: [&str; 3] = ["status999errornone", "status999statuserrornone", "typenonestatus999"];
const MAX_PAGE_BYTES: usize = 1024;

pub(super) fn excuse(exchange: &Exchange) -> Option<Exchange> {
    let response = exchange.response.as_ref().ok().filter(|response| is_server_error(response.status))?;
    let trace = &exchange.trace;
    if !trace.is_complete() || trace.spans.iter().any(has_failure) {
        return None;
    }
    let describes_no_error =
        response.body.len() <= MAX_PAGE_BYTES && mentions(squashed(&response.body).as_bytes(), &NO_ERROR);
    // A proper request for an operation must not fail, even if it fails before the service's own code is reached.
    let is_frameworks_own = !trace.spans.is_empty()
        && trace.spans.iter().all(|span| span.edges.is_empty())
        && (exchange.request.malformed || is_for_no_operation(exchange));
    if !describes_no_error && !is_frameworks_own {
        return None;
    }
    let mut excused = exchange.clone();
    for span in &mut excused.trace.spans {
        excuse_status(span);
        span.calls.clear();
    }
    excuse_response(&mut excused);
    Some(excused)
}

/// A gateway may have passed the page on, so a call counts only if no span has reported on it.
fn has_failure(span: &Span) -> bool {
    !span.panics.is_empty()
        || !span.handled.is_empty()
        || error_logs(span).next().is_some()
        || span.calls.iter().any(|call| call.ack == 0)
}

/// Whether the path was guessed, or a mutation has taken a fixed segment out of it.
fn is_for_no_operation(Exchange { step, request, .. }: &Exchange) -> bool {
    let mut fixed = step.operation.path().split('/').filter(|it| !it.is_empty() && !it.contains('{'));
    step.operation.name() == UNLISTED || fixed.any(|segment| !mentions(request.path(), &[segment]))
}
