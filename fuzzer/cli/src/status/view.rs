//! The live view. It only draws into a buffer: it reads no keys and changes no terminal modes.

use std::collections::BTreeMap;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::symbols::Marker;
use ratatui::text::{Line, Span};
use ratatui::widgets::{
    Axis, Block, Borders, Cell, Chart, Dataset, GraphType, Paragraph, Row, Sparkline, Table, Widget,
};
use spanfuzz_observation::text::{count, duration, grouped, one_line};
use spanfuzz_observation::{Severity, Summary, WorkStats};

use super::{Notice, Status};

pub const MIN_WIDTH: u16 = 44;
pub const MIN_HEIGHT: u16 = 13;
pub const MAX_HEIGHT: u16 = 34;
const MAX_WIDTH: u16 = 140;

/// At this width or more, the mutators are shown beside the tasks.
const WIDE: u16 = 78;

const SERVICE_COLOURS: [Color; 5] = [Color::Cyan, Color::Green, Color::Yellow, Color::Magenta, Color::Blue];

pub struct View<'a> {
    pub status: &'a Status,
    pub summary: &'a Summary,
}

impl View<'_> {
    /// Draws the view, at no more than this size.
    pub fn draw(&self, width: u16, height: u16) -> Buffer {
        let Summary { tasks, mutators, .. } = self.summary;
        let (width, height) = (width.min(MAX_WIDTH), height.min(MAX_HEIGHT));
        // A panel has a row for its title, and an empty one is left out.
        let panel = |rows: usize, most: u16| if rows == 0 { 0 } else { rows.min(most.into()) as u16 + 1 };
        let notices = panel(self.status.notices.len(), height / 14);
        let findings = panel(self.status.findings.len(), height / 6);
        let growth = (height / 3).clamp(5, 10);
        let free_rows = height.saturating_sub(2 + growth + findings + notices);
        let listed = if width >= WIDE { tasks.len().max(mutators.len()) } else { tasks.len() };
        let work = panel(listed, free_rows.saturating_sub(1)).min(free_rows);

        let rows = [2, growth, work, findings, notices];
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, rows.iter().sum::<u16>().min(height)));
        let [header, growth, work, findings, notices] = Layout::vertical(rows.map(Length)).areas(buffer.area);
        self.header().render(header, &mut buffer);
        self.growth(growth, &mut buffer);
        if width >= WIDE {
            let [left, right] = Layout::horizontal([Fill(9), Fill(11)]).spacing(2).areas(work);
            work_table("task", tasks).render(left, &mut buffer);
            work_table("mutator", mutators).render(right, &mut buffer);
        } else {
            work_table("task", tasks).render(work, &mut buffer);
        }
        self.findings().render(findings, &mut buffer);
        self.notices().render(notices, &mut buffer);
        buffer
    }

    fn header(&self) -> impl Widget {
        let Summary { last_run: run, findings, notes, corpus, stability, incomplete_traces, .. } =
            self.summary;
        let found =
            count(*findings, "finding").bold().fg(if *findings > 0 { Color::Red } else { Color::Green });
        let progress = format!("  {}  {}  ", duration(run.seconds.floor()), count(run.requests, "request"));
        let mut details = vec![format!("corpus {}", grouped(*corpus))];
        details.extend(super::window(self.summary));
        if !self.summary.edges.is_empty() {
            details.push(format!("{:.0}% stable", stability * 100.0));
        }
        if *notes > 0 {
            details.push(count(*notes, "note"));
        }
        if *incomplete_traces > 0 {
            details.push(count(*incomplete_traces, "incomplete trace"));
        }
        details.push("Ctrl-C stops the run".into());
        let brake = run.brake.iter().map(|brake| format!("{}  ", one_line(brake)).yellow().bold());
        Paragraph::new(vec![
            Line::from(vec!["spanfuzz".bold(), progress.into(), found]),
            brake.chain([details.join("  ").dim()]).collect(),
        ])
    }

    fn growth(&self, area: Rect, buffer: &mut Buffer) {
        let Summary { edges, seed_edges, seconds, .. } = self.summary;
        if edges.is_empty() {
            return self.rate(area, buffer);
        }
        let [left, right] = Layout::horizontal([Fill(1), Length(28)]).spacing(2).areas(area);
        let listed = edges.len().min(usize::from(area.height.saturating_sub(3))) as u16;
        let [legend, rate] = Layout::vertical([Length(listed + 1), Fill(1)]).areas(right);
        let mut services: Vec<_> = edges.iter().zip(SERVICE_COLOURS.into_iter().cycle()).collect();
        services.sort_by_key(|((_, edges), _)| std::cmp::Reverse(**edges));
        services.truncate(listed.into());

        let curves: Vec<_> =
            services.iter().map(|((name, _), _)| self.summary.edges_over_time(name)).collect();
        let lines = curves.iter().zip(&services).map(|(curve, (_, colour))| {
            Dataset::default().marker(Marker::Braille).graph_type(GraphType::Line).fg(*colour).data(curve)
        });
        let most = edges.values().copied().fold(1, usize::max);
        Chart::new(lines.collect())
            .block(panel_with_title("edges over time"))
            .x_axis(Axis::default().bounds([0.0, seconds.max(0.1)]))
            .y_axis(Axis::default().bounds([0.0, most as f64]).labels(["0".into(), grouped(most)]).dim())
            .render(left, buffer);

        let rows = services.iter().map(|&((name, &edges), colour)| {
            let gained = edges.saturating_sub(seed_edges.get(name).copied().unwrap_or_default());
            let gained = number_cell(format!("+{}", abbreviated(gained as u64))).dim();
            Row::new([Cell::from(one_line(name)).fg(colour), number_cell(grouped(edges)), gained])
        });
        let title = count(edges.values().sum::<usize>(), "edge");
        Table::new(rows, [Fill(1), Length(7), Length(5)])
            .block(panel_with_title(&title))
            .render(legend, buffer);
        self.rate(rate, buffer);
    }

    fn rate(&self, area: Rect, buffer: &mut Buffer) {
        let latest = self.status.rates.iter().take(area.width.into()).rev();
        let title = format!("{} per second", count(self.status.rate(), "request"));
        Sparkline::default().data(latest).block(panel_with_title(&title)).render(area, buffer);
    }

    fn findings(&self) -> impl Widget {
        let lines = self.status.findings.iter().take(MAX_HEIGHT.into()).map(|finding| {
            let colour = match finding.severity {
                Severity::Critical => Color::Magenta,
                Severity::High => Color::Red,
                Severity::Medium => Color::Yellow,
                Severity::Low | Severity::Note => Color::Blue,
            };
            let severity = format!("{:9}", finding.severity.name()).fg(colour);
            Line::from(vec![severity, finding.title().into(), format!("  {}", finding.headline()).dim()])
        });
        Paragraph::new(lines.collect::<Vec<_>>()).block(panel_with_title("latest findings"))
    }

    fn notices(&self) -> impl Widget {
        let lines = self.status.notices.iter().take(MAX_HEIGHT.into()).map(|Notice { seconds, text }| {
            let text = one_line(text.lines().next().unwrap_or_default());
            Line::from(vec![format!("{:9}", duration(seconds.floor())).dim(), text.into()])
        });
        Paragraph::new(lines.collect::<Vec<_>>()).block(panel_with_title("latest notices"))
    }
}

