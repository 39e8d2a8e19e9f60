//! The hooks as tower layers, for a server or a client that `spanfuzz build` does not hook by itself.

#[path = "../wrapper/grafts/call.rs"]
#[allow(dead_code, reason = "only the hook in tonic reads trailers")]
mod call;
#[path = "../wrapper/grafts/http_headers.rs"]
mod http_headers;
#[path = "../wrapper/grafts/http_server.rs"]
mod http_server;
#[path = "../wrapper/grafts/served.rs"]
mod served;

use std::error::Error;
use std::fmt::Display;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use call::Call;
use http::{Request, Response};
use http_server::serve;
pub use http_server::{ServerBody, ServerFuture};
use hyper::body::Buf;

use crate::headers;
use crate::scope::detached;

/// Starts the agent if it has not started yet, and returns the tower layer that opens a span for each tagged request.
///
/// Add it last, so that it wraps the other layers.
pub fn layer() -> ServerLayer {
    crate::links();
    ServerLayer(())
}

/// The tower layer that [`layer`] returns.
#[derive(Clone, Copy)]
pub struct ServerLayer(());

impl ServerLayer {
    /// Wraps a hyper or tower service, with no need to import tower's trait.
    pub fn wrap<S>(self, inner: S) -> Server<S> {
        Server { inner }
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
        serve(request, |request| self.inner.call(request))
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
        serve(request, |request| self.inner.call(request))
    }
}

/// A tower layer for an HTTP client. reqwest and hyper-util's client do not need it.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClientLayer;

impl<S> tower_layer::Layer<S> for ClientLayer {
    type Service = Client<S>;

    fn layer(&self, inner: S) -> Client<S> {
        Client(inner)
    }
}

/// A client under [`ClientLayer`]. It runs outside any span, so that a hook inside it does not count the call again.
#[derive(Clone, Debug)]
pub struct Client<S>(S);

impl<S, A, B> tower_service::Service<Request<A>> for Client<S>
where
    S: tower_service::Service<Request<A>, Response = Response<B>, Error: Display>,
{
    type Response = Response<B>;
    type Error = S::Error;
    type Future = ClientFuture<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        detached(|| self.0.poll_ready(context))
    }

    fn call(&mut self, request: Request<A>) -> Self::Future {
        let (request, call) = Call::start(request);
        ClientFuture { inner: detached(|| self.0.call(request)), call }
    }
}

pin_project_lite::pin_project! {
    /// The response to a [`Client`].
    pub struct ClientFuture<F> {
        #[pin]
        inner: F,
        call: Call,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E: Display> Future for ClientFuture<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let outcome = ready!(detached(|| this.inner.poll(context)));
        let fail = |error: &E| this.call.end(Some(&*Box::<dyn Error>::from(error.to_string())));
        let mut response = outcome.inspect_err(fail)?;
        this.call.head(&mut response, false);
        this.call.end(None);
        Poll::Ready(Ok(response))
    }
}
