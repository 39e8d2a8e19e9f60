//! Turns a run that showed something new into a short sequence that shows it reliably.

use ahash::AHashSet;
use spanfuzz_execute::{Execute, Feature, Observation};
use spanfuzz_ir::Sequence;

use super::stable::{Stable, stabilise};
use super::{minimise, whole};

pub async fn triage(
    system: &impl Execute,
    sequence: Sequence,
    run: Observation,
    new: &[Feature],
) -> Option<Stable> {
    let long = stabilise(system, sequence, run, new).await?;
    let earned: Vec<Feature> = new.iter().copied().filter(|feature| long.has(feature)).collect();
    if earned.is_empty() {
        return Some(long);
    }

    let holds = |run: &Observation| {
        let seen: AHashSet<Feature> = run.features().collect();
        earned.iter().all(|feature| seen.contains(feature))
    };
    let sequence = minimise::steps(system, long.sequence.clone(), |_| true, holds).await;
    if sequence.steps.len() < long.sequence.steps.len()
        && let Some(run) = whole(system, &sequence).await
        && let Some(short) = stabilise(system, sequence, run, &earned).await
        && earned.iter().all(|feature| short.has(feature))
    {
        return Some(short);
    }
    Some(long)
}
