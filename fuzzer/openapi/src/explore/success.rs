//! What follows an operation's first success: its request is made repeatable, and its values are offered to others.

use spanfuzz_api::candidate::{self, Candidate, describe_same_object};
use spanfuzz_api::{Effect, Place as ValuePlace, Source as ModelSource, Target, request};
use spanfuzz_ir::{Sequence, Text, Value};

use super::build::{Builder, Draft, part_of};
use super::confirm::URGENT;
use super::graph::EndpointId;
use super::plan::{Key, Offer, Plan, Source};
use super::rejection::Rejection;
use super::supply::{Call, CallId, Novelty, Offered, SlotId};
use super::{Attempt, Explorer, Outcome, Reply, RunOptions, Service, traffic};
use crate::description::Place;
use crate::sample::{Field, Fill, Slot};

/// This many fields are tried as the one that must be unique, or that renames the object.
const MAX_UNIQUE_FIELDS: usize = 5;
/// This many values of a request are offered.
const MAX_SENT_VALUES: usize = 32;

/// An accepted request, with the reply to the same request sent once more if that was accepted too.
struct Success<R> {
    plan: Plan,
    attempt: Attempt<R>,
    repeated: Option<(Reply, Reply)>,
    /// Whether its object is no longer found under the same key, so that no step can follow it.
    moves_object: bool,
}

impl<R> Success<R> {
    fn untested(plan: Plan, attempt: Attempt<R>) -> Self {
        Self { plan, attempt, repeated: None, moves_object: false }
    }
}

