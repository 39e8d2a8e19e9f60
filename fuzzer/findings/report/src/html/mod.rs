//! `report.html`, and the page frame and line chart that other pages can use too.
//!
//! A page is one file with no script and nothing to fetch. `maud` escapes all text, and [`page`] spells out the
//! characters that control a terminal or reorder text. The content security policy is a second defence.

mod chart;
mod findings;
mod map;
mod tables;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use spanfuzz_ir::StatusClass;
use spanfuzz_observation::text::{count, duration, grouped, sanitize, status_text};
use spanfuzz_observation::{Finding, Summary};

pub use self::chart::{Line, LineChart, Point};
use crate::Checkout;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/// Wraps a body in a complete page. `extra_style` is CSS that follows the shared style sheet.
pub fn page(title: &str, extra_style: &'static str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) (PreEscaped(extra_style)) }
            }
            body { (body) }
        }
        "\n"
    };
    sanitize(&page.into_string())
}

/// Renders a campaign. `all` holds the findings and notes, worst first.
pub fn report(summary: &Summary, all: &[&Finding], checkout: &Checkout) -> String {
    let run = &summary.last_run;
    let body = html! {
        (header(summary, all))
        nav {
            @for section in ["Findings", "Coverage", "Services", "Operations", "Time"] {
                a href={ "#" (section.to_lowercase()) } { (section) }
            }
        }
        main {
            (findings::section(all, checkout))
            h2 #coverage { "Coverage" }
            (coverage(summary))
            h2 #services { "Services" }
            (map::section(summary, all))
            h2 #operations { "Operations" }
            @if let Some(why) = &summary.gate.inconclusive { pre { (why) } }
            @if let Some(shortfall) = &summary.gate.shortfall { pre { (shortfall) } }
            (tables::operations(summary))
            h2 #time { "Where the time went" }
            (tables::time(summary))
        }
        footer {
            "Last run: " (duration(run.seconds)) ", " (count(run.clients.len(), "client")) ", seed " (run.seed)
            @if !run.scheduler.is_empty() { ", scheduler " (run.scheduler) }
            ". " (count(summary.incomplete_traces, "incomplete trace"))
            ". A running campaign keeps rewriting this file. Reload it to see the latest results."
        }
    };
    page("spanfuzz report", "", body)
}

fn header(summary: &Summary, all: &[&Finding]) -> Markup {
    let open = || all.iter().filter(|finding| finding.is_open());
    let known = open().filter(|finding| finding.known.is_some()).count();
    let verdict = match (open().count() - known, known) {
        (0, 0) => "No findings".into(),
        (found, 0) => count(found, "finding"),
        (new, known) => format!("{}, {} known", count(new, "new finding"), grouped(known)),
    };
    let rate = if summary.seconds > 0.0 { summary.requests as f64 / summary.seconds } else { 0.0 };
    let succeeded = summary.operations.len() - summary.never_succeeded().count();
    let [edges, seed_edges] =
        [&summary.edges, &summary.seed_edges].map(|edges| edges.values().sum::<usize>());
    let figure = |name: &str, value: String, detail: String| {
        html! { div { dt { (name) } dd { b { (value) } small { (detail) } } } }
    };
    html! {
        header {
            p.brand { "spanfuzz report" }
            h1 { (verdict) }
            dl.figures {
                (figure("fuzzed for", duration(summary.seconds), count(summary.sequences, "sequence")))
                (figure("requests", grouped(summary.requests), grouped(rate.round() as u64) + " a second"))
                (figure("edges", grouped(edges), grouped(seed_edges) + " by the seeds"))
                (figure("operations", grouped(summary.operations.len()), grouped(succeeded) + " succeeded"))
                (figure("corpus", grouped(summary.corpus), format!("{:.0}% stable", summary.stability * 100.0)))
            }
        }
    }
}

/// Each service has its own chart, because their sizes differ too much for one scale.
fn coverage(summary: &Summary) -> Markup {
    if summary.edges.is_empty() {
        return html! { p.empty { "No agent has reported an edge. Give " code { "--agent" } " to see coverage." } };
    }
    let chart = |service: &str, edges: usize| {
        let seed_edges = summary.seed_edges.get(service).copied().unwrap_or_default();
        let curve = summary.edges_over_time(service).into_iter();
        let points = curve.map(|(seconds, value)| Point { seconds, value, low: 0.0, high: value }).collect();
        let gained = grouped(edges.saturating_sub(seed_edges));
        LineChart {
            caption: html! { b { (service) } span { (grouped(edges)) " " small { "+" (gained) " by fuzzing" } } },
            seconds: summary.seconds,
            floor: 0.0,
            reference: Some(seed_edges as f64),
            lines: vec![Line { name: String::new(), style: 0, points }],
        }
    };
    html! {
        p.aside { "Edges reached over time. The dashed line is what the seeds reach." }
        div.charts { @for (service, &edges) in &summary.edges { (chart(service, edges)) } }
    }
}

fn status(status: u16) -> Markup {
    html! { span.status.(status_class(status)) { (status_text(status)) } }
}

/// Returns the CSS class that colours a status.
fn status_class(status: u16) -> &'static str {
    match StatusClass::of(status) {
        StatusClass::NoResponse | StatusClass::ServerError | StatusClass::Unknown => "bad",
        StatusClass::Rejection => "rejected",
        StatusClass::Informational | StatusClass::Success | StatusClass::Redirect => "good",
    }
}

fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole * 100.0).clamp(0.0, 100.0) } else { 0.0 }
}