fn work_table(noun: &'static str, work: &BTreeMap<String, WorkStats>) -> impl Widget {
    let row = |name: String, figures: [String; 4]| {
        Row::new([Cell::from(name)].into_iter().chain(figures.map(number_cell)))
    };
    let rows = WorkStats::ranked(work).into_iter().map(|(name, stats)| {
        let time = duration(stats.seconds).replace(' ', "");
        row(one_line(name), [time, abbreviated(stats.runs), abbreviated(stats.new_edges), stats.acceptance()])
    });
    let header = row(noun.into(), ["time", "runs", "+edges", "ok"].map(String::from)).bold();
    Table::new(rows, [Fill(1), Length(6), Length(4), Length(6), Length(4)]).header(header)
}

fn panel_with_title(title: &str) -> Block<'static> {
    let title = Span::raw(format!("{title} ")).bold().not_dim();
    Block::new().borders(Borders::TOP).border_style(Style::new().dim()).title(title)
}

fn number_cell(text: String) -> Cell<'static> {
    Line::from(text).right_aligned().into()
}

/// Formats a number in at most four characters: `9999`, `120k`, `3.4M`.
fn abbreviated(number: u64) -> String {
    match number {
        ..10_000 => number.to_string(),
        10_000..1_000_000 => format!("{}k", number / 1000),
        1_000_000..9_950_000 => format!("{:.1}M", number as f64 / 1e6),
        9_950_000..999_500_000 => format!("{:.0}M", number as f64 / 1e6),
        _ => format!("{:.0}G", number as f64 / 1e9),
    }
}