impl<S: Service> Explorer<'_, S> {
    pub(super) async fn follow_success(
        &self,
        endpoint: EndpointId,
        plan: &Plan,
        mut attempt: Attempt<S::Record>,
    ) {
        let own = &self.graph.endpoints[endpoint];
        let plan = self.frozen(endpoint, plan);
        self.searches[endpoint].borrow_mut().success = Some((plan.clone(), attempt.draft.clone()));
        let polls = S::IS_LIVE && self.polls_task(endpoint, &plan);
        if polls {
            let finished = self.attempt(endpoint, &plan, RunOptions { awaits_change: true, ..URGENT }).await;
            attempt = finished.filter(Attempt::is_accepted).unwrap_or(attempt);
        }

        let chose_key = own.resource().and_then(|it| plan.keys.get(&it)).is_some_and(Key::is_new);
        if S::IS_LIVE && own.may_create() && (chose_key || !own.operation.ends_in_variable()) {
            return self.follow_create(endpoint, plan, attempt).await;
        }
        let mut success = self.make_repeatable(endpoint, plan, attempt).await;
        self.searches[endpoint].borrow_mut().success =
            Some((success.plan.clone(), success.attempt.draft.clone()));
        self.keep(&mut success.attempt);
        self.publish(endpoint, &success, polls);
    }

    /// Other operations get the plainest object, since a guessed option may put it where they do not look. A parent
    /// gets every option that the service accepts, since what lives inside it may need one, such as a first commit.
    async fn follow_create(&self, endpoint: EndpointId, plan: Plan, attempt: Attempt<S::Record>) {
        let is_parent = self.supplies_new_parent(endpoint);
        if is_parent {
            self.searches[endpoint].borrow_mut().enriched = Some(plan.clone());
        }
        let mut plain = None;
        if let Some((least, attempt)) = self.least_accepted(endpoint, &plan, URGENT).await {
            plain =
                Some(self.make_repeatable(endpoint, least, attempt).await).filter(|it| it.repeated.is_some());
        }
        let mut successes = match plain {
            Some(plain) => vec![plain, Success::untested(plan, attempt)],
            None => vec![self.make_repeatable(endpoint, plan, attempt).await],
        };
        self.searches[endpoint].borrow_mut().success =
            Some((successes[0].plan.clone(), successes[0].attempt.draft.clone()));
        self.keep(&mut successes[0].attempt);

        if is_parent {
            if let Some((plan, attempt)) = self.enrich(endpoint, &successes[0].plan, URGENT).await {
                successes.insert(0, self.make_repeatable(endpoint, plan, attempt).await);
            }
            self.searches[endpoint].borrow_mut().enriched = Some(successes[0].plan.clone());
        }
        for (position, mut success) in successes.into_iter().enumerate() {
            if position < 2 {
                self.publish(endpoint, &success, false);
            }
            self.keep_further(&mut success.attempt);
        }
    }

    /// Whether an operation may be the first to create an object that several operations work inside of.
    fn supplies_new_parent(&self, endpoint: EndpointId) -> bool {
        const SEVERAL: usize = 3;
        self.graph.endpoints[endpoint].supplies.iter().any(|(resource, _)| {
            let node = &self.graph.resources[*resource];
            let is_inside = |id: &&EndpointId| !self.graph.endpoints[**id].operation.ends_in_variable();
            let depth = |id: EndpointId| self.graph.endpoints[id].resources.len();
            let has_creator = node
                .suppliers
                .iter()
                .any(|it| depth(*it) <= depth(endpoint) && self.searches[*it].borrow().enriched.is_some());
            !has_creator
                && !self.supply.borrow().has_own_key(*resource)
                && node.endpoints.iter().filter(is_inside).count() >= SEVERAL
        })
    }

    /// The plan with every key that its sequence has in place of the usual one.
    pub(super) fn frozen(&self, endpoint: EndpointId, plan: &Plan) -> Plan {
        Plan {
            keys: self.draft(endpoint, plan).map_or(plan.keys.clone(), |draft| draft.keys),
            ..plan.clone()
        }
    }

    /// Whether an operation reads the very object that a 202 has named.
    fn polls_task(&self, endpoint: EndpointId, plan: &Plan) -> bool {
        let own = &self.graph.endpoints[endpoint];
        let last = self.with_sources(endpoint, |sources| sources.in_path(plan).pop());
        own.is_read()
            && own.operation.ends_in_variable()
            && last.is_some_and(|offer| self.supply.borrow().calls[offer.call].status == 202)
    }

    /// The request with only its required fields, if that differs and is accepted.
    pub(super) async fn least_accepted(
        &self,
        endpoint: EndpointId,
        plan: &Plan,
        options: RunOptions,
    ) -> Option<(Plan, Attempt<S::Record>)> {
        let least = plan.with_fill(Fill::Least);
        let draft = self
            .draft(endpoint, &least)
            .filter(|it| Some(&it.sequence) != self.draft(endpoint, plan).map(|it| it.sequence).as_ref())?;
        Some((least, self.send(draft, options).await.filter(Attempt::is_accepted)?))
    }

    async fn attempt_twice(
        &self,
        endpoint: EndpointId,
        plan: &Plan,
        renamed_by: Option<&Slot>,
    ) -> Option<Attempt<S::Record>> {
        let draft = Builder::new(&self.graph, &self.supply.borrow(), self.model.borrow().corrections())
            .twice(endpoint, plan, renamed_by);
        self.send(draft?, URGENT).await
    }

    /// Sends a write twice. If the second one is rejected, looks for the field that must be new each time, or for the
    /// one that has renamed the object. The model is told whether the operation can be repeated.
    async fn make_repeatable(
        &self,
        endpoint: EndpointId,
        plan: Plan,
        attempt: Attempt<S::Record>,
    ) -> Success<S::Record> {
        let own = &self.graph.endpoints[endpoint];
        let mut success = Success::untested(plan, attempt);
        if own.is_read() || !S::IS_LIVE || (own.operation.deletes && own.operation.ends_in_variable()) {
            return success;
        }
        let Some(twice) = self.attempt_twice(endpoint, &success.plan, None).await else { return success };
        success.repeated = both_replies(&twice);

        if success.repeated.is_none()
            && matches!(twice.status(), 300..=399 | 404 | 410)
            && own.resource().is_some()
        {
            success.moves_object = own.operation.effect != Effect::Remove && !own.operation.creates;
            self.find_renaming_field(endpoint, &success.plan, &twice.draft).await;
        } else if success.repeated.is_none()
            && own.operation.effect != Effect::Remove
            && twice.outcome != Outcome::Withheld
        {
            for plan in with_one_unique_field(&success.plan, &twice) {
                let Some(repeated) =
                    self.attempt_twice(endpoint, &plan, None).await.as_ref().and_then(both_replies)
                else {
                    continue;
                };
                if let Some(attempt) =
                    self.attempt(endpoint, &plan, URGENT).await.filter(Attempt::is_accepted)
                {
                    success = Success { plan, attempt, repeated: Some(repeated), moves_object: false };
                    break;
                }
            }
        }
        let is_repeatable = success.repeated.is_some();
        self.model.borrow_mut().update_facts(own.id, |facts| {
            facts.is_repeatable =
                Some(is_repeatable && (own.may_create() || facts.is_repeatable != Some(false)));
        });
        success
    }

    /// The same test for a request that has more fields than the first accepted one, since one of them may rename.
    pub(super) async fn test_repeat(&self, endpoint: EndpointId, plan: Plan, attempt: Attempt<S::Record>) {
        let mut success = match self.graph.endpoints[endpoint].may_create() {
            true => Success::untested(plan, attempt),
            false => self.make_repeatable(endpoint, plan, attempt).await,
        };
        self.keep_further(&mut success.attempt);
    }

    async fn find_renaming_field(&self, endpoint: EndpointId, plan: &Plan, draft: &Draft) {
        let is_new_text = |field: &&Field| {
            field.slot.place == Place::Body
                && field.value.as_ref().is_some_and(|it| it.has_mark(&spanfuzz_ir::Mark::Fresh))
        };
        for field in draft.fields.iter().filter(is_new_text).take(MAX_UNIQUE_FIELDS) {
            if self
                .attempt_twice(endpoint, plan, Some(&field.slot))
                .await
                .as_ref()
                .and_then(both_replies)
                .is_some()
            {
                let id = self.graph.endpoints[endpoint].id;
                return self
                    .model
                    .borrow_mut()
                    .update_facts(id, |facts| facts.renaming_field = Some(field.slot.name.clone()));
            }
        }
    }

    /// Whether an operation lists the objects of a resource that has no key, was empty, and may not be any more.
    pub(super) fn is_due_for_relisting(&self, endpoint: EndpointId) -> bool {
        const MAX_RELISTINGS: usize = 6;
        let (own, search, supply) =
            (&self.graph.endpoints[endpoint], self.searches[endpoint].borrow(), self.supply.borrow());
        own.is_read()
            && search.relistings < MAX_RELISTINGS
            && supply.creates > search.listed_at + (1 << search.relistings) / 2
            && own.supplies.iter().any(|(resource, _)| supply.usual_key(*resource).is_none())
            && supply.calls_of[endpoint].first().is_some_and(|call| !supply.calls[*call].lists_anything())
    }

    /// Reads a list again, since a create may have filled it as a side effect. A filter that names an object of the
    /// sequence's own is tried first, since that also works on an empty instance.
    pub(super) async fn relist(&self, endpoint: EndpointId, options: RunOptions) {
        const MAX_FILTERS: usize = 4;
        let Some((plan, draft)) = self.searches[endpoint].borrow().success.clone() else { return };
        self.searches[endpoint].borrow_mut().listed_at = self.supply.borrow().creates;
        self.searches[endpoint].borrow_mut().relistings += 1;

        let lists_anything = |attempt: &Attempt<S::Record>| {
            attempt.is_accepted()
                && attempt
                    .response()
                    .is_some_and(|it| candidate::in_response(it).iter().any(|it| it.is_listed))
        };
        let Some(unfiltered) = self.attempt(endpoint, &plan, options).await.filter(lists_anything) else {
            return;
        };
        let mut success = Success::untested(plan.clone(), unfiltered);
        let filters = self.with_sources(endpoint, |sources| sources.with_own_filter(&plan, &draft.fields));
        for filtered in filters.into_iter().take(MAX_FILTERS) {
            if let Some(attempt) = self.attempt(endpoint, &filtered, options).await.filter(lists_anything) {
                success = Success::untested(filtered, attempt);
                break;
            }
        }
        self.publish(endpoint, &success, false);
        self.keep_further(&mut success.attempt);
    }

    /// Sends the operation as the traffic has it. Returns whether that succeeds, so that it can supply others.
    pub(super) async fn replay_traffic(&self, endpoint: EndpointId, options: RunOptions) -> bool {
        let Some(recording) = self.recorded.get(&endpoint) else { return false };
        let sequence = traffic::renumbered(recording, 0);
        let fields = sequence.steps.last().map(|step| traffic::fields(step, &self.graph.endpoints[endpoint]));
        let draft = Draft { sequence, fields: fields.unwrap_or_default(), arms: 1, keys: Default::default() };
        let Some(attempt) = self.send(draft.clone(), options).await.filter(Attempt::is_accepted) else {
            return false;
        };

        let mut repeated = None;
        if S::IS_LIVE && self.graph.endpoints[endpoint].may_create() {
            let again = self.send(draft.clone(), options).await.filter(Attempt::is_accepted);
            repeated = attempt.reply().cloned().zip(again.and_then(|again| again.reply().cloned()));
        }
        let search = &self.searches[endpoint];
        (search.borrow_mut().success, search.borrow_mut().is_deepened) =
            (Some((Plan::default(), draft)), true);
        let call = self.publish(
            endpoint,
            &Success { plan: Plan::default(), attempt, repeated, moves_object: false },
            false,
        );
        self.use_recorded_path(call, recording);
        self.record_status(endpoint);
        true
    }

    /// Whatever builds on a recorded call must use the parents that the recording has.
    fn use_recorded_path(&self, id: CallId, recording: &Sequence) {
        let supply = &mut *self.supply.borrow_mut();
        supply.calls[id].recording = Some(recording.clone());
        let endpoint = &self.graph.endpoints[supply.calls[id].endpoint];
        for &resource in &endpoint.resources {
            let source = |slot| {
                let place =
                    ValuePlace::Request(spanfuzz_api::RequestPart::Path, endpoint.key_slot(slot).name);
                supply
                    .offers_of(id)
                    .find(|offer| supply.offered(*offer).candidate.place == place)
                    .map(Source::Call)
            };
            if let Some(sources) = self.graph.resources[resource].resource.key.iter().map(source).collect() {
                supply.calls[id].plan.keys.insert(resource, Key::new(sources));
            }
        }
    }

    /// Adds a call to the supply.
    fn publish(&self, endpoint: EndpointId, success: &Success<S::Record>, polls: bool) -> CallId {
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
            candidates.into_iter().map(|candidate| Offered { novelty: novelty.of(&candidate), candidate });
        let plan = self.frozen(endpoint, plan);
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
        for (slot, place) in named.into_iter().filter(|_| is_first) {
            let offer: Option<Offer> =
                supply.offers_of(id).find(|offer| supply.offered(*offer).candidate.place == place);
            supply.named.entry(slot).or_default().extend(offer);
        }
        id
    }

    /// The places of an operation's exchange that the user, a link, or an earlier run has named for some slot.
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
        let is_stated = |user: EndpointId, name: &Text| {
            model.binding_entry(self.graph.endpoints[user].id, name).is_some()
        };

        let mut named = Vec::new();
        for entry in model.corrections().binding.iter().filter(|entry| entry.from == *own.operation.name) {
            if let (Some(user), Some(place)) = (self.graph.description.find(&entry.operation), entry.place())
            {
                named.push((slot_id(user, &entry.slot.as_str().into()), place));
            }
        }
        for link in own.described.links.iter().filter(|link| !is_stated(link.operation, &link.parameter)) {
            let place = link.expression.trim_matches(['{', '}']).parse().ok();
            named.extend(place.map(|place| (slot_id(link.operation, &link.parameter), place)));
        }
        if !S::IS_LIVE {
            return named;
        }
        let confirmed =
            model.knowledge().bindings.iter().filter(|it| it.evidence == spanfuzz_api::Evidence::Confirmed);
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
                    node.resource
                        .key
                        .iter()
                        .map(|slot| (user, self.graph.endpoints[user].key_slot(slot).name))
                        .collect()
                }
            };
            for ((user, name), source) in
                slots.iter().zip(&binding.sources).filter(|((user, name), _)| !is_stated(*user, name))
            {
                if let ModelSource::Exchange { place, .. } = source {
                    named.push((slot_id(*user, name), place.clone()));
                }
            }
        }
        named
    }
}

