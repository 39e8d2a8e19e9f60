//! The explorer's debug events.
//!
//! They contain operation names, slot names, places and statuses. They never contain a value from a request or a
//! response, because any value may be a secret. Nothing is logged for a simulated service.

use spanfuzz_api::{Evidence, Status};
use tracing::debug;

use super::graph::EndpointId;
use super::plan::{OutputId, Plan, Source};
use super::{Attempt, Explorer, Service};

impl<S: Service> Explorer<'_, S> {
    pub(super) fn log_attempt(&self, endpoint: EndpointId, plan: &Plan, attempt: &Attempt<S::Record>) {
        if S::IS_LIVE {
            debug!(
                operation = self.name(endpoint),
                bindings = self.describe_plan(plan),
                outcome = ?attempt.outcome,
                status = attempt.status(),
                "tried a request"
            );
        }
    }

    /// Logs the result of testing a binding. `evidence` is `None` if the binding addressed a different object.
    pub(super) fn log_test(&self, endpoint: EndpointId, binding: &Plan, evidence: Option<Evidence>) {
        let result = evidence.map_or("WrongObject".into(), |evidence| format!("{evidence:?}"));
        debug!(
            operation = self.name(endpoint),
            binding = self.describe_plan(binding),
            result,
            "tested a binding"
        );
    }

    /// Logs that the search for an operation has stopped, and what blocks it, unless the operation has succeeded.
    pub(super) fn log_blocked(&self, endpoint: EndpointId, event: &str) {
        if !S::IS_LIVE || !tracing::enabled!(tracing::Level::DEBUG) {
            return;
        }
        let reason = match self.status(endpoint) {
            Status::Succeeded => return,
            Status::NotSent => "it was never sent".into(),
            Status::NeedsKey(path) => format!("no object is known for {path}"),
            // The message is left out because it comes from the response.
            Status::Rejected { status, message: _ } => format!("it was rejected with status {status}"),
            Status::Withheld => "it was withheld".into(),
            Status::NoResponse => "it got no response".into(),
        };
        let tries = self.searches[endpoint].borrow().tries;
        debug!(operation = self.name(endpoint), tries, reason, "{event}");
    }

    fn name(&self, endpoint: EndpointId) -> &str {
        &self.graph.endpoints[endpoint].described.name
    }

    fn describe_plan(&self, plan: &Plan) -> String {
        let mut parts = Vec::new();
        for (resource, key) in &plan.keys {
            let path = &self.graph.resources[*resource].resource.template;
            let sources: Vec<_> = key.sources.iter().map(|source| self.describe_source(source)).collect();
            parts.push(format!("{path} <- {}", sources.join(", ")));
        }
        for (slot, source) in &plan.bindings {
            parts.push(format!("{:?} {} <- {}", slot.place, slot.name, self.describe_source(source)));
        }
        for call in &plan.after {
            parts.push(format!("after {}", self.endpoint_of(*call).described.name));
        }
        parts.join("; ")
    }

    fn describe_source(&self, source: &Source) -> String {
        let of_call = |output_id: &OutputId, which: &str| {
            let place = self.supply.borrow().candidate(*output_id).place.to_string();
            format!("{place} of {which}{}", self.endpoint_of(output_id.call).described.name)
        };
        match source {
            Source::Call(output_id) => of_call(output_id, ""),
            Source::SecondCall(output_id) => of_call(output_id, "a second "),
            Source::Constant(_) => "a constant".into(),
            Source::New => "an unused value".into(),
            Source::Sample => "a sampled value".into(),
            Source::Nothing => "no known source".into(),
        }
    }
}
