//! The operations with their statuses, and the cost and yield of each task, seed and mutator.

use std::collections::BTreeMap;

use maud::{Markup, html};
use spanfuzz_observation::text::{count, duration, grouped, truncate};
use spanfuzz_observation::{Summary, WorkStats};

use super::{percent, status, status_class};

/// How many rows of a long table are shown until it is expanded.
const VISIBLE_ROWS: usize = 20;

pub fn operations(summary: &Summary) -> Markup {
    if summary.operations.is_empty() {
        return html! { p.empty { "No request has been sent." } };
    }
    let rejected: Vec<_> = summary
        .never_succeeded()
        .filter(|(operation, _)| !summary.withheld_operations.contains_key(*operation))
        .map(|(operation, response)| html! { td { code { (operation) } } td { code { (truncate(response, 300)) } } })
        .collect();
    let withheld: Vec<_> = (summary.withheld_operations.iter())
        .map(
            |(operation, it)| html! { td { code { (operation) } } td { (it.reason) } td { (it.allowed_by) } },
        )
        .collect();
    let hosts: Vec<_> = (summary.unsent_hosts.iter())
        .map(|(field, constants)| html! { td { code { (field) } } td { @for it in constants { code { (it) } " " } } })
        .collect();
    let mut operations: Vec<_> = summary.operations.iter().collect();
    operations.sort_by_key(|(_, counts)| !counts.statuses.keys().any(|&code| status_class(code) == "bad"));
    let rows: Vec<_> =
        operations.iter().map(|(name, counts)| operation_row(name, &counts.statuses)).collect();
    html! {
        @if !withheld.is_empty() {
            h3 { "Withheld " small { (grouped(withheld.len())) } }
            (table("withheld", html! { th { "operation" } th { "reason" } th { "allowed by" } }, &withheld))
        }
        @if !rejected.is_empty() {
            h3 { "Never succeeded " small { (grouped(rejected.len())) } }
            p.aside { "The code behind these has not been fuzzed. They may need a better seed or a credential." }
            (table("rejections", html! { th { "operation" } th { "first response" } }, &rejected))
        }
        @if !hosts.is_empty() {
            h3 { "Constants never sent " small { (grouped(hosts.len())) } }
            p.aside { "These name a host, so the code behind them has not been fuzzed. To allow one, put it in a seed." }
            (table("withheld", html! { th { "field" } th { "compared with" } }, &hosts))
        }
        @if !rejected.is_empty() || !withheld.is_empty() || !hosts.is_empty() {
            h3 { "All operations " small { (grouped(rows.len())) } }
        }
        (table("operations", html! { th { "operation" } th.n { "requests" } th { "statuses" } }, &rows))
    }
}

fn operation_row(operation: &str, statuses: &BTreeMap<u16, u64>) -> Markup {
    let total = statuses.values().copied().fold(0, u64::saturating_add);
    html! {
        td { code { (operation) } }
        td.n { (grouped(total)) }
        td {
            div.bar {
                @for (&code, &times) in statuses {
                    i class=(status_class(code)) style=(width(times as f64, total as f64)) {}
                }
            }
            div.statuses { @for (&code, &times) in statuses { span { (status(code)) " ×" (grouped(times)) } " " } }
        }
    }
}

pub fn time(summary: &Summary) -> Markup {
    if summary.tasks.is_empty() && summary.drawn.is_empty() && summary.mutators.is_empty() {
        return html! { p.empty { "No task has run." } };
    }
    html! {
        (time_by("task", "", &summary.tasks))
        (time_by("seed", "Sequences that end in the same operation are counted together.", &summary.drawn))
        (time_by("mutator", "A mutant counts for each mutator that made it.", &summary.mutators))
    }
}

fn time_by(noun: &str, remark: &str, stats: &BTreeMap<String, WorkStats>) -> Markup {
    let total: f64 = stats.values().map(|stats| stats.seconds).sum();
    let row = |(name, stats): (&str, &WorkStats)| {
        let figures =
            [duration(stats.seconds), grouped(stats.runs), grouped(stats.new_edges), stats.acceptance()];
        html! {
            td { (name) }
            td.share { div.bar { i style=(width(stats.seconds, total)) {} } }
            @for figure in figures { td.n { (figure) } }
        }
    };
    let rows: Vec<_> = WorkStats::ranked(stats).into_iter().map(row).collect();
    let head = html! {
        th { (noun) }
        th.share { "share of the time" }
        @for name in ["time", "runs", "new edges", "accepted"] { th.n { (name) } }
    };
    html! { @if !rows.is_empty() { h3 { "By " (noun) } p.aside { (remark) } (table("time", head, &rows)) } }
}

fn width(part: f64, whole: f64) -> String {
    format!("width:{:.1}%", percent(part, whole))
}

fn table(class: &str, head: Markup, rows: &[Markup]) -> Markup {
    let (visible, rest) =
        rows.split_at(if rows.len() > 2 * VISIBLE_ROWS { VISIBLE_ROWS } else { rows.len() });
    let part =
        |rows: &[Markup]| html! { table class=(class) { tr { (head) } @for row in rows { tr { (row) } } } };
    html! {
        (part(visible))
        @if !rest.is_empty() { details.more { summary { (count(rest.len(), "more row")) } (part(rest)) } }
    }
}
