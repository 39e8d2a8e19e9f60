//! The findings, worst first. Those that the seeds already cause stand apart, as do the known, the fixed and notes.

use std::fmt::{self, Write};

use super::status;
use crate::Checkout;
use spanfuzz_observation::text::{Markup, count, cut, duration, grouped, one_line};
use spanfuzz_observation::{Finding, FindingStep, Location};

/// The characters that are shown of a message, a request or an answer. `finding.json` has the rest.
const MAX_TEXT: usize = 8000;
const MAX_DEPTH: usize = 12;

pub fn write(out: &mut String, all: &[&Finding], checkout: &Checkout) -> fmt::Result {
    let (notes, findings): (Vec<&Finding>, Vec<_>) = all.iter().partition(|finding| finding.is_note());
    let (fixed, findings): (Vec<&Finding>, Vec<_>) = findings.iter().partition(|finding| finding.fixed);
    let (known, findings): (Vec<&Finding>, Vec<_>) = findings.iter().partition(|it| it.known.is_some());
    let (in_seeds, fuzzed): (Vec<&Finding>, Vec<_>) = findings.iter().partition(|finding| finding.in_seeds);

    write!(out, "<h2 id=findings>Findings")?;
    for alike in fuzzed.chunk_by(|one, next| one.severity == next.severity) {
        write!(
            out,
            " <span class='badge {0}'>{1} {0}</span>",
            alike[0].severity.name(),
            grouped(alike.len())
        )?;
    }
    writeln!(out, "</h2>")?;
    if fuzzed.is_empty() {
        let new = if known.is_empty() && fixed.is_empty() { "" } else { "new " };
        writeln!(out, "<p class=empty>No mutated request has caused a {new}fault.</p>")?;
    }
    for (position, finding) in fuzzed.iter().enumerate() {
        card(out, finding, position == 0, checkout)?;
    }

    let apart = [
        (
            "Already caused by the seeds",
            "The recorded traffic fails in this way without any mutation.",
            in_seeds,
        ),
        ("Known", "The baseline has these, so they fail no run.", known),
        ("Fixed", "A later build no longer fails their steps.", fixed),
        ("Notes", "Worth knowing, but no finding: they fail no run.", notes),
    ];
    for (title, meaning, findings) in apart.iter().filter(|group| !group.2.is_empty()) {
        writeln!(
            out,
            "<h3>{title} <small>{}</small></h3><p class=aside>{meaning}</p>",
            grouped(findings.len())
        )?;
        findings.iter().try_for_each(|finding| card(out, finding, false, checkout))?;
    }
    Ok(())
}

fn card(out: &mut String, finding: &Finding, is_open: bool, checkout: &Checkout) -> fmt::Result {
    let Finding { kind, service, operation, .. } = finding;
    let (folder, severity) = (finding.folder(), finding.severity.name());
    writeln!(
        out,
        "<details class='finding {severity}' id={folder}{}><summary><span class='badge {severity}'>{severity}</span>\
         <span class=what><b>{}</b> in <b>{}</b> <code>{}</code>{}{}<span class=headline>{}</span></span></summary>",
        if is_open { " open" } else { "" },
        Markup(kind),
        Markup(service),
        Markup(&cut(operation, 200)),
        if finding.reproduced { "" } else { " <span class=badge>not reproduced</span>" },
        finding.mark().map(|mark| format!(" <span class=badge>{mark}</span>")).unwrap_or_default(),
        Markup(&finding.headline()),
    )?;
    write!(out, "<div>")?;
    if let Some(reason) = finding.known.as_ref().filter(|reason| !reason.is_empty()) {
        write!(out, "<h4>Why it is known</h4><p>{}</p>", Markup(reason))?;
    }
    writeln!(out, "<h4>Evidence</h4><pre>{}</pre>", Markup(&cut(&finding.message, MAX_TEXT)))?;
    if let Some(location) = &finding.location {
        source(out, location, checkout)?;
    }
    calls(out, finding)?;
    writeln!(out, "<h4>{}</h4>", count(finding.steps.len(), "request"))?;
    for (number, sent) in (1..).zip(&finding.steps) {
        step(out, number, sent, number == finding.steps.len())?;
    }
    writeln!(
        out,
        "<h4>Replay</h4><pre>spanfuzz replay {folder} --url URL\nsh {folder}/replay.sh URL</pre><p class=aside>"
    )?;
    if finding.found_after > 0.0 {
        write!(out, "Found after {}. ", duration(finding.found_after))?;
    }
    let files = ["finding.json", "replay.sh", "requests.har"]
        .map(|file| format!("<a href={folder}/{file}>{file}</a>"));
    writeln!(out, "Beside this report: {}</p></div></details>", files.join(", "))
}

fn source(out: &mut String, location: &Location, checkout: &Checkout) -> fmt::Result {
    writeln!(out, "<h4>Source <code>{}</code></h4>", Markup(&location.to_string()))?;
    let excerpt = checkout.excerpt(location);
    if excerpt.is_empty() {
        return Ok(());
    }
    write!(out, "<pre class=source>")?;
    for (number, text) in excerpt {
        let tag = if number == location.line { "mark" } else { "span" };
        write!(out, "<{tag}><i>{number}</i>{}</{tag}>", Markup(&text))?;
    }
    writeln!(out, "</pre>")
}

fn calls(out: &mut String, finding: &Finding) -> fmt::Result {
    if finding.calls.is_empty() {
        return Ok(());
    }
    writeln!(out, "<h4>Calls of the failing step</h4><ul class=calls>")?;
    for call in &finding.calls {
        writeln!(
            out,
            "<li style=--depth:{}{}><b>{}</b> <code>{}</code> {}",
            call.depth.min(MAX_DEPTH),
            if call.depth > 0 { " class=callee" } else { "" },
            Markup(call.callee()),
            Markup(&one_line(&call.operation)),
            status(call.status)
        )?;
    }
    writeln!(out, "</ul>")
}

fn step(out: &mut String, number: usize, step: &FindingStep, is_last: bool) -> fmt::Result {
    write!(
        out,
        "<details class=step{}><summary>{number}. <code>{}</code> {}</summary><div class=exchange><pre>{}</pre>",
        if is_last { " open" } else { "" },
        Markup(&step.operation),
        status(step.status),
        Markup(&cut(step.wire.trim_end(), MAX_TEXT)),
    )?;
    if !step.answer.is_empty() {
        write!(out, "<pre class=answer>{}</pre>", Markup(&cut(&step.answer, MAX_TEXT)))?;
    }
    writeln!(out, "</div></details>")
}
