//! A server's handle on the agent's record of one request.

use std::ptr::null_mut;

use super::headers::Headers;

/// This is null if the agent is off, and once the request has ended.
type Handle = *mut ();

unsafe extern "Rust" {
    fn spanfuzz_serve_start(
        handle: &mut Handle,
        keeps_bodies: &mut bool,
        method: &str,
        target: &str,
        headers: &dyn Headers,
    );
    fn spanfuzz_serve_run(handle: &mut Handle, work: &mut dyn FnMut());
    fn spanfuzz_serve_respond(handle: Handle, status: u16, headers: &mut dyn Headers);
    fn spanfuzz_serve_data(handle: Handle, piece: &[u8]);
    fn spanfuzz_serve_trailers(handle: Handle, trailers: &dyn Headers);
    fn spanfuzz_serve_wait(handle: Handle);
    fn spanfuzz_serve_end(handle: Handle);
}

/// The request ends when this is dropped.
pub struct Served {
    handle: Handle,
    keeps_bodies: bool,
}

// SAFETY: the agent's record is `Send`, and is only used through `&mut self`.
unsafe impl Send for Served {}
// SAFETY: as above.
unsafe impl Sync for Served {}

impl Default for Served {
    fn default() -> Self {
        Self { handle: null_mut(), keeps_bodies: false }
    }
}

impl Served {
    /// `target` is the path with its query.
    pub fn start(method: &str, target: &str, headers: &dyn Headers) -> Self {
        let mut served = Self::default();
        // SAFETY: the agent declares its entry points as above.
        unsafe {
            spanfuzz_serve_start(&mut served.handle, &mut served.keeps_bodies, method, target, headers)
        };
        served
    }

    /// Returns whether the fuzzer asked for this request's payloads.
    pub fn keeps_bodies(&self) -> bool {
        self.keeps_bodies
    }

    /// Runs `work` as part of the request.
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> T {
        if self.handle.is_null() {
            return work();
        }
        let mut work = Some(work);
        let mut outcome = None;
        let mut call = || outcome = work.take().map(|work| work());
        // SAFETY: the handle is live. The agent sets it to null if it ends the request.
        unsafe { spanfuzz_serve_run(&mut self.handle, &mut call) };
        outcome.expect("the agent runs the work once")
    }

    pub fn respond(&mut self, status: u16, headers: &mut dyn Headers) {
        // SAFETY: the handle is live or null.
        unsafe { spanfuzz_serve_respond(self.handle, status, headers) }
    }

    /// Passes on a piece of the response's body.
    pub fn data(&mut self, piece: &[u8]) {
        // SAFETY: the handle is live or null.
        unsafe { spanfuzz_serve_data(self.handle, piece) }
    }

    pub fn trailers(&mut self, trailers: &dyn Headers) {
        // SAFETY: the handle is live or null.
        unsafe { spanfuzz_serve_trailers(self.handle, trailers) }
    }

    /// Tells the agent that the response's body has to wait for its next piece.
    pub fn wait(&mut self) {
        // SAFETY: the handle is live or null.
        unsafe { spanfuzz_serve_wait(self.handle) }
    }

    pub fn end(&mut self) {
        *self = Self::default();
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle is not used again.
            unsafe { spanfuzz_serve_end(self.handle) }
        }
    }
}
