//! Makes the values of an accepted exchange available to other operations, and decides which identify new objects.

use spanfuzz_api::candidate::{self, Candidate, describe_same_object};
use spanfuzz_api::{Evidence, Place as ValuePlace, Source as ModelSource, Target, request};
use spanfuzz_ir::{Text, Value};

use super::build::part_of;
use super::graph::EndpointId;
use super::plan::CallId;
use super::success::Success;
use super::supply::{Call, Novelty, Output, SlotId};
use super::{Attempt, Explorer, Reply, Service};
use crate::description::Place;

/// The maximum number of request values that become outputs.
const MAX_SENT_VALUES: usize = 32;

impl<S: Service> Explorer<'_, S> {
    /// Adds a call to the supply.
    pub(super) fn publish(&self, endpoint: EndpointId, success: &Success<S::Record>, polls: bool) -> CallId {
        let Success { plan, attempt, .. } = success;
        let named = self.named_places(endpoint);
        let mut candidates = attempt.response().map(candidate::in_response).unwrap_or_default();
        candidates.extend(sent_candidates(attempt));
        for (_, place) in &named {
            if let (ValuePlace::Response(hops), Some(response)) = (place, attempt.response())
                && candidates.iter().all(|candidate| candidate.place != *place)
            {
                candidates.extend(Candidate::at(hops.clone(), response));
            }
        }

        let novelty = NoveltyTest::new(self.graph.endpoints[endpoint].is_read(), success, polls, S::IS_LIVE);
        let values =
            candidates.into_iter().map(|candidate| Output { novelty: novelty.of(&candidate), candidate });
        let plan = self.with_explicit_keys(endpoint, plan);
        let call = Call {
            endpoint,
            plan,
            recording: None,
            status: attempt.status(),
            values: values.collect(),
            polls,
            is_last: success.moves_object,
            is_enriched: self.searches[endpoint].borrow().enriched.is_some(),
        };
        let supply = &mut *self.supply.borrow_mut();
        let is_first = supply.calls_of[endpoint].is_empty();
        let id = supply.add_call(&self.graph, call);
        if is_first {
            for (slot, place) in named {
                let output_id = supply.output_at(id, &place);
                supply.named.entry(slot).or_default().extend(output_id);
            }
        }
        id
    }

    /// Returns the places in an operation's exchange that the user, a link or an earlier run has bound to a slot.
    fn named_places(&self, endpoint: EndpointId) -> Vec<(SlotId, ValuePlace)> {
        let (model, own) = (self.model.borrow(), &self.graph.endpoints[endpoint]);
        let slot_id = |user: EndpointId, name: &Text| {
            let user_endpoint = &self.graph.endpoints[user];
            for &resource in &user_endpoint.resources {
                let mut key = self.graph.resources[resource].resource.key.iter();
                if let Some(slot) = key.find(|slot| user_endpoint.key_slot(slot).name == *name) {
                    return SlotId::Key(resource, slot.segment);
                }
            }
            SlotId::Field(user, name.clone())
        };
        let is_user_bound = |user: EndpointId, name: &Text| {
            model.binding_entry(self.graph.endpoints[user].id, name).is_some()
        };

        let mut named = Vec::new();
        for entry in model.corrections().binding.iter().filter(|entry| entry.from == *own.operation.name) {
            if let (Some(user), Some(place)) = (self.graph.description.find(&entry.operation), entry.place())
            {
                named.push((slot_id(user, &entry.slot.as_str().into()), place));
            }
        }
        for link in own.described.links.iter().filter(|link| !is_user_bound(link.operation, &link.parameter))
        {
            if let Ok(place) = link.expression.trim_matches(['{', '}']).parse() {
                named.push((slot_id(link.operation, &link.parameter), place));
            }
        }
        if !S::IS_LIVE {
            return named;
        }
        let confirmed = model.knowledge().bindings.iter().filter(|it| it.evidence == Evidence::Confirmed);
        for binding in confirmed.filter(|binding| binding.operation() == Some(&own.operation.name)) {
            let slots: Vec<(EndpointId, Text)> = match &binding.target {
                Target::Field { operation, name, .. } => {
                    self.graph.description.find(operation).map(|it| (it, name.clone())).into_iter().collect()
                }
                Target::Key(shape) => {
                    let node = model.resource_with_shape(shape).and_then(|id| self.graph.resources.get(id));
                    let Some((node, &user)) = node.and_then(|node| Some((node, node.endpoints.first()?)))
                    else {
                        continue;
                    };
                    let name = |slot| self.graph.endpoints[user].key_slot(slot).name;
                    node.resource.key.iter().map(|slot| (user, name(slot))).collect()
                }
            };
            for ((user, name), source) in slots.iter().zip(&binding.sources) {
                if let ModelSource::Exchange { place, .. } = source
                    && !is_user_bound(*user, name)
                {
                    named.push((slot_id(*user, name), place.clone()));
                }
            }
        }
        named
    }
}

