//! Grafted into tonic: a channel passes the tag on, and reports each call when its trailers come. The agent
//! also sees where a status that is a server error is made.

mod call;
mod headers;
mod http_headers;

use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::Response;
use http_body::{Body, Frame, SizeHint};

pub(crate) use self::call::Call;

unsafe extern "Rust" {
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

impl Call {
    /// Moves the call into the response's body. `erase` converts the wrapped body back to the original type.
    pub(crate) fn answer<B, E: Error + 'static>(
        &mut self,
        outcome: Result<Response<B>, E>,
        erase: impl FnOnce(Watched<B>) -> B,
    ) -> Result<Response<B>, E> {
        if !self.is_followed() {
            return outcome;
        }
        let mut response = outcome.inspect_err(|error| self.end(Some(error)))?;
        self.head(&mut response, true);
        Ok(response.map(|body| erase(Watched { body, call: std::mem::take(self) })))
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
                self.call.trailers(trailers);
                self.call.end(None);
            }
            Some(Err(status)) => self.call.end(Some(status)),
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
