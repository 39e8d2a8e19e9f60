//! A line chart of values over time. The SVG stretches to any size, so the labels around it are HTML.

use maud::{Markup, Render, html};
use spanfuzz_observation::text::{duration, grouped};

use super::percent;

/// Okabe and Ito's palette, which is distinguishable with colour blindness. Further lines repeat it with dashes.
const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#888888"];
const DASHES: [&str; 3] = ["none", "7 4", "2 3"];

/// The vertical axis has about this many steps at most.
const GRID_STEPS: f64 = 5.0;

/// Renders as a `<figure>` inside a [`page`](super::page).
pub struct LineChart {
    pub caption: Markup,
    /// The end of the time axis.
    pub seconds: f64,
    /// The vertical axis starts at or just below this value. Lower values are drawn on its bottom edge.
    pub floor: f64,
    /// A value to mark with a dashed horizontal line.
    pub reference: Option<f64>,
    pub lines: Vec<Line>,
}

pub struct Line {
    /// A line without a name is left out of the legend.
    pub name: String,
    /// Selects the colour and the dash pattern.
    pub style: usize,
    pub points: Vec<Point>,
}

/// A value, and the band that is shaded around it.
pub struct Point {
    pub seconds: f64,
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Render for LineChart {
    fn render(&self) -> Markup {
        let highs = self.lines.iter().flat_map(|line| &line.points).map(|point| point.high);
        let highest = highs.chain(self.reference).fold(self.floor, f64::max);
        let step = round_step((highest - self.floor) / GRID_STEPS);
        let bottom = (self.floor / step).floor() * step;
        let steps = (((highest - bottom) / step) as u8).saturating_add(1);
        let grid = || (0..=steps).map(|number| bottom + step * f64::from(number));

        let y = |value: f64| format!("{:.2}", 100.0 - percent(value - bottom, step * f64::from(steps)));
        let xy = |point: &Point, value| format!("{:.2},{} ", percent(point.seconds, self.seconds), y(value));
        let plot = |line: &Line| {
            let lower = line.points.iter().map(|point| xy(point, point.low));
            let band: String =
                lower.chain(line.points.iter().rev().map(|point| xy(point, point.high))).collect();
            let curve: String = line.points.iter().map(|point| xy(point, point.value)).collect();
            html! { g style=(line.css()) { title { (line.name) } polygon points=(band) {} polyline points=(curve) {} } }
        };
        html! {
            figure {
                figcaption { (self.caption) }
                div.plot {
                    @for value in grid() { small style={ "top:" (y(value)) "%" } { (grouped(value as u64)) } }
                    svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="Line chart" {
                        @for value in grid() { path.grid d={ "M0 " (y(value)) "H100" } {} }
                        @if let Some(value) = self.reference { path.reference d={ "M0 " (y(value)) "H100" } {} }
                        @for line in &self.lines { (plot(line)) }
                    }
                }
                div.axis { @for share in [0.0, 0.5, 1.0] { span { (duration(self.seconds * share)) } } }
                div.legend {
                    @for line in self.lines.iter().filter(|line| !line.name.is_empty()) {
                        span { svg style=(line.css()) { path d="M0 5H30" {} } (line.name) }
                    }
                }
            }
        }
    }
}

impl Line {
    fn css(&self) -> String {
        let dashes = DASHES[self.style / COLOURS.len() % DASHES.len()];
        format!("color:{};stroke-dasharray:{dashes}", COLOURS[self.style % COLOURS.len()])
    }
}

/// Rounds up to the next of 1, 2, 5, 10, 20 and so on.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.max(1.0).log10().floor());
    [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|&step| step >= least).unwrap_or(power * 10.0)
}
