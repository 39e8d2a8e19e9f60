//! Builders for synthetic runs, which the tests in the submodules examine.

mod blame;
mod checks;
mod custom;
mod excuses;
mod rules;
mod sites;
mod trails;

use std::time::Duration;

use serde::Deserialize;
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{ProtocolId, Step, StepId, Value};
use spanfuzz_observation::{
    Body, Call, EdgeId, EdgeKey, EdgeTable, Exchange, Failure, Finding, Level, Log, Observation, Panic,
    Payload, Span, Trace,
};
use spanfuzz_redact::Redactor;

use crate::{Config, Consistency, Error, ErrorCode, Fault, Oracles, Silence};

#[derive(Default)]
struct Fixture {
    edges: EdgeTable,
    oracles: Oracles,
}

impl Fixture {
    fn with(rules: &str) -> Self {
        Self { oracles: oracles(rules).unwrap(), ..Self::default() }
    }

    /// Returns the span that call number `call` opened. An edge is `function:line`, followed by `?` if it is
    /// implicit.
    fn span(&mut self, service: &str, call: u64, status: u16, edges: &str) -> Span {
        let service = self.edges.service(service);
        let edges = edges.split_whitespace().map(|edge| {
            let (function, line) = edge.trim_end_matches('?').split_once(':').unwrap();
            let (file, ordinal) = ("a.test/app/main.go".into(), edge.ends_with('?').into());
            let key =
                EdgeKey { file, function: function.into(), line: line.parse().unwrap(), column: 0, ordinal };
            let id = self.edges.define(service, key);
            if edge.ends_with('?') {
                self.edges.set_implicit(id);
            }
            (id, 1)
        });
        Span { service, id: call, call, status, edges: edges.collect(), ..Span::default() }
    }

    fn faults(&self, exchanges: impl IntoIterator<Item = Exchange>) -> Vec<Fault> {
        self.oracles.faults(&run(exchanges), &self.edges)
    }

    /// Returns each fault as `kind service`, followed by `note` if it is one.
    fn kinds(&self, exchange: Exchange) -> Vec<String> {
        let show = |fault: Fault| {
            let note = if fault.severity.name() == "note" { " note" } else { "" };
            format!("{} {}{note}", fault.kind.name(), fault.service.as_deref().unwrap_or("-"))
        };
        self.faults([exchange]).into_iter().map(show).collect()
    }
}

fn oracles(rules: &str) -> Result<Oracles, Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "kebab-case")]
    struct File {
        error_codes: Vec<ErrorCode>,
        silence: Vec<Silence>,
        consistency: Vec<Consistency>,
    }
    let File { error_codes, silence, consistency } = toml::from_str(rules).unwrap();
    Oracles::new(&Config {
        max_response_time: Some(Duration::from_secs(1)),
        error_codes,
        silence,
        consistency,
    })
}

fn run(exchanges: impl IntoIterator<Item = Exchange>) -> Observation {
    let mut exchanges: Vec<Exchange> = exchanges.into_iter().collect();
    for (id, exchange) in (0..).zip(&mut exchanges) {
        exchange.step.id = StepId(id);
    }
    Observation { exchanges, ..Observation::default() }
}

/// `request` is `METHOD PATH [BODY]`, and `response` is `STATUS [BODY]`, `hangs` or `drops`.
fn exchange(request: &str, response: &str, spans: impl IntoIterator<Item = Span>) -> Exchange {
    let parts: Vec<&str> = request.splitn(3, ' ').collect();
    let tree =
        Value::map(["method", "path", "body"].into_iter().zip(parts.iter().map(|&part| Value::text(part))));
    let response = match response.split_once(' ').unwrap_or((response, "")) {
        ("hangs", _) => Err(Failure::TimedOut),
        ("drops", _) => Err(Failure::Dropped),
        (status, body) => {
            Ok(Response { status: status.parse().unwrap(), headers: Vec::new(), body: body.into() })
        }
    };
    let operation = parts[..2].join(" ").into();
    Exchange {
        request: Request::from_tree(&tree),
        bound: tree.clone(),
        step: Step {
            id: StepId(0),
            protocol: ProtocolId::Http,
            operation,
            request: tree,
            recorded_status: 0,
        },
        response,
        took: Duration::ZERO,
        was_truncated: false,
        is_borrowed: false,
        status_edge: EdgeId(0),
        trace: Trace { spans: spans.into_iter().collect(), ..Trace::default() },
    }
}

/// A frame is `function:line`. A function with a `/` is in a library.
fn go_stack(frames: &str) -> String {
    let stack = frames.split_whitespace().map(|frame| match frame.split_once(':').unwrap() {
        (function, line) if function.contains('/') => {
            format!("{function}()\n\t/mod/lib/lib.go:{line} +0x1\n")
        }
        (function, line) => format!("main.{function}(0x1)\n\t/home/app/main.go:{line} +0x1\n"),
    });
    stack.collect()
}

fn finding_of(fault: &Fault, fixture: &Fixture) -> Finding {
    fault.to_finding(&Observation::default(), &fixture.edges, "", &Redactor::default())
}

trait SpanBuilder: Sized {
    fn change(self, change: impl FnOnce(&mut Span)) -> Span;

    /// `outcome` is a status, or the error if there was no response.
    fn calls(self, id: u64, operation: &str, outcome: &str) -> Span {
        let (status, error) = outcome.parse().map_or((0, outcome.into()), |status| (status, String::new()));
        let call = Call { id, ack: 0, protocol: "http".into(), operation: operation.into(), status, error };
        self.change(|span| span.calls.push(call))
    }

    fn logs(self, line: u64, message: &str) -> Span {
        let log = Log {
            level: Level::Error,
            message: message.into(),
            file: "/home/app/main.go".into(),
            line,
            stack: String::new(),
        };
        self.change(|span| span.logs.push(log))
    }

    fn panics(self, message: &str, frames: &str) -> Span {
        let panic = Panic { message: message.into(), stack: go_stack(frames) };
        self.change(|span| span.panics.push(panic))
    }

    /// Call 0 is an SQL statement.
    fn sends(self, call: u64, operation: &str, request: &str, response: &str) -> Span {
        let [request, response] =
            [request, response].map(|json| Body { media_type: String::new(), bytes: json.into() });
        let payload = Payload { call, operation: operation.into(), request, response, ..Payload::default() };
        let span = self.change(|span| span.payloads.push(payload));
        if call == 0 { span } else { span.calls(call, operation, "200") }
    }
}

impl SpanBuilder for Span {
    fn change(mut self, change: impl FnOnce(&mut Span)) -> Span {
        change(&mut self);
        self
    }
}
