//! Runs a handler and its response body as part of their request, for any server of `http` 1 and `http-body` 1.

use std::future::Future;
use std::io::IoSlice;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};

use super::Buf;
use super::served::Served;

pub fn serve<A, F>(request: Request<A>, call: impl FnOnce(Request<A>) -> F) -> ServerFuture<F> {
    let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
    let mut served = Served::start(request.method().as_str(), target, request.headers());
    ServerFuture { inner: served.run(|| call(request)), served }
}

/// The response to a request that the agent follows.
pub struct ServerFuture<F> {
    inner: F,
    served: Served,
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ServerFuture<F> {
    type Output = Result<Response<ServerBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        // SAFETY: the future is never moved out.
        let Self { inner, served } = unsafe { self.get_unchecked_mut() };
        // SAFETY: as above.
        let outcome = ready!(served.run(|| unsafe { Pin::new_unchecked(inner) }.poll(context)));
        let mut served = std::mem::take(served);
        let mut response = outcome?;
        served.respond(response.status().as_u16(), response.headers_mut());
        Poll::Ready(Ok(response.map(|inner| ServerBody { inner, served })))
    }
}

/// The body of that response.
pub struct ServerBody<B> {
    inner: B,
    served: Served,
}

impl<B: Body> Body for ServerBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        // SAFETY: the body is never moved out.
        let Self { inner, served } = unsafe { self.get_unchecked_mut() };
        // SAFETY: as above.
        let polled = served.run(|| unsafe { Pin::new_unchecked(&mut *inner) }.poll_frame(context));
        match &polled {
            Poll::Pending => served.wait(),
            Poll::Ready(Some(Ok(frame))) => {
                if let (Some(data), true) = (frame.data_ref(), served.keeps_bodies()) {
                    let mut pieces = [IoSlice::new(&[]); 16];
                    let count = data.chunks_vectored(&mut pieces);
                    for piece in &pieces[..count] {
                        served.data(piece);
                    }
                }
                if let Some(trailers) = frame.trailers_ref() {
                    served.trailers(trailers);
                }
                if frame.is_trailers() || inner.is_end_stream() {
                    served.end();
                }
            }
            Poll::Ready(_) => served.end(),
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
