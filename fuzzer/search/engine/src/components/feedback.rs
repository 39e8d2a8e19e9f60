//! Decides which coverage is new. Its work is in proportion to the edges of a run, whatever the size of the map.
//!
//! Many runs are in flight at once, so the first to show a new feature claims it for the time of its triage.

use ahash::AHashMap;
use libafl::corpus::Testcase;
use libafl::executors::ExitKind;
use libafl::feedbacks::{Feedback, StateInitializer};
use libafl::{Error, HasMetadata};
use spanfuzz_observation::{EdgeId, Feature};

use super::input::SequenceInput;
use super::observer::{Observers, RunObserver};
use crate::entry::EntryInfo;

/// A feature that fails triage this often is ignored. Once would be too few: what is chance for one sequence may be
/// certain for another.
const MAX_FAILED_TRIAGES: u8 = 3;

const MAX_POSTPONEMENTS: u8 = 16;

#[derive(Clone, Copy, Default)]
struct EdgeState {
    /// The buckets that start no triage, because they are kept, claimed, or known to be unstable.
    ignored: u8,
    /// The buckets that some corpus entry has.
    kept: u8,
    is_reached: bool,
    /// How many runs have had the edge.
    runs: u32,
}

#[derive(Default)]
pub struct EdgeFeedback {
    edges: Vec<EdgeState>,
    failed_triages: AHashMap<Feature, u8>,
    postponements: AHashMap<Feature, u8>,
    /// How many seeds in the corpus have each feature.
    seed_counts: AHashMap<Feature, u32>,
}

impl EdgeFeedback {
    /// Returns the new ones among the features. No other run can claim them until they are released.
    pub fn claim(&mut self, features: &[Feature]) -> Vec<Feature> {
        let mut claimed = Vec::new();
        for &feature in features {
            let edge = self.edge_mut(feature.edge);
            if edge.ignored & feature.bucket == 0 {
                edge.ignored |= feature.bucket;
                claimed.push(feature);
            }
        }
        claimed
    }

    /// Ends a claim. If a triage has run to its end, each feature that is still not kept has failed it.
    pub fn release(&mut self, claimed: &[Feature], was_triaged: bool) {
        for &feature in claimed {
            if self.edge(feature.edge).kept & feature.bucket == 0 {
                let failures = self.failed_triages.entry(feature).or_default();
                *failures += u8::from(was_triaged);
                if *failures < MAX_FAILED_TRIAGES {
                    self.edge_mut(feature.edge).ignored &= !feature.bucket;
                }
            }
        }
    }

    /// Counts one more wait for a better sequence with these features. Returns false if there have been too many.
    pub fn may_postpone(&mut self, claimed: &[Feature]) -> bool {
        let mut most = 0;
        for &feature in claimed {
            let times = self.postponements.entry(feature).or_default();
            *times = times.saturating_add(1);
            most = most.max(*times);
        }
        most <= MAX_POSTPONEMENTS
    }

    /// Whether no entry has the edge, in any bucket.
    pub fn is_new_edge(&self, edge: EdgeId) -> bool {
        self.edge(edge).kept == 0
    }

    /// The features must be sorted.
    pub fn count_new_edges(&self, features: &[Feature]) -> usize {
        features.chunk_by(|a, b| a.edge == b.edge).filter(|same| self.is_new_edge(same[0].edge)).count()
    }

    /// Marks an edge as reached, whether or not it is ever kept. Returns true the first time.
    pub fn reach(&mut self, edge: EdgeId) -> bool {
        !std::mem::replace(&mut self.edge_mut(edge).is_reached, true)
    }

    /// How many runs have had the rarest of an entry's own edges.
    pub fn rarest_edge_runs(&self, entry: &EntryInfo) -> Option<u32> {
        entry.own_features.iter().map(|feature| self.edge(feature.edge).runs).min()
    }

    /// Lets a new seed take the place of a retired one.
    pub fn forget_seed(&mut self, seed: &EntryInfo) {
        for &feature in &seed.features {
            self.seed_counts.entry(feature).and_modify(|count| *count = count.saturating_sub(1));
        }
    }

    /// Real traffic is a better entry than a mutant with the same coverage, so a seed need only be new among seeds.
    fn is_worth_keeping(&self, feature: Feature, is_seed: bool) -> bool {
        if is_seed {
            self.seed_counts.get(&feature).is_none_or(|&count| count == 0)
        } else {
            self.edge(feature.edge).kept & feature.bucket == 0
        }
    }

