//! The findings, worst first. Those that the seeds cause, known ones, fixed ones and notes are listed separately.

use maud::{Markup, html};
use spanfuzz_observation::text::{count, duration, grouped, one_line, truncate};
use spanfuzz_observation::{Absorbed, Finding, Location};

use super::status;
use crate::Checkout;

/// How many characters of a message, request or response are shown. `finding.json` has the rest.
const MAX_CHARS: usize = 8000;
const MAX_INDENT: usize = 12;

pub fn section(all: &[&Finding], checkout: &Checkout) -> Markup {
    let (notes, rest): (Vec<&Finding>, Vec<_>) = all.iter().partition(|finding| finding.is_note());
    let (fixed, rest): (Vec<&Finding>, Vec<_>) = rest.iter().partition(|finding| finding.fixed);
    let (known, rest): (Vec<&Finding>, Vec<_>) = rest.iter().partition(|finding| finding.known.is_some());
    let (in_seeds, fuzzed): (Vec<&Finding>, Vec<_>) = rest.iter().partition(|finding| finding.in_seeds);
    let group = |title: &str, meaning: &str, findings: &[&Finding]| {
        html! {
            @if !findings.is_empty() {
                h3 { (title) " " small { (grouped(findings.len())) } }
                p.aside { (meaning) }
                @for finding in findings { (card(finding, false, all, checkout)) }
            }
        }
    };
    html! {
        h2 #findings {
            "Findings"
            @for same in fuzzed.chunk_by(|one, next| one.severity == next.severity) {
                @let severity = same[0].severity.name();
                " " span.badge.(severity) { (grouped(same.len())) " " (severity) }
            }
        }
        @if fuzzed.is_empty() {
            p.empty { "No mutated request has caused a " @if known.len() + fixed.len() > 0 { "new " } "fault." }
        }
        @for (position, finding) in fuzzed.iter().enumerate() { (card(finding, position == 0, all, checkout)) }
        (group("Already caused by the seeds", "The recorded traffic fails in this way without mutation.", &in_seeds))
        (group("Known", "These are in the baseline, so they do not fail a run.", &known))
        (group("Fixed", "Their steps no longer fail on a later build.", &fixed))
        (group("Notes", "These are for information, and do not fail a run.", &notes))
    }
}

fn card(finding: &Finding, is_expanded: bool, all: &[&Finding], checkout: &Checkout) -> Markup {
    let (folder, severity) = (finding.folder(), finding.severity.name());
    html! {
        details.finding.(severity) id=(folder) open[is_expanded] {
            summary {
                span.badge.(severity) { (severity) }
                span.what {
                    b { (finding.kind) } " in " b { (finding.service) } " " code { (truncate(&finding.operation, 200)) }
                    @if !finding.reproduced { " " span.badge { "not reproduced" } }
                    @if let Some(label) = finding.status_label() { " " span.badge { (label) } }
                    @let operations = finding.absorbed.operations.len();
                    @if operations > 1 { " " span.badge { (count(operations, "operation")) } }
                    @if !finding.related.is_empty() { " " span.badge { (grouped(finding.related.len())) " related" } }
                    span.headline { (finding.headline()) }
                }
            }
            div {
                @if let Some(reason) = finding.known.as_ref().filter(|reason| !reason.is_empty()) {
                    h4 { "Why it is known" }
                    p { (reason) }
                }
                h4 { "Evidence" }
                pre { (truncate(&finding.message, MAX_CHARS)) }
                @if let Some(location) = &finding.location { (source(location, checkout)) }
                (absorbed(&finding.absorbed))
                @if !finding.related.is_empty() { (related(finding, all)) }
                @if !finding.calls.is_empty() { (calls(finding)) }
                (steps(finding))
                h4 { "Replay" }
                @for advice in finding.masked.advice() { p { (advice) } }
                @let opt_in = if finding.needs_disposable == Some(true) { " --disposable" } else { "" };
                @if !opt_in.is_empty() { p { "Its steps may change data that they did not create." } }
                pre { "spanfuzz replay " (folder) " --url URL" (opt_in) "\nsh " (folder) "/replay.sh URL" (opt_in) }
                p.aside {
                    @if finding.found_after > 0.0 { "Found after " (duration(finding.found_after)) ". " }
                    "Files:"
                    @for file in ["finding.json", "replay.sh", "requests.har"] {
                        " " a href={ (folder) "/" (file) } { (file) }
                    }
                }
            }
        }
    }
}

fn source(location: &Location, checkout: &Checkout) -> Markup {
    let excerpt = checkout.lines_around(location);
    html! {
        h4 { "Source " code { (location) } }
        @if !excerpt.is_empty() {
            pre.source {
                @for line in excerpt {
                    @let content = html! { i { (line.number) } (line.text) };
                    @if line.number == location.line { mark { (content) } } @else { span { (content) } }
                }
            }
        }
    }
}

fn absorbed(absorbed: &Absorbed) -> Markup {
    let (operations, messages) = (&absorbed.operations, absorbed.distinct_messages());
    html! {
        @if operations.len() > 1 {
            h4 { "Seen in " (count(operations.len(), "operation")) }
            ul { @for operation in operations { li { code { (one_line(operation)) } } } }
        }
        @if messages.len() > 1 {
            h4 { "Seen with " (count(messages.len(), "message")) }
            ul { @for message in &messages { li { code { (one_line(message)) } } } }
        }
    }
}

fn related(finding: &Finding, all: &[&Finding]) -> Markup {
    html! {
        h4 { "Related findings, which may have the same cause" }
        ul {
            @for other in all.iter().filter(|other| finding.related.contains(&other.id)) {
                li { a href={ "#" (other.folder()) } { (other.title()) } ": " (other.headline()) }
            }
        }
    }
}

fn calls(finding: &Finding) -> Markup {
    html! {
        h4 { "Calls of the failing step" }
        ul.calls {
            @for call in &finding.calls {
                li.callee[call.depth > 0] style={ "--depth:" (call.depth.min(MAX_INDENT)) } {
                    b { (call.callee()) } " " code { (one_line(&call.operation)) } " " (status(call.status))
                }
            }
        }
    }
}

fn steps(finding: &Finding) -> Markup {
    html! {
        h4 { (count(finding.steps.len(), "request")) }
        @for (number, step) in (1_usize..).zip(&finding.steps) {
            details.step open[number == finding.steps.len()] {
                summary { (number) ". " code { (step.operation) } " " (status(step.status)) }
                div.exchange {
                    pre { (truncate(step.wire.trim_end(), MAX_CHARS)) }
                    @if !step.response.is_empty() { pre.response { (truncate(&step.response, MAX_CHARS)) } }
                }
            }
        }
    }
}
