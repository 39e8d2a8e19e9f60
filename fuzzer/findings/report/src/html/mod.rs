//! `report.html`: one file, with no script and nothing to fetch.
//!
//! Whatever came from a service or a file goes in through [`Markup`]. The page's policy forbids scripts and
//! requests as well.

mod coverage;
mod findings;
mod map;
mod tables;

use std::fmt::{self, Write};

use crate::Checkout;
use spanfuzz_observation::text::{Markup, count, duration, grouped};
use spanfuzz_observation::{Finding, Summary};

const HEAD: &str = include_str!("head.html");

pub fn write(out: &mut String, summary: &Summary, all: &[&Finding], checkout: &Checkout) -> fmt::Result {
    out.write_str(HEAD)?;
    header(out, summary, all)?;
    writeln!(out, "<main>")?;
    findings::write(out, all, checkout)?;
    writeln!(out, "<h2 id=coverage>Coverage</h2>")?;
    coverage::write(out, summary)?;
    writeln!(out, "<h2 id=services>Services</h2>")?;
    map::write(out, summary, all)?;
    writeln!(out, "<h2 id=operations>Operations</h2>")?;
    if let Some(shortfall) = &summary.gate.shortfall {
        writeln!(out, "<pre>{}</pre>", Markup(shortfall))?;
    }
    tables::operations(out, summary)?;
    writeln!(out, "<h2 id=time>Where the time went</h2>")?;
    tables::efforts(out, summary)?;
    writeln!(out, "</main>")?;
    footer(out, summary)
}

fn header(out: &mut String, summary: &Summary, all: &[&Finding]) -> fmt::Result {
    let open = || all.iter().filter(|finding| finding.is_open());
    let known = open().filter(|finding| finding.known.is_some()).count();
    let verdict = match (open().count() - known, known) {
        (0, 0) => "No findings".into(),
        (found, 0) => count(found, "finding"),
        (new, known) => format!("{}, {} known", count(new, "new finding"), grouped(known)),
    };
    writeln!(out, "<header><p class=brand>spanfuzz report</p><h1>{verdict}</h1>\n<dl class=figures>")?;
    let rate = if summary.seconds > 0.0 { summary.requests as f64 / summary.seconds } else { 0.0 };
    let reached = summary.operations.len() - summary.never_succeeded().count();
    let figures = [
        ("fuzzed for", duration(summary.seconds), count(summary.sequences, "sequence")),
        ("requests", grouped(summary.requests), format!("{} a second", grouped(rate.round() as u64))),
        (
            "edges",
            grouped(summary.edges.values().sum::<usize>()),
            format!("{} by the seeds", grouped(summary.seed_edges.values().sum::<usize>())),
        ),
        ("operations", grouped(summary.operations.len()), format!("{} succeeded", grouped(reached))),
        ("corpus", grouped(summary.corpus), format!("{:.0}% stable", summary.stability * 100.0)),
    ];
    for (name, figure, aside) in figures {
        writeln!(out, "<div><dt>{name}<dd><b>{figure}</b><small>{aside}</small></div>")?;
    }
    write!(out, "</dl></header>\n<nav>")?;
    for section in ["Findings", "Coverage", "Services", "Operations", "Time"] {
        write!(out, "<a href=#{}>{section}</a>", section.to_lowercase())?;
    }
    writeln!(out, "</nav>")
}

fn footer(out: &mut String, Summary { last_run: run, incomplete_traces, .. }: &Summary) -> fmt::Result {
    write!(
        out,
        "<footer>Last run: {}, {}, seed {}",
        duration(run.seconds),
        count(run.clients.len(), "client"),
        run.seed
    )?;
    if !run.scheduler.is_empty() {
        write!(out, ", scheduler {}", Markup(&run.scheduler))?;
    }
    let incomplete = count(*incomplete_traces, "incomplete trace");
    writeln!(out, ". {incomplete}. A run rewrites this file as it goes: reload to see more.</footer>")
}

/// A status, coloured by its class.
fn status(status: u16) -> String {
    format!("<span class='status {}'>{}</span>", tone(status), spanfuzz_observation::text::outcome(status))
}

fn tone(status: u16) -> &'static str {
    match status {
        0 | 500.. => "bad",
        400..500 => "refused",
        _ => "good",
    }
}

fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole * 100.0).clamp(0.0, 100.0) } else { 0.0 }
}