#[cfg(test)]
mod tests {
    use spanfuzz_observation::{Finding, RunSummary, TimelinePoint};

    use super::super::paint;
    use super::*;

    const HOSTILE: &str = "日本\x1b]0;title\x07\r\u{9b}2J\u{202e}";

    fn busy() -> (Status, Summary) {
        let stats = WorkStats { seconds: 75.0, runs: 120_000, requests: 200, accepted: 50, new_edges: 31 };
        let work = |first: &str| {
            let others = (0..12).map(|number| (format!("{HOSTILE}{number}"), WorkStats::default()));
            others.chain([(first.into(), stats)]).collect()
        };
        let summary = Summary {
            seconds: 60.0,
            edges: [("orders".into(), 1500), (HOSTILE.into(), 9)].into(),
            seed_edges: [("orders".into(), 1000)].into(),
            timeline: vec![TimelinePoint {
                seconds: 9.0,
                requests: 1,
                edges: [("orders".into(), 1200)].into(),
            }],
            tasks: work("havoc"),
            mutators: work("splice"),
            last_run: RunSummary { window: 48, brake: Some("paused: 503".into()), ..RunSummary::default() },
            ..Summary::default()
        };
        let finding = Finding { kind: "panic".into(), service: HOSTILE.into(), ..Finding::default() };
        let status = Status {
            rates: [2500, 10].into(),
            findings: [finding].into(),
            notices: [Notice { seconds: 3.0, text: format!("restarted {HOSTILE}") }].into(),
            ..Status::default()
        };
        (status, summary)
    }

    #[test]
    fn an_ordinary_terminal_shows_every_panel() {
        let (status, summary) = busy();
        let lines = paint::lines(&View { status: &status, summary: &summary }.draw(79, 23), false);
        let words = lines.join(" ").split_whitespace().collect::<Vec<_>>().join(" ");
        let panels = [
            "paused: 503 corpus 0 window 48",
            "orders 1,500 +500",
            "2,500 requests per second",
            "havoc 1m15s 120k 31 25% splice 1m15s 120k 31 25%",
            "medium panic in 日本\\u{1b}]0;title",
            "3s restarted",
        ];
        for panel in panels {
            assert!(words.contains(panel), "{panel}\n{}", lines.join("\n"));
        }
    }

    #[test]
    fn it_fits_any_terminal_and_control_characters_are_escaped() {
        for (status, summary) in [busy(), (Status::default(), Summary::default())] {
            for (width, height) in [MIN_WIDTH, WIDE, 999]
                .into_iter()
                .flat_map(|width| [MIN_HEIGHT, MIN_HEIGHT + 1, 23, 999].map(|height| (width, height)))
            {
                let lines =
                    paint::lines(&View { status: &status, summary: &summary }.draw(width, height), false);
                assert!(lines.len() <= height.min(MAX_HEIGHT).into());
                for line in lines {
                    assert!(Span::raw(&line).width() <= width.into() && one_line(&line) == line, "{line}");
                }
            }
        }
    }
}
