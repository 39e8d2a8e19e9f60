//! `replay.sh`: a finding as a POSIX shell script, for people who do not have spanfuzz.
//!
//! The script consists of the finding's steps followed by `runtime.sh`, which defines the functions that they call.

mod live;
mod opt_in;
mod piece;
mod template;

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use spanfuzz_ir::http::{is_reserved, is_token, succeeded};
use spanfuzz_ir::{MASK, Mark, Part, ProtocolId, Sequence, StatusClass, Step, StepFlag, Text, Value};
use spanfuzz_observation::text::{error_words, one_line};
use spanfuzz_observation::{Finding, FindingKind, MatchedCode};

use self::live::{SentStep, Variables};
use self::opt_in::{may_write, needs_opt_in};
use self::piece::{Piece, command, literal, word};
use self::template::{has_mark, pieces};

const RUNTIME: &str = include_str!("runtime.sh");

const USAGE: &str = "\
# Usage: sh replay.sh URL... [-H 'Name: value']... [--disposable]
#   Give a URL for each protocol that the steps use, and credentials as headers.
#   Or set SPANFUZZ_URL, and SPANFUZZ_HEADERS with a header on each line.
#   SPANFUZZ_QUERY is for a credential that goes in the query, as name=value.
#   TIMEOUT is in seconds. CURL_OPTIONS, GRPCURL_OPTIONS and MOSQUITTO_OPTIONS are passed on.
# Exit codes: 0 it no longer fails, 1 it fails, 2 the replay is inconclusive, or bad usage.";

/// Says whether a byte may appear unescaped in some part of a request's head.
type Allowed = fn(u8) -> bool;

struct HeadSyntax {
    name: Allowed,
    target: Allowed,
    value: Allowed,
}

const WELL_FORMED: HeadSyntax = HeadSyntax {
    name: is_token,
    target: |byte| byte.is_ascii_graphic(),
    value: |byte| byte == b'\t' || !byte.is_ascii_control(),
};

/// The head of a malformed request is sent as it is, as far as command arguments allow.
const MALFORMED: HeadSyntax = HeadSyntax { name: RAW, target: RAW, value: RAW };
const RAW: Allowed = |byte| !b"\0\r\n".contains(&byte);

pub fn replay_script(finding: &Finding, sequence: &Sequence) -> String {
    let mut variables = Variables::default();
    let mut body = String::new();
    let mut protocols = BTreeSet::new();
    let mut has_second_user = false;
    let mut steps = Vec::new();
    for (sent, step) in finding.with_steps_of(sequence) {
        let Some(step) = step else { continue };
        steps.push(step);
        body += &format!("\n  step {} {} {}\n", steps.len(), literal(one_line(&step.operation)), sent.status);
        variables.may_write = may_write(step);
        let lines = send(step, &mut variables);
        body.extend(variables.lines.drain(..).chain(lines).map(|line| format!("  {line}\n")));
        variables.sent.push(SentStep { id: step.id, succeeded: succeeded(sent.status) });
        protocols.insert(literal(step.protocol.name()));
        has_second_user |= StepFlag::SecondUser.is_set(&step.request);
    }

    let mut script = format!("#!/bin/sh\n# {}\n#   {}\n#\n{USAGE}\n", finding.title(), finding.headline());
    if !variables.secrets.is_empty() {
        script += &format!("# Masked fields are filled from: {}\n", variables.secrets.join(", "));
    }
    if has_second_user {
        script += "# Set SPANFUZZ_SECOND_HEADERS to the second user's credentials, a header on each line.\n";
    }
    let mut opt_in = "";
    if needs_opt_in(finding, &steps) {
        script += "# It needs --disposable, because its steps may change data that they did not create.\n";
        opt_in = "  needs_disposable\n";
    }
    if finding.masked.has_operands {
        body += "\n  doubt='a step needs a value that is not stored; use `spanfuzz replay` with --agent'\n";
    } else if !finding.masked.pins.is_empty() {
        for name in &variables.secrets {
            body += &format!("\n  [ -n \"${{{name}+set}}\" ] || doubt='{name} is not set'");
        }
    }
    let protocols = Vec::from_iter(protocols).join(" ");
    let symptom = visible_symptom(finding).unwrap_or("hidden".into());
    script += &format!("\nsteps() {{\n{opt_in}  needs {protocols}\n{body}\n  verdict {symptom}\n}}\n\n");
    script + RUNTIME.split_once("\n\n").map_or(RUNTIME, |(_header, functions)| functions)
}

