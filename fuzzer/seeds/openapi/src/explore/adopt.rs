//! Takes over a request that a mutator got accepted before the search did, so that its objects reach other operations.

use spanfuzz_api::request;
use spanfuzz_ir::{Part, Text, Value};

use super::graph::EndpointId;
use super::plan::Plan;
use super::{Explorer, Service};
use crate::description::Place;
use crate::sample::{Fill, Override};

impl<S: Service> Explorer<'_, S> {
    /// Returns the plan whose query and body have the fields of that request.
    pub(super) fn adopted_plan(&self, endpoint: EndpointId) -> Option<Plan> {
        let accepted = self.service.accepted_request(&self.graph.endpoints[endpoint].operation.name)?;
        let mut plan = Plan::default().with_fill(Fill::All);
        for field in self.draft(endpoint, &plan)?.fields {
            let part = match field.slot.place {
                Place::Query => Part::Query,
                Place::Body => Part::Body,
                Place::Path | Place::Header | Place::Cookie => continue,
            };
            if field.slot.owner.is_some() || field.slot.name.is_empty() {
                continue;
            }
            let choice = match part.of(&accepted).and_then(|part| last_field(part, &field.slot.name)) {
                // The step that it refers to is not in this plan's sequence.
                Some(value) if request::reference(value).is_some() => continue,
                Some(value) => Override::Set(Value::clone(value)),
                None => Override::Omit,
            };
            plan.recipe.overrides.insert(field.slot, choice);
        }
        Some(plan)
    }
}

/// A mutator may have repeated a key, and most parsers take the last.
fn last_field<'a>(node: &'a Value, name: &Text) -> Option<&'a Value> {
    if let Value::Encoded(encoded) = node.bare() {
        return last_field(&encoded.tree, name);
    }
    node.bare().entries().iter().rfind(|(key, _)| key == name).map(|(_, value)| value)
}
