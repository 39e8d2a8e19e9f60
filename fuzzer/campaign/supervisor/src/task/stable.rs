//! Tells a sequence's own coverage from noise: first-call set-up, caches, pools and other sequences' data.

use ahash::{AHashMap, AHashSet};
use spanfuzz_executor::Execute;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Feature, Observation};

use super::whole;

/// As in syzkaller, a feature is stable if it shows in 3 runs of at most 5.
const NEEDED: u8 = 3;
const MOST: u8 = 5;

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

/// Runs a sequence again, after `first`, until each of the `wanted` features is stable or no longer can be.
pub async fn stabilise(
    system: &impl Execute,
    sequence: Sequence,
    first: Observation,
    wanted: &[Feature],
) -> Option<Stable> {
    let (mut counts, mut last_run) = (AHashMap::<Feature, u8>::new(), first);
    for runs in 1..=MOST {
        if last_run.is_sound() {
            last_run
                .features()
                .collect::<AHashSet<_>>()
                .into_iter()
                .for_each(|seen| *counts.entry(seen).or_default() += 1);
        }
        let is_open = |count: u8| count < NEEDED && count + (MOST - runs) >= NEEDED;
        if !wanted.iter().any(|feature| is_open(counts.get(feature).copied().unwrap_or_default())) {
            break;
        }
        last_run = whole(system, &sequence).await?;
    }
    let mut features: Vec<_> =
        counts.into_iter().filter(|&(_, count)| count >= NEEDED).map(|pair| pair.0).collect();
    features.sort_unstable();
    Some(Stable { sequence, features, last_run })
}
