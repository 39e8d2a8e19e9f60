//! Opens a span for a tagged request, and runs its handler and its response body in that span.

use std::io::IoSlice;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Buf;

use crate::frames::Payload;
use crate::grpc;
use crate::hooks::handler::{Handler, run};
use crate::link::Links;
use crate::tag::{self, Tag};

/// The tower layer that [`layer`](crate::layer) returns.
#[derive(Clone, Copy)]
pub struct ServerLayer(Option<&'static Links>);

impl ServerLayer {
    pub(crate) fn new(links: Option<&'static Links>) -> Self {
        Self(links)
    }

    /// Wraps a hyper or tower service, with no need to import tower's trait.
    pub fn wrap<S>(self, inner: S) -> Server<S> {
        Server { inner, layer: self }
    }

    fn serve<A, F>(self, request: Request<A>, call: impl FnOnce(Request<A>) -> F) -> ServerFuture<F> {
        let open =
            |links| Handler::open(links, Tag::read(request.headers()), || Payload::of_request(&request));
        let mut handler = self.0.and_then(open);
        let is_grpc = handler.is_some() && grpc::is_call(request.headers());
        ServerFuture { inner: run(&mut handler, || call(request)), handler, is_grpc }
    }
}

impl<S> tower_layer::Layer<S> for ServerLayer {
    type Service = Server<S>;

    fn layer(&self, inner: S) -> Server<S> {
        self.wrap(inner)
    }
}

/// A service under [`ServerLayer`].
#[derive(Clone)]
pub struct Server<S> {
    inner: S,
    layer: ServerLayer,
}

impl<S, A, B> tower_service::Service<Request<A>> for Server<S>
where
    S: tower_service::Service<Request<A>, Response = Response<B>>,
{
    type Response = Response<ServerBody<B>>;
    type Error = S::Error;
    type Future = ServerFuture<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<A>) -> Self::Future {
        self.layer.serve(request, |request| self.inner.call(request))
    }
}

impl<S, A, B> hyper::service::Service<Request<A>> for Server<S>
where
    S: hyper::service::Service<Request<A>, Response = Response<B>>,
{
    type Response = Response<ServerBody<B>>;
    type Error = S::Error;
    type Future = ServerFuture<S::Future>;

    fn call(&self, request: Request<A>) -> Self::Future {
        self.layer.serve(request, |request| self.inner.call(request))
    }
}

pin_project_lite::pin_project! {
    /// The response of a [`Server`].
    pub struct ServerFuture<F> {
        #[pin]
        inner: F,
        handler: Option<Handler>,
        is_grpc: bool,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ServerFuture<F> {
    type Output = Result<Response<ServerBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let outcome = ready!(run(this.handler, || this.inner.poll(context)));
        let mut handler = this.handler.take();
        let is_grpc = *this.is_grpc;
        let mut response = outcome?;
        if let Some(handler) = handler.as_mut().filter(|handler| handler.span.has_subscriber()) {
            let status = response.status().as_u16();
            handler.status = if is_grpc { grpc::status_so_far(status, response.headers()) } else { status };
            handler.span.edit_served(|payload| payload.response.set_type(response.headers()));
            tag::write_ack(response.headers_mut(), handler.span.id);
        }
        Poll::Ready(Ok(response.map(|inner| ServerBody { inner, handler, is_grpc })))
    }
}

pin_project_lite::pin_project! {
    /// The body of a [`Server`]'s response.
    pub struct ServerBody<B> {
        #[pin]
        inner: B,
        handler: Option<Handler>,
        is_grpc: bool,
    }
}

impl<B: Body> Body for ServerBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let mut this = self.project();
        let frame = run(this.handler, || this.inner.as_mut().poll_frame(context));
        let Some(handler) = this.handler else { return frame };
        match &frame {
            // The status of a gRPC call comes last, so its span cannot report early.
            Poll::Pending if *this.is_grpc => {}
            Poll::Pending => handler.stream(),
            Poll::Ready(Some(Ok(frame))) => {
                if let Some(data) = frame.data_ref() {
                    handler.span.edit_served(|payload| keep(data, payload));
                }
                if *this.is_grpc
                    && let Some(status) = frame.trailers_ref().and_then(grpc::status)
                {
                    handler.status = status;
                }
                if frame.is_trailers() || this.inner.is_end_stream() {
                    *this.handler = None;
                }
            }
            Poll::Ready(_) => *this.handler = None,
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

fn keep(data: &impl Buf, payload: &mut Payload) {
    let mut pieces = [IoSlice::new(&[]); 16];
    let count = data.chunks_vectored(&mut pieces);
    for piece in &pieces[..count] {
        payload.response.extend(piece);
    }
}
