//! Checks that a fault happens again, and makes its sequence as small as a fresh instance allows.

use spanfuzz_executor::Execute;
use spanfuzz_ir::{Sequence, StatusClass, Step, Value};
use spanfuzz_mutate::{Site, pilot, sites};
use spanfuzz_observation::{Exchange, Observation};
use spanfuzz_oracle::Fault;

use super::minimise;
use crate::context::TaskContext;

const ATTEMPTS: usize = 3;

/// A hang may itself engage the brake, which cuts its run short. This many such runs do not count as attempts.
const MAX_INTERRUPTIONS: usize = 3;

/// The runs that minimising the values may take, and the same for a fault whose runs take seconds.
const MAX_RUNS: usize = 150;
const MAX_SLOW_RUNS: usize = 6;

/// Returns the sequence up to the failing step with a run that `shows` the fault, if it reproduces.
pub async fn reproduce(
    executor: &impl Execute,
    mut sequence: Sequence,
    fault: &Fault,
    shows: impl Fn(&Observation) -> bool,
) -> Option<(Sequence, Observation)> {
    sequence.steps.truncate(sequence.steps.iter().position(|step| step.id == fault.step)? + 1);
    let may_be_overload = fault.may_be_overload();
    let mut attempts = 0;
    for _ in 0..ATTEMPTS + MAX_INTERRUPTIONS {
        let run = if may_be_overload {
            executor.execute_in_isolation(&sequence).await
        } else {
            executor.execute(&sequence).await
        };
        if run.cut_short && run.exchanges.iter().any(Exchange::timed_out) {
            continue;
        }
        attempts += 1;
        // Other clients may still be loading the service, so a fault that may be overload must show every time.
        // For any other fault, once is enough.
        if shows(&run) {
            if !may_be_overload || attempts == ATTEMPTS {
                return Some((sequence, run));
            }
        } else if may_be_overload || attempts == ATTEMPTS {
            return None;
        }
    }
    None
}

/// Returns a smaller sequence that also reproduces the fault, if there is one. `run` is a run of `sequence`.
///
/// This instance still holds all that the sequence has ever written, so a run cannot always show that a write is
/// unnecessary. It can where the write and the failing step act on objects that each run creates anew.
pub async fn reduce(
    executor: &impl Execute,
    context: &TaskContext,
    sequence: &Sequence,
    run: &Observation,
    fault: &Fault,
    shows: impl Fn(&Observation) -> bool,
) -> Option<(Sequence, Observation)> {
    let failing = sequence.steps.last()?;
    let is_on_own_object = !failing.objects().is_empty();
    // A write that fails only the second time would, on this instance, fail without the first.
    let is_duplicate =
        |step: &Step| step.id != failing.id && step.request == failing.request && !step.is_read();
    let needs_repeat =
        !is_on_own_object && failing.fresh_values().is_empty() && sequence.steps.iter().any(is_duplicate);
    let may_remove = |step: &Step| {
        if step.id == failing.id || (needs_repeat && is_duplicate(step)) {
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

    let uses_foreign_object =
        |sequence: &Sequence| context.knowledge.borrow().grammar.uses_foreign_object(sequence);
    let smaller = |node: &Value, site: &Site| {
        if needs_repeat || (site.step + 1 != short.steps.len() && !is_on_own_object) {
            return Vec::new();
        }
        simpler_forms(node, context.knowledge.borrow().grammar.seed_value(site.field))
    };
    let was_foreign = uses_foreign_object(&short);
    let holds =
        |trial: &Sequence, run: &Observation| shows(run) && (was_foreign || !uses_foreign_object(trial));
    let runs = if fault.is_slow() { MAX_SLOW_RUNS } else { MAX_RUNS };
    let small = minimise::values(executor, short.clone(), smaller, holds, runs).await;
    // A step may have been needed only for a step or a field that has been removed since.
    let small = minimise::steps(executor, small, may_remove, &shows).await;

    let mut candidates = vec![small, short];
    candidates.dedup();
    for candidate in candidates {
        if candidate != *sequence
            && let Some(reproduced) = reproduce(executor, candidate, fault, &shows).await
        {
            return Some(reproduced);
        }
    }
    None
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
        if let Value::Text(text) = site.value(sequence)
            && text.len() >= 3
        {
            if site.step == position {
                own_texts.push(text);
            } else if site.step > position && sequence.steps[site.step].operation != step.operation {
                later_texts.push(text);
            }
        }
    }
    later_texts.iter().any(|text| own_texts.contains(text))
}
