//! What a run prints while it is running and when it ends: a live view on a terminal, and plain lines elsewhere.

mod closing;
mod metrics;
mod paint;
mod server;
mod verdict;
mod view;
mod withheld;

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, IsTerminal};

use spanfuzz_observation::text::{one_line, truncate};
use spanfuzz_observation::{Finding, RunSummary, Summary, WorkStats};
use spanfuzz_supervisor::Event;

pub use self::closing::{print_next_step, print_summary};
use self::server::MetricsServer;
pub use self::verdict::print_verdict;
use self::view::View;
use crate::failure::Failure;
use crate::terminal::{self, Size, count, indented, say, tell};

/// The seconds between plain status lines.
const PLAIN_INTERVAL: f64 = 5.0;

/// How many findings, or operations that never succeeded, are listed. The reports have them all.
const MAX_LISTED: usize = 20;

/// How many rates, findings and notices are remembered for the view.
const MAX_REMEMBERED: usize = 200;

#[derive(Default)]
pub struct Status {
    /// The run's time and request count when the rate was last measured.
    measured_at: f64,
    measured_requests: u64,
    /// These three lists have the latest item first.
    rates: VecDeque<u64>,
    findings: VecDeque<Finding>,
    notices: VecDeque<Notice>,
    metrics: Option<MetricsServer>,
    /// Whether exploration continues after the seeds, in which case it is too early to list what has not succeeded.
    is_exploring: bool,
}

struct Notice {
    seconds: f64,
    text: String,
}

impl Status {
    /// This starts no thread, because the clients are forked later.
    pub fn new(metrics_address: Option<&str>, is_exploring: bool) -> Result<Self, Failure> {
        terminal::protect_panic_messages(view::MAX_HEIGHT);
        let mut status = Self { is_exploring, ..Self::default() };
        if let Some(address) = metrics_address {
            let server = MetricsServer::bind(address).map_err(|error| {
                Failure::input(format!(
                    "cannot serve metrics at {address}: {error}\nGive --metrics a free HOST:PORT, such as 127.0.0.1:9464."
                ))
            })?;
            tell!("metrics are at http://{}/metrics", server.address);
            status.metrics = Some(server);
        }
        Ok(status)
    }

    pub fn show(&mut self, event: Event) {
        match event {
            Event::Seeded(summary) => {
                if !summary.seed_edges.is_empty() {
                    tell!("the seeds reach {}", edges_by_service(&summary.seed_edges));
                }
                if !self.is_exploring {
                    print_never_succeeded(summary, "did not succeed in the seeds");
                }
            }
            Event::Status(summary) => self.update(summary),
            Event::Found(finding, _) if finding.is_note() => {}
            Event::Found(finding, folder) => {
                if screen().is_none() || !io::stdout().is_terminal() {
                    say!("found {}: {}\n  {}", finding.title(), finding.headline(), folder.display());
                }
                remember(&mut self.findings, finding.clone());
            }
            Event::Notice(text) => {
                tell!("note: {}", indented(text, 2));
                remember(&mut self.notices, Notice { seconds: self.measured_at, text: text.into() });
            }
        }
    }

    fn update(&mut self, summary: &Summary) {
        if let Some(server) = &mut self.metrics {
            server.publish(metrics::page(summary));
        }
        let run = &summary.last_run;
        let screen = screen();
        let elapsed = run.seconds - self.measured_at;
        let interval = if screen.is_some() || self.measured_requests == 0 { 1.0 } else { PLAIN_INTERVAL };
        let is_due = elapsed >= interval;
        if is_due {
            let sent = run.requests.saturating_sub(self.measured_requests);
            remember(&mut self.rates, (sent as f64 / elapsed) as u64);
            self.measured_at = run.seconds;
            self.measured_requests = run.requests;
        }
        match screen {
            Some(Size { columns, rows }) => {
                let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
                // The last column and the last row stay free, so that nothing wraps or scrolls.
                let picture = View { status: self, summary }.draw(columns - 1, rows - 1);
                terminal::show_block(&paint::lines(&picture, colour));
            }
            None if is_due => tell!("{}", self.line(summary)),
            None => {}
        }
    }

