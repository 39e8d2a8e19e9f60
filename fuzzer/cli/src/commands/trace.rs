//! `spanfuzz trace`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Value, json};
use spanfuzz_executor::{Execute, Executor, Runtime};
use spanfuzz_import::Options;
use spanfuzz_observation::text::outcome;
use spanfuzz_observation::{EdgeTable, Exchange, Observation, ROOT_CALL, Span, Trace};

use super::import;
use crate::failure::Outcome;
use crate::settings::Settings;
use crate::terminal::{count, say, tell};

/// A call tree is printed to this depth.
const MAX_DEPTH: usize = 32;

#[derive(clap::Args)]
pub struct Arguments {
    /// Recorded traffic, in any format that `import` reads
    file: PathBuf,
    /// Print each step's status and edge keys as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(Arguments { file, json, settings }: Arguments) -> Outcome {
    // The user has asked for just these requests.
    let setup = Settings { disposable: true, ..settings }.with_config()?.setup()?;
    let sequences = import::seeds(&[file], &Options { keep_all: true })?;

    Runtime::new()?.block_on(async {
        let system = Executor::unbounded(&setup).await?;
        let mut listed = Vec::new();
        for sequence in &sequences {
            let run = system.execute(sequence).await;
            system.take_news().iter().for_each(|news| tell!("note: {news}"));
            if run.cut_short && run.exchanges.len() < sequence.steps.len() {
                system.reach().await?;
            }
            let edges = system.agents().edges().borrow();
            if json {
                let steps: Value = run.exchanges.iter().map(|exchange| step(exchange, &edges)).collect();
                listed.push(json!({ "steps": steps }));
            } else {
                run.exchanges.iter().for_each(|exchange| Tree::print(&system, &run, exchange, &edges));
            }
        }
        if json {
            say!("{}", json!({ "sequences": listed }));
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn step(exchange: &Exchange, edges: &EdgeTable) -> Value {
    let mut keys = BTreeMap::<&str, BTreeSet<String>>::new();
    for span in &exchange.trace.spans {
        let own = span.edges.iter().filter_map(|&(edge, _)| edges.key(edge));
        keys.entry(edges.name(span.service)).or_default().extend(own.map(ToString::to_string));
    }
    json!({
        "operation": exchange.step.operation,
        "status": exchange.status(),
        "complete": exchange.trace.is_complete(),
        "edges": keys,
    })
}

/// Prints the spans of a trace under the calls that opened them.
struct Tree<'a> {
    system: &'a Executor,
    run: &'a Observation,
    trace: &'a Trace,
    edges: &'a EdgeTable,
    printed: BTreeSet<u64>,
}

impl<'a> Tree<'a> {
    fn print(system: &'a Executor, run: &'a Observation, exchange: &'a Exchange, edges: &'a EdgeTable) {
        let trace = &exchange.trace;
        let verdict = match (trace.is_complete(), trace.spans.is_empty()) {
            (false, _) => " (incomplete: a promised report did not come)",
            (true, true) => " (no agent reached)",
            (true, false) => "",
        };
        say!("{} -> {}{verdict}", exchange.step.operation, exchange.outcome_text(0));
        let mut tree = Self { system, run, trace, edges, printed: BTreeSet::new() };
        // Then those whose caller did not report.
        trace.callees(ROOT_CALL).chain(trace.spans.iter().rev()).for_each(|span| tree.span(span, 1));
    }

    fn span(&mut self, span: &Span, depth: usize) {
        if depth > 2 * MAX_DEPTH || !self.printed.insert(span.id) {
            return;
        }
        self.line(
            depth,
            format!(
                "{}: {}, {}",
                self.edges.name(span.service),
                outcome(span.status),
                count(span.edges.len(), "edge")
            ),
        );
        let mut files = BTreeMap::<&str, BTreeSet<u64>>::new();
        for key in span.edges.iter().filter_map(|&(edge, _)| self.edges.key(edge)) {
            files.entry(&key.file).or_default().insert(key.line);
        }
        for (file, lines) in files {
            self.line(
                depth + 1,
                format!("{file}: {}", lines.iter().map(u64::to_string).collect::<Vec<_>>().join(" ")),
            );
        }
        for log in &span.logs {
            self.line(depth + 1, format!("logged at {}:{}: {}", log.file, log.line, log.message));
        }
        for panic in &span.panics {
            self.line(depth + 1, format!("panicked: {}", panic.message));
        }
        for call in &span.calls {
            let answer = if call.error.is_empty() { outcome(call.status) } else { call.error.clone() };
            self.line(depth + 1, format!("{} -> {answer}", call.operation));
            self.trace.callees(call.id).for_each(|callee| self.span(callee, depth + 2));
        }
    }

    fn line(&self, depth: usize, text: String) {
        say!(
            "{}{}",
            "  ".repeat(depth),
            self.system.redact(&text, self.run).lines().next().unwrap_or_default()
        );
    }
}
