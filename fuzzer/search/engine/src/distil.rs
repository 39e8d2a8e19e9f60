//! Picks a few entries that together have all the coverage of a corpus.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ahash::AHashMap;
use spanfuzz_ir::stored::Stored;
use spanfuzz_observation::{Entry, Fingerprint};

/// Returns for each entry whether it is needed. The user's seeds are picked first, since they are real traffic. Then
/// comes whichever entry adds the most, and of two that add as much, the smaller.
pub fn distil(entries: &[Entry]) -> Vec<bool> {
    let mut covered = AHashMap::<Fingerprint, u8>::new();
    let adds = |covered: &AHashMap<Fingerprint, u8>, entry: &Entry| -> u32 {
        let features = entry.coverage.values().flatten();
        features.map(|(edge, buckets)| (buckets & !covered.get(edge).unwrap_or(&0)).count_ones()).sum()
    };
    let mut queue: BinaryHeap<_> = (entries.iter().enumerate())
        .map(|(at, entry)| {
            (entry.origin.is_seed, adds(&covered, entry), Reverse(entry.sequence.seal().len()), at)
        })
        .collect();
    let mut needed = vec![false; entries.len()];
    // What an entry adds only ever shrinks, so an entry whose figure is still right is the best.
    while let Some((is_seed, added, size, at)) = queue.pop() {
        match adds(&covered, &entries[at]) {
            0 => {}
            now if now < added => queue.push((is_seed, now, size, at)),
            _ => {
                needed[at] = true;
                for &(edge, buckets) in entries[at].coverage.values().flatten() {
                    *covered.entry(edge).or_default() |= buckets;
                }
            }
        }
    }
    needed
}

#[cfg(test)]
mod tests {
    use spanfuzz_observation::Origin;

    use super::*;

    fn entry(edges: &[(&str, u8)], is_seed: bool) -> Entry {
        let edges = edges.iter().map(|&(key, buckets)| (Fingerprint::of("a", key), buckets)).collect();
        Entry {
            sequence: Default::default(),
            coverage: [("a".into(), edges)].into(),
            origin: Origin { is_seed, succeeded: true },
        }
    }

    #[test]
    fn seeds_and_every_bucket_stay_and_what_others_cover_goes() {
        let entries = [
            entry(&[("x", 1)], true),
            entry(&[("x", 1), ("y", 1)], false),
            entry(&[("x", 1), ("y", 1), ("z", 1)], false),
            entry(&[("z", 4)], false),
        ];
        assert_eq!(distil(&entries), [true, false, true, true]);
    }
}
