//! Separates a sequence's own coverage from noise: first-call set-up, caches, pools and other sequences' data.

use ahash::{AHashMap, AHashSet};
use spanfuzz_executor::Execute;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Feature, Observation};

/// As in syzkaller, a feature is stable if it shows in 3 runs of at most 5.
const NEEDED_RUNS: u8 = 3;
const MAX_RUNS: u8 = 5;

pub struct Stable {
    pub sequence: Sequence,
    /// Sorted.
    pub features: Vec<Feature>,
    pub last_run: Observation,
}

impl Stable {
    pub fn has(&self, feature: &Feature) -> bool {
        self.features.binary_search(feature).is_ok()
    }
}

/// Runs a sequence once. Returns `None` if the run was cut short.
pub async fn run_complete(executor: &impl Execute, sequence: &Sequence) -> Option<Observation> {
    let run = executor.execute(sequence).await;
    if run.cut_short { None } else { Some(run) }
}

/// Finds all the stable coverage of a sequence. Returns it with the first run.
pub async fn measure(executor: &impl Execute, sequence: &Sequence) -> Option<(Observation, Stable)> {
    let first = run_complete(executor, sequence).await?;
    let wanted: Vec<Feature> = first.features().collect();
    let stable = stabilise(executor, sequence.clone(), first.clone(), &wanted).await?;
    Some((first, stable))
}

/// Runs a sequence again, after `first`, until each of the `wanted` features is stable or no longer can be.
pub async fn stabilise(
    executor: &impl Execute,
    sequence: Sequence,
    first: Observation,
    wanted: &[Feature],
) -> Option<Stable> {
    let mut counts = AHashMap::<Feature, u8>::new();
    let mut last_run = first;
    for runs in 1..=MAX_RUNS {
        if last_run.is_usable() {
            for feature in last_run.features().collect::<AHashSet<_>>() {
                *counts.entry(feature).or_default() += 1;
            }
        }
        let is_undecided = |count: u8| count < NEEDED_RUNS && count + (MAX_RUNS - runs) >= NEEDED_RUNS;
        if !wanted.iter().any(|feature| is_undecided(counts.get(feature).copied().unwrap_or_default())) {
            break;
        }
        last_run = run_complete(executor, &sequence).await?;
    }
    counts.retain(|_, count| *count >= NEEDED_RUNS);
    let mut features: Vec<_> = counts.into_keys().collect();
    features.sort_unstable();
    Some(Stable { sequence, features, last_run })
}
