//! Handles an operation's first success, deciding which requests become seeds and which supply other operations.

use spanfuzz_api::{Place as ValuePlace, RequestPart, candidate};
use spanfuzz_ir::Sequence;

use super::build::Draft;
use super::graph::EndpointId;
use super::plan::{CallId, Key, Plan, Source};
use super::{Attempt, Explorer, Reply, RunOptions, Service, URGENT, traffic};
use crate::sample::Fill;

/// An accepted request. `repeated` holds both replies if sending it twice also succeeded.
pub(super) struct Success<R> {
    pub plan: Plan,
    pub attempt: Attempt<R>,
    pub repeated: Option<(Reply, Reply)>,
    /// Whether the object's key changes, so that no later step can address it.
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
        let plan = self.with_explicit_keys(endpoint, plan);
        self.searches[endpoint].borrow_mut().success = Some((plan.clone(), attempt.draft.clone()));
        let polls = S::IS_LIVE && self.polls_task(endpoint, &plan);
        if polls {
            let options = RunOptions { awaits_change: true, ..URGENT };
            attempt = self.accepted(endpoint, &plan, options).await.unwrap_or(attempt);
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

    /// Publishes a successful create. Other operations normally get the plainest object, because a guessed option may
    /// hide it from them. A parent object gets every accepted option, because its children may need one, such as an
    /// initial commit.
    async fn follow_create(&self, endpoint: EndpointId, plan: Plan, attempt: Attempt<S::Record>) {
        let is_parent = self.supplies_new_parent(endpoint);
        if is_parent {
            self.searches[endpoint].borrow_mut().enriched = Some(plan.clone());
        }
        let mut plain = None;
        if let Some((minimal, attempt)) = self.minimal_accepted(endpoint, &plan, URGENT).await {
            let success = self.make_repeatable(endpoint, minimal, attempt).await;
            if success.repeated.is_some() {
                plain = Some(success);
            }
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
            self.keep_extra_seed(&mut success.attempt);
        }
    }

    /// Returns whether an operation may be the first to create a parent object, one with several operations below it.
    fn supplies_new_parent(&self, endpoint: EndpointId) -> bool {
        const SEVERAL: usize = 3;
        self.graph.endpoints[endpoint].supplies.iter().any(|(resource, _)| {
            let node = &self.graph.resources[*resource];
            let is_inside = |id: &&EndpointId| !self.graph.endpoints[**id].operation.ends_in_variable();
            let depth = |id: EndpointId| self.graph.endpoints[id].resources.len();
            let is_enriched = |id: EndpointId| self.searches[id].borrow().enriched.is_some();
            let has_creator =
                node.suppliers.iter().any(|it| depth(*it) <= depth(endpoint) && is_enriched(*it));
            !has_creator
                && !self.supply.borrow().has_own_key(*resource)
                && node.endpoints.iter().filter(is_inside).count() >= SEVERAL
        })
    }

    /// Returns the plan with every non-default key that its sequence uses made explicit.
    pub(super) fn with_explicit_keys(&self, endpoint: EndpointId, plan: &Plan) -> Plan {
        let keys = self.draft(endpoint, plan).map_or(plan.keys.clone(), |draft| draft.keys);
        Plan { keys, ..plan.clone() }
    }

    /// Returns whether an operation reads an object that a 202 response identified.
    fn polls_task(&self, endpoint: EndpointId, plan: &Plan) -> bool {
        let own = &self.graph.endpoints[endpoint];
        let last = self.with_sources(endpoint, |sources| sources.in_path(plan).pop());
        own.is_read()
            && own.operation.ends_in_variable()
            && last.is_some_and(|output_id| self.supply.borrow().calls[output_id.call].status == 202)
    }

    /// Sends the request with only its required fields. Returns it if it differs from `plan` and is accepted.
    pub(super) async fn minimal_accepted(
        &self,
        endpoint: EndpointId,
        plan: &Plan,
        options: RunOptions,
    ) -> Option<(Plan, Attempt<S::Record>)> {
        let minimal = plan.with_fill(Fill::Minimal);
        let draft = self.draft(endpoint, &minimal)?;
        if self.draft(endpoint, plan).is_some_and(|full| full.sequence == draft.sequence) {
            return None;
        }
        let attempt = self.send(endpoint, &minimal, draft, options).await?;
        attempt.is_accepted().then_some((minimal, attempt))
    }

    /// Returns whether an operation lists a resource without a known key, returned nothing, and may return something
    /// now.
    pub(super) fn is_due_for_relisting(&self, endpoint: EndpointId) -> bool {
        const MAX_RELISTINGS: usize = 6;
        let (own, search, supply) =
            (&self.graph.endpoints[endpoint], self.searches[endpoint].borrow(), self.supply.borrow());
        own.is_read()
            && search.relistings < MAX_RELISTINGS
            && supply.creates > search.listed_at + (1 << search.relistings) / 2
            && own.supplies.iter().any(|(resource, _)| supply.default_key(*resource).is_none())
            && supply.calls_of[endpoint].first().is_some_and(|call| !supply.calls[*call].lists_anything())
    }

    /// Reads a list again, since a create may have filled it as a side effect. It prefers a filter on an object that
    /// the sequence creates, because that also works on an empty instance.
    pub(super) async fn relist(&self, endpoint: EndpointId, options: RunOptions) {
        const MAX_FILTERS: usize = 4;
        let Some((plan, draft)) = self.searches[endpoint].borrow().success.clone() else { return };
        self.searches[endpoint].borrow_mut().listed_at = self.supply.borrow().creates;
        self.searches[endpoint].borrow_mut().relistings += 1;

        let lists_anything = |attempt: &Attempt<S::Record>| {
            attempt.response().is_some_and(|it| candidate::in_response(it).iter().any(|it| it.is_listed))
        };
        let Some(unfiltered) = self.accepted(endpoint, &plan, options).await.filter(lists_anything) else {
            return;
        };
        let mut success = Success::untested(plan.clone(), unfiltered);
        let filters = self.with_sources(endpoint, |sources| sources.with_own_filter(&plan, &draft.fields));
        for filtered in filters.into_iter().take(MAX_FILTERS) {
            if let Some(attempt) = self.accepted(endpoint, &filtered, options).await.filter(lists_anything) {
                success = Success::untested(filtered, attempt);
                break;
            }
        }
        self.publish(endpoint, &success, false);
        self.keep_extra_seed(&mut success.attempt);
    }

    /// Sends the operation as recorded in the traffic. Returns whether it succeeded and can supply other operations.
    pub(super) async fn replay_traffic(&self, endpoint: EndpointId, options: RunOptions) -> bool {
        let Some(recording) = self.recorded.get(&endpoint) else { return false };
        let sequence = traffic::renumbered(recording, 0);
        let fields = sequence.steps.last().map(|step| traffic::fields(step, &self.graph.endpoints[endpoint]));
        let draft = Draft { sequence, fields: fields.unwrap_or_default(), arms: 1, keys: Default::default() };
        let plan = Plan::default();
        let replay =
            async || self.send(endpoint, &plan, draft.clone(), options).await.filter(Attempt::is_accepted);
        let Some(attempt) = replay().await else { return false };

        let mut repeated = None;
        if S::IS_LIVE && self.graph.endpoints[endpoint].may_create() {
            let again = replay().await;
            repeated = attempt.reply().cloned().zip(again.and_then(|again| again.reply().cloned()));
        }
        let search = &self.searches[endpoint];
        search.borrow_mut().success = Some((Plan::default(), draft));
        search.borrow_mut().has_tried_variations = true;
        let call = self.publish(endpoint, &Success { plan, attempt, repeated, moves_object: false }, false);
        self.use_recorded_path(call, recording);
        self.record_status(endpoint);
        true
    }

    /// Makes every sequence that builds on a recorded call use the same parent objects as the recording.
    fn use_recorded_path(&self, id: CallId, recording: &Sequence) {
        let supply = &mut *self.supply.borrow_mut();
        supply.calls[id].recording = Some(recording.clone());
        let endpoint = &self.graph.endpoints[supply.calls[id].endpoint];
        for &resource in &endpoint.resources {
            let source = |slot| {
                let place = ValuePlace::Request(RequestPart::Path, endpoint.key_slot(slot).name);
                supply.output_at(id, &place).map(Source::Call)
            };
            if let Some(sources) = self.graph.resources[resource].resource.key.iter().map(source).collect() {
                supply.calls[id].plan.keys.insert(resource, Key::new(sources));
            }
        }
    }
}
