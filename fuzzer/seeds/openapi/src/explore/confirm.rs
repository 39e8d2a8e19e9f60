//! Tests bindings by experiment, and records the results in the API model.
//!
//! A binding is confirmed if the request succeeds with the bound value and fails with an unused value of the same
//! shape.

use spanfuzz_api::candidate::{self, Candidate, describe_same_object};
use spanfuzz_api::shape::{is_unique, unused};
use spanfuzz_api::{Binding, Evidence, ResourceId, Source as ModelSource, Target, names};
use spanfuzz_ir::Text;

use super::build::part_of;
use super::graph::{Endpoint, EndpointId};
use super::plan::{CallId, Key, OutputId, Plan, Source};
use super::supply::{KnownKey, Novelty, SlotId};
use super::{Attempt, Explorer, Outcome, RunOptions, Service, URGENT, keys};

/// The maximum number of field bindings tested for one request.
const MAX_FIELDS: usize = 6;

#[derive(PartialEq, Eq)]
enum Likeness {
    Same,
    Different,
    Unclear,
}

impl<S: Service> Explorer<'_, S> {
    /// Tests the key of a successful request, unless the key is already known. Returns whether the success is
    /// genuine, since a number may have matched another object by chance.
    pub(super) async fn confirm_key(
        &self,
        endpoint: EndpointId,
        plan: &Plan,
        attempt: &Attempt<S::Record>,
    ) -> bool {
        let Some(resource) = self.graph.endpoints[endpoint].resource() else { return true };
        let Some(key) = plan.keys.get(&resource) else { return true };
        if key.is_new() || self.supply.borrow().known_key(resource, key).is_some() {
            return true;
        }
        let mut evidence = Evidence::Guessed;
        if S::IS_LIVE {
            let tested = Plan::default().with_key(resource, key.clone());
            if !self.names_the_right_object(endpoint, plan, key, attempt).await {
                self.log_test(endpoint, &tested, None);
                return false;
            }
            evidence = self.try_unused_key(endpoint, plan, resource, key, attempt).await;
            self.log_test(endpoint, &tested, Some(evidence));
        }

        let creating_status = self.creating_status(resource, key, evidence);
        let mut context = attempt.draft.keys.clone();
        context.remove(&resource);
        let known = KnownKey { key: key.clone(), context, is_own: creating_status.is_some(), evidence };
        let output_id = key.output_id();
        let affinity = output_id.map_or(0, |it| self.endpoint_of(it.call).affinity(resource));
        let id = self.graph.endpoints[endpoint].id;
        let sent =
            attempt.reply().and_then(|reply| self.model.borrow().objects_in_path(id, &reply.sent).pop());
        let sent = sent.map(|object| object.key).unwrap_or_default();
        let source = |(position, source): (usize, &Source)| match source.output_id() {
            Some(own) if output_id.is_some_and(|last| last.call == own.call) => self.model_source(own),
            _ => ModelSource::Constant(sent.get(position).cloned().unwrap_or_default()),
        };
        let node = &self.graph.resources[resource].resource;
        self.model.borrow_mut().bind(Binding {
            target: Target::Key(node.shape.clone()),
            sources: key.sources.iter().enumerate().map(source).collect(),
            evidence,
            spans_segments: key.spans_segments,
            creating_status: if S::IS_LIVE { creating_status } else { None },
            affinity,
        });
        if evidence == Evidence::Confirmed
            && let Some(output_id) = output_id
            && let Some(last) = node.key.last()
        {
            self.share_by_name(&last.name, output_id);
        }
        self.supply.borrow_mut().add_key(&self.graph, resource, known);
        true
    }

    pub(super) fn endpoint_of(&self, call: CallId) -> &Endpoint<'_> {
        &self.graph.endpoints[self.supply.borrow().calls[call].endpoint]
    }

    fn model_source(&self, output_id: OutputId) -> ModelSource {
        let operation = self.endpoint_of(output_id.call).operation.name.clone();
        ModelSource::Exchange { operation, place: self.supply.borrow().candidate(output_id).place.clone() }
    }

    /// Makes a confirmed source available to other slots with the same name, unless that name is a bare `id` or
    /// `name`.
    fn share_by_name(&self, name: &Text, output_id: OutputId) {
        const MAX_SHARED: usize = 4;
        if !names::Name::new(name).nouns.is_empty() {
            let supply = &mut *self.supply.borrow_mut();
            let shared = supply.named.entry(SlotId::Name(name.clone())).or_default();
            if shared.len() < MAX_SHARED && !shared.contains(&output_id) {
                shared.push(output_id);
            }
        }
    }

    /// Checks that a numeric key addressed the intended object. In the first issue of the first project, for example,
    /// both `id` and `number` are 1. Unless the response is conclusive, the request must succeed again with all
    /// objects newly created.
    async fn names_the_right_object(
        &self,
        endpoint: EndpointId,
        plan: &Plan,
        key: &Key,
        attempt: &Attempt<S::Record>,
    ) -> bool {
        let Some(output_id) = key.output_id().filter(|it| self.supply.borrow().candidate(*it).is_number())
        else {
            return true;
        };
        match self.compare_with_supplier(endpoint, output_id, attempt) {
            Likeness::Same => return true,
            Likeness::Different => return false,
            Likeness::Unclear => {}
        }
        let again = self.accepted(endpoint, plan, RunOptions { needs_new_objects: true, ..URGENT }).await;
        again.is_some_and(|it| self.compare_with_supplier(endpoint, output_id, &it) != Likeness::Different)
    }

    /// Compares the object that a read returned with the object that its key came from.
    fn compare_with_supplier(
        &self,
        endpoint: EndpointId,
        output_id: OutputId,
        attempt: &Attempt<S::Record>,
    ) -> Likeness {
        let (own, supplier) = (&self.graph.endpoints[endpoint], self.endpoint_of(output_id.call));
        let source = self.supply.borrow().candidate(output_id).clone();
        let step = attempt.draft.sequence.steps.iter().find(|step| step.operation == supplier.operation.name);
        let reply = attempt.replies.iter().find(|reply| step.is_some_and(|step| step.id == reply.step));
        let shows_object =
            own.is_read() && own.operation.ends_in_variable() && source.is_of_subject(&supplier.subject);
        if !shows_object {
            return Likeness::Unclear;
        }
        let (Some(created), Some(read)) = (reply.and_then(|it| it.response.as_ref()), attempt.response())
        else {
            return Likeness::Unclear;
        };

        let created = candidate::in_response(created);
        let value = created.iter().find(|it| it.place == source.place).map(|it| it.value.bytes());
        let has_same_value =
            |it: &&Candidate| it.name.identifies() && !it.is_part && Some(it.value.bytes()) == value;
        match describe_same_object(&created, &candidate::in_response(read)) {
            Some(false) => Likeness::Different,
            Some(true) if created.iter().filter(has_same_value).count() == 1 => Likeness::Same,
            Some(true) | None => Likeness::Unclear,
        }
    }

    async fn try_unused_key(
        &self,
        endpoint: EndpointId,
        plan: &Plan,
        resource: ResourceId,
        key: &Key,
        attempt: &Attempt<S::Record>,
    ) -> Evidence {
        let slots = &self.graph.resources[resource].resource.key;
        for (position, slot) in slots.iter().enumerate() {
            let sent =
                attempt.reply().and_then(|reply| spanfuzz_api::request::segment(&reply.sent, slot.segment));
            let seen =
                key.sources[position].output_id().map(|it| self.supply.borrow().candidate(it).value.clone());
            let Some(like) = seen.or(sent.cloned()) else { return Evidence::Accepted };
            let mut control = key.clone();
            control.sources[position] = Source::Constant(unused(like.bare(), endpoint as u64));
            // Preceding writes would use the real key, so the control leaves them out.
            let control = Plan { after: Vec::new(), ..plan.with_key(resource, control) };
            let mut outcome = self.attempt(endpoint, &control, URGENT).await.map(|attempt| attempt.outcome);
            if matches!(outcome, Some(Outcome::NoResponse | Outcome::SetupFailed)) {
                outcome = self.attempt(endpoint, &control, URGENT).await.map(|attempt| attempt.outcome);
            }
            if outcome != Some(Outcome::Rejected) {
                return Evidence::Accepted;
            }
        }
        Evidence::Confirmed
    }

    /// Returns the status of the call that supplies a key, if the evidence shows that this call created the object.
    fn creating_status(&self, resource: ResourceId, key: &Key, evidence: Evidence) -> Option<u16> {
        let (output_id, supply) = (key.output_id()?, self.supply.borrow());
        let (call, output) = (&supply.calls[output_id.call], supply.output(output_id));
        let supplier = &self.graph.endpoints[call.endpoint];
        let subject: Vec<String> =
            supplier.subject.iter().chain(&self.graph.resources[resource].resource.noun).cloned().collect();
        let is_related =
            supplier.affinity(resource) > 0 || call.polls || is_unique(&output.candidate.value.bytes());
        let creates = match output.novelty {
            Novelty::Old => false,
            // A response can also mention existing objects, such as the courier of a new order.
            Novelty::Varies => {
                is_related && output.candidate.is_of_subject(&subject) && evidence != Evidence::Accepted
            }
            Novelty::Fresh => true,
        };
        (creates && !supplier.operation.returns_existing).then_some(call.status)
    }

    /// Tests the field bindings that are in an accepted `plan` but not in `tested`, and records them in the model.
    pub(super) async fn confirm_bindings(
        &self,
        endpoint: EndpointId,
        plan: &Plan,
        tested: &Plan,
        options: RunOptions,
    ) {
        let Some(draft) = self.draft(endpoint, plan) else { return };
        let present = draft.fields.iter().filter(|field| {
            field.value.is_some() && tested.bindings.get(&field.slot) != plan.bindings.get(&field.slot)
        });
        let bound =
            present.filter_map(|field| Some((&field.slot, plan.bindings.get(&field.slot)?.output_id()?)));
        for (slot, output_id) in bound.take(MAX_FIELDS) {
            let Some(part) = part_of(slot.place) else { continue };
            let mut evidence = Evidence::Guessed;
            if S::IS_LIVE {
                let like = self.supply.borrow().candidate(output_id).value.clone();
                let control = plan.with_binding(slot, Source::Constant(unused(like.bare(), endpoint as u64)));
                let control = self.attempt(endpoint, &control, options).await;
                let is_rejected = control.is_some_and(|control| control.outcome == Outcome::Rejected);
                evidence = if is_rejected { Evidence::Confirmed } else { Evidence::Accepted };
                let binding = Plan::default().with_binding(slot, Source::Call(output_id));
                self.log_test(endpoint, &binding, Some(evidence));
            }
            if evidence == Evidence::Confirmed {
                self.share_by_name(&slot.name, output_id);
            }
            let operation = self.graph.endpoints[endpoint].operation.name.clone();
            let target = Target::Field { operation, part, name: slot.name.clone() };
            let binding = Binding::new(target, vec![self.model_source(output_id)]);
            self.model.borrow_mut().bind(Binding { evidence, ..binding });
        }
    }

    /// Finds a call that may create objects of a resource and has not yet been tried as the source of its key.
    /// Returns it with an operation that can test the key.
    pub(super) fn next_untried_creator(&self, resource: ResourceId) -> Option<(CallId, EndpointId)> {
        let (node, supply) = (&self.graph.resources[resource], self.supply.borrow());
        let creators = node.suppliers.iter().filter(|supplier| self.graph.endpoints[**supplier].may_create());
        let creates =
            |call: &&CallId| supply.calls[**call].values.iter().any(|it| it.novelty != Novelty::Old);
        // Each variant of a parent object gets a key. For other objects, one call per operation is enough.
        let is_worth_it = |call: &&CallId| {
            supply.calls[**call].is_enriched || supply.calls_of[supply.calls[**call].endpoint][0] == **call
        };
        let mut calls =
            creators.flat_map(|creator| &supply.calls_of[*creator]).filter(creates).filter(is_worth_it);
        let call = calls.find(|call| !supply.tried_creators[resource].contains(call))?;
        let can_test = |endpoint: &&EndpointId| {
            let success = &self.searches[**endpoint].borrow().success;
            success.as_ref().is_some_and(|(plan, _)| !plan.keys.get(&resource).is_some_and(Key::is_new))
        };
        Some((*call, *node.endpoints.iter().find(can_test)?))
    }

    /// Tries another create as the source of a resource's key, so that its objects can also be used and cleaned up.
    pub(super) async fn bind_creator(&self, resource: ResourceId) {
        let Some((call, tester)) = self.next_untried_creator(resource) else { return };
        self.supply.borrow_mut().tried_creators[resource].insert(call);
        let Some((mut plan, draft)) = self.searches[tester].borrow().success.clone() else { return };
        plan.keys.clear();
        for key in
            self.with_sources(tester, |sources| keys::from_call(sources, resource, call, &draft.fields))
        {
            let plan = plan.with_key(resource, key);
            if let Some(attempt) = self.accepted(tester, &plan, URGENT).await
                && self.confirm_key(tester, &plan, &attempt).await
            {
                return;
            }
        }
    }
}