/// The replies to the two last steps, if both have the same kind of success. A renamed object may redirect.
fn both_replies<R>(twice: &Attempt<R>) -> Option<(Reply, Reply)> {
    let [.., first, second] = &twice.replies[..] else { return None };
    let is_redirect = |reply: &Reply| reply.response.as_ref().map(|response| response.status >= 300);
    (twice.is_accepted() && is_redirect(first) == is_redirect(second))
        .then(|| (first.clone(), second.clone()))
}

/// The plan with each text made anew in turn, those that the rejection names first, and then with all of them.
fn with_one_unique_field<R>(plan: &Plan, twice: &Attempt<R>) -> Vec<Plan> {
    let is_constant = |field: &&Field| {
        let is_plain = field
            .scalar()
            .is_some_and(|value| !request::holds_fresh_value(value) && request::reference(value).is_none());
        field.may_name_object && field.slot.place != Place::Path && is_plain
    };
    let mut fields: Vec<&Field> = twice.draft.fields.iter().filter(is_constant).collect();
    let rejection = Rejection::new(twice);
    let named = rejection.map(|rejection| rejection.named(&twice.draft.fields)).unwrap_or_default();
    fields.sort_by_key(|field| {
        (!named.iter().any(|it| it.slot == field.slot), !field.required, field.is_number())
    });

    let mut plans: Vec<Plan> =
        fields.iter().take(MAX_UNIQUE_FIELDS).map(|it| plan.with_tie(&it.slot, Source::New)).collect();
    if fields.len() > 1 {
        let texts = fields.iter().filter(|field| !field.is_number());
        plans.push(texts.fold(plan.clone(), |plan, field| plan.with_tie(&field.slot, Source::New)));
    }
    plans
}