    fn rate(&self) -> u64 {
        self.rates.front().copied().unwrap_or_default()
    }

    fn line(&self, summary: &Summary) -> String {
        let RunSummary { seconds, requests, .. } = summary.last_run;
        let mut parts =
            vec![format!("{seconds:4.0}s"), format!("{} ({}/s)", count(requests, "request"), self.rate())];
        if !summary.edges.is_empty() {
            let edges = count(summary.edges.values().sum::<usize>(), "edge");
            parts.push(format!("{edges} ({:.0}% stable)", summary.stability * 100.0));
        }
        parts.extend([format!("corpus {}", summary.corpus), count(summary.findings, "finding")]);
        if summary.incomplete_traces > 0 {
            parts.push(count(summary.incomplete_traces, "incomplete trace"));
        }
        parts.extend(window(summary));
        parts.extend(
            summary.last_run.brake.as_deref().map(one_line).or_else(|| busiest_tasks(&summary.tasks)),
        );
        parts.join("  ")
    }
}

/// Returns the size of the terminal, if the view can be shown on it.
fn screen() -> Option<Size> {
    terminal::size().filter(|size| size.columns > view::MIN_WIDTH && size.rows > view::MIN_HEIGHT)
}

fn remember<T>(latest: &mut VecDeque<T>, item: T) {
    latest.truncate(MAX_REMEMBERED - 1);
    latest.push_front(item);
}

fn window(summary: &Summary) -> Option<String> {
    (summary.last_run.window > 0).then(|| format!("window {}", summary.last_run.window))
}

/// Lists the tasks that took the most time, each with its share and its new edges: `havoc 61% +40, sonar 22% +7`.
fn busiest_tasks(tasks: &BTreeMap<String, WorkStats>) -> Option<String> {
    let total: f64 = tasks.values().map(|task| task.seconds).sum();
    let shares = WorkStats::ranked(tasks).into_iter().take(3).map(|(name, task)| {
        format!("{} {:.0}% +{}", one_line(name), task.seconds / total * 100.0, task.new_edges)
    });
    (total > 0.0).then(|| shares.collect::<Vec<_>>().join(", "))
}

fn edges_by_service(edges: &BTreeMap<String, usize>) -> String {
    let services =
        edges.iter().map(|(service, &edges)| format!("{} in {}", count(edges, "edge"), one_line(service)));
    services.collect::<Vec<_>>().join(", ")
}

fn print_never_succeeded(summary: &Summary, predicate: &str) {
    let failing: Vec<_> = summary
        .never_succeeded()
        .filter(|(name, _)| !summary.withheld_operations.contains_key(*name))
        .collect();
    if !failing.is_empty() {
        tell!("{} {predicate}:", count(failing.len(), "operation"));
    }
    for (operation, response) in failing.iter().take(MAX_LISTED) {
        let response = response.split_whitespace().collect::<Vec<_>>().join(" ");
        tell!("  {}: {}", one_line(operation), truncate(&response, 300));
    }
    if failing.len() > MAX_LISTED {
        tell!("  and more, listed in summary.json");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_line_names_the_busiest_tasks() {
        let task = |seconds, new_edges| WorkStats { seconds, new_edges, ..WorkStats::default() };
        let tasks = [("a", task(1.0, 0)), ("b", task(5.0, 40)), ("c", task(2.5, 7)), ("d", task(1.5, 1))];
        let summary =
            Summary { tasks: tasks.map(|(name, task)| (name.into(), task)).into(), ..Summary::default() };
        let status = Status::default();
        assert!(status.line(&summary).ends_with("0 findings  b 50% +40, c 25% +7, d 15% +1"));
        assert!(status.line(&Summary::default()).ends_with("0 findings"));
    }
}
