//! Formats a campaign's figures in Prometheus's text format.

use std::collections::BTreeMap;

use spanfuzz_observation::text::{sanitize, truncate};
use spanfuzz_observation::{Summary, WorkStats};

/// A metric has at most this many series, and a label this many characters.
const MAX_SERIES: usize = 5000;
const MAX_LABEL: usize = 200;

pub fn page(summary: &Summary) -> String {
    let run = &summary.last_run;
    let mut page = Page::default();
    for (name, help, value) in [
        ("run_seconds_total", "The time that the campaign has run.", summary.seconds),
        ("cpu_seconds_total", "The CPU time of the fuzzer's own processes.", summary.cpu_seconds),
        ("requests_total", "Requests sent.", summary.requests as f64),
        ("sequences_total", "Sequences sent.", summary.sequences as f64),
        (
            "incomplete_traces_total",
            "Traces for which an agent's report did not arrive in time.",
            summary.incomplete_traces as f64,
        ),
        (
            "dropped_reports_total",
            "Reports that agents dropped because their buffers were full.",
            summary.dropped_reports as f64,
        ),
        ("braked_seconds_total", "The time that this run was slowed or paused.", run.braked_seconds),
        ("corpus_entries", "Sequences in the corpus.", summary.corpus as f64),
        ("findings", "Distinct faults found.", summary.findings as f64),
        ("notes", "Distinct anomalies that do not count as findings.", summary.notes as f64),
        ("stability_ratio", "The share of the edges that the corpus reaches reliably.", summary.stability),
        ("clients", "Fuzzing processes on this node.", run.clients.len() as f64),
        ("window_sequences", "How many sequences each client may send at once.", run.window.into()),
        ("brake_engaged", "1 while the run is slowed or paused.", run.brake.is_some().into()),
    ] {
        page.add(name, help, [(String::new(), value)]);
    }
    for (name, help, edges) in [
        ("edges", "Edges reached.", &summary.edges),
        ("seed_edges", "Edges that the unmutated seeds reach.", &summary.seed_edges),
    ] {
        page.add(name, help, edges.iter().map(|(service, &edges)| (label("service", service), edges as f64)));
    }
    let matched = summary.operations.iter().map(|(operation, counts)| (&**operation, &counts.statuses));
    let responses = matched.chain([("", &summary.unmatched)]).flat_map(|(operation, statuses)| {
        let operation = label("operation", operation);
        statuses
            .iter()
            .map(move |(status, &count)| (format!("{operation},status=\"{status}\""), count as f64))
    });
    page.add("answers_total", "Requests by response status. Status 0 means no response.", responses);
    let tasks = |figure: fn(&WorkStats) -> f64| {
        summary.tasks.iter().map(move |(task, stats)| (label("task", task), figure(stats)))
    };
    page.add("task_seconds_total", "Each task's share of the clients' time.", tasks(|task| task.seconds));
    page.add("task_edges_total", "The new edges that each task found.", tasks(|task| task.new_edges as f64));
    page.0
}

#[derive(Default)]
struct Page(String);

impl Page {
    /// Adds one metric. Series whose labels are equal after truncation are summed.
    fn add(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (String, f64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP spanfuzz_{name} {help}\n# TYPE spanfuzz_{name} {kind}\n");
        let mut sums = BTreeMap::<String, f64>::new();
        for (labels, value) in series.into_iter().take(MAX_SERIES) {
            *sums.entry(labels).or_default() += value;
        }
        for (labels, value) in sums {
            let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
            self.0 += &format!("spanfuzz_{name}{labels} {value}\n");
        }
    }
}

fn label(name: &str, text: &str) -> String {
    let text = sanitize(&truncate(text, MAX_LABEL));
    format!("{name}=\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_escaped_and_no_series_is_repeated() {
        let long = "x".repeat(MAX_LABEL);
        let edges = [("a\"} 1\nb\\\x1b".into(), 7), (format!("{long}1"), 1), (format!("{long}2"), 2)];
        let page = page(&Summary { edges: edges.into(), ..Summary::default() });
        let series: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("spanfuzz_edges")).collect();
        assert_eq!(series, [r#"{service="a\"} 1\nb\\\\u{1b}"} 7"#, &format!("{{service=\"{long}…\"}} 3")]);
    }
}
