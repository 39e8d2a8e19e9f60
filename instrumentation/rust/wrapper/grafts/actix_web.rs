//! Grafted into actix-web: `HttpServer` runs each request in the agent, outside all of the application's middleware.

mod headers;
mod served;

use std::future::{Future, poll_fn};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use actix_http::body::{BodySize, BoxBody, MessageBody};
use actix_http::header::{HeaderMap, HeaderName, HeaderValue};
use actix_http::{HttpMessage, Payload, Request, Response};
use actix_service::{Service, ServiceFactory, ServiceFactoryExt, apply_fn_factory};
use bytes::Bytes;
use futures_util::TryStreamExt;

use self::headers::Headers;
use self::served::Served;

unsafe extern "Rust" {
    fn spanfuzz_request_body(piece: &[u8]);
}

impl Headers for HeaderMap {
    fn value(&self, name: &'static str, skipped: usize) -> Option<&[u8]> {
        self.get_all(HeaderName::from_static(name)).nth(skipped).map(HeaderValue::as_bytes)
    }

    fn set(&mut self, name: &'static str, value: &[u8]) {
        if let Ok(value) = HeaderValue::from_bytes(value) {
            self.insert(HeaderName::from_static(name), value);
        }
    }

    fn delete(&mut self, name: &'static str) {
        self.remove(name);
    }
}

pub(crate) fn serve<F, B>(
    application: F,
) -> impl ServiceFactory<
    Request,
    Response = Response<ServedBody<B>>,
    Error = Response<BoxBody>,
    Config = F::Config,
    InitError = F::InitError,
>
where
    F: ServiceFactory<Request, Response: Into<Response<B>>, Error: Into<Response<BoxBody>>>,
{
    apply_fn_factory(application.map_err(Into::<Response<BoxBody>>::into), |mut request: Request, service| {
        let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
        let mut served = Served::start(request.method().as_str(), target, request.headers());
        if served.keeps_bodies() {
            // SAFETY: the agent declares its entry point as above.
            let body = request.take_payload().inspect_ok(|piece| unsafe { spanfuzz_request_body(piece) });
            *request.payload() = Payload::Stream { payload: Box::pin(body) };
        }
        let handling = served.run(|| service.call(request));
        respond(served, handling)
    })
}

async fn respond<B>(
    mut served: Served,
    handling: impl Future<Output = Result<impl Into<Response<B>>, Response<BoxBody>>>,
) -> Result<Response<ServedBody<B>>, Response<BoxBody>> {
    let mut handling = pin!(handling);
    let mut poll = |context: &mut Context<'_>| handling.as_mut().poll(context).map_ok(Into::into);
    match poll_fn(|context| served.run(|| poll(context))).await {
        Ok::<Response<B>, Response<BoxBody>>(mut response) => {
            served.respond(response.status().as_u16(), response.headers_mut());
            Ok(response.map_body(|_, inner| ServedBody { inner, served }))
        }
        Err(mut response) => {
            served.respond(response.status().as_u16(), response.headers_mut());
            Err(response)
        }
    }
}

pub(crate) struct ServedBody<B> {
    inner: B,
    served: Served,
}

impl<B: MessageBody> MessageBody for ServedBody<B> {
    type Error = B::Error;

    fn size(&self) -> BodySize {
        self.inner.size()
    }

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Bytes, B::Error>>> {
        // SAFETY: the body is never moved out.
        let Self { inner, served } = unsafe { self.get_unchecked_mut() };
        // SAFETY: as above.
        let polled = served.run(|| unsafe { Pin::new_unchecked(inner) }.poll_next(context));
        match &polled {
            Poll::Pending => served.wait(),
            Poll::Ready(Some(Ok(piece))) => served.data(piece),
            Poll::Ready(_) => served.end(),
        }
        polled
    }
}
