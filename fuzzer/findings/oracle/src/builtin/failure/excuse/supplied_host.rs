//! Recognises a failure to reach a host that the fuzzer itself gave to the service.
//!
//! For safety, requests name only reserved hosts and loopback addresses, and those do not answer. A failure is
//! excused if it names such a host, and the run has sent that host. The service's own dependencies may be on loopback
//! too, so there the port must have been sent as well.

use std::cell::OnceCell;
use std::net::{Ipv4Addr, Ipv6Addr};

use spanfuzz_ir::host::{is_reserved, is_under};
use spanfuzz_ir::name::mentions;
use spanfuzz_ir::{Descend, Value};
use spanfuzz_observation::{Call, Exchange, Level, Panic, ROOT_CALL, Span, Trace};

use super::{EXCUSED, excuse_response, excuse_status};
use crate::builtin::failure::blame::{error_logs, is_server_error};

/// How operating systems and language runtimes say that a host did not answer.
const NO_ANSWER: [&str; 14] = [
    "dial tcp",
    "dial udp",
    "no such host",
    "connection refused",
    "network is unreachable",
    "no route to host",
    "not resolve",
    "failed to resolve",
    "dns error",
    "UnknownHostException",
    "ConnectException",
    "ENOTFOUND",
    "ECONNREFUSED",
    "EAI_AGAIN",
];

/// The C library's errors, which are often passed on without the name or the address that they are about.
const NAME_NOT_FOUND: [&str; 4] = [
    "name or service not known",
    "failure in name resolution",
    "nodename nor servname",
    "no address associated",
];
const PORT_CLOSED: [&str; 2] = ["errno 111", "os error 111"];

/// Only the start of a longer text is searched.
const MAX_TEXT_BYTES: usize = 4096;

/// `exchanges` is a run up to the exchange that is judged. An earlier step may have stored the host, as for a webhook.
pub(super) fn excuse(exchanges: &[Exchange]) -> Option<Exchange> {
    let exchange = exchanges.last()?;
    let supplied = Supplied { exchanges, texts: OnceCell::new() };
    let response = exchange.response.as_ref().ok().filter(|response| is_server_error(response.status));
    let response_tells = response.is_some_and(|response| supplied.is_subject_of(&response.body));
    let trace = &exchange.trace;
    let is_affected = |span: &Span| {
        let has_failed = is_server_error(span.status);
        span.calls.iter().any(|call| supplied.was_called(call, trace))
            || error_logs(span).any(|log| supplied.is_subject_of(log.message.as_bytes()))
            || (has_failed && span.logs.iter().any(|log| supplied.is_subject_of(log.message.as_bytes())))
            || span.panics.iter().any(|panic| supplied.is_subject_of(panic.message.as_bytes()))
            || (has_failed && response_tells && !span.calls.iter().any(has_failed_call))
    };
    let mut affected: Vec<usize> =
        (0..trace.spans.len()).filter(|&at| is_affected(&trace.spans[at])).collect();
    if affected.is_empty() && !response_tells {
        return None;
    }

    let mut excused = exchange.clone();
    let mut is_response_excused =
        response_tells && !trace.spans.iter().any(|span| is_server_error(span.status));
    while let Some(at) = affected.pop() {
        let span = &mut excused.trace.spans[at];
        let is_only_logged =
            !is_server_error(span.status) && !span.calls.iter().any(|call| call.status == EXCUSED);
        let calls = span.calls.len();
        span.calls.retain(|call| !supplied.was_called(call, trace));
        let keeps_other_logs = is_only_logged && span.calls.len() == calls;
        span.logs.retain(|log| {
            log.level == Level::Fatal || (keeps_other_logs && !supplied.is_subject_of(log.message.as_bytes()))
        });
        span.panics.retain(|panic| !is_thrown_failure(panic));
        if !span.panics.is_empty() || span.calls.iter().any(has_failed_call) {
            continue;
        }
        if is_server_error(span.status) {
            excuse_status(span);
        }
        let opened_by = span.call;
        is_response_excused |= opened_by == ROOT_CALL && (response.is_some() || exchange.timed_out());
        // Each call is changed at most once, so this ends even if the reports form a cycle.
        for (caller, span) in excused.trace.spans.iter_mut().enumerate() {
            for call in span.calls.iter_mut().filter(|call| call.id == opened_by && has_failed_call(call)) {
                call.status = EXCUSED;
                affected.push(caller);
            }
        }
    }
    if is_response_excused {
        excuse_response(&mut excused);
    }
    Some(excused)
}

fn has_failed_call(call: &Call) -> bool {
    is_server_error(call.status) || (call.status == 0 && !call.error.is_empty())
}

/// In Java, an exception is the ordinary way for a call to fail.
fn is_thrown_failure(panic: &Panic) -> bool {
    let message = panic.message.as_bytes();
    let class = panic.message.split([':', '\n']).next().unwrap_or_default();
    class.ends_with("Exception")
        && !crate::site::is_runtime_error(&panic.message)
        && (mentions(message, &NO_ANSWER) || mentions(message, &["java.net."]))
}

