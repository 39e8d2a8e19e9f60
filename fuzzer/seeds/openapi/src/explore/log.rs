//! The explorer's debug events.
//!
//! They contain operation names, slot names, places and statuses. They never contain a value from a request or a
//! response, because any value may be a secret. Nothing is logged for a simulated service.

use spanfuzz_api::{Evidence, ResourceId, Status};
use tracing::debug;

use super::graph::EndpointId;
use super::plan::{Key, OutputId, Plan, Source};
use super::{Attempt, Explorer, Service};
use crate::sample::Slot;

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

    /// `evidence` is `None` if the key turned out to address a different object.
    pub(super) fn log_key_test(
        &self,
        endpoint: EndpointId,
        resource: ResourceId,
        key: &Key,
        evidence: Option<Evidence>,
    ) {
        if S::IS_LIVE {
            debug!(
                operation = self.name(endpoint),
                binding = self.describe_key(resource, key),
                result = evidence.map_or("WrongObject".into(), |evidence| format!("{evidence:?}")),
                "tested a key"
            );
        }
    }

    pub(super) fn log_field_test(
        &self,
        endpoint: EndpointId,
        slot: &Slot,
        output_id: OutputId,
        evidence: Evidence,
    ) {
        if S::IS_LIVE {
            debug!(
                operation = self.name(endpoint),
                binding = self.describe_binding(slot, &Source::Call(output_id)),
                result = ?evidence,
                "tested a field"
            );
        }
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
        debug!(
            operation = self.name(endpoint),
            tries = self.searches[endpoint].borrow().tries,
            reason,
            "{event}"
        );
    }

    fn name(&self, endpoint: EndpointId) -> &str {
        &self.graph.endpoints[endpoint].described.name
    }

    fn describe_plan(&self, plan: &Plan) -> String {
        let keys = plan.keys.iter().map(|(resource, key)| self.describe_key(*resource, key));
        let fields = plan.bindings.iter().map(|(slot, source)| self.describe_binding(slot, source));
        let earlier = plan.after.iter().map(|call| format!("after {}", self.name(self.endpoint_of(*call))));
        keys.chain(fields).chain(earlier).collect::<Vec<_>>().join("; ")
    }

    fn describe_key(&self, resource: ResourceId, key: &Key) -> String {
        let sources: Vec<String> = key.sources.iter().map(|source| self.describe_source(source)).collect();
        format!("{} <- {}", self.graph.resources[resource].resource.template, sources.join(", "))
    }

    fn describe_binding(&self, slot: &Slot, source: &Source) -> String {
        format!("{:?} {} <- {}", slot.place, slot.name, self.describe_source(source))
    }

    fn describe_source(&self, source: &Source) -> String {
        let of_call = |output_id: &OutputId, which: &str| {
            let place = self.supply.borrow().output(*output_id).candidate.place.to_string();
            format!("{place} of {which}{}", self.name(self.endpoint_of(output_id.call)))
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
