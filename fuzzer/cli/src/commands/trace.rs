//! `spanfuzz trace`: sends a file's requests once, and prints the call tree and the coverage of each.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Value, json};
use spanfuzz_executor::{Execute, Executor, Runtime};
use spanfuzz_ir::Sequence;
use spanfuzz_observation::text::status_text;
use spanfuzz_observation::{EdgeTable, Exchange, Observation, ROOT_CALL, Span, Trace};

use crate::failure::Outcome;
use crate::settings::Flags;
use crate::terminal::{count, say, tell};
use crate::visit::Visit;
use crate::{Extensions, plan};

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
    flags: Flags,
}

pub fn run(Arguments { file, json, flags }: Arguments, extensions: &Extensions) -> Outcome {
    let settings = flags.load(extensions)?;
    let setup = plan::setup(&settings, extensions)?;
    let (visit, sequences) = Visit::of_files(&settings, setup, &[file])?;

    Runtime::new()?.block_on(async {
        let executor = Executor::unbounded(&visit.setup).await?;
        let outcome = trace(&executor, &sequences, json).await;
        visit.finish(executor).await;
        outcome
    })
}

async fn trace(executor: &Executor, sequences: &[Sequence], as_json: bool) -> Outcome {
    let mut listed = Vec::new();
    for sequence in sequences {
        let run = executor.execute(sequence).await;
        for notice in executor.take_notices() {
            tell!("note: {notice}");
        }
        if run.cut_short && run.exchanges.len() < sequence.steps.len() {
            executor.check_reachable().await?;
        }
        let edges = executor.agents().edges().borrow();
        if as_json {
            let steps: Value = run.exchanges.iter().map(|exchange| step_json(exchange, &edges)).collect();
            let unsent = sequence.steps.iter().filter(|step| run.exchange(step.id).is_none());
            let unsent: Vec<&str> = unsent.map(|step| step.operation.name()).collect();
            listed.push(json!({ "steps": steps, "not_sent": unsent }));
            continue;
        }
        for step in &sequence.steps {
            match run.exchange(step.id) {
                Some(exchange) => Tree::print(executor, &run, exchange, &edges),
                None => say!("{} -> not sent", step.operation),
            }
        }
    }
    if as_json {
        say!("{}", json!({ "sequences": listed }));
    }
    Ok(ExitCode::SUCCESS)
}

fn step_json(exchange: &Exchange, edges: &EdgeTable) -> Value {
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
    executor: &'a Executor,
    run: &'a Observation,
    trace: &'a Trace,
    edges: &'a EdgeTable,
    printed: BTreeSet<u64>,
}

impl<'a> Tree<'a> {
    fn print(executor: &'a Executor, run: &'a Observation, exchange: &'a Exchange, edges: &'a EdgeTable) {
        let trace = &exchange.trace;
        let remark = match (trace.is_complete(), trace.spans.is_empty()) {
            (false, _) => " (incomplete: an expected report did not arrive)",
            (true, true) => " (no agent reached)",
            (true, false) => "",
        };
        say!("{} -> {}{remark}", exchange.step.operation, exchange.outcome_text(0));
        let mut tree = Self { executor, run, trace, edges, printed: BTreeSet::new() };
        // The root spans come first, and then any span whose caller did not report.
        for span in trace.callees(ROOT_CALL).chain(trace.spans.iter().rev()) {
            tree.span(span, 1);
        }
    }

    fn span(&mut self, span: &Span, depth: usize) {
        if depth > 2 * MAX_DEPTH || !self.printed.insert(span.id) {
            return;
        }
        let (service, edges) = (self.edges.name(span.service), count(span.edges.len(), "edge"));
        self.line(depth, format!("{service}: {}, {edges}", status_text(span.status)));
        let mut files = BTreeMap::<&str, BTreeSet<u64>>::new();
        for key in span.edges.iter().filter_map(|&(edge, _)| self.edges.key(edge)) {
            files.entry(&key.file).or_default().insert(key.line);
        }
        for (file, lines) in files {
            let lines: Vec<String> = lines.iter().map(u64::to_string).collect();
            self.line(depth + 1, format!("{file}: {}", lines.join(" ")));
        }
        for log in &span.logs {
            self.line(depth + 1, format!("logged at {}:{}: {}", log.file, log.line, log.message));
        }
        for panic in &span.panics {
            self.line(depth + 1, format!("panicked: {}", panic.message));
        }
        for error in &span.handled {
            self.line(depth + 1, format!("caught: {}", error.message));
        }
        for call in &span.calls {
            let result = if call.error.is_empty() { status_text(call.status) } else { call.error.clone() };
            self.line(depth + 1, format!("{} -> {result}", call.operation));
            for callee in self.trace.callees(call.id) {
                self.span(callee, depth + 2);
            }
        }
    }

    fn line(&self, depth: usize, text: String) {
        let text = self.executor.redact(&text, self.run);
        say!("{}{}", "  ".repeat(depth), text.lines().next().unwrap_or_default());
    }
}
