//! `findings.sarif`, in SARIF 2.1.0: a rule for each kind, and a result for each finding and note. A fixed finding
//! has no result, which is how a code host learns of the fix.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use spanfuzz_observation::text::{one_line, sanitize};
use spanfuzz_observation::{Finding, Severity};

use crate::Checkout;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn log(findings: &[&Finding], checkout: &Checkout) -> Value {
    let kinds: BTreeSet<String> = findings.iter().map(|finding| one_line(finding.kind.name())).collect();
    let rules = kinds
        .iter()
        .map(|kind| json!({ "id": kind, "shortDescription": message(&format!("Found by fuzzing: {kind}")) }));
    let driver = json!({ "name": "spanfuzz", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>() });
    let results: Value =
        findings.iter().filter(|finding| !finding.fixed).map(|finding| result(finding, checkout)).collect();
    json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": [{ "tool": { "driver": driver }, "results": results }] })
}

fn result(finding: &Finding, checkout: &Checkout) -> Value {
    let level = match finding.severity {
        Severity::Note => "note",
        Severity::Low => "warning",
        Severity::Medium | Severity::High | Severity::Critical => "error",
    };
    // Code hosts reject a result without a file, so a finding with no source line points at its `finding.json`.
    let (file, line) = match &finding.location {
        Some(place) => (checkout.find(&place.file).unwrap_or(&place.file).into(), place.line),
        None => (format!("{}/finding.json", finding.folder()), 1),
    };
    let uri = utf8_percent_encode(file.trim_start_matches('/'), ESCAPED).to_string();
    let suppression =
        |reason| json!({ "kind": "external", "status": "accepted", "justification": sanitize(reason) });
    let is_guess = finding.location.as_ref().is_some_and(|location| location.is_guess);
    let caveat = if is_guess { "\nThe location is a guess." } else { "" };
    json!({
        "ruleId": one_line(finding.kind.name()),
        "level": level,
        "message": message(&format!("{}{caveat}\n{}", finding.title(), finding.message)),
        "locations": [{
            "physicalLocation": {
                "artifactLocation": { "uri": uri },
                "region": { "startLine": line.clamp(1, i32::MAX as u64) },
            },
            "logicalLocations": [{
                "name": one_line(&finding.operation),
                "fullyQualifiedName": one_line(&format!("{}: {}", finding.service, finding.operation)),
            }],
        }],
        "partialFingerprints": { "spanfuzz/v2": one_line(&finding.fingerprint) },
        "properties": {
            "severity": finding.severity,
            "reproduced": finding.reproduced,
            "inSeeds": finding.in_seeds,
            "locationIsGuess": is_guess,
            "operations": finding.absorbed.operations,
            "related": finding.related,
            "folder": finding.folder(),
        },
        // The standard requires this list on all results or on none.
        "suppressions": finding.known.as_deref().map(suppression).into_iter().collect::<Value>(),
    })
}

/// Escapes SARIF's message syntax, in which brackets make links and braces are placeholders.
fn message(text: &str) -> Value {
    let escapes = [("\\", "\\\\"), ("[", "\\["), ("]", "\\]"), ("{", "{{"), ("}", "}}")];
    json!({ "text": escapes.iter().fold(sanitize(text), |text, (from, to)| text.replace(from, to)) })
}
