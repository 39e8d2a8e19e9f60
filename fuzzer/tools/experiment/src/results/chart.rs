//! Coverage over time as SVG: each arm's median, in the band of its confidence interval.

use spanfuzz_observation::text::{Markup, duration, grouped};

use super::TargetResults;
use crate::stats::Sample;

/// The plot's edges. The legend is to its right.
const LEFT: f64 = 70.0;
const RIGHT: f64 = 780.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 360.0;
const LEGEND_LINE: f64 = 22.0;

/// Okabe and Ito's, which people with colour blindness tell apart too. Further arms have them again, dashed.
const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#888888"];
const DASHES: [&str; 3] = ["none", "7 4", "2 3"];

struct Axes {
    seconds: f64,
    low: f64,
    high: f64,
    step: f64,
}

pub fn coverage(target: &TargetResults) -> Option<String> {
    let curves: Vec<_> = target.arms.iter().map(|arm| arm.curve(target.seconds())).collect();
    let axes = Axes::around(&curves, target.seconds())?;
    let height = (BOTTOM + 45.0).max(TOP + LEGEND_LINE * (curves.len() + 1) as f64);
    let mut svg = format!("<svg viewBox=\"0 0 1000 {height}\" role=\"img\"><title>Edges over time</title>\n");
    svg += &axes.grid();
    for (line, (arm, curve)) in (1..).zip(target.arms.iter().zip(&curves)) {
        let points = |of: fn(&Sample) -> f64| curve.iter().map(move |(at, edges)| (*at, of(edges)));
        let band = axes.path(points(|it| it.interval().low).chain(points(|it| it.interval().high).rev()));
        let median = axes.path(points(Sample::median));
        let (colour, dashes) =
            (COLOURS[arm.index % COLOURS.len()], DASHES[arm.index / COLOURS.len() % DASHES.len()]);
        let (x, y) = (RIGHT + 20.0, TOP + LEGEND_LINE * f64::from(line));
        svg += &format!(
            "<g><polygon points=\"{band}\" fill=\"{colour}\" fill-opacity=\".14\" pointer-events=\"none\"/>\n\
             <path d=\"M{x},{y}h28{}{median}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"2\" \
             stroke-dasharray=\"{dashes}\"/>\n<text x=\"{}\" y=\"{y}\" dy=\"4\">{}</text></g>\n",
            if curve.is_empty() { "" } else { "M" },
            x + 36.0,
            Markup(&arm.name)
        );
    }
    Some(svg + "</svg>\n")
}

impl Axes {
    /// Arms differ by little, so the axis leaves out what all of them have within a twentieth of the time.
    fn around(curves: &[Vec<(f64, Sample)>], seconds: f64) -> Option<Self> {
        let early = curves.iter().filter_map(|curve| curve.get(curve.len() / 20));
        let low = early.map(|(_, edges)| edges.interval().low).reduce(f64::min)?;
        let high =
            curves.iter().filter_map(|curve| Some(curve.last()?.1.interval().high)).reduce(f64::max)?;
        let step = round_step((high - low) / 6.0).max(1.0);
        Some(Self {
            seconds,
            low: (low / step).floor() * step,
            high: ((high / step).floor() + 1.0) * step,
            step,
        })
    }

    fn x(&self, seconds: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * seconds / self.seconds
    }

    fn y(&self, edges: f64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * (edges - self.low).max(0.0) / (self.high - self.low)
    }

    fn path(&self, points: impl Iterator<Item = (f64, f64)>) -> String {
        points.map(|(seconds, edges)| format!("{:.1},{:.1} ", self.x(seconds), self.y(edges))).collect()
    }

    fn grid(&self) -> String {
        let label = |x: f64, y: f64, anchor: &str, text: &str| {
            format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{text}</text>\n")
        };
        let mut grid = String::new();
        for edges in
            (0..).map(|n| self.low + self.step * f64::from(n)).take_while(|&edges| edges <= self.high)
        {
            grid += &format!("<path d=\"M{LEFT},{:.1}H{RIGHT}\" stroke=\"#8884\"/>", self.y(edges));
            grid += &label(LEFT - 8.0, self.y(edges) + 4.0, "end", &grouped(edges as u64));
        }
        let parts = if self.seconds % 3.0 == 0.0 { 6 } else { 5 };
        for seconds in (0..=parts).map(|part| self.seconds * f64::from(part) / f64::from(parts)) {
            grid += &label(self.x(seconds), BOTTOM + 18.0, "middle", &duration(seconds));
        }
        let caption = "Edges over time: the median, and its 95% confidence band";
        grid + &label((LEFT + RIGHT) / 2.0, BOTTOM + 40.0, "middle", caption)
    }
}

/// The next of 1, 2, 5, 10, 20 and so on.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.max(1.0).log10().floor());
    [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|&step| step >= least).unwrap_or(power * 10.0)
}
