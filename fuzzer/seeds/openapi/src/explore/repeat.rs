//! Finds out whether an accepted write can be repeated, and which of its values must be unique.

use spanfuzz_api::{Effect, request};
use spanfuzz_ir::{Mark, StatusClass};

use super::build::{Builder, Draft};
use super::graph::EndpointId;
use super::plan::{Plan, Source};
use super::rejection::Rejection;
use super::success::Success;
use super::{Attempt, Explorer, Outcome, Reply, Service, URGENT};
use crate::description::Place;
use crate::sample::{Field, Slot};

/// The maximum number of fields tried as the one that must be unique, or that renames the object.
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
        self.send(endpoint, plan, draft?, URGENT).await
    }

    /// Sends a write twice. If the second is rejected, looks for the field that must be unique or that renamed the
    /// object. Records in the model whether the operation is repeatable.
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

        let has_moved = StatusClass::Redirect.contains(twice.status()) || matches!(twice.status(), 404 | 410);
        if success.repeated.is_none() && has_moved && own.resource().is_some() {
            success.moves_object = own.operation.effect != Effect::Delete && !own.operation.creates;
            self.find_renaming_field(endpoint, &success.plan, &twice.draft).await;
        } else if success.repeated.is_none()
            && own.operation.effect != Effect::Delete
            && twice.outcome != Outcome::Withheld
        {
            for plan in with_one_unique_field(&success.plan, &twice) {
                let twice = self.attempt_twice(endpoint, &plan, None).await;
                if let Some(repeated) = twice.as_ref().and_then(both_replies)
                    && let Some(attempt) = self.accepted(endpoint, &plan, URGENT).await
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

    /// Repeats the test for a request with more fields than the first accepted one, since a new field may rename the
    /// object.
    pub(super) async fn test_repeat(&self, endpoint: EndpointId, plan: Plan, attempt: Attempt<S::Record>) {
        let mut success = if self.graph.endpoints[endpoint].may_create() {
            Success::untested(plan, attempt)
        } else {
            self.make_repeatable(endpoint, plan, attempt).await
        };
        self.keep_extra_seed(&mut success.attempt);
    }

    async fn find_renaming_field(&self, endpoint: EndpointId, plan: &Plan, draft: &Draft) {
        let is_new_text = |field: &&Field| {
            field.slot.place == Place::Body
                && field.value.as_ref().is_some_and(|it| it.has_mark(&Mark::Fresh))
        };
        for field in draft.fields.iter().filter(is_new_text).take(MAX_UNIQUE_FIELDS) {
            let twice = self.attempt_twice(endpoint, plan, Some(&field.slot)).await;
            if twice.as_ref().and_then(both_replies).is_some() {
                let (id, name) = (self.graph.endpoints[endpoint].id, field.slot.name.clone());
                self.model.borrow_mut().update_facts(id, |facts| facts.renaming_field = Some(name));
                return;
            }
        }
    }
}

/// Returns the replies to the last two steps if both succeeded in the same way. If only one is a redirect, the object
/// was probably renamed.
fn both_replies<R>(twice: &Attempt<R>) -> Option<(Reply, Reply)> {
    let [.., first, second] = &twice.replies[..] else { return None };
    let is_redirect = |reply: &Reply| {
        reply.response.as_ref().map(|response| StatusClass::Redirect.contains(response.status))
    };
    (twice.is_accepted() && is_redirect(first) == is_redirect(second))
        .then(|| (first.clone(), second.clone()))
}

/// Returns plans that each make one field unique, starting with those that the rejection names, and a last plan that
/// makes all strings unique.
fn with_one_unique_field<R>(plan: &Plan, twice: &Attempt<R>) -> Vec<Plan> {
    let is_constant = |field: &&Field| {
        let is_plain = |value| !request::holds_fresh_value(value) && request::reference(value).is_none();
        field.may_name_object && field.slot.place != Place::Path && field.scalar().is_some_and(is_plain)
    };
    let mut fields: Vec<&Field> = twice.draft.fields.iter().filter(is_constant).collect();
    let rejection = Rejection::new(twice);
    let named = rejection.map(|rejection| rejection.named(&twice.draft.fields)).unwrap_or_default();
    fields.sort_by_key(|field| {
        (!named.iter().any(|it| it.slot == field.slot), !field.required, field.is_number())
    });

    let mut plans: Vec<Plan> =
        fields.iter().take(MAX_UNIQUE_FIELDS).map(|it| plan.with_binding(&it.slot, Source::New)).collect();
    if fields.len() > 1 {
        let texts = fields.iter().filter(|field| !field.is_number());
        plans.push(texts.fold(plan.clone(), |plan, field| plan.with_binding(&field.slot, Source::New)));
    }
    plans
}
