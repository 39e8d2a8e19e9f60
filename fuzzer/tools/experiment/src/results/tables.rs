//! The contents of the tables and of the method section, independent of the output format.

use std::collections::BTreeSet;

use spanfuzz_observation::text::{count, duration, grouped};

use super::{ArmResults, Results, TargetResults};
use crate::record::Record;
use crate::stats::{Interval, Sample};

const NONE: &str = "-";

pub struct Table {
    pub title: &'static str,
    pub legend: &'static str,
    /// The first row is the header.
    pub rows: Vec<Vec<String>>,
}

fn table(title: &'static str, legend: &'static str, head: &[&str], rows: Vec<Vec<String>>) -> Option<Table> {
    if rows.is_empty() {
        return None;
    }
    let head = head.iter().map(|name| name.to_string()).collect();
    Some(Table { title, legend, rows: [vec![head], rows].concat() })
}

impl Results {
    pub(super) fn method(&self) -> Vec<String> {
        let comparisons: usize = self.targets.iter().map(|target| target.comparisons.len()).sum();
        let method = vec![
            "Each trial had fresh services, and the arms took turns in shuffled rounds. Edges are counted by the \
             services' agents over all traffic, not by the tools, and only within the budget."
                .into(),
            "Intervals and bands are distribution-free 95% confidence intervals of the median. With fewer than 6 \
             trials they are the range, which is less certain."
                .into(),
            format!(
                "p comes from the two-sided Mann-Whitney U test. It is exact, ties included, for up to 60 trials in \
                 the two arms, and asymptotic above that. Holm's correction covers the {} on this page, and the \
                 significance level is 0.05.",
                count(comparisons, "comparison")
            ),
        ];
        [method, self.caveats()].concat()
    }

    /// Returns what a reader must know before trusting the tables.
    pub(super) fn caveats(&self) -> Vec<String> {
        let trials = || self.targets.iter().flat_map(TargetResults::trials);
        let builds: BTreeSet<_> =
            trials().map(|trial| &trial.digests.binary).filter(|build| !build.is_empty()).collect();
        let mut caveats = Vec::new();
        if self.failures() > 0 {
            let failed = count(self.failures(), "trial");
            caveats.push(format!(
                "{failed} failed. If its tool had started, a failed trial counts with the coverage it reached."
            ));
        }
        if builds.len() > 1 {
            caveats
                .push(format!("The arms used {} builds of spanfuzz, which trials.csv names.", builds.len()));
        }
        for target in &self.targets {
            let builds = target.trials().map(|trial| &trial.service_builds).filter(|build| !build.is_empty());
            if let builds @ 2.. = builds.collect::<BTreeSet<_>>().len() {
                let name = &target.name;
                caveats.push(format!(
                    "The trials on {name} used {builds} builds of it, whose edges may differ."
                ));
            }
        }
        if self.replaced > 0 {
            let replaced = count(self.replaced, "earlier trial");
            caveats.push(format!("--redo has set aside {replaced}, in replaced/."));
        }
        caveats
    }
}

impl TargetResults {
    /// Returns the target's name and budget.
    pub(super) fn heading(&self) -> String {
        let mut budgets = Vec::new();
        if let Some(trial) = self.trials().next() {
            budgets.extend(trial.budget_seconds.map(duration));
            budgets.extend(trial.budget_requests.map(|requests| count(requests, "request")));
        }
        format!("{}, {} per trial", self.name, budgets.join(" or "))
    }

