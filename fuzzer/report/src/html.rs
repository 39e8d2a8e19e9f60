//! `report.html`: one file, with no script and nothing to fetch.

use std::fmt::{self, Write};

use crate::{Finding, Summary};

const HEAD: &str = include_str!("report.html");

pub fn page<'a>(summary: &Summary, findings: impl Iterator<Item = &'a Finding>) -> String {
    let mut page = HEAD.to_owned();
    body(&mut page, summary, findings).expect("writing to a string cannot fail");
    page
}

fn body<'a>(out: &mut String, summary: &Summary, findings: impl Iterator<Item = &'a Finding>) -> fmt::Result {
    let Summary { seconds, requests, corpus, findings: count, .. } = summary;
    writeln!(out, "<p>{requests} requests in {seconds:.0} seconds, {corpus} corpus entries.</p>")?;

    writeln!(out, "<h2>Findings: {count}</h2>")?;
    for finding in findings {
        let doubt = if finding.reproduced { "" } else { " (not reproduced)" };
        let title = format!("{} in {}: {}{doubt}", finding.kind, finding.service, finding.operation);
        writeln!(out, "<details><summary><b>{}</b> {}</summary>", Safe(&title), Safe(&finding.headline()))?;
        writeln!(out, "<p>findings/{}</p><pre>{}</pre>", Safe(&finding.id), Safe(&finding.message))?;
        for (number, step) in (1..).zip(&finding.steps) {
            writeln!(out, "<p>Step {number}, answered {}</p><pre>{}</pre>", step.status, Safe(&step.wire))?;
        }
        writeln!(out, "</details>")?;
    }

    writeln!(out, "<h2>Edges</h2><table><tr><th>service<th>by the seeds<th>in all")?;
    for (service, edges) in &summary.edges {
        writeln!(
            out,
            "<tr><td>{}<td>{}<td>{edges}",
            Safe(service),
            summary.seed_edges.get(service).unwrap_or(&0)
        )?;
    }
    writeln!(out, "</table><h2>Operations</h2><table><tr><th>operation<th>requests by status")?;
    for (operation, counts) in &summary.operations {
        let statuses: Vec<_> =
            counts.statuses.iter().map(|(status, count)| format!("{status}: {count}")).collect();
        writeln!(out, "<tr><td>{}<td>{}", Safe(operation), statuses.join(", "))?;
    }
    writeln!(out, "</table>")
}

/// Text from a service, which must stay text.
struct Safe<'a>(&'a str);

impl fmt::Display for Safe<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", character as u32),
            '\r' => Ok(()),
            '\n' | '\t' => f.write_char(character),
            _ if character.is_control() => write!(f, "{}", character.escape_default()),
            _ => f.write_char(character),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_text_stays_text() {
        let summary = Summary { edges: [("<script>\x1b'".into(), 1)].into(), ..Summary::default() };
        let page = page(&summary, [].iter());
        assert!(page.contains("&#60;script&#62;\\u{1b}&#39;") && !page.contains("<script"));
    }
}
