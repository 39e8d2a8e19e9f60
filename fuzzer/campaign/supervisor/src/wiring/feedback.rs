//! Decides what is new. Its work is in proportion to the edges that a run touched, whatever the size of the map.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use ahash::AHashMap;
use libafl::corpus::Testcase;
use libafl::executors::ExitKind;
use libafl::feedbacks::{Feedback, StateInitializer};
use libafl::{Error, HasMetadata};
use libafl_bolts::impl_serdeany;
use serde::{Deserialize, Serialize};
use spanfuzz_observation::{Coverage, EdgeId, EdgeTable, Feature, Origin};

use super::{Observers, SequenceInput, TraceObserver};

/// A feature that fails triage this often starts no more. Once would be too few: what is chance for one
/// sequence may be certain for another.
const STRIKES: u8 = 3;

const POSTPONEMENTS: u8 = 16;

#[derive(Clone, Copy, Default)]
struct Cell {
    /// Buckets that start no triage: kept, in triage now, or given up as unstable.
    quiet: u8,
    /// Buckets that a corpus entry has.
    kept: u8,
    reached: bool,
    /// How many runs have had the edge.
    runs: u32,
}

/// What every corpus entry carries.
#[derive(Debug, Serialize, Deserialize)]
pub struct Provenance {
    pub origin: Origin,
    /// Held for seeds only, to be forgotten if they are retired.
    pub coverage: Coverage,
    /// The edge IDs and buckets for which it was kept.
    pub own: Vec<(u32, u8)>,
    pub edges: usize,
    /// How many of them no entry had before.
    pub new_edges: usize,
    /// About how many edges a run takes, with repeats. Unlike its time, this does not depend on the load.
    pub hits: u32,
    /// Of one run, if this client made it.
    pub path: u64,
    pub took: Option<Duration>,
}

impl_serdeany!(Provenance);

pub struct EdgeFeedback {
    edges: Rc<RefCell<EdgeTable>>,
    cells: Vec<Cell>,
    strikes: AHashMap<Feature, u8>,
    postponed: AHashMap<Feature, u8>,
    /// How many seeds in the corpus have each feature.
    seeded: AHashMap<Feature, u32>,
    claimed: Vec<Feature>,
    reached: Vec<Feature>,
}

impl EdgeFeedback {
    pub fn new(edges: Rc<RefCell<EdgeTable>>) -> Self {
        let (strikes, postponed, seeded) = Default::default();
        Self {
            edges,
            cells: Vec::new(),
            strikes,
            postponed,
            seeded,
            claimed: Vec::new(),
            reached: Vec::new(),
        }
    }

    /// What was new in the last run. No other run can claim it until [`EdgeFeedback::release`].
    pub fn take_claimed(&mut self) -> Vec<Feature> {
        std::mem::take(&mut self.claimed)
    }

    /// Ends a claim. Features that no entry has by now take a strike, if triage could be `fair` to them.
    pub fn release(&mut self, claimed: &[Feature], fair: bool) {
        for &feature in claimed {
            if self.cell(feature.edge).kept & feature.bucket == 0 {
                let strikes = self.strikes.entry(feature).or_default();
                *strikes += u8::from(fair);
                if *strikes < STRIKES {
                    self.cell(feature.edge).quiet &= !feature.bucket;
                }
            }
        }
    }

    /// Ends a claim in the hope of a better sequence, unless that has been hoped for too often. Says whether it did.
    pub fn postpone(&mut self, claimed: &[Feature]) -> bool {
        let mut most = 0;
        for &feature in claimed {
            let times = self.postponed.entry(feature).or_default();
            *times = times.saturating_add(1);
            most = most.max(*times);
        }
        (most <= POSTPONEMENTS).then(|| self.release(claimed, false)).is_some()
    }

    /// How many of these sorted features' edges no entry has.
    pub fn count_new_edges(&mut self, features: &[Feature]) -> usize {
        features.chunk_by(|a, b| a.edge == b.edge).filter(|same| self.cell(same[0].edge).kept == 0).count()
    }

    /// Those of the features whose edge no entry has.
    pub fn on_new_edges(&mut self, features: &[Feature]) -> Vec<Feature> {
        features.iter().copied().filter(|feature| self.cell(feature.edge).kept == 0).collect()
    }

    /// Counts edges as reached, whether or not they are ever kept.
    pub fn reach(&mut self, features: impl IntoIterator<Item = Feature>) {
        for feature in features {
            if !std::mem::replace(&mut self.cell(feature.edge).reached, true) {
                self.reached.push(feature);
            }
        }
    }

    /// The edges first reached since the last call.
    pub fn take_reached(&mut self) -> Coverage {
        super::portable(&std::mem::take(&mut self.reached), &self.edges.borrow())
    }

    /// How many runs have had the rarest of an entry's own edges.
    pub fn rarity(&self, entry: &Provenance) -> u32 {
        let own = entry.own.iter().filter_map(|&(edge, _)| self.cells.get(edge as usize));
        own.map(|cell| cell.runs).min().unwrap_or(u32::MAX)
    }

    /// Makes room for a fresh seed in place of a retired one.
    pub fn forget_seed(&mut self, coverage: &Coverage) {
        for feature in self.features(coverage) {
            self.seeded.entry(feature).and_modify(|count| *count = count.saturating_sub(1));
        }
    }

    fn claim(&mut self, features: &[Feature]) {
        for &feature in features {
            let cell = self.cell(feature.edge);
            cell.runs = cell.runs.saturating_add(1);
            if cell.quiet & feature.bucket == 0 {
                cell.quiet |= feature.bucket;
                self.reach([feature]);
                self.claimed.push(feature);
            }
        }
    }

