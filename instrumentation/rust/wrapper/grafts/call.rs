//! A client's handle on the agent's record of one outgoing call.

use std::error::Error;
use std::ptr::null_mut;

use http::{HeaderMap, Request, Response};

use super::headers::Headers;

/// This is null outside a span, and once the call has ended.
type Handle = *mut ();

unsafe extern "Rust" {
    fn spanfuzz_call_start(
        handle: &mut Handle,
        method: &str,
        host: &str,
        path: &str,
        headers: &mut dyn Headers,
    );
    fn spanfuzz_call_head(handle: Handle, status: u16, headers: &mut dyn Headers, awaits_trailers: bool);
    fn spanfuzz_call_trailers(handle: Handle, trailers: &dyn Headers);
    fn spanfuzz_call_end(handle: Handle, error: Option<&(dyn Error + 'static)>);
}

/// The call is reported when this is dropped. It counts as cancelled unless it has had a response by then.
pub struct Call(Handle);

// SAFETY: the agent's record is `Send`, and is only used through `&mut self`.
unsafe impl Send for Call {}
// SAFETY: as above.
unsafe impl Sync for Call {}

impl Default for Call {
    fn default() -> Self {
        Self(null_mut())
    }
}

impl Call {
    /// Adds the tag to the request.
    pub fn start<B>(request: Request<B>) -> (Request<B>, Self) {
        let (mut head, body) = request.into_parts();
        let host = head.uri.authority().map_or("", |authority| authority.as_str());
        let mut call = Self::default();
        // SAFETY: the agent declares its entry points as above.
        unsafe {
            spanfuzz_call_start(&mut call.0, head.method.as_str(), host, head.uri.path(), &mut head.headers)
        };
        (Request::from_parts(head, body), call)
    }

    pub fn is_followed(&self) -> bool {
        !self.0.is_null()
    }

    /// Passes on the response's head. If the caller `awaits_trailers`, they give a gRPC call its status.
    pub fn head<B>(&mut self, response: &mut Response<B>, awaits_trailers: bool) {
        // SAFETY: the handle is live or null.
        unsafe {
            spanfuzz_call_head(self.0, response.status().as_u16(), response.headers_mut(), awaits_trailers)
        }
    }

    pub fn trailers(&mut self, trailers: &HeaderMap) {
        // SAFETY: the handle is live or null.
        unsafe { spanfuzz_call_trailers(self.0, trailers) }
    }

    pub fn end(&mut self, error: Option<&(dyn Error + 'static)>) {
        // SAFETY: the handle is given back once, and null is ignored.
        unsafe { spanfuzz_call_end(std::mem::replace(&mut self.0, null_mut()), error) }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.end(None);
    }
}
