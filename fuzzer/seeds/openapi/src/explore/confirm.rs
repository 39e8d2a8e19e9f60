//! Experiments that show whether a binding is true, and what the model is told of them.
//!
//! A binding is confirmed if the request succeeds with its value, and fails with an unused value of the same shape.

use spanfuzz_api::candidate::{self, Candidate, describe_same_object};
use spanfuzz_api::shape::{is_unique, unused};
use spanfuzz_api::{Binding, Evidence, ResourceId, Source as ModelSource, Target, names};
use spanfuzz_ir::Text;

use super::build::part_of;
use super::graph::EndpointId;
use super::plan::{Key, Offer, Plan, Source};
use super::supply::{CallId, KnownKey, Novelty, SlotId};
use super::{Attempt, Explorer, Outcome, RunOptions, Service};

/// The bindings of this many fields of one request are tested.
const MAX_FIELDS: usize = 6;

pub const URGENT: RunOptions = RunOptions { is_urgent: true, needs_new_objects: false, awaits_change: false };

#[derive(PartialEq, Eq)]
enum Likeness {
    Same,
    Different,
    Unclear,
}

impl<S: Service> Explorer<'_, S> {
    /// Tests the key with which a request has succeeded, unless it is known. Returns whether the success stands: a
    /// number may have named some other object by chance.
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
            if !self.names_the_right_object(endpoint, plan, key, attempt).await {
                return false;
            }
            evidence = self.try_unused_key(endpoint, plan, resource, key, attempt).await;
        }

        let creating_status = self.creating_status(resource, key, evidence);
        let mut context = attempt.draft.keys.clone();
        context.remove(&resource);
        let known = KnownKey { key: key.clone(), context, is_own: creating_status.is_some(), evidence };
        let offer = key.offer();
        let affinity =
            offer.map_or(0, |it| self.graph.endpoints[self.endpoint_of(it.call)].affinity(resource));
        let sent = attempt.reply().and_then(|reply| {
            self.model.borrow().objects_in_path(self.graph.endpoints[endpoint].id, &reply.sent).pop()
        });
        let source = |(position, source): (usize, &Source)| match source.offer() {
            Some(own) if offer.is_some_and(|last| last.call == own.call) => self.model_source(own),
            _ => ModelSource::Constant(
                sent.as_ref().and_then(|it| it.key.get(position).cloned()).unwrap_or_default(),
            ),
        };
        let node = &self.graph.resources[resource].resource;
        self.model.borrow_mut().bind(Binding {
            target: Target::Key(node.shape.clone()),
            sources: key.sources.iter().enumerate().map(source).collect(),
            evidence,
            spans_segments: key.spans_segments,
            creating_status: creating_status.filter(|_| S::IS_LIVE),
            affinity,
        });
        if let (Some(offer), Some(last)) =
            (offer, node.key.last().filter(|_| evidence == Evidence::Confirmed))
        {
            self.share_by_name(&last.name, offer);
        }
        self.supply.borrow_mut().add_key(&self.graph, resource, known);
        true
    }

    fn endpoint_of(&self, call: CallId) -> EndpointId {
        self.supply.borrow().calls[call].endpoint
    }

    fn model_source(&self, offer: Offer) -> ModelSource {
        let operation = self.graph.endpoints[self.endpoint_of(offer.call)].operation.name.clone();
        ModelSource::Exchange {
            operation,
            place: self.supply.borrow().offered(offer).candidate.place.clone(),
        }
    }

    /// Offers a confirmed source to other slots of the same name, unless that is a bare `id` or `name`.
    fn share_by_name(&self, name: &Text, offer: Offer) {
        const MAX_SHARED: usize = 4;
        if !names::Name::new(name).nouns.is_empty() {
            let supply = &mut *self.supply.borrow_mut();
            let shared = supply.named.entry(SlotId::Name(name.clone())).or_default();
            if shared.len() < MAX_SHARED && !shared.contains(&offer) {
                shared.push(offer);
            }
        }
    }

    /// A number may name some other object. The first issue of the first project also has 1 for both its `id` and its
    /// `number`. Unless the response leaves no doubt, the request must succeed again with new objects throughout.
    async fn names_the_right_object(
        &self,
        endpoint: EndpointId,
        plan: &Plan,
        key: &Key,
        attempt: &Attempt<S::Record>,
    ) -> bool {
        let Some(offer) = key.offer().filter(|it| self.supply.borrow().offered(*it).candidate.is_number())
        else {
            return true;
        };
        match self.compare_with_supplier(endpoint, offer, attempt) {
            Likeness::Same => return true,
            Likeness::Different => return false,
            Likeness::Unclear => {}
        }
        let again = self.attempt(endpoint, plan, RunOptions { needs_new_objects: true, ..URGENT }).await;
        again.is_some_and(|it| {
            it.is_accepted() && self.compare_with_supplier(endpoint, offer, &it) != Likeness::Different
        })
    }

    /// Compares the object that a read shows with the one that its key was taken from.
    fn compare_with_supplier(
        &self,
        endpoint: EndpointId,
        offer: Offer,
        attempt: &Attempt<S::Record>,
    ) -> Likeness {
        let (own, supplier) =
            (&self.graph.endpoints[endpoint], &self.graph.endpoints[self.endpoint_of(offer.call)]);
        let source = self.supply.borrow().offered(offer).candidate.clone();
        let step = attempt.draft.sequence.steps.iter().find(|step| step.operation == supplier.operation.name);
        let reply = attempt.replies.iter().find(|reply| step.is_some_and(|step| step.id == reply.step));
        let shows_object =
            own.is_read() && own.operation.ends_in_variable() && source.is_of_subject(&supplier.subject);
        let (true, Some(created), Some(read)) =
            (shows_object, reply.and_then(|it| it.response.as_ref()), attempt.response())
        else {
            return Likeness::Unclear;
        };

        let created = candidate::in_response(created);
        let value = created.iter().find(|it| it.place == source.place).map(|it| it.value.bytes());
        let is_rival =
            |it: &&Candidate| it.name.identifies() && !it.is_part && Some(it.value.bytes()) == value;
        match describe_same_object(&created, &candidate::in_response(read)) {
            Some(false) => Likeness::Different,
            Some(true) if created.iter().filter(is_rival).count() == 1 => Likeness::Same,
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
            let seen = key.sources[position]
                .offer()
                .map(|it| self.supply.borrow().offered(it).candidate.value.clone());
            let Some(like) = seen.or(sent.cloned()) else { return Evidence::Accepted };
            let mut control = key.clone();
            control.sources[position] = Source::Constant(unused(like.bare(), endpoint as u64));
            // The other steps keep the true key, so the control needs none of them.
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

    /// The status of the call that supplies a key, if the evidence says that this call has created the object.
    fn creating_status(&self, resource: ResourceId, key: &Key, evidence: Evidence) -> Option<u16> {
        let (offer, supply) = (key.offer()?, self.supply.borrow());
        let (call, offered) = (&supply.calls[offer.call], supply.offered(offer));
        let supplier = &self.graph.endpoints[call.endpoint];
        let subject: Vec<String> =
            supplier.subject.iter().chain(&self.graph.resources[resource].resource.noun).cloned().collect();
        let is_related =
            supplier.affinity(resource) > 0 || call.polls || is_unique(&offered.candidate.value.bytes());
        let creates = match offered.novelty {
            Novelty::Old => false,
            // A response also names objects that were there before, such as the courier of a new order.
            Novelty::Varies => {
                is_related && offered.candidate.is_of_subject(&subject) && evidence != Evidence::Accepted
            }
            Novelty::Fresh => true,
        };
        (creates && !supplier.operation.finds).then_some(call.status)
    }

    /// Tests the ties that an accepted plan has and `tested` lacks, and tells the model of them.
    pub(super) async fn confirm_ties(
        &self,
        endpoint: EndpointId,
        plan: &Plan,
        tested: &Plan,
        options: RunOptions,
    ) {
        let Some(draft) = self.draft(endpoint, plan) else { return };
        let present = draft.fields.iter().filter(|field| {
            field.value.is_some() && tested.ties.get(&field.slot) != plan.ties.get(&field.slot)
        });
        let tied = present.filter_map(|field| Some((&field.slot, plan.ties.get(&field.slot)?.offer()?)));
        for (slot, offer) in tied.take(MAX_FIELDS) {
            let Some(part) = part_of(slot.place) else { continue };
            let mut evidence = Evidence::Guessed;
            if S::IS_LIVE {
                let like = self.supply.borrow().offered(offer).candidate.value.clone();
                let control = plan.with_tie(slot, Source::Constant(unused(like.bare(), endpoint as u64)));
                let control = self.attempt(endpoint, &control, options).await;
                let is_rejected = control.is_some_and(|control| control.outcome == Outcome::Rejected);
                evidence = if is_rejected { Evidence::Confirmed } else { Evidence::Accepted };
            }
            if evidence == Evidence::Confirmed {
                self.share_by_name(&slot.name, offer);
            }
            let operation = self.graph.endpoints[endpoint].operation.name.clone();
            let binding = Binding::new(
                Target::Field { operation, part, name: slot.name.clone() },
                vec![self.model_source(offer)],
            );
            self.model.borrow_mut().bind(Binding { evidence, ..binding });
        }
    }

    /// The next call that may create objects of a resource and has not been tried as the source of its key, with the
    /// operation that can test it.
    pub(super) fn next_to_adopt(&self, resource: ResourceId) -> Option<(CallId, EndpointId)> {
        let (node, supply) = (&self.graph.resources[resource], self.supply.borrow());
        let creators = node.suppliers.iter().filter(|supplier| self.graph.endpoints[**supplier].may_create());
        let creates =
            |call: &&CallId| supply.calls[**call].values.iter().any(|it| it.novelty != Novelty::Old);
        // The variants of a parent are each worth a key. Of any other object, one is enough.
        let is_worth_it = |call: &&CallId| {
            supply.calls[**call].is_enriched || supply.calls_of[supply.calls[**call].endpoint][0] == **call
        };
        let mut calls =
            creators.flat_map(|creator| &supply.calls_of[*creator]).filter(creates).filter(is_worth_it);
        let call = calls.find(|call| !supply.adopted[resource].contains(call))?;
        let can_test = |endpoint: &&EndpointId| {
            let search = self.searches[**endpoint].borrow();
            search
                .success
                .as_ref()
                .is_some_and(|(plan, _)| !plan.keys.get(&resource).is_some_and(Key::is_new))
        };
        Some((*call, *node.endpoints.iter().find(can_test)?))
    }

    /// Tries another create as the source of a resource's key, so that its objects can be used and cleaned up too.
    pub(super) async fn adopt(&self, resource: ResourceId) {
        let Some((call, tester)) = self.next_to_adopt(resource) else { return };
        self.supply.borrow_mut().adopted[resource].insert(call);
        let Some((mut plan, draft)) = self.searches[tester].borrow().success.clone() else { return };
        plan.keys.clear();
        for key in self.with_sources(tester, |sources| sources.key_from_call(resource, call, &draft.fields)) {
            let plan = plan.with_key(resource, key);
            if let Some(attempt) = self.attempt(tester, &plan, URGENT).await.filter(Attempt::is_accepted)
                && self.confirm_key(tester, &plan, &attempt).await
            {
                return;
            }
        }
    }
}