/// The values that a write chose, and those in the path of any request.
fn sent_candidates<R>(attempt: &Attempt<R>) -> Vec<Candidate> {
    let (Some(step), Some(reply)) = (attempt.draft.sequence.steps.last(), attempt.reply()) else {
        return Vec::new();
    };
    let operation = spanfuzz_api::Operation::new(&step.operation, step.protocol);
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

/// Tells which values of an exchange name something that it has created.
struct NoveltyTest {
    /// The values that the request made anew, and that no earlier step has.
    fresh: Vec<Text>,
    /// The candidates of two responses to the same request.
    repeated: Option<[Vec<Candidate>; 2]>,
    /// Whether the response is about a new object, where that could not be tested by repeating.
    announces_object: bool,
}

impl NoveltyTest {
    fn new<R>(is_read: bool, success: &Success<R>, polls: bool, is_live: bool) -> Self {
        let attempt = &success.attempt;
        let of_reply =
            |reply: &Reply| reply.response.as_ref().map(candidate::in_response).unwrap_or_default();
        let mut fresh = Vec::new();
        if let (Some((step, earlier)), Some(reply), false) =
            (attempt.draft.sequence.steps.split_last(), attempt.reply(), is_read)
        {
            let is_earlier = |recorded: &Text| {
                earlier.iter().flat_map(|it| it.fresh_values()).any(|it| it.to_text() == *recorded)
            };
            let own = request::fresh_values(step, &reply.sent)
                .into_iter()
                .filter(|value| !is_earlier(&value.recorded));
            fresh = own.map(|value| value.sent.to_text()).collect();
        }
        let announces_object = match attempt.replies.split_last() {
            Some((last, earlier)) if is_live && matches!(attempt.status(), 201 | 202) => {
                let own = of_reply(last);
                earlier.iter().all(|reply| describe_same_object(&of_reply(reply), &own) != Some(true))
            }
            _ => polls || (!is_live && !is_read),
        };
        Self {
            fresh,
            repeated: success.repeated.as_ref().map(|(first, second)| [first, second].map(of_reply)),
            announces_object,
        }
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
