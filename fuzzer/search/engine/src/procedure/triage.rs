//! Turns a run that showed something new into a short sequence that shows it reliably.

use ahash::AHashSet;
use spanfuzz_executor::Execute;
use spanfuzz_ir::{Sequence, Step, StepId};
use spanfuzz_observation::{Feature, Observation};

use super::minimise;
use super::stable::{Stable, run_complete, stabilise};

pub async fn triage(
    executor: &impl Execute,
    mut sequence: Sequence,
    mut run: Observation,
    new: &[Feature],
) -> Option<Stable> {
    // The traces tell which steps showed it, so those after them are removed without a trial.
    let showing = steps_with(&run, new);
    let is_last = |id: StepId| showing.last() == Some(&id);
    run.exchanges.truncate(run.exchanges.iter().position(|it| is_last(it.step.id))? + 1);
    sequence.steps.truncate(sequence.steps.iter().position(|step| is_last(step.id))? + 1);

    // Usually the earlier steps are unnecessary too, and a run that shows this also counts toward stability.
    let least = sequence.with_dependencies(showing.clone());
    if least.steps.len() < sequence.steps.len() {
        let trial = run_complete(executor, &least).await?;
        if has_all(&trial, new) {
            sequence = least;
            run = trial;
        }
    }

    let long = stabilise(executor, sequence, run, new).await?;
    let earned: Vec<Feature> = new.iter().copied().filter(|feature| long.has(feature)).collect();
    if earned.is_empty() {
        return Some(long);
    }
    let may_remove = |step: &Step| !showing.contains(&step.id);
    let sequence =
        minimise::steps(executor, long.sequence.clone(), may_remove, |run| has_all(run, &earned)).await;
    if sequence.steps.len() < long.sequence.steps.len()
        && let Some(run) = run_complete(executor, &sequence).await
        && let Some(short) = stabilise(executor, sequence, run, &earned).await
        && earned.iter().all(|feature| short.has(feature))
    {
        return Some(short);
    }
    Some(long)
}

/// The first step to show each of the features, in order.
fn steps_with(run: &Observation, features: &[Feature]) -> Vec<StepId> {
    let mut missing: AHashSet<Feature> = features.iter().copied().collect();
    let mut steps = Vec::new();
    for exchange in &run.exchanges {
        let missing_before = missing.len();
        for feature in exchange.features() {
            missing.remove(&feature);
        }
        if missing.len() < missing_before {
            steps.push(exchange.step.id);
        }
    }
    steps
}

pub fn has_all(run: &Observation, features: &[Feature]) -> bool {
    let seen: AHashSet<Feature> = run.features().collect();
    features.iter().all(|feature| seen.contains(feature))
}