    fn is_new(&mut self, coverage: &Coverage, origin: Origin) -> bool {
        !self.novelties(coverage, origin).is_empty()
    }

    /// The edge IDs and buckets that are new. Real traffic is sounder than a mutant with the same coverage,
    /// so a seed need only be new among seeds.
    fn novelties(&mut self, coverage: &Coverage, origin: Origin) -> Vec<(u32, u8)> {
        let new = self.features(coverage).into_iter().filter(|feature| {
            if origin.is_seed {
                self.seeded.get(feature).is_none_or(|&count| count == 0)
            } else {
                self.cell(feature.edge).kept & feature.bucket == 0
            }
        });
        new.map(|feature| (feature.edge.0, feature.bucket)).collect()
    }

    fn keep(&mut self, coverage: &Coverage, origin: Origin) {
        for feature in self.features(coverage) {
            let cell = self.cell(feature.edge);
            *cell = Cell {
                quiet: cell.quiet | feature.bucket,
                kept: cell.kept | feature.bucket,
                reached: true,
                ..*cell
            };
            if origin.is_seed {
                *self.seeded.entry(feature).or_default() += 1;
            }
        }
    }

    fn features(&self, coverage: &Coverage) -> Vec<Feature> {
        let (mut edges, mut features) = (self.edges.borrow_mut(), Vec::new());
        for (service, items) in coverage {
            let service = edges.service(service);
            for &(fingerprint, buckets) in items {
                let edge = edges.intern(service, fingerprint);
                let set = (0..8).map(|bit| 1 << bit).filter(|bucket| buckets & bucket != 0);
                features.extend(set.map(|bucket| Feature { edge, bucket }));
            }
        }
        features
    }

    fn cell(&mut self, edge: EdgeId) -> &mut Cell {
        let index = edge.0 as usize;
        if index >= self.cells.len() {
            self.cells.resize(index + 1, Cell::default());
        }
        &mut self.cells[index]
    }
}

super::named!(EdgeFeedback);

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
        match observer {
            TraceObserver::Stable { coverage, origin, .. } => return Ok(self.is_new(coverage, *origin)),
            TraceObserver::Run { features, .. } => self.claim(features),
            TraceObserver::Reproduced => {}
        }
        Ok(false)
    }

    fn append_metadata(
        &mut self,
        _: &mut S,
        _: &mut EM,
        (observer, ()): &Observers,
        entry: &mut Testcase<SequenceInput>,
    ) -> Result<(), Error> {
        if let TraceObserver::Stable { coverage, origin, measured } = observer {
            let (own, edges) = (self.novelties(coverage, *origin), coverage.values().map(Vec::len).sum());
            let (path, took) = measured.unzip();
            let features = self.features(coverage);
            let new_edges = self.count_new_edges(&features);
            let hits = features.iter().map(|feature| u32::from(feature.bucket)).sum();
            self.keep(coverage, *origin);
            let coverage = if origin.is_seed { coverage.clone() } else { Coverage::new() };
            entry.add_metadata(Provenance {
                origin: *origin,
                coverage,
                own,
                edges,
                new_edges,
                hits,
                path: path.unwrap_or_default(),
                took,
            });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use spanfuzz_observation::Fingerprint;

    use super::*;

    const MUTANT: Origin = Origin { is_seed: false, succeeded: true };

    fn setting() -> (EdgeFeedback, EdgeId, impl Fn(u8) -> Coverage) {
        let feedback = EdgeFeedback::new(Rc::default());
        let coverage =
            |buckets| [("orders".into(), vec![(Fingerprint::of("orders", "key"), buckets)])].into();
        let edge = feedback.features(&coverage(1))[0].edge;
        (feedback, edge, coverage)
    }

    fn claims(feedback: &mut EdgeFeedback, edge: EdgeId, hits: u8) -> bool {
        feedback.claim(&[Feature::of(edge, hits)]);
        !feedback.take_claimed().is_empty()
    }

    #[test]
    fn a_hit_count_is_new_only_in_a_new_bucket() {
        let (mut feedback, edge, coverage) = setting();
        feedback.keep(&coverage(Feature::of(edge, 4).bucket), MUTANT);
        let new: Vec<u8> = (1..=255).filter(|&hits| claims(&mut feedback, edge, hits)).collect();
        assert_eq!(new, [1, 2, 3, 8, 16, 32, 128]);
    }

    #[test]
    fn an_unstable_feature_starts_triage_three_times_and_can_still_be_kept() {
        let (mut feedback, edge, coverage) = setting();
        let mut triages = 0;
        while claims(&mut feedback, edge, 1) {
            assert!(!claims(&mut feedback, edge, 1), "claimed twice");
            feedback.release(&[Feature::of(edge, 1)], true);
            triages += 1;
        }
        assert_eq!(triages, STRIKES);
        assert!(feedback.is_new(&coverage(1), MUTANT));
    }

    #[test]
    fn a_seed_is_judged_among_living_seeds() {
        let (mut feedback, _, coverage) = setting();
        let (coverage, seed) = (coverage(1), Origin { is_seed: true, ..MUTANT });
        feedback.keep(&coverage, MUTANT);
        assert!(feedback.is_new(&coverage, seed));
        feedback.keep(&coverage, seed);
        assert!(!feedback.is_new(&coverage, seed));
        feedback.forget_seed(&coverage);
        assert!(feedback.is_new(&coverage, seed) && !feedback.is_new(&coverage, MUTANT));
    }
}
