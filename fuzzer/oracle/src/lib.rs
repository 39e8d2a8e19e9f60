//! Decides what in an observation is a fault.
//!
//! An oracle is a function of one exchange, registered by one line in [`ORACLES`].

mod panic;
mod status;

use std::sync::Arc;

use spanfuzz_execute::{Exchange, Observation};
use spanfuzz_ir::StepId;
use spanfuzz_trace::{EdgeTable, ServiceId};
use xxhash_rust::xxh3::xxh3_64;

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
    Some(Fault { id, family, kind, service, operation, step: exchange.step.id, status, message })
}

/// Whether a span failed to do its job, by the status that it answered.
fn failed(status: u16) -> bool {
    status == 0 || status >= 500
}
