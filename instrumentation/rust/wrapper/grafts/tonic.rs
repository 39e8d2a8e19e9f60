//! Grafted into tonic: a channel passes the tag on, and reports each call when its trailers come. The agent
//! also sees where a status that is a server error is made.

use std::error::Error;
use std::pin::Pin;
use std::ptr::null_mut;
use std::task::{Context, Poll, ready};

use http::{HeaderMap, Request, Response, request, response};
use http_body::{Body, Frame, SizeHint};

/// The agent's record of the call, or null outside a span.
type Handle = *mut ();

/// `None` keeps the outcome that the agent already has.
type Outcome<'a> = Option<Result<&'a mut response::Parts, &'a (dyn Error + 'static)>>;

unsafe extern "Rust" {
    fn spanfuzz_call_start(request: &mut request::Parts, handle: &mut Handle);
    fn spanfuzz_call_head(handle: Handle, response: &mut response::Parts);
    fn spanfuzz_call_trailers(handle: Handle, trailers: &HeaderMap);
    fn spanfuzz_call_end(handle: Handle, outcome: Outcome<'_>);
    fn spanfuzz_error_status(status: u16);
}

pub(crate) fn see(code: crate::Code) {
    let status = match code {
        crate::Code::Unknown | crate::Code::Internal | crate::Code::DataLoss => 500,
        crate::Code::Unavailable => 503,
        crate::Code::DeadlineExceeded => 504,
        _ => return,
    };
    // SAFETY: the agent declares its entry point as above.
    unsafe { spanfuzz_error_status(status) };
}

pub(crate) struct Call(Handle);

// SAFETY: the agent's record is `Send`, and only its owner uses it.
unsafe impl Send for Call {}

impl Call {
    pub(crate) fn start<B>(request: Request<B>) -> (Request<B>, Self) {
        let (mut head, body) = request.into_parts();
        let mut call = Self(null_mut());
        // SAFETY: the agent declares its entry points as above, and a program has one `http` 1.x.
        unsafe { spanfuzz_call_start(&mut head, &mut call.0) };
        (Request::from_parts(head, body), call)
    }

    /// Moves the call into the response's body. `erase` converts the wrapped body back to the original type.
    pub(crate) fn answer<B, E: Error + 'static>(
        &mut self,
        outcome: Result<Response<B>, E>,
        erase: impl FnOnce(Watched<B>) -> B,
    ) -> Result<Response<B>, E> {
        if self.0.is_null() {
            return outcome;
        }
        let (mut head, body) = outcome.inspect_err(|error| self.end(Some(Err(error))))?.into_parts();
        // SAFETY: the handle is live until the end.
        unsafe { spanfuzz_call_head(self.0, &mut head) };
        let call = std::mem::replace(self, Self(null_mut()));
        Ok(Response::from_parts(head, erase(Watched { body, call })))
    }

    fn end(&mut self, outcome: Outcome<'_>) {
        // SAFETY: the handle is given back once, and null is ignored.
        unsafe { spanfuzz_call_end(std::mem::replace(&mut self.0, null_mut()), outcome) }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.end(None);
    }
}

pub(crate) struct Watched<B> {
    body: B,
    call: Call,
}

impl<B: Body<Error = crate::Status> + Unpin> Body for Watched<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        match frame.as_ref().map(|frame| frame.as_ref().map(Frame::trailers_ref)) {
            Some(Ok(None)) => {}
            Some(Ok(Some(trailers))) => {
                // SAFETY: the handle is live or null.
                unsafe { spanfuzz_call_trailers(self.call.0, trailers) };
                self.call.end(None);
            }
            Some(Err(status)) => self.call.end(Some(Err(status))),
            None => self.call.end(None),
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
