//! Opens a span for a tagged request, and runs its handler and its response body in that span.

use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::{HeaderMap, Request, Response};
use http_body::{Body, Frame, SizeHint};

use crate::hooks::panics;
use crate::link::Links;
use crate::span::{self, Hold, Span};
use crate::tag::{self, Tag};
use crate::total;

/// What [`layer`](crate::layer) returns.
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

    fn open(self, headers: &HeaderMap) -> Option<Handler> {
        let links = self.0?;
        let tag = Tag::read(headers);
        if tag.is_none() && !total::is_counted() {
            return None;
        }
        // An outer copy of this layer has opened the span already.
        if span::current().is_some_and(|span| span.tag == tag) {
            return None;
        }
        let subscriber = tag.and_then(|tag| links.subscriber(tag.prefix));
        Some(Handler { span: Span::open(tag, subscriber), status: 0, streaming: None })
    }
}

impl<S> tower_layer::Layer<S> for ServerLayer {
    type Service = Server<S>;

    fn layer(&self, inner: S) -> Server<S> {
        self.wrap(inner)
    }
}

/// The handling of a tagged request. However that ends, the span reports.
struct Handler {
    span: Arc<Span>,
    status: u16,
    /// Set once the first report has gone ahead of the body.
    streaming: Option<Hold>,
}

impl Handler {
    /// A body that waits may wait for ever, so the rest of it is late work.
    fn stream(&mut self) {
        if self.streaming.is_none() {
            self.streaming = Some(Hold::new(self.span.clone()));
            self.span.end_handler(self.status);
        }
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        if self.streaming.is_none() {
            self.span.end_handler(self.status);
        }
    }
}

/// Runs `work` in the handler's span. A panic is reported before it can close the connection.
fn run<T>(handler: &mut Option<Handler>, work: impl FnOnce() -> T) -> T {
    let Some(Handler { span, .. }) = handler else { return work() };
    match span::within(Some(span), || panic::catch_unwind(AssertUnwindSafe(work))) {
        Ok(result) => result,
        Err(payload) => {
            // The service may have replaced the agent's panic hook.
            if span.panic_count() == 0 {
                span.add_panic(|| panics::describe(&*payload, String::new()));
            }
            *handler = None;
            panic::resume_unwind(payload)
        }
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
        let mut handler = self.layer.open(request.headers());
        ServerFuture { inner: run(&mut handler, || self.inner.call(request)), handler }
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
        let mut handler = self.layer.open(request.headers());
        ServerFuture { inner: run(&mut handler, || self.inner.call(request)), handler }
    }
}

pin_project_lite::pin_project! {
    /// The response of a [`Server`].
    pub struct ServerFuture<F> {
        #[pin]
        inner: F,
        handler: Option<Handler>,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ServerFuture<F> {
    type Output = Result<Response<ServerBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let outcome = ready!(run(this.handler, || this.inner.poll(context)));
        let mut handler = this.handler.take();
        let mut response = outcome?;
        if let Some(handler) = handler.as_mut().filter(|handler| handler.span.has_subscriber()) {
            handler.status = response.status().as_u16();
            tag::write_ack(response.headers_mut(), handler.span.id);
        }
        Poll::Ready(Ok(response.map(|inner| ServerBody { inner, handler })))
    }
}

pin_project_lite::pin_project! {
    /// The body of a [`Server`]'s response.
    pub struct ServerBody<B> {
        #[pin]
        inner: B,
        handler: Option<Handler>,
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
        match (&frame, &mut *this.handler) {
            (_, None) => {}
            (Poll::Pending, Some(handler)) => handler.stream(),
            (Poll::Ready(Some(Ok(_))), _) if !this.inner.is_end_stream() => {}
            (Poll::Ready(_), handler) => *handler = None,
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
