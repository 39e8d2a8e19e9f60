//! Makes the sequence of a fault as small as a fresh instance allows.

use spanfuzz_executor::Execute;
use spanfuzz_ir::{Part, Sequence, StatusClass, Step, Value};
use spanfuzz_mutate::{Site, pilot, sites};
use spanfuzz_observation::{Exchange, Observation};
use spanfuzz_oracle::Fault;

use super::minimise;
use crate::context::TaskContext;

/// The runs that minimising the values may take, and the same for a fault whose runs take seconds.
const MAX_RUNS: usize = 150;
const MAX_SLOW_RUNS: usize = 6;

/// Returns smaller forms of the sequence of a `run` that ends in the failing step, the smallest first. Each has shown
/// the fault once.
///
/// This instance still holds all that the sequence has ever written, so a run cannot always show that a write is
/// unnecessary. It can where the write and the failing step act on objects that each run creates anew.
pub async fn reduce(
    executor: &impl Execute,
    context: &TaskContext,
    run: &Observation,
    fault: &Fault,
    shows: impl Fn(&Observation) -> bool,
) -> Vec<Sequence> {
    let sequence = &run.as_sent(&Sequence::default());
    let Some(failing) = sequence.steps.last() else { return Vec::new() };
    // A create that is rejected only because its object exists already would succeed on a fresh instance.
    let may_have_met_leftover = |step: &Step| {
        run.exchange(step.id).is_some_and(|exchange| {
            step.id != failing.id
                && !step.is_read()
                && !exchange.succeeded()
                && (exchange.status() == 409 || shares_a_name(step, sequence))
        })
    };
    // A write that stops succeeding leaves the failing step with what an earlier run wrote.
    let shows = |trial: &Observation| {
        let is_lost = |now: &Exchange| {
            !now.succeeded()
                && shares_a_name(&now.step, sequence)
                && run.exchange(now.step.id).is_some_and(|then| then.succeeded() && !then.step.is_read())
        };
        shows(trial) && !trial.exchanges.iter().any(is_lost)
    };
    let is_on_own_object = !failing.objects().is_empty();
    // A write that fails only the second time would, on this instance, fail without the first.
    let is_duplicate =
        |step: &Step| step.id != failing.id && step.request == failing.request && !step.is_read();
    let needs_repeat =
        !is_on_own_object && failing.fresh_values().is_empty() && sequence.steps.iter().any(is_duplicate);
    let may_remove = |step: &Step| {
        if step.id == failing.id || (needs_repeat && is_duplicate(step)) || may_have_met_leftover(step) {
            return false;
        }
        let had_no_effect = run.exchange(step.id).is_none_or(|exchange| {
            !exchange.succeeded() && !StatusClass::ServerError.contains(exchange.status())
        });
        let acts_on_new_object = !step.objects().is_empty()
            || !step.fresh_values().is_empty()
            || step.operation.method() == "POST";
        let is_testable =
            acts_on_new_object && (is_on_own_object || !failing.is_read()) && !shares_a_name(step, sequence);
        // The configured login can stand in for a step whose token is all that is used.
        let logs_in = sequence
            .steps
            .iter()
            .any(|later| later.sources().contains(&step.id) && !later.objects().contains(&step.id));
        step.is_read() || had_no_effect || is_testable || logs_in
    };
    let short = minimise::steps(executor, sequence.clone(), may_remove, &shows).await;

    let must_stay = |site: &Site| {
        needs_repeat
            || (site.step + 1 != short.steps.len() && !is_on_own_object)
            || may_have_met_leftover(&short.steps[site.step])
    };
    let only_needed_keys = |node: &Value, site: &Site| {
        if must_stay(site) {
            return Vec::new();
        }
        context.needed_keys.borrow().without_others(node, site).into_iter().collect()
    };
    let smaller = |node: &Value, site: &Site| {
        if must_stay(site) {
            return Vec::new();
        }
        simpler_forms(node, context.knowledge.borrow().grammar.seed_value(site.field))
    };
    let holds = |_: &Sequence, run: &Observation| shows(run);
    let small = if is_slow(run, fault) {
        minimise::values(executor, short.clone(), smaller, holds, MAX_SLOW_RUNS).await
    } else {
        let plain = minimise::values(executor, short.clone(), only_needed_keys, holds, MAX_RUNS).await;
        let small = minimise::values(executor, plain, smaller, holds, MAX_RUNS).await;
        context.needed_keys.borrow_mut().learn(&small);
        small
    };
    // A step may have been needed only for a step or a field that has been removed since.
    let small = minimise::steps(executor, small, may_remove, &shows).await;

    let mut candidates = vec![small, short];
    candidates.dedup();
    candidates.retain(|candidate| candidate != sequence);
    candidates
}

/// Whether each run that shows the fault takes seconds.
pub fn is_slow(run: &Observation, fault: &Fault) -> bool {
    fault.is_slow() || run.exchanges.iter().any(Exchange::timed_out)
}

/// The seeds' own value comes first. It reads better than a shorter one, and shows that the field is not the cause.
fn simpler_forms(node: &Value, usual: Option<&Value>) -> Vec<Value> {
    if matches!(node, Value::List(_) | Value::Map(_) | Value::Encoded(_) | Value::Marked(_)) {
        pilot::smaller(node, false)
    } else if usual == Some(node) {
        Vec::new()
    } else {
        usual.cloned().into_iter().chain(pilot::smaller(node, false)).collect()
    }
}

/// Whether a later step holds one of this step's texts, by which it may name what this step created. Steps of the
/// same operation do not count, because they have most values in common anyway.
fn shares_a_name(step: &Step, sequence: &Sequence) -> bool {
    let Some(position) = sequence.steps.iter().position(|other| other.id == step.id) else { return false };
    let mut own_texts = Vec::new();
    let mut later_texts = Vec::new();
    for site in sites(sequence) {
        if let Value::Text(text) = site.value(sequence) {
            if site.step == position {
                own_texts.push(text);
            } else if site.step > position
                && sequence.steps[site.step].operation != step.operation
                && (text.len() >= 3 || site.part == Some(Part::Path))
            {
                later_texts.push(text);
            }
        }
    }
    later_texts.iter().any(|text| own_texts.contains(text))
}
