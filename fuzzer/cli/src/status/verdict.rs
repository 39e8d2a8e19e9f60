//! Prints whether a run has passed its CI gate.

use spanfuzz_gate::Gate;
use spanfuzz_observation::Finding;
use spanfuzz_observation::text::{count, grouped, one_line};
use spanfuzz_supervisor::Ending;

use crate::terminal::say;

/// The reports list the rest.
const MAX_LISTED: usize = 50;

/// Returns whether the run fails. If no gate is configured it prints nothing, because the closing summary is enough.
pub fn print_verdict(gate: &Gate, Ending { summary, findings, .. }: &Ending) -> bool {
    let findings = Finding::ranked(findings);
    let entries = gate.baseline.entries_of(&findings);
    let failing: Vec<_> =
        findings.iter().zip(entries).filter(|(finding, _)| gate.is_failed_by(finding)).collect();
    let shortfall = summary.gate.shortfall.as_deref();
    let fails = !failing.is_empty() || shortfall.is_some();
    if gate.baseline.entries().is_empty() && gate.fail_on.is_none() && gate.require_success.is_none() {
        return fails;
    }

    let known = findings.iter().filter(|finding| finding.known.is_some()).count();
    let mut tally = vec![count(failing.len(), "new finding"), format!("{} known", grouped(known))];
    if let Some(severity) = gate.fail_on {
        tally.push(format!("{} below {}", grouped(findings.len() - known - failing.len()), severity.name()));
    }
    if let (Some(share), None) = (gate.require_success, shortfall) {
        tally.push(format!("at least {share} of the operations succeeded"));
    }
    let verdict = match (fails, &summary.gate.inconclusive) {
        (true, _) => "FAILED",
        (false, Some(_)) => "INCONCLUSIVE",
        (false, None) => "PASSED",
    };
    say!("\n{verdict}: {}", tally.join(", "));

    for (finding, entry) in failing.iter().take(MAX_LISTED) {
        say!("  {}  {}: {}", one_line(&finding.id), finding.title(), finding.headline());
        if let Some(last_day) = entry.and_then(|entry| entry.expires.as_ref()) {
            say!("    its entry in the baseline expired after {last_day}");
        }
    }
    if failing.len() > MAX_LISTED {
        say!("  and {} more", grouped(failing.len() - MAX_LISTED));
    }

    // The first line has the figures, and each further line is an operation that never succeeded.
    let lines: Vec<&str> = shortfall.unwrap_or_default().lines().collect();
    if let [figures, operations @ ..] = &lines[..] {
        say!("  {figures}:");
        for operation in operations.iter().take(MAX_LISTED) {
            say!("    {operation}");
        }
        if operations.len() > MAX_LISTED {
            say!("    and more, listed in the report");
        }
    }
    fails
}
