//! Grafted into hyper-util: its client, which reqwest also uses, passes the tag on and reports its calls.

use std::error::Error;
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::{Request, Response, request, response};

/// The agent's record of the call, or null outside a span.
type Handle = *mut ();

/// `None` means that the call was cancelled.
type Outcome<'a> = Option<Result<&'a mut response::Parts, &'a (dyn Error + 'static)>>;

unsafe extern "Rust" {
    fn spanfuzz_call_start(request: &mut request::Parts, handle: &mut Handle);
    fn spanfuzz_call_end(handle: Handle, outcome: Outcome<'_>);
}

struct Call(Handle);

// SAFETY: the agent's record is `Send`, and only its owner uses it.
unsafe impl Send for Call {}

impl Call {
    fn end(&mut self, outcome: Outcome<'_>) {
        // SAFETY: the handle is given back once, and null is ignored.
        unsafe { spanfuzz_call_end(std::mem::replace(&mut self.0, std::ptr::null_mut()), outcome) }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.end(None);
    }
}

pub(crate) fn call<A, B, E, F>(request: Request<A>, send: impl FnOnce(Request<A>) -> F) -> Sending<F>
where
    E: Error + 'static,
    F: Future<Output = Result<Response<B>, E>>,
{
    let (mut head, body) = request.into_parts();
    let mut call = Call(std::ptr::null_mut());
    // SAFETY: the agent declares its entry points as above, and a program has one `http` 1.x.
    unsafe { spanfuzz_call_start(&mut head, &mut call.0) };
    Sending { future: send(Request::from_parts(head, body)), call }
}

pub(crate) struct Sending<F> {
    future: F,
    call: Call,
}

impl<B, E: Error + 'static, F: Future<Output = Result<Response<B>, E>>> Future for Sending<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: the future is never moved out.
        let Self { future, call } = unsafe { self.get_unchecked_mut() };
        // SAFETY: as above.
        unsafe { Pin::new_unchecked(future) }.poll(context).map(|outcome| {
            let (mut head, body) = outcome.inspect_err(|error| call.end(Some(Err(error))))?.into_parts();
            call.end(Some(Ok(&mut head)));
            Ok(Response::from_parts(head, body))
        })
    }
}
