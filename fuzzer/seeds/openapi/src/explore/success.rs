//! What follows an operation's first success: which of its requests are kept, and which supply other operations.

use spanfuzz_api::{Place as ValuePlace, candidate};
use spanfuzz_ir::Sequence;

use super::build::Draft;
use super::confirm::URGENT;
use super::graph::EndpointId;
use super::plan::{Key, Plan, Source};
use super::supply::CallId;
use super::{Attempt, Explorer, Reply, RunOptions, Service, traffic};
use crate::sample::Fill;

/// An accepted request, with the reply to the same request sent once more if that was accepted too.
pub(super) struct Success<R> {
    pub plan: Plan,
    pub attempt: Attempt<R>,
    pub repeated: Option<(Reply, Reply)>,
    /// Whether its object is no longer found under the same key, so that no step can follow it.
    pub moves_object: bool,
}

impl<R> Success<R> {
    pub fn untested(plan: Plan, attempt: Attempt<R>) -> Self {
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
}