/// Returns how a client can see the fault, if it can, as arguments for the script's `verdict`.
fn visible_symptom(finding: &Finding) -> Option<String> {
    let last = finding.steps.last()?;
    if finding.kind == FindingKind::Death && finding.calls.iter().all(|call| call.depth == 0) {
        // If a service behind the target died, the target may stay up, and the script cannot tell.
        Some("death".into())
    } else if StatusClass::NoResponse.contains(last.status) {
        Some("error".into())
    } else if last.status >= 500 {
        // `grpcurl` does not print the response as the fuzzer stores it.
        let is_http = last.protocol == ProtocolId::Http.name();
        let words = error_words(if is_http { &last.response } else { "" }, &last.wire);
        Some(words.into_iter().fold("error".into(), |line, word| format!("{line} {}", literal(word))))
    } else if finding.kind == FindingKind::Slow && last.protocol == ProtocolId::Http.name() {
        Some(format!("slow {}", finding.time_limit_ms?))
    } else if let Some(MatchedCode { path, value: code }) = &finding.error_code {
        // The code may have been only in a response between two services.
        let key = path.rsplit('.').next()?;
        let reached_client = last.response.contains(&format!("\"{key}\"")) && last.response.contains(code);
        reached_client.then(|| format!("code {} {}", literal(key), literal(code)))
    } else {
        None
    }
}

/// Returns the commands that send a step.
fn send(step: &Step, variables: &mut Variables) -> Vec<String> {
    let request = &step.request;
    let part = |part: Part| part.of(request).unwrap_or(&Value::Null);
    let syntax = if StepFlag::Malformed.is_set(request) { &MALFORMED } else { &WELL_FORMED };
    let mut lines = Vec::new();
    if StepFlag::SecondUser.is_set(request) {
        lines.push("as_second_user".into());
    }
    if let Some(descriptors) = request.field("schema") {
        lines.push(format!("schema {}", STANDARD.encode(descriptors.bytes())));
    }
    for (name, value) in part(Part::Headers).bare().children() {
        lines.extend(name.and_then(|name| header(name, value, syntax, variables)));
    }
    if let Some(body) = Part::Body.of(request) {
        lines.push(format!("{} | body", command(&pieces(body, None, variables))));
    }
    let mut target = pieces(part(Part::Path), Some(&Part::Path.name().into()), variables);
    let query = part(Part::Query);
    lines.push(match step.protocol {
        ProtocolId::Http => {
            if !query.bytes().is_empty() {
                target.push(Piece::Bytes(b"?".into()));
                target.extend(pieces(query, None, variables));
            }
            let method = literal(escaped(&part(Part::Method).bytes(), syntax.name));
            format!("http {method} {}", word(&joined(target, syntax.target)))
        }
        ProtocolId::Grpc => format!("grpc {}", word(&target)),
        ProtocolId::Mqtt => {
            let qos = query.field("qos").map_or("1".into(), Value::to_text);
            format!("mqtt {} {}", word(&target), literal(&*qos))
        }
        // The script's `needs` exits with an error before it reaches such a step.
        ProtocolId::Bolt | ProtocolId::Custom(..) => return Vec::new(),
    });
    lines
}

fn header(name: &Text, value: &Value, syntax: &HeadSyntax, variables: &mut Variables) -> Option<String> {
    if name.is_empty() || is_reserved(name) {
        return None;
    }
    let name = literal(escaped(name, syntax.name));
    if matches!(value, Value::Marked(marked) if marked.mark == Mark::Secret) {
        return Some(format!("masked {name}"));
    }
    let is_credential = has_mark(value, |mark, value| {
        matches!(mark, Mark::Reference(_)) && *value.bytes() == *MASK.as_bytes()
    });
    let value = joined(pieces(value, None, variables), syntax.value);
    Some(format!("{} {name} {}", if is_credential { "credential" } else { "header" }, word(&value)))
}

/// Joins adjacent known bytes, and escapes those that would break a request, as the fuzzer's client does.
fn joined(pieces: Vec<Piece>, allowed: Allowed) -> Vec<Piece> {
    let mut joined = Vec::new();
    for piece in pieces {
        match (joined.last_mut(), piece) {
            (Some(Piece::Bytes(last)), Piece::Bytes(bytes)) => last.extend(escaped(&bytes, allowed)),
            (_, Piece::Bytes(bytes)) => joined.push(Piece::Bytes(escaped(&bytes, allowed))),
            (_, live) => joined.push(live),
        }
    }
    joined
}

fn escaped(bytes: &[u8], allowed: Allowed) -> Vec<u8> {
    let escape = |&byte: &u8| if allowed(byte) { vec![byte] } else { format!("%{byte:02X}").into() };
    bytes.iter().flat_map(escape).collect()
}
