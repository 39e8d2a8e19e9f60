//! `requests.har`: a finding's HTTP steps as an HTTP Archive 1.2.
//!
//! It has each request as it was sent together with its response, so that an importer can see where IDs came from.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Codec, ProtocolId, Sequence, Step, time};
use spanfuzz_observation::{Finding, FindingStep};

/// This name never resolves, so a tool that sends the archive unchanged reaches no server.
const HOST: &str = "target.invalid";

/// `sent_ms` is roughly when the steps were sent. An importer treats timestamps in the requests as relative to it.
pub fn archive(finding: &Finding, sequence: &Sequence, sent_ms: i64) -> Value {
    let (http, others): (Vec<_>, Vec<_>) =
        finding.with_steps_of(sequence).partition(|(sent, _)| sent.protocol == ProtocolId::Http.name());
    let entries = http.into_iter().map(|(sent, step)| {
        json!({
            "startedDateTime": time::rfc3339(sent_ms),
            "time": 0,
            "request": request(sent, step),
            "response": response(sent),
            "cache": {},
            "timings": { "send": 0, "wait": 0, "receive": 0 },
        })
    });
    let left_out =
        others.iter().map(|(sent, _)| format!("\nLeft out, since it is not HTTP: {}", sent.operation));
    json!({ "log": {
        "version": "1.2",
        "creator": { "name": "spanfuzz", "version": env!("CARGO_PKG_VERSION") },
        "comment": finding.title() + &left_out.collect::<String>(),
        "entries": entries.collect::<Value>(),
    } })
}

fn request(sent: &FindingStep, step: Option<&Step>) -> Value {
    let (head, body) = sent.wire.split_once("\r\n\r\n").unwrap_or((&sent.wire, ""));
    let mut lines = head.split("\r\n");
    let mut words = lines.next().unwrap_or_default().split(' ');
    let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let is_derived =
        |name: &str| ["host", "content-length"].iter().any(|derived| name.eq_ignore_ascii_case(derived));
    let headers: Vec<_> =
        lines.filter_map(|line| line.split_once(": ")).filter(|(name, _)| !is_derived(name)).collect();
    let query = target.split_once('?').and_then(|(_, query)| Codec::Form.decode(query.as_bytes()));
    let query = query.iter().flat_map(|query| query.children());

    let mut request = json!({
        "method": method,
        "url": format!("http://{HOST}/{}", target.strip_prefix('/').unwrap_or(target)),
        "httpVersion": "HTTP/1.1",
        "cookies": [],
        "headers": headers.iter().map(|(name, value)| pair(name, value)).collect::<Value>(),
        "queryString": query.filter_map(|(name, value)| Some(pair(name?, value.to_text()))).collect::<Value>(),
        "headersSize": -1,
        "bodySize": body.len(),
    });
    if !body.is_empty() {
        let kind = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        request["postData"] = json!({ "mimeType": kind.map_or("", |header| header.1), "text": body });
    }
    // A finding stores only text. A binary body is taken from the sequence, so it has the recorded IDs.
    if !body.is_empty()
        && let Some(bytes) = step.and_then(|step| Request::from_tree_for_display(&step.request).body)
        && str::from_utf8(&bytes).is_err()
    {
        request["bodySize"] = bytes.len().into();
        request["postData"]["text"] = STANDARD.encode(bytes).into();
        request["postData"]["_encoding"] = "base64".into();
    }
    request
}

fn response(sent: &FindingStep) -> Value {
    let (body, error) = if sent.status == 0 { ("", &*sent.response) } else { (&*sent.response, "") };
    // The type is never HTML, because a viewer would render it.
    let kind = if body.trim_start().starts_with(['{', '[']) { "application/json" } else { "text/plain" };
    json!({
        "status": sent.status,
        "statusText": "",
        "httpVersion": "HTTP/1.1",
        "cookies": [],
        "headers": [],
        "content": { "size": body.len(), "mimeType": kind, "text": body },
        "redirectURL": "",
        "headersSize": -1,
        "bodySize": -1,
        "comment": error,
    })
}

fn pair(name: impl ToString, value: impl ToString) -> Value {
    json!({ "name": name.to_string(), "value": value.to_string() })
}