/// Returns the values that a write sent, or the path values of a read.
fn sent_candidates<R>(attempt: &Attempt<R>) -> Vec<Candidate> {
    let (Some(step), Some(reply)) = (attempt.draft.sequence.steps.last(), attempt.reply()) else {
        return Vec::new();
    };
    let operation = spanfuzz_api::OperationInfo::new(&step.operation, step.protocol);
    let mut candidates: Vec<Candidate> = Vec::new();
    for field in
        attempt.draft.fields.iter().filter(|field| !step.is_read() || field.slot.place == Place::Path)
    {
        let (Some(part), Some(planned)) = (part_of(field.slot.place), field.scalar()) else { continue };
        let sent = request::node(&reply.sent, &operation, part, &field.slot.name).unwrap_or(planned);
        let candidate = Candidate::sent(part, &field.slot.name, Value::scalar(&sent.bytes()));
        let is_key_like =
            !matches!(planned.bare(), Value::Bool(_)) && sent.bytes().len() <= spanfuzz_api::shape::MAX_ID;
        if is_key_like
            && candidates.len() < MAX_SENT_VALUES
            && candidates.iter().all(|it| it.place != candidate.place)
        {
            candidates.push(candidate);
        }
    }
    candidates
}

/// Decides which values of an exchange identify something that the exchange created.
struct NoveltyTest {
    /// The fresh values of the request that no earlier step has.
    fresh: Vec<Text>,
    /// The candidates of two responses to the same request.
    repeated: Option<[Vec<Candidate>; 2]>,
    /// Whether the response appears to describe a new object. It is used if the request could not be repeated.
    announces_object: bool,
}

impl NoveltyTest {
    fn new<R>(is_read: bool, success: &Success<R>, polls: bool, is_live: bool) -> Self {
        let attempt = &success.attempt;
        let of_reply =
            |reply: &Reply| reply.response.as_ref().map(candidate::in_response).unwrap_or_default();
        let mut fresh = Vec::new();
        if !is_read
            && let Some((step, earlier)) = attempt.draft.sequence.steps.split_last()
            && let Some(reply) = attempt.reply()
        {
            let is_earlier = |recorded: &Text| {
                earlier.iter().flat_map(|it| it.fresh_values()).any(|it| it.to_text() == *recorded)
            };
            let own = request::fresh_values(step, &reply.sent).into_iter();
            fresh = own.filter(|it| !is_earlier(&it.recorded)).map(|it| it.sent.to_text()).collect();
        }
        let announces_object = match attempt.replies.split_last() {
            Some((last, earlier)) if is_live && matches!(attempt.status(), 201 | 202) => {
                let own = of_reply(last);
                earlier.iter().all(|reply| describe_same_object(&of_reply(reply), &own) != Some(true))
            }
            _ => polls || (!is_live && !is_read),
        };
        let repeated = success.repeated.as_ref().map(|(first, second)| [first, second].map(of_reply));
        Self { fresh, repeated, announces_object }
    }

    fn of(&self, candidate: &Candidate) -> Novelty {
        if candidate.holds_any(&self.fresh) {
            return Novelty::Fresh;
        }
        let value = |candidates: &[Candidate]| {
            candidates.iter().find(|it| it.place == candidate.place).map(|it| it.value.clone())
        };
        let varies = match &self.repeated {
            Some([first, second]) => value(first) != value(second),
            None => {
                self.announces_object
                    && matches!(candidate.place, ValuePlace::Response(_))
                    && candidate.containers.is_empty()
            }
        };
        if varies { Novelty::Varies } else { Novelty::Old }
    }
}
