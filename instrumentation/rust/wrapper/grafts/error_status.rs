//! Grafted into http, axum-core and actix-http: the agent sees where a response gets a 5xx status.

unsafe extern "Rust" {
    fn spanfuzz_error_status(status: u16);
}

#[inline]
pub(crate) fn see(status: u16) {
    if status >= 500 {
        // SAFETY: the agent declares its entry point as above.
        unsafe { spanfuzz_error_status(status) };
    }
}