/// The texts that a run has sent, in lower case. They are collected only once a failure has been seen.
struct Supplied<'a> {
    exchanges: &'a [Exchange],
    texts: OnceCell<Vec<String>>,
}

impl Supplied<'_> {
    /// Whether a call failed because it went to a supplied host. Whatever does answer for a reserved name, such as a
    /// proxy, is no part of the service.
    fn was_called(&self, call: &Call, trace: &Trace) -> bool {
        if !has_failed_call(call) || call.ack != 0 || trace.callees(call.id).next().is_some() {
            return false;
        }
        let target = call.operation.split_once(' ').map_or("", |(_, target)| target);
        let authority = target.split('/').next().unwrap_or_default().to_ascii_lowercase();
        addresses(&authority).any(|it| (call.status == 0 || it.kind == Kind::Reserved) && self.contains(&it))
            || self.is_subject_of(call.error.as_bytes())
    }

    /// Whether the text says that a supplied host did not answer.
    fn is_subject_of(&self, text: &[u8]) -> bool {
        let text = &text[..text.len().min(MAX_TEXT_BYTES)];
        let (is_not_found, is_closed) = (mentions(text, &NAME_NOT_FOUND), mentions(text, &PORT_CLOSED));
        if !is_not_found && !is_closed && !mentions(text, &NO_ANSWER) {
            return false;
        }
        // Python's libraries write an address as `host='a', port=1`.
        let text = String::from_utf8_lossy(text).to_ascii_lowercase().replace("', port=", ":");
        // An error page may echo the request, so the host must be on the line of the error.
        let is_error = |line: &&str| {
            [&NO_ANSWER[..], &NAME_NOT_FOUND, &PORT_CLOSED].iter().any(|it| mentions(line.as_bytes(), it))
        };
        let mut named = text.lines().filter(is_error).flat_map(addresses).peekable();
        if named.peek().is_some() {
            return named.any(|address| self.contains(&address));
        }
        (is_not_found && self.has_url_to(Kind::Reserved)) || (is_closed && self.has_url_to(Kind::Loopback))
    }

    fn contains(&self, wanted: &Address) -> bool {
        let sent = || self.texts().iter().flat_map(|text| addresses(text));
        match wanted.kind {
            Kind::Reserved => sent().any(|it| it.host == wanted.host),
            // A name for loopback is resolved by the time of the error. The port may be a field of its own.
            Kind::Loopback => {
                sent().filter(|it| it.kind == Kind::Loopback).any(|it| match (it.port, wanted.port) {
                    (Some(_), _) | (None, None) => it.port == wanted.port,
                    (None, Some(port)) => {
                        matches!(port, "80" | "443") || self.texts().iter().any(|text| text == port)
                    }
                })
            }
        }
    }

    fn has_url_to(&self, kind: Kind) -> bool {
        let mut urls = self.texts().iter().flat_map(|text| text.split("://").skip(1));
        urls.any(|rest| addresses(rest.split('/').next().unwrap_or_default()).any(|it| it.kind == kind))
    }

    fn texts(&self) -> &[String] {
        self.texts.get_or_init(|| {
            let mut texts = Vec::new();
            for exchange in self.exchanges {
                exchange.bound.walk(|node, place| {
                    // These say where a recorded request came from, and no service connects to them.
                    if place.key.is_some_and(|key| {
                        key.eq_ignore_ascii_case(b"origin") || key.eq_ignore_ascii_case(b"referer")
                    }) {
                        return Descend::No;
                    }
                    if matches!(node, Value::Text(_) | Value::Integer(_) | Value::Encoded(_)) {
                        texts.push(String::from_utf8_lossy(&node.bytes()).to_ascii_lowercase());
                    }
                    Descend::Yes
                });
            }
            texts
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Reserved,
    Loopback,
}

struct Address<'a> {
    kind: Kind,
    host: &'a str,
    port: Option<&'a str>,
}

/// Returns the reserved and loopback addresses in a text, which must be in lower case.
fn addresses(text: &str) -> impl Iterator<Item = Address<'_>> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && !".-_:[]".contains(it));
    words.filter_map(|word| {
        let (host, rest) = match word.trim_start_matches(':').split_once(']') {
            Some((host, rest)) => (host.trim_start_matches('['), rest.trim_start_matches(':')),
            None => word.trim_start_matches([':', '[']).split_once(':').unwrap_or((word, "")),
        };
        let host = host.trim_end_matches('.');
        let port = rest.split(|it: char| !it.is_ascii_digit()).next().filter(|port| !port.is_empty());
        let (v4, v6) = (host.parse::<Ipv4Addr>().ok(), host.parse::<Ipv6Addr>().ok());
        let is_documentation = v4.is_some_and(|it| it.is_documentation())
            || v6.is_some_and(|it| it.segments()[..2] == [0x2001, 0xdb8]);
        let is_loopback = v4.is_some_and(|it| it.is_loopback()) || v6.is_some_and(|it| it.is_loopback());
        if is_reserved(host) || is_documentation {
            Some(Address { kind: Kind::Reserved, host, port })
        } else if is_loopback || host == "localhost" || is_under(host, "localhost") {
            Some(Address { kind: Kind::Loopback, host, port })
        } else {
            None
        }
    })
}
