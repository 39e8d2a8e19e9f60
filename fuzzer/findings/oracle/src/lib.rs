//! Decides which parts of a run are faults, and gives all faults with one cause the same ID.
//!
//! An [`Oracle`] examines a run and returns [`Symptom`]s. The [`Oracles`] registry turns those into [`Fault`]s, and a
//! fault becomes a stored finding once the campaign has confirmed it. Oracles keep no state, so a run has the same
//! faults in every process. The registry only remembers which tokens of an error vary between repeats.
//!
//! ```
//! use spanfuzz_observation::Severity;
//! use spanfuzz_oracle::{Oracle, Oracles, Run, Symptom};
//!
//! struct LeakedKey;
//!
//! impl Oracle for LeakedKey {
//!     fn name(&self) -> &'static str {
//!         "leaked-key"
//!     }
//!
//!     fn examine(&self, run: &Run) -> Vec<Symptom> {
//!         let mut symptoms = Vec::new();
//!         for exchange in run.exchanges {
//!             if exchange.outcome_text(usize::MAX).contains("BEGIN PRIVATE KEY") {
//!                 symptoms.push(Symptom::new(self.name(), Severity::High, exchange, "the body has a private key"));
//!             }
//!         }
//!         symptoms
//!     }
//! }
//!
//! let mut oracles = Oracles::default();
//! oracles.register(LeakedKey);
//! ```
//!
//! The oracles in `builtin` share three toolkits. [`site`] locates a fault in a service's code, [`record`] decodes
//! the payloads of calls and SQL statements, and [`rest`] reads a run as operations on objects.

mod builtin;
mod config;
mod fault;
mod finding;
mod oracle;
pub mod record;
mod registry;
pub mod rest;
mod silence;
pub mod site;
mod symptom;
#[cfg(test)]
mod tests;
mod used_values;

pub use builtin::{Proposal, propose};
pub use config::{Config, Consistency, Error, ErrorCode, Silence};
pub use fault::{Fault, FaultSignature};
pub use oracle::{Activation, Oracle, Run};
pub use registry::{Oracles, Probes};
pub use symptom::Symptom;
