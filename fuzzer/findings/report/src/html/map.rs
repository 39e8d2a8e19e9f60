//! The map of the services: each stands as many rows below the fuzzer as it is calls away from it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use spanfuzz_observation::text::{Markup, count, cut, grouped, one_line};
use spanfuzz_observation::{Finding, Summary, UNSEEN};

const FUZZER: &str = "";

/// More boxes cannot be read. The table under the map has every call.
const MAX_DRAWN: usize = 40;

/// A box, and the cell of the grid that it stands in.
const BOX: (f64, f64) = (148.0, 46.0);
const CELL: (f64, f64) = (224.0, 108.0);

/// The caller, the callee, and how often.
type Call<'a> = (&'a str, &'a str, u64);

pub fn write(out: &mut String, summary: &Summary, findings: &[&Finding]) -> fmt::Result {
    let mut calls: Vec<Call> = Vec::new();
    for (caller, callees) in &summary.calls {
        calls.extend(
            callees
                .iter()
                .map(|(callee, &times)| (&**caller, if callee.is_empty() { UNSEEN } else { callee }, times)),
        );
    }
    if calls.is_empty() {
        return writeln!(out, "<p class=empty>No agent has reported a call.</p>");
    }
    let rows = rows(&calls, summary);
    let width = rows.iter().map(Vec::len).max().unwrap_or(1) as f64 * CELL.0;
    let height = rows.len() as f64 * CELL.1 - 16.0;
    let mut centres = BTreeMap::new();
    for (depth, row) in rows.iter().enumerate() {
        for (column, &service) in row.iter().enumerate() {
            let across = (column as f64 - (row.len() - 1) as f64 / 2.0) * CELL.0;
            centres.insert(service, (width / 2.0 + across, depth as f64 * CELL.1 + BOX.1 / 2.0 + 2.0));
        }
    }

    writeln!(
        out,
        "<div class=map><svg viewBox='0 0 {width} {height}' style=width:{width}px;min-width:{:.0}px role=img \
         aria-label='Which service calls which'><marker id=tip viewBox='0 0 8 8' refX=7 refY=4 markerWidth=8 \
         markerHeight=8 markerUnits=userSpaceOnUse orient=auto><path d='M0 0L8 4L0 8z'/></marker>",
        width * 0.65
    )?;
    for &(caller, callee, times) in calls.iter().filter(|call| call.0 != call.1) {
        if let (Some(&from), Some(&to)) = (centres.get(caller), centres.get(callee)) {
            arrow(out, from, to, times)?;
        }
    }
    for (&service, &centre) in &centres {
        let found = findings.iter().filter(|finding| finding.service == service && finding.is_open()).count();
        node(out, service, centre, summary.edges.get(service).copied(), found)?;
    }
    writeln!(out, "</svg></div>")?;
    table(out, &calls)
}

/// Services that no call leads to start a tree of their own, as a consumer of a queue does.
fn rows<'a>(calls: &[Call<'a>], summary: &'a Summary) -> Vec<Vec<&'a str>> {
    let named =
        calls.iter().flat_map(|call| [call.0, call.1]).chain(summary.edges.keys().map(String::as_str));
    let mut left: BTreeSet<&str> = named.filter(|&name| name != FUZZER).collect();
    let mut rows = vec![vec![FUZZER]];
    let mut room = MAX_DRAWN;
    while room > 0 && !left.is_empty() {
        let above = &rows[rows.len() - 1];
        let callees = above.iter().flat_map(|&caller| calls.iter().filter(move |call| call.0 == caller));
        let mut row: Vec<&str> =
            callees.map(|call| call.1).filter(|callee| left.remove(callee)).take(room).collect();
        if row.is_empty() {
            row.extend(left.pop_first());
        }
        room -= row.len();
        rows.push(row);
    }
    rows
}

fn arrow(out: &mut String, (x1, y1): (f64, f64), (x2, y2): (f64, f64), times: u64) -> fmt::Result {
    let (half, bend) = (BOX.1 / 2.0, (CELL.1 - BOX.1) * 0.6);
    let side = 30.0_f64.copysign(x2 - x1);
    let [a, b, c, d] = if y2 > y1 {
        [(x1, y1 + half), (x1, y1 + half + bend), (x2, y2 - half - bend), (x2, y2 - half)]
    } else if y2 == y1 && (x2 - x1).abs() < CELL.0 * 1.5 {
        // Neighbours that call each other get a lane each.
        let (reach, y) = ((BOX.0 / 2.0).copysign(side), y1 + side / 4.0);
        [(x1 + reach, y), (x1 + reach, y), (x2 - reach - side / 4.0, y), (x2 - reach, y)]
    } else if y2 == y1 {
        let (x1, x2, y) = (x1 + side, x2 - side, y1 + half);
        [(x1, y), (x1, y + bend), (x2, y + bend), (x2, y)]
    } else {
        let (x1, x2) = (x1 - 58.0, x2 - 58.0);
        [(x1, y1 - half), (x1, y1 - half - bend), (x2, y2 + half + bend), (x2, y2 + half)]
    };
    let middle = |a: f64, b: f64, c: f64, d: f64| (a + 3.0 * (b + c) + d) / 8.0;
    let [start, first, second, end] = [a, b, c, d].map(|(x, y)| format!("{x:.0} {y:.0}"));
    writeln!(
        out,
        "<path class=call d='M{start}C{first} {second} {end}'/><text class=times x={:.0} y={:.0}>{}</text>",
        middle(a.0, b.0, c.0, d.0),
        middle(a.1, b.1, c.1, d.1) + 4.0,
        grouped(times)
    )
}

fn node(
    out: &mut String,
    service: &str,
    (x, y): (f64, f64),
    edges: Option<usize>,
    found: usize,
) -> fmt::Result {
    let facts =
        [edges.map(|edges| count(edges, "edge")), (found > 0).then(|| format!("{} found", grouped(found)))];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let name = one_line(name(service));
    writeln!(
        out,
        "<g class={}><title>{}</title><rect x={} y={} width={} height={} rx=8 />\
         <text x={x} y={}>{}</text><text class=facts x={x} y={}>{facts}</text></g>",
        if found > 0 {
            "faulty"
        } else if edges.is_some() {
            "covered"
        } else {
            "outside"
        },
        Markup(&name),
        x - BOX.0 / 2.0,
        y - BOX.1 / 2.0,
        BOX.0,
        BOX.1,
        if facts.is_empty() { y + 5.0 } else { y - 3.0 },
        Markup(&cut(&name, 16)),
        y + 14.0,
    )
}

fn table(out: &mut String, calls: &[Call]) -> fmt::Result {
    writeln!(
        out,
        "<details class=more><summary>As a table</summary><table><tr><th>caller<th>callee<th class=n>calls"
    )?;
    for &(caller, callee, times) in calls {
        writeln!(
            out,
            "<tr><td>{}<td>{}<td class=n>{}",
            Markup(name(caller)),
            Markup(callee),
            grouped(times)
        )?;
    }
    writeln!(out, "</table></details>")
}

fn name(service: &str) -> &str {
    if service == FUZZER { "spanfuzz" } else { service }
}
