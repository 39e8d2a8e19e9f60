//! The CSV files, for other tools. An empty field is a figure that is unknown, or a time that never came.

use spanfuzz_observation::text::one_line;

use super::{ArmResults, Results, TargetResults};

type Row = Vec<String>;

pub fn files(results: &Results) -> [(&'static str, String); 5] {
    let file = |head: &str, rows: fn(&TargetResults, &ArmResults) -> Vec<Row>| {
        let mut text = format!("target,arm,{head}\n");
        for (target, arm) in results.targets.iter().flat_map(|it| it.arms.iter().map(move |arm| (it, arm))) {
            text.extend(
                rows(target, arm)
                    .iter()
                    .map(|row| format!("{},{},{}\n", target.name, arm.name, row.join(","))),
            );
        }
        text
    };
    let of_trials = "trial,seed,started,build,edges,seconds,requests,corpus,faults,tool_cpu_seconds,\
                     service_cpu_seconds,restarts,failure";
    [
        ("trials.csv", file(of_trials, trials)),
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
        .map(|(at, edges)| [at, edges.median(), edges.interval().0, edges.interval().1].map(number).into())
        .collect()
}

fn comparisons(target: &TargetResults, arm: &ArmResults) -> Vec<Row> {
    let own = target.comparisons.iter().filter(|it| target.arms[it.first].name == arm.name);
    let rows = own.map(|it| {
        let figures =
            [it.lead, it.test.u, it.test.a12, it.test.p, it.corrected].map(|figure| figure.to_string());
        [&[target.arms[it.second].name.clone()], &figures[..], &[it.verdict().into()]].concat()
    });
    rows.collect()
}

/// Against every arm, and against itself.
fn reach(target: &TargetResults, arm: &ArmResults) -> Vec<Row> {
    let rows = target.arms.iter().filter_map(|other| {
        let (goal, seconds) = (other.edges()?.median(), arm.seconds_to_reach(other)?);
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
    optional(value.is_finite().then(|| (value * 1000.0).round() / 1000.0))
}

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Each of these texts starts with words of ours, so no spreadsheet takes one for a formula.
fn quoted(text: &str) -> String {
    format!("\"{}\"", one_line(text).replace('"', "\"\""))
}
