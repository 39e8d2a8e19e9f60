//! A finding as plain text.

use spanfuzz_observation::Finding;
use spanfuzz_observation::text::{count, duration, one_line, status_text};

use crate::checkout::SourceLine;

/// Describes a finding in full, with these lines of its source. Its related findings are looked up in `others`.
///
/// The result contains the service's text unchanged, so the caller must sanitise it before printing.
pub fn describe(finding: &Finding, excerpt: &[SourceLine], others: &[&Finding]) -> String {
    let mut facts = format!("severity {}", finding.severity.name());
    if finding.reproduced {
        facts += ", reproduced";
    }
    if finding.in_seeds {
        facts += ", already caused by the seeds";
    }
    if finding.needs_disposable == Some(true) {
        facts += ", replays only with --disposable";
    }
    if let Some(reason) = finding.known.as_ref().filter(|reason| !reason.is_empty()) {
        facts += &format!(", known: {reason}");
    }
    if finding.found_after > 0.0 {
        facts += &format!(", found after {}", duration(finding.found_after));
    }
    let mut lines = vec![finding.title(), facts, indent(&finding.message)];
    lines.extend(finding.masked.advice());

    if let Some(location) = &finding.location {
        lines.push(format!("\nat {location}"));
        for SourceLine { number, text } in excerpt {
            let pointer = if *number == location.line { '>' } else { ' ' };
            lines.push(format!("  {pointer} {number:4} {text}"));
        }
    }
    let (operations, messages) = (&finding.absorbed.operations, finding.absorbed.distinct_messages());
    if operations.len() > 1 {
        lines.push(format!("\nseen in {}", count(operations.len(), "operation")));
        lines.extend(operations.iter().map(|operation| indent(&one_line(operation))));
    }
    if messages.len() > 1 {
        lines.push(format!("\nseen with {}", count(messages.len(), "message")));
        lines.extend(messages.iter().map(|message| indent(&one_line(message))));
    }
    if !finding.related.is_empty() {
        lines.push("\nrelated findings, which may have the same cause".into());
        for id in &finding.related {
            let other = others.iter().find(|other| other.id == *id);
            let title = other.map(|other| format!("  {}: {}", other.title(), other.headline()));
            lines.push(format!("  {}{}", one_line(id), title.unwrap_or_default()));
        }
    }
    if !finding.calls.is_empty() {
        lines.push("\ncalls of the failing step".into());
    }
    for call in &finding.calls {
        let line = format!("{}: {} -> {}", call.callee(), call.operation, status_text(call.status));
        lines.push(format!("  {}{}", "  ".repeat(call.depth.min(20)), one_line(&line)));
    }
    for (number, step) in (1..).zip(&finding.steps) {
        let label = if step.status == 0 { "" } else { "status " };
        lines.push(format!("\nstep {number}, {label}{}\n{}", status_text(step.status), indent(&step.wire)));
        if !step.response.is_empty() {
            lines.push(format!("  response:\n{}", indent(&indent(&step.response))));
        }
    }
    lines.join("\n")
}

fn indent(text: &str) -> String {
    format!("  {}", text.trim_end().replace('\n', "\n  "))
}
