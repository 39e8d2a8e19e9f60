//! What a run prints while it goes, and when it ends.

use std::collections::BTreeMap;
use std::path::Path;

use spanfuzz_engine::{Ending, Event, Plan};
use spanfuzz_report::{Finding, Summary};

use crate::terminal::{self, count, indented, say, tell};

/// Seconds between status lines, where they cannot replace each other.
const PLAIN_INTERVAL: f64 = 5.0;

/// How many operations that never succeeded are listed. `summary.json` has them all.
const LISTED: usize = 20;

#[derive(Default)]
pub struct Status {
    /// The seconds and requests from which the rate is measured.
    mark: (f64, u64),
    rate: f64,
}

impl Status {
    pub fn show(&mut self, event: Event) {
        match event {
            Event::Seeded(summary) => {
                if !summary.seed_edges.is_empty() {
                    tell!("the seeds reach {}", by_service(&summary.seed_edges));
                }
                never_succeeded(summary, "did not succeed in the seeds");
            }
            Event::Status(summary) => self.line(summary),
            Event::Found(finding, folder) => say!("found {}", entry(finding, folder)),
            Event::Notice(text) => tell!("note: {}", indented(text, 2)),
        }
    }

    fn line(&mut self, summary: &Summary) {
        let (seconds, requests) = (summary.last_run.seconds, summary.last_run.requests);
        let since = seconds - self.mark.0;
        let due = since >= if terminal::is_live() || self.mark.1 == 0 { 1.0 } else { PLAIN_INTERVAL };
        if due {
            (self.rate, self.mark) = ((requests - self.mark.1) as f64 / since, (seconds, requests));
        }
        let mut parts =
            vec![format!("{seconds:4.0}s"), format!("{} ({:.0}/s)", count(requests, "request"), self.rate)];
        if !summary.edges.is_empty() {
            let edges = count(summary.edges.values().sum::<usize>(), "edge");
            parts.push(format!("{edges} ({:.0}% stable)", summary.stability * 100.0));
        }
        parts.extend([format!("corpus {}", summary.corpus), count(summary.findings, "finding")]);
        parts.extend(
            (summary.incomplete_traces > 0).then(|| count(summary.incomplete_traces, "incomplete trace")),
        );
        if terminal::is_live() {
            terminal::status(&parts.join("  "));
        } else if due {
            tell!("{}", parts.join("  "));
        }
    }
}

pub fn closing(plan: &Plan, Ending { summary, findings, .. }: &Ending) {
    let (seconds, requests) = (summary.last_run.seconds, summary.last_run.requests);
    say!("\n{} in {seconds:.1}s, {:.0} a second", count(requests, "request"), requests as f64 / seconds);
    if !summary.edges.is_empty() {
        say!(
            "{}, from {} in the seeds",
            by_service(&summary.edges),
            summary.seed_edges.values().sum::<usize>()
        );
    }
    never_succeeded(summary, "never succeeded");
    say!("{}; the report is {}", count(findings.len(), "finding"), plan.out.join("report.html").display());
    for finding in findings {
        say!("  {}", indented(&entry(finding, &plan.out.join("findings").join(&finding.id)), 2));
    }
}

fn entry(finding: &Finding, folder: &Path) -> String {
    let Finding { kind, service, operation, .. } = finding;
    let doubt = if finding.reproduced { "" } else { " (not reproduced)" };
    format!("{kind} in {service}, {operation}{doubt}: {}\n  {}", finding.headline(), folder.display())
}

fn by_service(edges: &BTreeMap<String, usize>) -> String {
    let services: Vec<_> =
        edges.iter().map(|(service, &edges)| format!("{} in {service}", count(edges, "edge"))).collect();
    services.join(", ")
}

fn never_succeeded(summary: &Summary, verdict: &str) {
    let failing: Vec<_> = summary.never_succeeded().collect();
    if !failing.is_empty() {
        tell!("{} {verdict}:", count(failing.len(), "operation"));
    }
    for (operation, answer) in failing.iter().take(LISTED) {
        tell!("  {operation}: {}", answer.split_whitespace().collect::<Vec<_>>().join(" "));
    }
    if failing.len() > LISTED {
        tell!("  and more, listed in summary.json");
    }
}
