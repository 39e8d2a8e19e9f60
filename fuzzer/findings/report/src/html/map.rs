//! The call graph of the services. A service is as many rows below the fuzzer as it is calls away from it.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use spanfuzz_observation::text::{count, grouped, one_line, truncate};
use spanfuzz_observation::{Finding, NO_AGENT, Summary};

const FUZZER: &str = "";

/// A graph with more nodes is unreadable. The table below it lists every call.
const MAX_NODES: usize = 40;

const NODE_WIDTH: f64 = 148.0;
const NODE_HEIGHT: f64 = 46.0;
const COLUMN_WIDTH: f64 = 224.0;
const ROW_HEIGHT: f64 = 108.0;

struct Call<'a> {
    caller: &'a str,
    callee: &'a str,
    times: u64,
}

#[derive(Clone, Copy)]
struct Centre {
    x: f64,
    y: f64,
}

pub fn section(summary: &Summary, findings: &[&Finding]) -> Markup {
    let mut calls = Vec::new();
    for (caller, callees) in &summary.calls {
        for (callee, &times) in callees {
            calls.push(Call { caller, callee: if callee.is_empty() { NO_AGENT } else { callee }, times });
        }
    }
    if calls.is_empty() {
        return html! { p.empty { "No agent has reported a call." } };
    }
    let rows = rows(&calls, summary);
    let width = rows.iter().map(Vec::len).max().unwrap_or(1) as f64 * COLUMN_WIDTH;
    let height = rows.len() as f64 * ROW_HEIGHT - 16.0;
    let mut centres = BTreeMap::new();
    for (depth, row) in rows.iter().enumerate() {
        for (column, &service) in row.iter().enumerate() {
            let x = width / 2.0 + (column as f64 - (row.len() - 1) as f64 / 2.0) * COLUMN_WIDTH;
            centres.insert(service, Centre { x, y: depth as f64 * ROW_HEIGHT + NODE_HEIGHT / 2.0 + 2.0 });
        }
    }
    let size = format!("width:{width}px;min-width:{:.0}px", width * 0.65);
    html! {
        div.map {
            svg viewBox=(format!("0 0 {width} {height}")) style=(size) role="img" aria-label="Call graph" {
                marker #tip viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8"
                    markerUnits="userSpaceOnUse" orient="auto" { path d="M0 0L8 4L0 8z" {} }
                @for call in calls.iter().filter(|call| call.caller != call.callee) {
                    @if let (Some(&from), Some(&to)) = (centres.get(call.caller), centres.get(call.callee)) {
                        (arrow(from, to, call.times))
                    }
                }
                @for (service, &centre) in &centres { (node(service, centre, summary, findings)) }
            }
        }
        details.more {
            summary { "As a table" }
            table {
                tr { th { "caller" } th { "callee" } th.n { "calls" } }
                @for call in &calls {
                    tr { td { (name(call.caller)) } td { (call.callee) } td.n { (grouped(call.times)) } }
                }
            }
        }
    }
}

/// Arranges the services in rows. One that nothing calls, such as the consumer of a queue, starts a new tree.
fn rows<'a>(calls: &[Call<'a>], summary: &'a Summary) -> Vec<Vec<&'a str>> {
    let mut unplaced: BTreeSet<&str> = summary.edges.keys().map(String::as_str).collect();
    unplaced.extend(calls.iter().flat_map(|call| [call.caller, call.callee]));
    unplaced.remove(FUZZER);
    let mut rows = vec![vec![FUZZER]];
    let mut room = MAX_NODES;
    while room > 0 && !unplaced.is_empty() {
        let above = &rows[rows.len() - 1];
        let outgoing =
            above.iter().flat_map(|&caller| calls.iter().filter(move |call| call.caller == caller));
        let mut row: Vec<&str> =
            outgoing.map(|call| call.callee).filter(|callee| unplaced.remove(callee)).take(room).collect();
        if row.is_empty() {
            row.extend(unplaced.pop_first());
        }
        room -= row.len();
        rows.push(row);
    }
    rows
}

/// Draws a cubic Bézier curve, with the number of calls at its middle.
fn arrow(Centre { x: x1, y: y1 }: Centre, Centre { x: x2, y: y2 }: Centre, times: u64) -> Markup {
    let (half, bend) = (NODE_HEIGHT / 2.0, (ROW_HEIGHT - NODE_HEIGHT) * 0.6);
    let side = 30.0_f64.copysign(x2 - x1);
    let [a, b, c, d] = if y2 > y1 {
        [(x1, y1 + half), (x1, y1 + half + bend), (x2, y2 - half - bend), (x2, y2 - half)]
    } else if y2 == y1 && (x2 - x1).abs() < COLUMN_WIDTH * 1.5 {
        // Neighbours may call each other, so each direction has its own lane.
        let (reach, y) = ((NODE_WIDTH / 2.0).copysign(side), y1 + side / 4.0);
        [(x1 + reach, y), (x1 + reach, y), (x2 - reach - side / 4.0, y), (x2 - reach, y)]
    } else if y2 == y1 {
        let (x1, x2, y) = (x1 + side, x2 - side, y1 + half);
        [(x1, y), (x1, y + bend), (x2, y + bend), (x2, y)]
    } else {
        let (x1, x2) = (x1 - 58.0, x2 - 58.0);
        [(x1, y1 - half), (x1, y1 - half - bend), (x2, y2 + half + bend), (x2, y2 + half)]
    };
    let middle = |a: f64, b: f64, c: f64, d: f64| ((a + 3.0 * (b + c) + d) / 8.0).round();
    let [start, first, second, end] = [a, b, c, d].map(|(x, y)| format!("{x:.0} {y:.0}"));
    html! {
        path.call d=(format!("M{start}C{first} {second} {end}")) {}
        text.times x=(middle(a.0, b.0, c.0, d.0)) y=(middle(a.1, b.1, c.1, d.1) + 4.0) { (grouped(times)) }
    }
}

fn node(service: &str, Centre { x, y }: Centre, summary: &Summary, findings: &[&Finding]) -> Markup {
    let (mut facts, mut class) = (Vec::new(), "outside");
    if let Some(&edges) = summary.edges.get(service) {
        facts.push(count(edges, "edge"));
        class = "covered";
    }
    let found = findings.iter().filter(|finding| finding.service == service && finding.is_open()).count();
    if found > 0 {
        facts.push(format!("{} found", grouped(found)));
        class = "faulty";
    }
    let name = one_line(name(service));
    html! {
        g class=(class) {
            title { (name) }
            rect x=(x - NODE_WIDTH / 2.0) y=(y - NODE_HEIGHT / 2.0) width=(NODE_WIDTH) height=(NODE_HEIGHT) rx="8" {}
            text x=(x) y=(if facts.is_empty() { y + 5.0 } else { y - 3.0 }) { (truncate(&name, 16)) }
            text.facts x=(x) y=(y + 14.0) { (facts.join(", ")) }
        }
    }
}

fn name(service: &str) -> &str {
    if service == FUZZER { "spanfuzz" } else { service }
}
