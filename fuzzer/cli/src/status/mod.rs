//! What a run prints while it goes, and when it ends: a live view on a terminal, and plain lines elsewhere.

mod closing;
mod endpoint;
mod metrics;
mod paint;
mod view;

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, IsTerminal};

use spanfuzz_observation::text::{cut, one_line};
use spanfuzz_observation::{Effort, Finding, Summary};
use spanfuzz_supervisor::Event;

pub use self::closing::{closing, next};
use self::endpoint::Endpoint;
use self::view::View;
use crate::failure::Failure;
use crate::terminal::{self, count, indented, say, tell};

/// Seconds between status lines, where they cannot replace each other.
const PLAIN_INTERVAL: f64 = 5.0;

/// How many operations that never succeeded are listed. `summary.json` has them all.
const LISTED: usize = 20;

/// How many rates, findings and notices are remembered for the view.
const REMEMBERED: usize = 200;

#[derive(Default)]
pub struct Status {
    /// The seconds and requests from which the rate is measured.
    mark: (f64, u64),
    /// Each holds the latest first. A notice has the run's seconds with it.
    rates: VecDeque<u64>,
    findings: VecDeque<Finding>,
    notices: VecDeque<(f64, String)>,
    metrics: Option<Endpoint>,
    /// Whether exploration goes on after the first seeds, so that it is too early to list what has not succeeded.
    pub is_exploring: bool,
}

impl Status {
    /// `metrics` is an address to serve them at. This starts no thread, since the clients are forked after it.
    pub fn new(metrics: Option<&str>) -> Result<Self, Failure> {
        terminal::spare_panics(view::MAX_HEIGHT);
        let Some(address) = metrics else { return Ok(Self::default()) };
        let endpoint = Endpoint::bind(address).map_err(|error| {
            Failure::input(format!(
                "cannot serve metrics at {address}: {error}\nGive --metrics a free HOST:PORT, such as 127.0.0.1:9464."
            ))
        })?;
        tell!("metrics are at http://{}/metrics", endpoint.address);
        Ok(Self { metrics: Some(endpoint), ..Self::default() })
    }

    pub fn show(&mut self, event: Event) {
        match event {
            Event::Seeded(summary) => {
                if !summary.seed_edges.is_empty() {
                    tell!("the seeds reach {}", by_service(&summary.seed_edges));
                }
                if !self.is_exploring {
                    never_succeeded(summary, "did not succeed in the seeds");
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
                remember(&mut self.notices, (self.mark.0, text.into()));
            }
        }
    }

    fn update(&mut self, summary: &Summary) {
        self.metrics.iter_mut().for_each(|endpoint| endpoint.publish(metrics::page(summary)));
        let (seconds, requests) = (summary.last_run.seconds, summary.last_run.requests);
        let (screen, since) = (screen(), seconds - self.mark.0);
        let due = since >= if screen.is_some() || self.mark.1 == 0 { 1.0 } else { PLAIN_INTERVAL };
        if due {
            remember(&mut self.rates, (requests.saturating_sub(self.mark.1) as f64 / since) as u64);
            self.mark = (seconds, requests);
        }
        match screen {
            Some((columns, rows)) => {
                let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
                // The last column and the last row stay free, so that nothing wraps or scrolls.
                let picture = View { status: self, summary }.draw(columns - 1, rows - 1);
                terminal::show_block(&paint::lines(&picture, colour));
            }
            None if due => tell!("{}", self.line(summary)),
            None => {}
        }
    }

    fn rate(&self) -> u64 {
        self.rates.front().copied().unwrap_or_default()
    }

    fn line(&self, summary: &Summary) -> String {
        let (seconds, requests) = (summary.last_run.seconds, summary.last_run.requests);
        let mut parts =
            vec![format!("{seconds:4.0}s"), format!("{} ({}/s)", count(requests, "request"), self.rate())];
        if !summary.edges.is_empty() {
            let edges = count(summary.edges.values().sum::<usize>(), "edge");
            parts.push(format!("{edges} ({:.0}% stable)", summary.stability * 100.0));
        }
        parts.extend([format!("corpus {}", summary.corpus), count(summary.findings, "finding")]);
        parts.extend(
            (summary.incomplete_traces > 0).then(|| count(summary.incomplete_traces, "incomplete trace")),
        );
        parts.extend(window(summary));
        parts.extend(summary.last_run.brake.as_deref().map(one_line).or_else(|| busiest(&summary.tasks)));
        parts.join("  ")
    }
}

/// The size of the terminal, if the view can be shown on it.
fn screen() -> Option<(u16, u16)> {
    terminal::size().filter(|&(columns, rows)| columns > view::MIN_WIDTH && rows > view::MIN_HEIGHT)
}

fn remember<T>(latest: &mut VecDeque<T>, item: T) {
    latest.truncate(REMEMBERED - 1);
    latest.push_front(item);
}

fn window(summary: &Summary) -> Option<String> {
    (summary.last_run.window > 0).then(|| format!("window {}", summary.last_run.window))
}

/// The tasks that took the most time, each with its share and its new edges: `havoc 61% +40, sonar 22% +7`.
fn busiest(tasks: &BTreeMap<String, Effort>) -> Option<String> {
    let total: f64 = tasks.values().map(|task| task.seconds).sum();
    let shares = Effort::ranked(tasks).into_iter().take(3).map(|(name, task)| {
        format!("{} {:.0}% +{}", one_line(name), task.seconds / total * 100.0, task.new_edges)
    });
    (total > 0.0).then(|| shares.collect::<Vec<_>>().join(", "))
}

fn by_service(edges: &BTreeMap<String, usize>) -> String {
    let services =
        edges.iter().map(|(service, &edges)| format!("{} in {}", count(edges, "edge"), one_line(service)));
    services.collect::<Vec<_>>().join(", ")
}

fn never_succeeded(summary: &Summary, verdict: &str) {
    let failing: Vec<_> = summary.never_succeeded().collect();
    if !failing.is_empty() {
        tell!("{} {verdict}:", count(failing.len(), "operation"));
    }
    for (operation, answer) in failing.iter().take(LISTED) {
        let answer = answer.split_whitespace().collect::<Vec<_>>().join(" ");
        tell!("  {}: {}", one_line(operation), cut(&answer, 300));
    }
    if failing.len() > LISTED {
        tell!("  and more, listed in summary.json");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_line_names_the_busiest_tasks() {
        let task = |seconds, new_edges| Effort { seconds, new_edges, ..Effort::default() };
        let tasks = [("a", task(1.0, 0)), ("b", task(5.0, 40)), ("c", task(2.5, 7)), ("d", task(1.5, 1))];
        let summary =
            Summary { tasks: tasks.map(|(name, task)| (name.into(), task)).into(), ..Summary::default() };
        let status = Status::default();
        assert!(status.line(&summary).ends_with("0 findings  b 50% +40, c 25% +7, d 15% +1"));
        assert!(status.line(&Summary::default()).ends_with("0 findings"));
    }
}
