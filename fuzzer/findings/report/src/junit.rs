//! `junit.xml`: a case for each finding, and for each operation that has none. A case fails if it fails the run.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use spanfuzz_ir::http::succeeded;

use spanfuzz_observation::text::{Markup, one_line};
use spanfuzz_observation::{Finding, Summary};

pub fn write(out: &mut String, summary: &Summary, all: &[&Finding]) -> fmt::Result {
    let findings: Vec<_> = all.iter().filter(|finding| !finding.is_note()).collect();
    let blamed: BTreeSet<_> = findings.iter().map(|finding| &finding.operation).collect();
    let others = summary.operations.iter().filter(|(name, _)| !blamed.contains(name));
    let others: Vec<_> = others
        .map(|(name, counts)| {
            let has_succeeded = counts.statuses.keys().copied().any(succeeded);
            (name, (!has_succeeded).then(|| counts.refusal.as_deref().unwrap_or_default()))
        })
        .collect();
    let excuse = |finding: &Finding| match (&finding.known, summary.gate.fail_on) {
        (Some(reason), _) if reason.is_empty() => Some("known".to_owned()),
        (Some(reason), _) => Some(format!("known: {reason}")),
        (None, Some(least)) if finding.severity < least => Some(format!("below --fail-on {}", least.name())),
        (None, _) => None,
    };
    let open = || findings.iter().filter(|finding| !finding.fixed);
    let excused = open().filter(|finding| excuse(finding).is_some()).count();
    let shortfall = &summary.gate.shortfall;
    let totals = format!(
        r#"name="spanfuzz" tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3}""#,
        findings.len() + others.len() + shortfall.iter().len(),
        open().count() - excused + shortfall.iter().len(),
        excused + others.iter().filter(|(_, refusal)| refusal.is_some()).count(),
        summary.seconds
    );
    writeln!(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite {totals}>"
    )?;
    for finding in findings {
        let Finding { id, kind, service, operation, .. } = finding;
        case(out, service, &format!("{operation}: {kind} {id}"))?;
        if finding.fixed {
            writeln!(out, "><system-out>fixed</system-out></testcase>")?;
        } else if let Some(why) = excuse(finding) {
            writeln!(out, "><skipped message=\"{}\"/></testcase>", Markup(&one_line(&why)))?;
        } else {
            let account = format!("{}\n\nIts files are in {}", finding.account(&[]), finding.folder());
            failure(out, kind, &finding.headline(), &account)?;
        }
    }
    if let Some(shortfall) = shortfall {
        case(out, "spanfuzz", "enough operations succeed")?;
        failure(out, "require-success", shortfall.lines().next().unwrap_or_default(), shortfall)?;
    }
    for (operation, refusal) in others {
        case(out, "operations", operation)?;
        match refusal.map(one_line) {
            // What lies behind a refusal has not been tested, so it has not passed.
            Some(why) => {
                writeln!(out, "><skipped message=\"never succeeded: {}\"/></testcase>", Markup(&why))?
            }
            None => writeln!(out, "/>")?,
        }
    }
    writeln!(out, "  </testsuite>\n</testsuites>")
}

fn failure(out: &mut String, kind: &str, headline: &str, account: &str) -> fmt::Result {
    let [kind, headline, account] = [kind, headline, account].map(Markup);
    writeln!(out, "><failure type=\"{kind}\" message=\"{headline}\">{account}</failure></testcase>")
}

/// Leaves the tag open.
fn case(out: &mut String, class: &str, name: &str) -> fmt::Result {
    let [class, name] = [class, name].map(one_line);
    write!(out, r#"    <testcase classname="{}" name="{}" time="0""#, Markup(&class), Markup(&name))
}
