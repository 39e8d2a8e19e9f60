//! The `schema` checker: a response does not match the API description.
//!
//! It is a crate of its own so that the other oracles do not depend on the OpenAPI reader.

use std::sync::Arc;

use spanfuzz_ir::Part;
use spanfuzz_observation::{Finding, Severity};
use spanfuzz_openapi::{Description, ViolationKind};
use spanfuzz_oracle::rest::RestCall;
use spanfuzz_oracle::site::Site;
use spanfuzz_oracle::{Activation, Oracle, Run, Symptom};

/// The executor keeps this much of a body, so a body of this length may have been truncated.
const KEPT_BODY_BYTES: usize = 16 << 10;

/// How much of the response a finding shows.
const SHOWN_BYTES: usize = 2000;

#[derive(Default)]
pub struct SchemaCheck {
    descriptions: Vec<Arc<Description>>,
}

impl SchemaCheck {
    pub fn new(descriptions: Vec<Arc<Description>>) -> Self {
        Self { descriptions }
    }

    fn find(&self, call: &RestCall) -> Option<Symptom> {
        let exchange = call.exchange;
        let response = exchange.response.as_ref().ok()?;
        // A 5xx is already a finding, and a stream has not been read to its end.
        if !call.is_intact || response.status >= 500 || exchange.was_truncated {
            return None;
        }
        // The path comes from the step's tree, because the request that was sent has the path of `--url` in front.
        let request = format!("{} {}", call.route.method, Part::Path.of(&exchange.bound)?.to_text());
        let violation =
            self.descriptions.iter().find_map(|description| description.check(&request, response))?;
        if violation.kind == ViolationKind::Syntax && response.body.len() >= KEPT_BODY_BYTES {
            return None;
        }
        let site = Site::named(format!("{} {}", violation.operation, violation.place)).in_any_service();
        let message = format!(
            "the response's {} {}\n{}",
            violation.place,
            violation.what,
            exchange.outcome_text(SHOWN_BYTES)
        );
        Some(Symptom::at(site, self.name(), Severity::Low, exchange, message))
    }
}

impl Oracle for SchemaCheck {
    fn name(&self) -> &'static str {
        "schema"
    }

    fn examine(&self, run: &Run) -> Vec<Symptom> {
        run.rest_calls().iter().filter_map(|call| self.find(call)).collect()
    }

    fn activation(&self) -> Activation {
        Activation::OnRequest
    }

    fn check_replayable(&self, _: &Finding) -> Result<(), String> {
        if self.descriptions.is_empty() {
            return Err("its API description is not given\nGive it with --seeds.".into());
        }
        Ok(())
    }
}
