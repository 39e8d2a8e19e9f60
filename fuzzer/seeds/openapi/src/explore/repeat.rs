//! Finds out whether an accepted write can be sent again, and what must be new for that.

use spanfuzz_api::{Effect, request};

use super::build::{Builder, Draft};
use super::confirm::URGENT;
use super::graph::EndpointId;
use super::plan::{Plan, Source};
use super::rejection::Rejection;
use super::success::Success;
use super::{Attempt, Explorer, Outcome, Reply, Service};
use crate::description::Place;
use crate::sample::{Field, Slot};

/// This many fields are tried as the one that must be unique, or that renames the object.
const MAX_UNIQUE_FIELDS: usize = 5;

impl<S: Service> Explorer<'_, S> {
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
    pub(super) async fn make_repeatable(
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
