//! Notes where a library builds a response, or a gRPC status, that is a server error.

use std::backtrace::Backtrace;

use crate::scope;

#[unsafe(no_mangle)]
fn spanfuzz_error_status(status: u16) {
    if let Some(span) = scope::current_span() {
        span.note_error_status(status, Backtrace::force_capture);
    }
}
