//! Decides what in an observation is a fault.
//!
//! An oracle is a function of one exchange, registered by one line in [`ORACLES`].

mod config;
mod panic;
mod status;

use std::sync::Arc;

use spanfuzz_execute::{Exchange, Observation};
use spanfuzz_ir::{Severity, StepId};
use spanfuzz_trace::{EdgeTable, ServiceId, Span, Trace};
use xxhash_rust::xxh3::xxh3_64;

pub use config::{Config, Consistency, Error, ErrorCode, Silence};

/// The first that sees a fault in an exchange decides, so those that come closer to the cause go first.
const ORACLES: &[fn(&Exchange) -> Option<Symptom>] = &[panic::panicked, status::server_error];

/// What an oracle saw.
struct Symptom {
    kind: &'static str,
    /// Nothing where no agent saw it.
    service: Option<ServiceId>,
    status: u16,
    site: Site,
    message: String,
}

/// Tells faults of one kind in one service apart.
enum Site {
    /// A place in the code. It is the same fault whichever operation leads there.
    Code(String),
    /// Only how the failure looked, which means something within one operation.
    Wording(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The same for every run that shows this fault, in any process.
    pub id: u64,
    /// Shared by the faults that differ only in their wording.
    pub family: u64,
    pub kind: &'static str,
    pub severity: Severity,
    /// The file and line where it failed, if an agent could tell.
    pub location: Option<(String, u64)>,
    pub service: Option<String>,
    pub operation: Arc<str>,
    pub step: StepId,
    pub status: u16,
    /// The evidence, not yet redacted.
    pub message: String,
}

impl Fault {
    /// Whether a full window can cause it by itself, as with a gateway's time-out or a limit on concurrency.
    pub fn may_be_overload(&self) -> bool {
        self.kind == status::KIND && (502..=504).contains(&self.status)
    }

    /// Whether every run that shows it costs seconds.
    pub fn is_slow(&self) -> bool {
        self.status == 504
    }

    /// The fault of a service that died of this exchange.
    pub fn death(service: Option<&str>, last: &Exchange, _edges: &EdgeTable) -> Self {
        let operation = last.step.operation.clone();
        let id = xxh3_64(format!("death\n{}\n{operation}", service.unwrap_or_default()).as_bytes());
        Self {
            id,
            family: id,
            kind: "death",
            severity: Severity::Critical,
            location: None,
            service: service.map(Into::into),
            operation,
            step: last.step.id,
            status: 0,
            message: "the service died".into(),
        }
    }
}

/// The oracles, with the user's rules.
#[derive(Clone, Default)]
pub struct Oracles {
    wants_payloads: bool,
}

impl Oracles {
    pub fn new(config: &Config) -> Result<Self, Error> {
        Ok(Self { wants_payloads: !config.error_codes.is_empty() || !config.consistency.is_empty() })
    }

    pub fn wants_payloads(&self) -> bool {
        self.wants_payloads
    }

    pub fn faults(&self, run: &Observation, edges: &EdgeTable) -> Vec<Fault> {
        faults(run, edges)
    }

    pub fn silences(&self, _: &Fault) -> bool {
        false
    }
}

pub fn faults(run: &Observation, edges: &EdgeTable) -> Vec<Fault> {
    run.exchanges.iter().filter_map(|exchange| fault(exchange, edges)).collect()
}

fn fault(exchange: &Exchange, edges: &EdgeTable) -> Option<Fault> {
    let Symptom { kind, service, status, site, message } =
        ORACLES.iter().find_map(|oracle| oracle(exchange))?;
    let service = service.map(|service| edges.name(service).to_string());
    let operation = exchange.step.operation.clone();
    let (place, wording) = match site {
        Site::Code(place) => (place, String::new()),
        Site::Wording(wording) => (format!("{status} {operation}"), wording),
    };
    let family = format!("{kind}\n{}\n{place}", service.as_deref().unwrap_or_default());
    let (id, family) = (xxh3_64(format!("{family}\n{wording}").as_bytes()), xxh3_64(family.as_bytes()));
    let (severity, location) = (Severity::Medium, None);
    Some(Fault { id, family, kind, severity, location, service, operation, step: exchange.step.id, status, message })
}

/// The spans that failed by themselves. One that passes on its callee's failure is not the cause.
fn culprits(trace: &Trace) -> impl Iterator<Item = &Span> {
    // Some code panics and recovers as a matter of course, and then answers as it should.
    let failed = |span: &Span| span.status >= 500 || (span.status == 0 && !span.panics.is_empty());
    let passes_on = move |span: &Span| span.calls.iter().any(|call| trace.callees(call.id).any(failed));
    trace.spans.iter().filter(move |span| failed(span) && !passes_on(span))
}

#[cfg(test)]
mod tests {
    use spanfuzz_trace::{Call, Panic};

    use super::*;

    /// Span `id` is opened by call `id`, and calls the next.
    fn span(id: u64, status: u16, panicked: bool) -> Span {
        let [protocol, operation, error] = Default::default();
        Span {
            service: ServiceId(0),
            id,
            call: id,
            status,
            edges: Vec::new(),
            calls: vec![Call { id: id + 1, ack: 0, protocol, operation, status: 0, error }],
            logs: Vec::new(),
            panics: panicked
                .then(|| Panic { message: String::new(), stack: String::new() })
                .into_iter()
                .collect(),
            ..Span::default()
        }
    }

    #[test]
    fn the_deepest_failure_is_the_cause_whatever_the_order_of_reports() {
        let chain = vec![span(1, 200, true), span(2, 502, true), span(3, 0, true), span(4, 0, false)];
        for spans in [chain.clone(), chain.into_iter().rev().collect()] {
            let trace = Trace { spans, acknowledged: Vec::new() };
            assert_eq!(culprits(&trace).map(|span| span.id).collect::<Vec<_>>(), [3]);
        }
    }
}
