//! Edges over time: a chart for each service, since their sizes differ too much for one scale.

use std::fmt::{self, Write};

use super::percent;
use spanfuzz_observation::Summary;
use spanfuzz_observation::text::{Markup, duration, grouped};

/// The top of a chart, as a multiple of the most edges in it.
const HEADROOM: f64 = 1.08;

pub fn write(out: &mut String, summary: &Summary) -> fmt::Result {
    if summary.edges.is_empty() {
        return writeln!(
            out,
            "<p class=empty>No agent has reported an edge. Give <code>--agent</code> to see coverage.</p>"
        );
    }
    writeln!(
        out,
        "<p class=aside>Edges reached over time. The dashed line is what the seeds reach.</p><div class=charts>"
    )?;
    for (service, &edges) in &summary.edges {
        let seeded = summary.seed_edges.get(service).copied().unwrap_or_default();
        let curve = summary.edges_over_time(service);
        let top = curve.iter().map(|point| point.1).fold(seeded as f64, f64::max) * HEADROOM;
        let height = |edges: f64| 100.0 - percent(edges, top);
        let mut line = String::new();
        for &(seconds, edges) in &curve {
            write!(line, "{:.2},{:.2} ", percent(seconds, summary.seconds), height(edges))?;
        }
        writeln!(
            out,
            "<figure><figcaption><b>{}</b><span>{} <small>+{} by fuzzing</small></span></figcaption>\
             <svg viewBox='0 0 100 100' preserveAspectRatio=none role=img aria-label='Edges over time'>\
             <polygon points='{line}100,100 0,100'/><polyline points='{line}'/><path d='M0 {:.2}H100'/></svg>\
             <div class=axis><span>0s</span><span>{}</span><span>{}</span></div></figure>",
            Markup(service),
            grouped(edges),
            grouped(edges.saturating_sub(seeded)),
            height(seeded as f64),
            duration(summary.seconds / 2.0),
            duration(summary.seconds),
        )?;
    }
    writeln!(out, "</div>")
}
