//! `junit.xml`: a failed case for each finding, and a case for each operation that has none.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use spanfuzz_ir::http::succeeded;

use crate::text::{Markup, one_line};
use crate::{Finding, Summary};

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
    let totals = format!(
        r#"name="spanfuzz" tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3}""#,
        findings.len() + others.len(),
        findings.len(),
        others.iter().filter(|(_, refusal)| refusal.is_some()).count(),
        summary.seconds
    );
    writeln!(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite {totals}>"
    )?;
    for finding in findings {
        let Finding { id, kind, service, operation, .. } = finding;
        case(out, service, &format!("{operation}: {kind} {id}"))?;
        writeln!(
            out,
            "><failure type=\"{}\" message=\"{}\">{}</failure></testcase>",
            Markup(kind),
            Markup(&finding.headline()),
            Markup(&format!("{}\n\nIts files are in {}", finding.account(&[]), finding.folder()))
        )?;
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

/// Leaves the tag open.
fn case(out: &mut String, class: &str, name: &str) -> fmt::Result {
    let [class, name] = [class, name].map(one_line);
    write!(out, r#"    <testcase classname="{}" name="{}" time="0""#, Markup(&class), Markup(&name))
}
