//! Tests the bindings that a recorded seed uses against the live service, and tells the model.

use std::cell::RefCell;

use spanfuzz_api::candidate::{self, Candidate};
use spanfuzz_api::shape::{is_unique, unused};
use spanfuzz_api::traffic::Hypothesis;
use spanfuzz_api::{Binding, Effect, Evidence, Model, Place, Source, Target, request};
use spanfuzz_executor::Execute;
use spanfuzz_ir::{Sequence, StatusClass, Text};
use spanfuzz_observation::Observation;
use tracing::debug;

use super::prime::Primed;
use super::stable::run_complete;
use crate::context::TaskContext;

pub async fn confirm_bindings(
    executor: &impl Execute,
    context: &TaskContext,
    model: &RefCell<Model>,
    primed: &Primed,
) -> Option<()> {
    let (seed, run) = (&primed.stable.sequence, &primed.stable.last_run);
    for step in &seed.steps {
        model.borrow_mut().register(step);
    }
    let hypotheses = model.borrow().hypotheses(seed);
    for hypothesis in hypotheses {
        let (Binding { target, sources, .. }, step) = (&hypothesis.binding, &seed.steps[hypothesis.consumer]);
        let effect = model.borrow().id_of(&step.operation).map(|id| model.borrow().operations()[id].effect);
        let is_accepted =
            run.exchange(step.id).is_some_and(|exchange| exchange.succeeded() && exchange.step == *step);
        // The guard would turn a delete of an unused key into one of the sequence's own object.
        let can_test = is_accepted && effect != Some(Effect::Delete);
        let mut evidence = if is_accepted { Evidence::Accepted } else { Evidence::Guessed };
        let is_settled = |known: &Binding| {
            known.target == *target && known.sources == *sources && known.evidence == Evidence::Confirmed
        };
        if model.borrow().knowledge().bindings.iter().any(is_settled) {
            continue;
        }
        if can_test
            && context.try_attempt(("bind", target, sources, &step.operation), 1)
            && rejects_unused(executor, seed, &hypothesis, run).await?
        {
            evidence = Evidence::Confirmed;
        }

        let supplier = &seed.steps[hypothesis.supplier].operation;
        debug!(operation = %step.operation, %supplier, evidence = evidence.name(), "binding of a seed tried");
        let mut binding = Binding { evidence, ..hypothesis.binding.clone() };
        if evidence == Evidence::Confirmed {
            binding.creating_status = creating_status(&model.borrow(), primed, &hypothesis);
        }
        model.borrow_mut().bind(binding);
    }
    Some(())
}

/// Whether the step is rejected when it has an unused value of the same shape.
async fn rejects_unused(
    executor: &impl Execute,
    seed: &Sequence,
    hypothesis: &Hypothesis,
    run: &Observation,
) -> Option<bool> {
    let id = seed.steps[hypothesis.consumer].id;
    let Some(sent) = run.exchange(id).and_then(|exchange| exchange.bound.at(&hypothesis.tree_path)) else {
        return Some(false);
    };
    let mut control = seed.slice(hypothesis.consumer);
    let step = control.steps.last_mut()?;
    *step.request.edit(&hypothesis.tree_path)? = unused(sent.bare(), u64::from(id.0));
    let step = step.clone();
    let run = run_complete(executor, &control).await?;
    Some(
        run.exchange(id).is_some_and(|exchange| {
            exchange.step == step && StatusClass::Rejection.contains(exchange.status())
        }),
    )
}

/// The supplier's status, if it has created the object: the key holds a value that the request made anew, or it is
/// about the subject of the response and differs between two runs.
fn creating_status(model: &Model, primed: &Primed, hypothesis: &Hypothesis) -> Option<u16> {
    let (Target::Key(shape), Some(Source::Exchange { operation, place })) =
        (&hypothesis.binding.target, hypothesis.binding.sources.last())
    else {
        return None;
    };
    let supplier = &model.operations()[model.id_of(operation)?];
    let id = primed.stable.sequence.steps[hypothesis.supplier].id;
    if supplier.effect == Effect::Read || supplier.returns_existing {
        return None;
    }
    let exchange = primed.stable.last_run.exchange(id)?;
    if matches!(place, Place::Request(..)) {
        return Some(exchange.status());
    }

    let candidate = |run: &Observation| -> Option<Candidate> {
        candidate::in_response(run.exchange(id)?.response.as_ref().ok()?)
            .into_iter()
            .find(|it| it.place == *place)
    };
    let (now, at_first) = (candidate(&primed.stable.last_run)?, candidate(&primed.first_run)?);
    let fresh: Vec<Text> =
        request::fresh_values(&exchange.step, &exchange.bound).iter().map(|it| it.sent.to_text()).collect();
    let resource = &model.resources()[model.resource_with_shape(shape)?];
    let subject: Vec<String> = supplier.noun().into_iter().chain(resource.noun.clone()).collect();
    let is_related = hypothesis.binding.affinity > 0 || is_unique(&now.value.bytes());
    let is_new =
        now.holds_any(&fresh) || (now.value != at_first.value && now.is_of_subject(&subject) && is_related);
    is_new.then_some(exchange.status())
}
