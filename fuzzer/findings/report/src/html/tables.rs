//! The operations with their statuses, and what each task, mutator and seed has cost and brought.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use super::{percent, status, tone};
use spanfuzz_observation::text::{Markup, count, cut, duration, grouped};
use spanfuzz_observation::{Effort, Summary};

/// The rows that a table shows at first. The others are a click away.
const UNFOLDED: usize = 20;

pub fn operations(out: &mut String, summary: &Summary) -> fmt::Result {
    if summary.operations.is_empty() {
        return writeln!(out, "<p class=empty>No request has been sent.</p>");
    }
    let refused: Vec<_> = summary.never_succeeded().collect();
    if !refused.is_empty() {
        writeln!(
            out,
            "<h3>Never succeeded <small>{}</small></h3><p class=aside>What lies behind these has not been fuzzed. \
             A better seed or a credential may open them.</p>",
            grouped(refused.len())
        )?;
        let rows = refused.iter().map(|(operation, answer)| {
            format!("<td><code>{}</code><td><code>{}</code>", Markup(operation), Markup(&cut(answer, 300)))
        });
        table(out, "refusals", "<th>operation<th>its first answer", rows.collect())?;
        writeln!(out, "<h3>All operations <small>{}</small></h3>", grouped(summary.operations.len()))?;
    }

    let mut operations: Vec<_> = summary.operations.iter().collect();
    operations.sort_by_key(|(_, counts)| !counts.statuses.keys().any(|&code| tone(code) == "bad"));
    let rows = operations.iter().map(|(operation, counts)| {
        let total = counts.statuses.values().fold(0_u64, |total, &times| total.saturating_add(times));
        let (mut bar, mut list) = (String::new(), String::new());
        for (&code, &times) in &counts.statuses {
            bar += &format!("<i class={} style=width:{:.1}%></i>", tone(code), percent(times as f64, total as f64));
            list += &format!("<span>{} ×{}</span> ", status(code), grouped(times));
        }
        let (operation, total) = (Markup(operation), grouped(total));
        format!("<td><code>{operation}</code><td class=n>{total}<td><div class=bar>{bar}</div><div class=statuses>{list}</div>")
    });
    table(out, "operations", "<th>operation<th class=n>requests<th>statuses", rows.collect())
}

pub fn efforts(out: &mut String, summary: &Summary) -> fmt::Result {
    let groups = [
        ("task", "", &summary.tasks),
        ("seed", "Seeds that end in the same operation are counted together.", &summary.drawn),
        ("mutator", "A mutant counts for each mutator that made it.", &summary.mutators),
    ];
    if groups.iter().all(|group| group.2.is_empty()) {
        return writeln!(out, "<p class=empty>No task has been counted.</p>");
    }
    for (noun, remark, efforts) in groups.into_iter().filter(|group| !group.2.is_empty()) {
        writeln!(out, "<h3>By {noun}</h3><p class=aside>{remark}</p>")?;
        effort(out, noun, efforts)?;
    }
    Ok(())
}

fn effort(out: &mut String, noun: &str, efforts: &BTreeMap<String, Effort>) -> fmt::Result {
    let total: f64 = efforts.values().map(|effort| effort.seconds).sum();
    let ranked = Effort::ranked(efforts);
    let rows = ranked.iter().map(|(name, effort)| {
        format!(
            "<td>{}<td class=share><div class=bar><i style=width:{:.1}%></i></div>\
             <td class=n>{}<td class=n>{}<td class=n>{}<td class=n>{}",
            Markup(name),
            percent(effort.seconds, total),
            duration(effort.seconds),
            grouped(effort.runs),
            grouped(effort.new_edges),
            effort.acceptance()
        )
    });
    let figures = "<th class=n>time<th class=n>runs<th class=n>new edges<th class=n>accepted";
    table(out, "efforts", &format!("<th>{noun}<th class=share>share of the time{figures}"), rows.collect())
}

fn table(out: &mut String, class: &str, head: &str, rows: Vec<String>) -> fmt::Result {
    let (first, rest) = rows.split_at(if rows.len() > 2 * UNFOLDED { UNFOLDED } else { rows.len() });
    let part =
        |rows: &[String]| format!("<table class={class}><tr>{head}\n<tr>{}</table>", rows.join("\n<tr>"));
    writeln!(out, "{}", part(first))?;
    if !rest.is_empty() {
        writeln!(
            out,
            "<details class=more><summary>{}</summary>{}</details>",
            count(rest.len(), "more row"),
            part(rest)
        )?;
    }
    Ok(())
}
