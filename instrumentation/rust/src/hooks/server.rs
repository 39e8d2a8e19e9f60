//! Opens a span for a tagged request, and runs its handler and its response body in that span.

use crate::frames::Payload;
use crate::grpc;
use crate::headers::Headers;
use crate::hooks::handler::{self, Handler};
use crate::tag::{self, Tag};

struct Request {
    handler: Handler,
    is_grpc: bool,
}

impl AsRef<Handler> for Box<Request> {
    fn as_ref(&self) -> &Handler {
        &self.handler
    }
}

#[unsafe(no_mangle)]
fn spanfuzz_serve_start(
    request: &mut Option<Box<Request>>,
    keeps_bodies: &mut bool,
    method: &str,
    target: &str,
    headers: &dyn Headers,
) {
    let Some(links) = crate::links() else { return };
    if let Some(handler) =
        Handler::open(links, Tag::read(headers), || Payload::of_request(method, target, headers))
    {
        *keeps_bodies = handler.span.is_asked_for(Tag::PAYLOADS);
        *request = Some(Box::new(Request { handler, is_grpc: grpc::is_call(headers) }));
    }
}

#[unsafe(no_mangle)]
fn spanfuzz_serve_run(request: &mut Option<Box<Request>>, work: &mut dyn FnMut()) {
    handler::run(request, work);
}

#[unsafe(no_mangle)]
fn spanfuzz_serve_respond(request: Option<&mut Request>, status: u16, headers: &mut dyn Headers) {
    if let Some(Request { handler, is_grpc }) =
        request.filter(|request| request.handler.span.has_subscriber())
    {
        handler.status = if *is_grpc { grpc::status_so_far(status, headers) } else { status };
        handler.span.edit_served(|payload| payload.response.set_type(headers));
        tag::write_ack(headers, handler.span.id);
    }
}

#[unsafe(no_mangle)]
fn spanfuzz_serve_data(request: Option<&mut Request>, piece: &[u8]) {
    if let Some(request) = request {
        request.handler.span.edit_served(|payload| payload.response.extend(piece));
    }
}

#[unsafe(no_mangle)]
fn spanfuzz_serve_trailers(request: Option<&mut Request>, trailers: &dyn Headers) {
    if let Some(Request { handler, is_grpc: true }) = request
        && let Some(status) = grpc::status(trailers)
    {
        handler.status = status;
    }
}

/// The status of a gRPC call comes last, so its span cannot report early.
#[unsafe(no_mangle)]
fn spanfuzz_serve_wait(request: Option<&mut Request>) {
    if let Some(Request { handler, is_grpc: false }) = request {
        handler.stream();
    }
}

#[unsafe(no_mangle)]
fn spanfuzz_serve_end(request: Option<Box<Request>>) {
    drop(request);
}
