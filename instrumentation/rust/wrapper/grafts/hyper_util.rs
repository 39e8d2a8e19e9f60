//! Grafted into hyper-util: its client, which reqwest also uses, passes the tag on and reports its calls.

mod call;
mod headers;
mod http_headers;

use std::error::Error;
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::{Request, Response};

use self::call::Call;

pub(crate) fn call<A, B, E, F>(request: Request<A>, send: impl FnOnce(Request<A>) -> F) -> Sending<F>
where
    E: Error + 'static,
    F: Future<Output = Result<Response<B>, E>>,
{
    let (request, call) = Call::start(request);
    Sending { future: send(request), call }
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
            let mut response = outcome.inspect_err(|error| call.end(Some(error)))?;
            call.head(&mut response, false);
            call.end(None);
            Ok(response)
        })
    }
}
