//! Failures that the fuzzer brought about, and that show nothing wrong in the service.
//!
//! Such a failure is taken out of a copy of the exchange, which is then judged like any other. So whatever else went
//! wrong in the same request, such as a panic, is still found.

mod error_page;
mod supplied_host;

use spanfuzz_observation::{Exchange, Span};

/// The rejection that stands in for an excused server error.
const EXCUSED: u16 = 424;

/// Returns the last of a run's exchanges without its excused failures, or `None` if it has none.
pub(super) fn without_excused(exchanges: &[Exchange]) -> Option<Exchange> {
    supplied_host::excuse(exchanges).or_else(|| error_page::excuse(exchanges.last()?))
}

fn excuse_status(span: &mut Span) {
    span.status = EXCUSED;
    span.error_site = None;
}

fn excuse_response(exchange: &mut Exchange) {
    let response = exchange.response.clone().unwrap_or_default();
    exchange.response = Ok(spanfuzz_ir::http::Response { status: EXCUSED, ..response });
}
