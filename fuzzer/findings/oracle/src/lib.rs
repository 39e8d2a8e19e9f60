//! Decides what in an observation is a fault, and gives every fault of one cause the same ID.
//!
//! - `blame` finds the spans and calls of a trace that went wrong by themselves, and `answer` what only the
//!   fuzzer's own request shows.
//! - `site` tells where in a service that was.
//! - `record` decodes the payloads that the user's rules read: those of `code` and of `consistency`.
//! - `check` compares the answers of a run with each other, and makes the probes in which that tells most.
//!
//! Nothing here keeps state, so a run has the same faults in every process.

mod answer;
mod blame;
mod check;
mod code;
mod config;
mod consistency;
mod fault;
mod record;
mod silence;
mod site;
#[cfg(test)]
mod tests;

use std::time::Duration;

use spanfuzz_observation::{EdgeTable, Observation};

pub use answer::time_limit_in;
pub use check::{Check, Checks};
pub use config::{Config, Consistency, Error, ErrorCode, Silence};
pub use consistency::{Proposal, propose};
pub use fault::{Fault, kind};

/// The oracles, with the user's rules.
#[derive(Clone, Default)]
pub struct Oracles {
    max_response_time: Option<Duration>,
    codes: Vec<code::Rule>,
    consistency: Vec<consistency::Rule>,
    silence: Vec<silence::Rule>,
    checks: Checks,
}

impl Oracles {
    pub fn new(config: &Config) -> Result<Self, Error> {
        fn compile<T, R>(table: &str, all: &[T], one: fn(&T) -> Result<R, String>) -> Result<Vec<R>, Error> {
            let place = |number, why| Error { rule: format!("[[{table}]] number {number}"), why };
            (1..).zip(all).map(|(number, rule)| one(rule).map_err(|why| place(number, why))).collect()
        }
        Ok(Self {
            max_response_time: config.max_response_time,
            codes: compile("error-codes", &config.error_codes, code::Rule::new)?,
            consistency: consistency::compile(&config.consistency)?,
            silence: compile("silence", &config.silence, silence::Rule::new)?,
            checks: Checks::default(),
        })
    }

    pub fn with_checks(self, checks: Checks) -> Self {
        Self { checks, ..self }
    }

    pub fn checks(&self) -> &Checks {
        &self.checks
    }

    /// Whether some rule reads the bodies that services send each other.
    pub fn wants_payloads(&self) -> bool {
        !self.codes.is_empty() || !self.consistency.is_empty()
    }

    /// The faults of a run that are not silenced, each once, in the order of their steps.
    pub fn faults(&self, run: &Observation, edges: &EdgeTable) -> Vec<Fault> {
        let mut faults = self.all_faults(run, edges);
        faults.retain(|fault| !self.silences(fault));
        faults
    }

    /// The same, with those that are silenced.
    pub fn all_faults(&self, run: &Observation, edges: &EdgeTable) -> Vec<Fault> {
        let records = if self.wants_payloads() { record::of(run) } else { Vec::new() };
        let broken: Vec<_> =
            self.consistency.iter().filter_map(|rule| rule.broken(&records, edges)).collect();
        let mut breaches = self.checks.faults(run, edges);
        let mut faults: Vec<Fault> = Vec::new();
        for (step, exchange) in run.exchanges.iter().enumerate() {
            let codes = code::find(&self.codes, records.iter().filter(|record| record.step == step), edges);
            let mut symptoms = blame::causes(exchange, &codes, edges);
            symptoms.extend(answer::unexplained(exchange, &symptoms, self.max_response_time));
            // Throttling is deliberate, whether or not the pacer obeys this particular response.
            if exchange.is_throttled() {
                symptoms.retain(|symptom| symptom.kind != kind::SERVER_ERROR || symptom.status != 503);
            }
            symptoms.extend(broken.iter().filter(|(at, _)| *at == step).map(|(_, symptom)| symptom.clone()));
            let own = symptoms.into_iter().map(|symptom| symptom.into_fault(exchange, edges));
            for fault in own.chain(breaches.extract_if(.., |breach| breach.step == exchange.step.id)) {
                if faults.iter().all(|other| other.id != fault.id) {
                    faults.push(fault);
                }
            }
        }
        faults
    }

    pub fn silences(&self, fault: &Fault) -> bool {
        self.silence.iter().any(|rule| rule.covers(fault))
    }

    /// Whether these oracles have the rule that a stored fault of this kind and family came from, if it needs one.
    pub fn can_find(&self, kind: &str, family: u64) -> bool {
        match kind {
            kind::ERROR_CODE => self.codes.iter().any(|rule| rule.family() == family),
            kind::INCONSISTENCY => self.consistency.iter().any(|rule| rule.family() == family),
            _ => true,
        }
    }
}
