//! Turns a run that showed something new into a short sequence that shows it reliably.

use ahash::AHashSet;
use spanfuzz_executor::Execute;
use spanfuzz_ir::{Sequence, Step, StepId};
use spanfuzz_observation::{Feature, Observation};

use super::stable::{Stable, stabilise};
use super::{minimise, whole};

pub async fn triage(
    system: &impl Execute,
    mut sequence: Sequence,
    mut run: Observation,
    new: &[Feature],
) -> Option<Stable> {
    // The traces tell which steps showed it, so those after them go without a trial.
    let showing = steps_with(&run, new);
    let is_last = |id: StepId| showing.last() == Some(&id);
    run.exchanges.truncate(run.exchanges.iter().position(|it| is_last(it.step.id))? + 1);
    sequence.steps.truncate(sequence.steps.iter().position(|step| is_last(step.id))? + 1);

    // Mostly the earlier ones are needless too, and a run that shows it also counts toward stability.
    let least = sequence.with_needs(showing.clone());
    if least.steps.len() < sequence.steps.len()
        && let Some(trial) = Some(whole(system, &least).await?).filter(|trial| has_all(trial, new))
    {
        (sequence, run) = (least, trial);
    }

    let long = stabilise(system, sequence, run, new).await?;
    let earned: Vec<Feature> = new.iter().copied().filter(|feature| long.has(feature)).collect();
    if earned.is_empty() {
        return Some(long);
    }
    let may_go = |step: &Step| !showing.contains(&step.id);
    let sequence = minimise::steps(system, long.sequence.clone(), may_go, |run| has_all(run, &earned)).await;
    if sequence.steps.len() < long.sequence.steps.len()
        && let Some(run) = whole(system, &sequence).await
        && let Some(short) = stabilise(system, sequence, run, &earned).await
        && earned.iter().all(|feature| short.has(feature))
    {
        return Some(short);
    }
    Some(long)
}

/// The first step to show each of the features, in order.
fn steps_with(run: &Observation, features: &[Feature]) -> Vec<StepId> {
    let mut missing: AHashSet<Feature> = features.iter().copied().collect();
    let showing =
        run.exchanges.iter().filter(|it| it.features().filter(|feature| missing.remove(feature)).count() > 0);
    showing.map(|exchange| exchange.step.id).collect()
}

fn has_all(run: &Observation, features: &[Feature]) -> bool {
    let seen: AHashSet<Feature> = run.features().collect();
    features.iter().all(|feature| seen.contains(feature))
}
