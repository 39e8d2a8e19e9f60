//! Failed requests: panics, error logs, 5xx responses, error codes, hangs and dropped connections.
//!
//! These are one oracle because they explain each other. A panic in one service is also a 5xx in its caller and an
//! error log in the gateway, and only the panic should be reported.
//!
//! Baselines hash the words of a finding's message, so rewording one can make a known finding count as new.

mod blame;
mod error_code;
mod excuse;
mod response;

use std::time::Duration;

use spanfuzz_observation::{Finding, FindingKind};

use crate::fault::require_rule;
use crate::{Config, Error, Oracle, Run, Symptom, config};

#[derive(Default)]
pub struct Failures {
    max_response_time: Option<Duration>,
    error_codes: Vec<error_code::Rule>,
}

impl Failures {
    pub fn new(config: &Config) -> Result<Self, Error> {
        let error_codes = config::compile("error-codes", &config.error_codes, error_code::Rule::new)?;
        Ok(Self { max_response_time: config.max_response_time, error_codes })
    }
}

impl Oracle for Failures {
    fn name(&self) -> &'static str {
        "failure"
    }

    fn examine(&self, run: &Run) -> Vec<Symptom> {
        let mut all = Vec::new();
        for (position, exchange) in run.exchanges.iter().enumerate() {
            let excused = excuse::without_excused(&run.exchanges[..=position]);
            let exchange = excused.as_ref().unwrap_or(exchange);
            let codes = error_code::find(&self.error_codes, run, position);
            let mut symptoms = blame::root_causes(exchange, &codes, run.edges);
            symptoms.extend(response::unexplained(exchange, &symptoms, self.max_response_time));
            // Throttling is deliberate, whether or not the pacer obeys this particular response.
            if exchange.is_throttled() {
                symptoms.retain(|symptom| symptom.kind != FindingKind::ServerError || symptom.status != 503);
            }
            all.extend(symptoms);
        }
        all
    }

    /// A death is not visible in a single run. The supervisor detects it and calls `Fault::death`.
    fn kinds(&self) -> Vec<FindingKind> {
        use FindingKind::*;
        vec![Death, Panic, FatalLog, Hang, Dropped, ServerError, FailedCall, ErrorCode, ErrorLog, Slow]
    }

    fn wants_payloads(&self) -> bool {
        !self.error_codes.is_empty()
    }

    fn check_replayable(&self, finding: &Finding) -> Result<(), String> {
        if finding.kind != FindingKind::ErrorCode {
            return Ok(());
        }
        require_rule(self.error_codes.iter().map(|rule| &*rule.name), finding)
    }
}
