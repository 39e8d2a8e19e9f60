//! The CSV files, for other tools. An empty field is an unknown figure, or the time of something that never happened.

use spanfuzz_observation::text::one_line;

use super::{ArmResults, Results, TargetResults};
use crate::stats::RankTest;

type Row = Vec<String>;

pub fn files(results: &Results) -> [(&'static str, String); 5] {
    let file = |head: &str, rows: fn(&TargetResults, &ArmResults) -> Vec<Row>| {
        let mut text = format!("target,arm,{head}\n");
        for target in &results.targets {
            for arm in &target.arms {
                for row in rows(target, arm) {
                    text += &format!("{},{},{}\n", target.name, arm.name, row.join(","));
                }
            }
        }
        text
    };
    let trial_columns = "trial,seed,started,build,edges,seconds,requests,corpus,faults,tool_cpu_seconds,\
                     service_cpu_seconds,restarts,failure";
    [
        ("trials.csv", file(trial_columns, trials)),
        ("coverage.csv", file("seconds,median,low,high", coverage)),
        ("comparisons.csv", file("against,lead,u,a12,p,holm_p,verdict", comparisons)),
        ("reach.csv", file("against,edges,median_seconds,reached,trials", reach)),
        ("faults.csv", file("trial,fault,seconds", faults)),
    ]
}

fn trials(_: &TargetResults, arm: &ArmResults) -> Vec<Row> {
    let rows = arm.trials.iter().map(|trial| {
        vec![
            trial.number.to_string(),
            trial.seed.to_string(),
            trial.started.clone(),
            trial.digests.binary.clone(),
            optional(trial.edges()),
            number(trial.seconds),
            optional(trial.requests),
            optional(trial.corpus),
            trial.faults.len().to_string(),
            number(trial.tool_cpu_seconds),
            number(trial.service_cpu_seconds),
            trial.restarts.to_string(),
            optional(trial.failure.as_deref().map(quoted)),
        ]
    });
    rows.collect()
}

fn coverage(target: &TargetResults, arm: &ArmResults) -> Vec<Row> {
    let curve = arm.curve(target.seconds()).into_iter();
    curve
        .map(|(at, edges)| {
            [at, edges.median(), edges.interval().low, edges.interval().high].map(number).into()
        })
        .collect()
}

fn comparisons(target: &TargetResults, arm: &ArmResults) -> Vec<Row> {
    let own = target.comparisons.iter().filter(|comparison| target.arms[comparison.first].name == arm.name);
    let rows = own.map(|comparison| {
        let RankTest { u, a12, p } = comparison.test;
        let figures = [comparison.lead, u, a12, p, comparison.corrected].map(|figure| figure.to_string());
        let against = target.arms[comparison.second].name.clone();
        [&[against], &figures[..], &[comparison.verdict().into()]].concat()
    });
    rows.collect()
}

/// Gives the time that the arm took to reach each arm's final coverage, including its own.
fn reach(target: &TargetResults, arm: &ArmResults) -> Vec<Row> {
    let rows = target.arms.iter().filter_map(|other| {
        let goal = other.edges()?.median();
        let seconds = arm.seconds_to_reach(other)?;
        let figures = [goal, seconds.median(), seconds.finite() as f64, seconds.count() as f64].map(number);
        Some([other.name.clone()].into_iter().chain(figures).collect())
    });
    rows.collect()
}

fn faults(_: &TargetResults, arm: &ArmResults) -> Vec<Row> {
    let found = arm.trials.iter().flat_map(|trial| trial.faults.values().map(|fault| (trial.number, fault)));
    found.map(|(trial, fault)| vec![trial.to_string(), quoted(&fault.title), number(fault.seconds)]).collect()
}

fn number(value: f64) -> String {
    if value.is_finite() { ((value * 1000.0).round() / 1000.0).to_string() } else { String::new() }
}

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Every quoted text starts with a prefix that spanfuzz wrote, so a spreadsheet never reads it as a formula.
fn quoted(text: &str) -> String {
    format!("\"{}\"", one_line(text).replace('"', "\"\""))
}