    fn has_new_feature(&mut self, observer: &RunObserver) -> bool {
        if observer.is_stable {
            return observer
                .features
                .iter()
                .any(|&feature| self.is_worth_keeping(feature, observer.origin.is_seed));
        }
        let mut is_new = false;
        for feature in &observer.features {
            let edge = self.edge_mut(feature.edge);
            edge.runs = edge.runs.saturating_add(1);
            is_new |= edge.ignored & feature.bucket == 0;
        }
        is_new
    }

    fn keep(&mut self, observer: &RunObserver) -> EntryInfo {
        let is_seed = observer.origin.is_seed;
        let mut features = observer.features.clone();
        features.sort_unstable();
        features.dedup();
        let info = EntryInfo {
            origin: observer.origin,
            own_features: features
                .iter()
                .copied()
                .filter(|&feature| self.is_worth_keeping(feature, is_seed))
                .collect(),
            edges: features.chunk_by(|a, b| a.edge == b.edge).count(),
            new_edges: self.count_new_edges(&features),
            hits: features.iter().map(|feature| u32::from(feature.bucket)).sum(),
            measurement: observer.measurement,
            features,
        };
        for &feature in &info.features {
            let edge = self.edge_mut(feature.edge);
            edge.ignored |= feature.bucket;
            edge.kept |= feature.bucket;
            edge.is_reached = true;
            if is_seed {
                *self.seed_counts.entry(feature).or_default() += 1;
            }
        }
        info
    }

    fn edge(&self, edge: EdgeId) -> EdgeState {
        self.edges.get(edge.0 as usize).copied().unwrap_or_default()
    }

    fn edge_mut(&mut self, edge: EdgeId) -> &mut EdgeState {
        let index = edge.0 as usize;
        if index >= self.edges.len() {
            self.edges.resize(index + 1, EdgeState::default());
        }
        &mut self.edges[index]
    }
}

named!(EdgeFeedback);

impl<S> StateInitializer<S> for EdgeFeedback {}

impl<EM, S> Feedback<EM, SequenceInput, Observers, S> for EdgeFeedback {
    fn is_interesting(
        &mut self,
        _: &mut S,
        _: &mut EM,
        _: &SequenceInput,
        (observer, ()): &Observers,
        _: &ExitKind,
    ) -> Result<bool, Error> {
        Ok(self.has_new_feature(observer))
    }

    fn append_metadata(
        &mut self,
        _: &mut S,
        _: &mut EM,
        (observer, ()): &Observers,
        entry: &mut Testcase<SequenceInput>,
    ) -> Result<(), Error> {
        entry.add_metadata(self.keep(observer));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use spanfuzz_observation::Origin;

    use super::*;

    fn feature(hits: u8) -> Vec<Feature> {
        vec![Feature::of(EdgeId(3), hits)]
    }

    fn stable(hits: u8, is_seed: bool) -> RunObserver {
        RunObserver::of_stable(feature(hits), Origin { is_seed, succeeded: true }, None)
    }

    #[test]
    fn a_hit_count_is_new_only_in_a_new_bucket() {
        let mut feedback = EdgeFeedback::default();
        feedback.keep(&stable(4, false));
        let new: Vec<u8> = (1..=255).filter(|&hits| !feedback.claim(&feature(hits)).is_empty()).collect();
        assert_eq!(new, [1, 2, 3, 8, 16, 32, 128]);
    }

    #[test]
    fn an_unstable_feature_starts_triage_three_times_and_can_still_be_kept() {
        let mut feedback = EdgeFeedback::default();
        let mut triages = 0;
        while !feedback.claim(&feature(1)).is_empty() {
            assert!(feedback.claim(&feature(1)).is_empty(), "claimed twice");
            feedback.release(&feature(1), true);
            triages += 1;
        }
        assert_eq!(triages, MAX_FAILED_TRIAGES);
        assert!(feedback.has_new_feature(&stable(1, false)));
    }

    #[test]
    fn a_seed_is_compared_only_with_the_seeds_in_the_corpus() {
        let mut feedback = EdgeFeedback::default();
        let (mutant, seed) = (stable(1, false), stable(1, true));
        feedback.keep(&mutant);
        assert!(feedback.has_new_feature(&seed));
        let kept = feedback.keep(&seed);
        assert!(!feedback.has_new_feature(&seed));
        feedback.forget_seed(&kept);
        assert!(feedback.has_new_feature(&seed) && !feedback.has_new_feature(&mutant));
    }
}