    pub(super) fn main_tables(&self) -> impl Iterator<Item = Table> {
        [self.coverage(), self.comparison(), self.failed()].into_iter().flatten()
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = Table> {
        self.main_tables().chain([self.time_to_faults(), self.overhead()].into_iter().flatten())
    }

    fn coverage(&self) -> Option<Table> {
        let row = |arm: &ArmResults| {
            let failed = arm.trials.iter().filter(|trial| trial.failure.is_some()).count();
            let failed = if failed == 0 { String::new() } else { format!(" ({failed} failed)") };
            let between = |Interval { low, high }| format!("{} to {}", figure(low), figure(high));
            let edges = arm.edges();
            let findings =
                |trial: &Record| trial.faults.values().filter(|fault| fault.is_finding()).count() as f64;
            vec![
                arm.name.clone(),
                format!("{}{failed}", arm.trials.len()),
                median(arm, |trial| Some(trial.edges()? as f64)),
                edges.as_ref().map_or(NONE.into(), |edges| between(edges.interval())),
                edges.as_ref().map_or(NONE.into(), |edges| between(edges.range())),
                median(arm, |trial| Some(trial.corpus? as f64)),
                if arm.is_spanfuzz() { median(arm, |trial| Some(findings(trial))) } else { NONE.into() },
            ]
        };
        let head = ["arm", "trials", "edges", "interval", "range", "corpus", "findings"];
        table("Final coverage", "Medians over the trials.", &head, self.arms.iter().map(row).collect())
    }

    fn comparison(&self) -> Option<Table> {
        let rows = self.comparisons.iter().map(|comparison| {
            let first = &self.arms[comparison.first];
            let second = &self.arms[comparison.second];
            vec![
                first.name.clone(),
                second.name.clone(),
                format!("{:+.1}%", comparison.lead * 100.0),
                format!("{:.2} {}", comparison.test.a12, comparison.test.magnitude()),
                probability(comparison.test.p),
                probability(comparison.corrected),
                comparison.verdict().into(),
                time_to(first.seconds_to_reach(second)),
            ]
        });
        let legend = "A12 is the chance that a trial of A ends with more edges than one of B. The last column is the \
                      median time that A took to reach B's median final edges, and how many trials got there.";
        let head = ["A", "B", "edges", "A12", "p", "Holm's p", "verdict on A", "A reaches B"];
        table("Comparisons", legend, &head, rows.collect())
    }

    fn time_to_faults(&self) -> Option<Table> {
        let rows = self.faults().into_iter().map(|(key, fault)| {
            let cells = self.arms.iter().map(|arm| {
                if fault.is_finding() && !arm.is_spanfuzz() {
                    NONE.into()
                } else {
                    time_to(arm.seconds_to_fault(key))
                }
            });
            [fault.title.clone()].into_iter().chain(cells).collect()
        });
        let legend = "The median time, and how many trials found the fault. Crashes and matches in the service's log are \
                      detected for all arms. The other rows are findings of spanfuzz, which other tools do not report.";
        let head: Vec<_> =
            ["fault"].into_iter().chain(self.arms.iter().map(|arm| arm.name.as_str())).collect();
        table("Time to each fault", legend, &head, rows.collect())
    }

    fn overhead(&self) -> Option<Table> {
        let row = |arm: &ArmResults| {
            let requests = |trial: &Record| trial.requests.filter(|&sent| sent > 0).map(|sent| sent as f64);
            vec![
                arm.name.clone(),
                median(arm, |trial| Some(trial.seconds)),
                median(arm, requests),
                median(arm, |trial| Some(requests(trial)? / trial.seconds)),
                median(arm, |trial| Some(trial.tool_cpu_seconds)),
                median(arm, |trial| Some(trial.service_cpu_seconds)),
                median(arm, |trial| Some(trial.tool_cpu_seconds / requests(trial)? * 1e6)),
                median(arm, |trial| Some(trial.restarts.into())),
            ]
        };
        let head = [
            "arm",
            "seconds",
            "requests",
            "per second",
            "tool CPU s",
            "service CPU s",
            "tool µs per request",
            "restarts",
        ];
        let legend = "Medians over the tool's whole run. The request counts are the tool's own.";
        table("Overhead", legend, &head, self.arms.iter().map(row).collect())
    }

    fn failed(&self) -> Option<Table> {
        let rows = self.trials().filter_map(|trial| {
            let edges = trial.edges().map_or(NONE.into(), grouped);
            Some(vec![trial.arm.clone(), trial.number.to_string(), edges, trial.failure.clone()?])
        });
        let head = ["arm", "trial", "edges", "cause"];
        table("Failed trials", "Their logs are in trials/.", &head, rows.collect())
    }
}

fn median(arm: &ArmResults, of: impl Fn(&Record) -> Option<f64>) -> String {
    arm.sample(of).map_or(NONE.into(), |sample| figure(sample.median()))
}

fn figure(value: f64) -> String {
    if value < 100.0 && value.fract() != 0.0 { format!("{value:.1}") } else { grouped(value.round() as u64) }
}

fn probability(p: f64) -> String {
    if p < 0.001 { format!("{p:.1e}") } else { format!("{p:.3}") }
}

/// Formats the median time to an event. It is only known if the event happened in more than half of the trials.
fn time_to(seconds: Option<Sample>) -> String {
    let Some(seconds) = seconds else { return NONE.into() };
    let median = if seconds.median().is_finite() { duration(seconds.median()) } else { "not in time".into() };
    format!("{median} ({}/{})", seconds.finite(), seconds.count())
}
