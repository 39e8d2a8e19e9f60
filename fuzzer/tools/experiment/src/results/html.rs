//! `results.html`, a single file with no scripts and no external resources.

use maud::{Markup, html};
use spanfuzz_report::html::{Line, LineChart, Point};

use super::tables::Table;
use super::{Results, TargetResults};
use crate::stats::Interval;

const STYLE: &str = "table { table-layout: auto; overflow-wrap: normal } .wide { overflow-x: auto }";

pub fn page(results: &Results) -> String {
    let body = html! {
        h1 { (results.title) }
        @for target in &results.targets {
            h2 { (target.heading()) }
            @if let Some(chart) = coverage_chart(target) { (chart) }
            @for contents in target.tables() { (table(&contents)) }
        }
        h2 { "Method" }
        @for paragraph in results.method() { p { (paragraph) } }
    };
    spanfuzz_report::html::page(&results.title, STYLE, body)
}

/// Returns `None` if no trial on the target got as far as starting its tool.
fn coverage_chart(target: &TargetResults) -> Option<LineChart> {
    let seconds = target.seconds();
    let mut lines = Vec::new();
    for arm in &target.arms {
        let points = arm.curve(seconds).into_iter().map(|(seconds, edges)| {
            let Interval { low, high } = edges.interval();
            Point { seconds, value: edges.median(), low, high }
        });
        lines.push(Line { name: arm.name.clone(), style: arm.index, points: points.collect() });
    }
    // The arms differ by little, so the axis leaves out what all of them reach in a twentieth of the time.
    let early = lines.iter().filter_map(|line| line.points.get(line.points.len() / 20));
    let floor = early.map(|point| point.low).reduce(f64::min)?;
    let caption = html! { "Edges over time: the median, and its 95% confidence band" };
    Some(LineChart { caption, seconds, floor, reference: None, lines })
}

fn table(Table { title, legend, rows }: &Table) -> Markup {
    html! {
        h3 { (title) }
        p.aside { (legend) }
        div.wide { table {
            tr { @for cell in &rows[0] { th { (cell) } } }
            @for row in &rows[1..] { tr { @for cell in row { td { (cell) } } } }
        } }
    }
}
