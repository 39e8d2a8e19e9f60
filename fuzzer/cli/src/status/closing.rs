//! The summary that ends a run: what it cost, what it found, and what to run next.

use std::collections::BTreeMap;
use std::path::Path;

use spanfuzz_observation::text::{duration, grouped, one_line};
use spanfuzz_observation::{Finding, RunSummary, WorkStats};
use spanfuzz_supervisor::Ending;

use super::{MAX_LISTED, edges_by_service, print_never_succeeded};
use crate::terminal::{count, quoted, say};

pub fn print_summary(out: &Path, Ending { summary, findings, .. }: &Ending) {
    let RunSummary { seconds, requests, braked_seconds, ref brake, .. } = summary.last_run;
    let rate = grouped((requests as f64 / seconds).round() as u64);
    say!("\n{} in {seconds:.1}s, {rate} per second", count(requests, "request"));
    if braked_seconds > 0.0 {
        let last = brake.as_ref().map(|brake| format!("; at the end, {}", one_line(brake)));
        say!("slowed or paused for {}{}", duration(braked_seconds), last.unwrap_or_default());
    }
    if !summary.edges.is_empty() {
        let seeded = grouped(summary.seed_edges.values().sum::<usize>());
        say!("{}, from {seeded} in the seeds", edges_by_service(&summary.edges));
    }
    let names = summary.tasks.keys().chain(summary.mutators.keys());
    let width = names.map(|name| name.chars().count()).fold("mutator".len(), usize::max);
    print_work("task", &summary.tasks, width);
    print_work("mutator", &summary.mutators, width);
    say!("");
    let sent = summary.undocumented_operations.iter().filter(|name| summary.operations.contains_key(*name));
    if let undocumented @ 1.. = sent.count() {
        say!(
            "also sent {} that only the code declares; --without routes leaves them out",
            count(undocumented, "operation")
        );
    }
    super::withheld::print(summary);
    print_never_succeeded(summary, "never succeeded");

    let notes =
        if summary.notes > 0 { format!(" and {}", count(summary.notes, "note")) } else { String::new() };
    say!("{}{notes}; the report is {}", count(findings.len(), "finding"), out.join("report.html").display());
    for finding in Finding::ranked(findings).into_iter().take(MAX_LISTED) {
        let cause = if finding.in_seeds { " (already in the seeds)" } else { "" };
        say!("  {:8}  {}{cause}", finding.severity.name(), finding.title());
        say!("{:12}{}", "", finding.headline());
        if let Some(location) = &finding.location {
            say!("{:12}at {location}", "");
        }
        let others = finding.absorbed.operations.iter().filter(|other| **other != finding.operation);
        print_some("also in", &others.collect::<Vec<_>>());
        let messages = finding.absorbed.distinct_messages().len();
        if messages > 1 {
            say!("{:12}seen with {}", "", count(messages, "message"));
        }
        print_some("related to", &finding.related.iter().collect::<Vec<_>>());
        say!("{:12}{}", "", out.join(finding.folder()).display());
    }
    if findings.len() > MAX_LISTED {
        say!("  and {} more", grouped(findings.len() - MAX_LISTED));
    }
}

/// Prints the start of a list under a finding. `spanfuzz show` prints all of it.
fn print_some(label: &str, items: &[&String]) {
    const SHOWN: usize = 3;
    let mut shown: Vec<String> = items.iter().take(SHOWN).map(|item| one_line(item)).collect();
    if items.len() > SHOWN {
        shown.push(format!("and {} more", grouped(items.len() - SHOWN)));
    }
    if !shown.is_empty() {
        say!("{:12}{label} {}", "", shown.join(", "));
    }
}

/// Suggests what to run next. `command` returns the command line that shows more of the finding in a given folder.
pub fn print_next_step(out: &Path, ending: &Ending, command: impl Fn(&str, &Finding) -> String) {
    if let Some(worst) = Finding::ranked(&ending.findings).first() {
        let folder = out.join(worst.folder()).display().to_string();
        say!("Next: {}", command(&quoted(&folder), worst));
    } else if ending.error.is_none() && ending.summary.gate.inconclusive.is_none() {
        let out = quoted(&out.display().to_string());
        say!("Next: to continue this campaign, run the same command with --out {out} and a longer --time");
    }
}

fn print_work(noun: &str, work: &BTreeMap<String, WorkStats>, width: usize) {
    let row = |name: &str, [time, runs, edges, accepted]: [&str; 4]| {
        say!("  {name:width$}  {time:>7}  {runs:>11}  {edges:>9}  {accepted:>8}");
    };
    if !work.is_empty() {
        say!("");
        row(noun, ["time", "runs", "new edges", "accepted"]);
    }
    for (name, stats) in WorkStats::ranked(work) {
        let figures =
            [duration(stats.seconds), grouped(stats.runs), grouped(stats.new_edges), stats.acceptance()];
        row(&one_line(name), figures.each_ref().map(String::as_str));
    }
}
