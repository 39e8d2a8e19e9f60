//! `replay.sh`: a finding as a POSIX shell script, for those who do not have spanfuzz.
//!
//! The script is the finding's steps, followed by `runtime.sh`, which defines the words that they use.

mod live;
mod piece;
mod template;

use std::fmt::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use spanfuzz_ir::http::is_reserved;
use spanfuzz_ir::{MASK, Mark, ProtocolId, Sequence, Step, StepFlag, Text, Value};

use self::live::Variables;
use self::piece::{Piece, command, literal, word};
use self::template::{has_mark, pieces};
use spanfuzz_observation::Finding;
use spanfuzz_observation::text::{one_line, outcome};

const RUNTIME: &str = include_str!("runtime.sh");

const USAGE: &str = "\
# Usage: sh replay.sh URL... [-H 'Name: value']...
#   Give a URL for each protocol that the steps use, and credentials as headers.
#   Or set SPANFUZZ_URL, and SPANFUZZ_HEADERS with a header on each line.
#   TIMEOUT is in seconds. CURL_OPTIONS, GRPCURL_OPTIONS and MOSQUITTO_OPTIONS are passed on.
# Exit codes: 1 it still fails, 0 it was not seen to fail, 2 bad usage, 3 the target is unreachable.";

/// The bytes that may stand unescaped in some part of a request's head.
type Allowed = fn(u8) -> bool;

pub fn write(out: &mut String, finding: &Finding, sequence: &Sequence) -> fmt::Result {
    let steps: Vec<(&Step, u16)> =
        finding.with_steps_of(sequence).filter_map(|(sent, step)| Some((step?, sent.status))).collect();
    let mut variables = Variables::default();
    let mut body = String::new();
    for (number, &(step, status)) in (1..).zip(&steps) {
        let lines = send(step, &mut variables);
        writeln!(
            body,
            "\n  step {number} {} {}",
            literal(one_line(&step.operation)),
            literal(outcome(status))
        )?;
        variables.lines.drain(..).chain(lines).try_for_each(|line| writeln!(body, "  {line}"))?;
        variables.sent.push(step.id);
    }

    writeln!(out, "#!/bin/sh\n# {}\n#   {}\n#", one_line(&finding.title()), one_line(&finding.headline()))?;
    writeln!(out, "{USAGE}")?;
    if !variables.secrets.is_empty() {
        writeln!(out, "# Masked fields are filled from: {}", variables.secrets.join(", "))?;
    }
    if steps.iter().any(|(step, _)| StepFlag::SecondUser.is_set(&step.request)) {
        writeln!(
            out,
            "# Set SPANFUZZ_SECOND_HEADERS to the second user's credentials, a header on each line."
        )?;
    }
    let mut protocols: Vec<_> = steps.iter().map(|(step, _)| step.protocol.name()).collect();
    protocols.sort_unstable();
    protocols.dedup();
    writeln!(out, "\nsteps() {{\n  needs {}\n{body}", protocols.join(" "))?;
    writeln!(out, "  verdict {}\n}}\n", sign(finding))?;
    out.write_str(RUNTIME.split_once("\n\n").map_or(RUNTIME, |(_, after_its_head)| after_its_head))
}

/// How the fault shows at the front, in the words of the script's `verdict`.
fn sign(finding: &Finding) -> String {
    let Some(last) = finding.steps.last() else { return "hidden".into() };
    let evidence = finding.message.lines().next().unwrap_or_default();
    let sign = match finding.kind.name() {
        _ if matches!(last.status, 0 | 500..) => Some("error".into()),
        // The front may outlive the service that died, and then a script cannot tell.
        "death" if finding.calls.iter().all(|call| call.depth == 0) => Some("death".into()),
        "slow" if last.protocol == "http" => finding.time_limit_ms.map(|limit| format!("slow {limit}")),
        // The evidence is `PATH is CODE`, and the code may have been in an answer behind the front.
        "error-code" => evidence.split_once(" is ").and_then(|(path, code)| {
            let key = path.rsplit('.').next()?;
            let is_in_front = last.answer.contains(&format!("\"{key}\"")) && last.answer.contains(code);
            is_in_front.then(|| format!("code {} {}", literal(key), literal(code)))
        }),
        _ => None,
    };
    sign.unwrap_or_else(|| "hidden".into())
}

fn send(step: &Step, variables: &mut Variables) -> Vec<String> {
    let part = |name| step.request.field(name).unwrap_or(&Value::Null);
    if step.protocol == ProtocolId::Bolt {
        return Vec::new();
    }
    // The head of a malformed request goes out as it is, as far as the arguments of a command can hold it.
    let is_malformed = StepFlag::Malformed.is_set(&step.request);
    let raw: Allowed = |byte| !b"\0\r\n".contains(&byte);
    let allowed: [Allowed; 3] =
        [is_token, |byte| byte.is_ascii_graphic(), |byte| byte == b'\t' || !byte.is_ascii_control()];
    let [in_name, in_target, in_value] = if is_malformed { [raw; 3] } else { allowed };

    let mut lines =
        Vec::from_iter(step.request.field(StepFlag::SecondUser.key()).map(|_| "as_second_user".to_string()));
    lines.extend(step.request.field("schema").map(|set| format!("schema {}", STANDARD.encode(set.bytes()))));
    for (name, value) in part("headers").bare().children() {
        lines.extend(name.and_then(|name| header(name, value, [in_name, in_value], variables)));
    }
    if let Some(body) = step.request.field("body") {
        lines.push(format!("{} | body", command(&pieces(body, None, variables))));
    }
    let mut target = pieces(part("path"), None, variables);
    let query = part("query");
    let call = match step.protocol {
        ProtocolId::Http => {
            if !query.bytes().is_empty() {
                target.push(Piece::Bytes(b"?".into()));
                target.extend(pieces(query, None, variables));
            }
            let method = literal(escaped(&part("method").bytes(), in_name));
            format!("http {method} {}", word(&joined(target, in_target)))
        }
        ProtocolId::Grpc => format!("grpc {}", word(&target)),
        _ => {
            let qos = query.field("qos").map_or("1".into(), Value::to_text);
            format!("mqtt {} {}", word(&target), literal(&*qos))
        }
    };
    lines.push(call);
    lines
}

fn header(
    name: &Text,
    value: &Value,
    [in_name, in_value]: [Allowed; 2],
    variables: &mut Variables,
) -> Option<String> {
    if name.is_empty() || is_reserved(name) {
        return None;
    }
    let name = literal(escaped(name, in_name));
    if matches!(value, Value::Marked(marked) if marked.mark == Mark::Secret) {
        return Some(format!("masked {name}"));
    }
    let is_credential = has_mark(value, |mark, value| {
        matches!(mark, Mark::Reference(_)) && *value.bytes() == *MASK.as_bytes()
    });
    let value = joined(pieces(value, None, variables), in_value);
    Some(format!("{} {name} {}", if is_credential { "credential" } else { "header" }, word(&value)))
}

/// Joins neighbouring known bytes, and escapes those that would break a request, as the fuzzer's sender does.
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

fn is_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-!#$%&'*+.^_`|~".contains(&byte)
}
