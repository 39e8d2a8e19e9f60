//! The summary that ends a run: what it cost, what it found, and what to run next.

use std::collections::BTreeMap;

use spanfuzz_observation::text::{duration, grouped, one_line};
use spanfuzz_observation::{Effort, Finding};
use spanfuzz_supervisor::{Ending, Plan};

use super::{LISTED, by_service, never_succeeded};
use crate::terminal::{count, quoted, say};

pub fn closing(plan: &Plan, Ending { summary, findings, .. }: &Ending) {
    let (seconds, requests) = (summary.last_run.seconds, summary.last_run.requests);
    let rate = grouped((requests as f64 / seconds).round() as u64);
    say!("\n{} in {seconds:.1}s, {rate} a second", count(requests, "request"));
    if summary.last_run.braked_seconds > 0.0 {
        let last = summary.last_run.brake.as_ref().map(|brake| format!("; at the end, {}", one_line(brake)));
        say!("held back for {}{}", duration(summary.last_run.braked_seconds), last.unwrap_or_default());
    }
    if !summary.withheld.is_empty() {
        let reasons = summary.withheld.iter().map(|(reason, &steps)| format!("{reason} {}", grouped(steps)));
        say!("withheld: {}", reasons.collect::<Vec<_>>().join(", ").replace('_', " "));
    }
    if !summary.edges.is_empty() {
        let seeded = grouped(summary.seed_edges.values().sum::<usize>());
        say!("{}, from {seeded} in the seeds", by_service(&summary.edges));
    }
    let names = summary.tasks.keys().chain(summary.mutators.keys());
    let width = names.map(|name| name.chars().count()).fold("mutator".len(), usize::max);
    efforts("task", &summary.tasks, width);
    efforts("mutator", &summary.mutators, width);
    say!("");
    never_succeeded(summary, "never succeeded");

    let notes =
        if summary.notes > 0 { format!(" and {}", count(summary.notes, "note")) } else { String::new() };
    say!(
        "{}{notes}; the report is {}",
        count(findings.len(), "finding"),
        plan.out.join("report.html").display()
    );
    for finding in Finding::ranked(findings).into_iter().take(LISTED) {
        let cause = if finding.in_seeds { " (already in the seeds)" } else { "" };
        let place = finding.location.as_ref().map(|location| format!("at {location}"));
        let folder = plan.out.join(finding.folder()).display().to_string();
        say!("  {:8}  {}{cause}", finding.severity.name(), finding.title());
        for line in [finding.headline()].into_iter().chain(place).chain([folder]) {
            say!("{:12}{line}", "");
        }
    }
    if findings.len() > LISTED {
        say!("  and {} more", grouped(findings.len() - LISTED));
    }
}

/// `command` shows more of a finding, whose folder stands in it as `FOLDER`.
pub fn next(plan: &Plan, ending: &Ending, command: &str) {
    if let Some(worst) = Finding::ranked(&ending.findings).first() {
        let folder = plan.out.join(worst.folder()).display().to_string();
        say!("Next: {}", command.replacen("FOLDER", &quoted(&folder), 1));
    } else if ending.error.is_none() {
        let out = quoted(&plan.out.display().to_string());
        say!("Next: the same command with --out {out} and a longer --time goes on from here");
    }
}

fn efforts(noun: &str, efforts: &BTreeMap<String, Effort>, width: usize) {
    let row = |name: &str, [time, runs, edges, accepted]: [&str; 4]| {
        say!("  {name:width$}  {time:>7}  {runs:>11}  {edges:>9}  {accepted:>8}");
    };
    if !efforts.is_empty() {
        say!("");
        row(noun, ["time", "runs", "new edges", "accepted"]);
    }
    for (name, effort) in Effort::ranked(efforts) {
        let figures =
            [duration(effort.seconds), grouped(effort.runs), grouped(effort.new_edges), effort.acceptance()];
        row(&one_line(name), figures.each_ref().map(String::as_str));
    }
}
