//! `junit.xml`: a test case for each finding, and for each operation without one. A case fails if it fails the run.

use std::collections::BTreeSet;

use maud::{Markup, PreEscaped, html};
use spanfuzz_ir::http::succeeded;
use spanfuzz_observation::text::{one_line, sanitize};
use spanfuzz_observation::{Finding, Summary};

use crate::text::describe;

struct Case<'a> {
    class: &'a str,
    name: String,
    result: CaseResult,
}

enum CaseResult {
    Passed,
    Fixed,
    Skipped(String),
    Failed { kind: String, headline: String, details: String },
}

/// `all` holds the findings and notes.
pub fn report(summary: &Summary, all: &[&Finding]) -> String {
    let cases = cases(summary, all);
    let failures = cases.iter().filter(|case| matches!(case.result, CaseResult::Failed { .. })).count();
    let skipped = cases.iter().filter(|case| matches!(case.result, CaseResult::Skipped(_))).count();
    let (tests, time) = (cases.len(), format!("{:.3}", summary.seconds));
    let document = html! {
        (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
        testsuites name="spanfuzz" tests=(tests) failures=(failures) errors="0" skipped=(skipped) time=(time) {
            testsuite name="spanfuzz" tests=(tests) failures=(failures) errors="0" skipped=(skipped) time=(time) {
                "\n" @for case in &cases { (element(case)) "\n" }
            }
        }
        "\n"
    };
    sanitize(&document.into_string())
}

fn cases<'a>(summary: &Summary, all: &[&'a Finding]) -> Vec<Case<'a>> {
    let mut cases = Vec::new();
    let mut with_finding = BTreeSet::new();
    for finding in all.iter().filter(|finding| !finding.is_note()) {
        let name = format!("{}: {} {}", finding.operation, finding.kind, finding.id);
        cases.push(Case { class: &finding.service, name, result: result_of(finding, summary) });
        with_finding.insert(&finding.operation);
    }
    if let Some(shortfall) = &summary.gate.shortfall {
        let headline = shortfall.lines().next().unwrap_or_default().into();
        let result =
            CaseResult::Failed { kind: "require-success".into(), headline, details: shortfall.clone() };
        cases.push(Case { class: "spanfuzz", name: "enough operations succeed".into(), result });
    }
    if let Some(why) = &summary.gate.inconclusive {
        let headline = why.lines().next().unwrap_or_default().into();
        let result = CaseResult::Failed { kind: "inconclusive".into(), headline, details: why.clone() };
        cases.push(Case { class: "spanfuzz", name: "the run tests the service".into(), result });
    }
    for (operation, counts) in summary.operations.iter().filter(|(name, _)| !with_finding.contains(name)) {
        // The code behind an operation that was always rejected has not been tested, so it has not passed.
        let result = if counts.statuses.keys().copied().any(succeeded) {
            CaseResult::Passed
        } else {
            let response = counts.first_response.as_deref().unwrap_or_default();
            CaseResult::Skipped(format!("never succeeded: {response}"))
        };
        cases.push(Case { class: "operations", name: operation.clone(), result });
    }
    cases
}

fn result_of(finding: &Finding, summary: &Summary) -> CaseResult {
    if finding.fixed {
        CaseResult::Fixed
    } else if let Some(reason) = &finding.known {
        CaseResult::Skipped(if reason.is_empty() { "known".into() } else { format!("known: {reason}") })
    } else if let Some(least) = summary.gate.fail_on.filter(|&least| finding.severity < least) {
        CaseResult::Skipped(format!("below --fail-on {}", least.name()))
    } else {
        let details = format!("{}\n\nIts files are in {}", describe(finding, &[], &[]), finding.folder());
        CaseResult::Failed { kind: finding.kind.to_string(), headline: finding.headline(), details }
    }
}

fn element(case: &Case) -> Markup {
    html! {
        testcase classname=(one_line(case.class)) name=(one_line(&case.name)) time="0" {
            @match &case.result {
                CaseResult::Passed => {}
                CaseResult::Fixed => { system-out { "fixed" } }
                CaseResult::Skipped(reason) => { skipped message=(one_line(reason)) {} }
                CaseResult::Failed { kind, headline, details } => {
                    failure type=(kind) message=(headline) { (details) }
                }
            }
        }
    }
}
