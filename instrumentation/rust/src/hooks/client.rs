//! Passes the tag on with each outgoing call, and reports how the call ended.

use std::error::Error;
use std::fmt::Display;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{HeaderMap, Request, Response, request, response};

use crate::frames::{self, MAX_MESSAGE, cut};
use crate::grpc;
use crate::span::{self, Hold};
use crate::tag::{self, Tag};

/// A call in flight. It is reported when it is dropped, and counts as cancelled unless it has an outcome by then.
struct Call {
    hold: Hold,
    id: u64,
    protocol: &'static str,
    operation: String,
    ack: u64,
    outcome: Result<u16, String>,
}

impl Call {
    fn start(request: &mut request::Parts) -> Option<Box<Self>> {
        let span = span::current()?;
        let tag = span.tag?;
        if !span.has_subscriber() {
            tag.write(&mut request.headers);
            return None;
        }
        let id = tag::new_id();
        Tag { call: id, ..tag }.write(&mut request.headers);
        let host = request.uri.authority().map(|authority| authority.as_str());
        let host = host.or_else(|| request.headers.get("host")?.to_str().ok()).unwrap_or_default();
        let host = host.rsplit('@').next().unwrap_or_default();
        let (protocol, operation) = if grpc::is_call(&request.headers) {
            ("grpc", request.uri.path().into())
        } else {
            ("http", format!("{} {host}{}", request.method, request.uri.path()))
        };
        let outcome = Err("given up before a response came".into());
        Some(Box::new(Self { hold: Hold::new(span), id, protocol, operation, ack: 0, outcome }))
    }

    fn on_response(&mut self, response: &mut response::Parts) {
        self.ack = tag::take_ack(&mut response.headers);
        let grpc_status = if self.protocol == "grpc" { grpc::status(&response.headers) } else { None };
        self.outcome = Ok(grpc_status.unwrap_or(response.status.as_u16()));
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.hold.span().add_call(frames::Call {
            id: self.id,
            ack: self.ack,
            protocol: self.protocol,
            operation: cut(std::mem::take(&mut self.operation), MAX_MESSAGE),
            status: self.outcome.clone().unwrap_or(0),
            error: cut(self.outcome.clone().err().unwrap_or_default(), MAX_MESSAGE),
        });
    }
}

#[unsafe(no_mangle)]
fn spanfuzz_call_start(request: &mut request::Parts, call: &mut Option<Box<Call>>) {
    *call = Call::start(request);
}

/// This is called when the headers of a gRPC response arrive. Its trailers follow later.
#[unsafe(no_mangle)]
fn spanfuzz_call_head(call: Option<&mut Call>, response: &mut response::Parts) {
    if let Some(call) = call {
        call.ack = tag::take_ack(&mut response.headers);
        call.outcome = Ok(grpc::status_so_far(response.status.as_u16(), &response.headers));
    }
}

#[unsafe(no_mangle)]
fn spanfuzz_call_trailers(call: Option<&mut Call>, trailers: &HeaderMap) {
    if let Some((call, status)) = call.zip(grpc::status(trailers)) {
        call.outcome = Ok(status);
    }
}

#[unsafe(no_mangle)]
fn spanfuzz_call_end(
    call: Option<Box<Call>>,
    outcome: Option<Result<&mut response::Parts, &(dyn Error + 'static)>>,
) {
    match call.zip(outcome) {
        Some((mut call, Ok(response))) => call.on_response(response),
        Some((mut call, Err(error))) => {
            let causes = std::iter::successors(Some(error), |error| (*error).source());
            call.outcome = Err(causes.take(8).map(ToString::to_string).collect::<Vec<_>>().join(": "));
        }
        None => {}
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
        span::detached(|| self.0.poll_ready(context))
    }

    fn call(&mut self, request: Request<A>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        let call = Call::start(&mut head);
        ClientFuture { inner: span::detached(|| self.0.call(Request::from_parts(head, body))), call }
    }
}

pin_project_lite::pin_project! {
    /// The response to a [`Client`].
    pub struct ClientFuture<F> {
        #[pin]
        inner: F,
        call: Option<Box<Call>>,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E: Display> Future for ClientFuture<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let outcome = ready!(span::detached(|| this.inner.poll(context)));
        let Some(mut call) = this.call.take() else { return Poll::Ready(outcome) };
        let (mut head, body) =
            outcome.inspect_err(|error| call.outcome = Err(error.to_string()))?.into_parts();
        call.on_response(&mut head);
        Poll::Ready(Ok(Response::from_parts(head, body)))
    }
}
