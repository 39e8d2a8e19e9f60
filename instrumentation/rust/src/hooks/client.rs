//! Passes the tag on with each outgoing call, and reports how the call ended.

use std::error::Error;

use crate::frames::{self, MAX_MESSAGE, cut};
use crate::headers::Headers;
use crate::span::Hold;
use crate::tag::{self, Tag};
use crate::{grpc, scope};

/// A call in flight. It is reported when it is dropped, and counts as cancelled unless it has an outcome by then.
struct Call {
    hold: Hold,
    id: u64,
    protocol: &'static str,
    operation: String,
    ack: u64,
    outcome: Result<u16, String>,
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
fn spanfuzz_call_start(
    call: &mut Option<Box<Call>>,
    method: &str,
    host: &str,
    path: &str,
    headers: &mut dyn Headers,
) {
    let Some(span) = scope::current_span() else { return };
    let Some(tag) = span.tag else { return };
    if !span.has_subscriber() {
        return tag.write(headers);
    }
    let id = tag::new_id();
    Tag { call: id, ..tag }.write(headers);
    let host = match host.rsplit('@').next() {
        None | Some("") => String::from_utf8_lossy(headers.value("host", 0).unwrap_or_default()),
        Some(host) => host.into(),
    };
    let (protocol, operation) = if grpc::is_call(headers) {
        ("grpc", path.into())
    } else {
        ("http", format!("{method} {host}{path}"))
    };
    let outcome = Err("given up before a response came".into());
    *call = Some(Box::new(Call { hold: Hold::new(span), id, protocol, operation, ack: 0, outcome }));
}

#[unsafe(no_mangle)]
fn spanfuzz_call_head(
    call: Option<&mut Call>,
    status: u16,
    headers: &mut dyn Headers,
    awaits_trailers: bool,
) {
    let Some(call) = call else { return };
    call.ack = tag::take_ack(headers);
    call.outcome = Ok(match call.protocol {
        _ if awaits_trailers => grpc::status_so_far(status, headers),
        "grpc" => grpc::status(headers).unwrap_or(status),
        _ => status,
    });
}

#[unsafe(no_mangle)]
fn spanfuzz_call_trailers(call: Option<&mut Call>, trailers: &dyn Headers) {
    if let Some((call, status)) = call.zip(grpc::status(trailers)) {
        call.outcome = Ok(status);
    }
}

#[unsafe(no_mangle)]
fn spanfuzz_call_end(call: Option<Box<Call>>, error: Option<&(dyn Error + 'static)>) {
    if let Some((mut call, error)) = call.zip(error) {
        let causes = std::iter::successors(Some(error), |error| (*error).source());
        call.outcome = Err(causes.take(8).map(ToString::to_string).collect::<Vec<_>>().join(": "));
    }
}
