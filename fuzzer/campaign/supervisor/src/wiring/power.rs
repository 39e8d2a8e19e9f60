//! LibAFL's weighted scheduler with the FAST power schedule, as a baseline.
//!
//! It gives every seed the same weight unless a calibration stage has filled in its metadata. Triage has already
//! run each entry, so that is filled in from there.

use std::time::Duration;

use libafl::corpus::{Corpus, CorpusId, SchedulerTestcaseMetadata, Testcase};
use libafl::feedbacks::MapIndexesMetadata;
use libafl::schedulers::minimizer::TopRatedsMetadata;
use libafl::schedulers::powersched::{PowerSchedule, SchedulerMetadata};
use libafl::schedulers::testcase_score::CorpusPowerTestcaseScore;
use libafl::schedulers::{RemovableScheduler, Scheduler, StdWeightedScheduler, TestcaseScore};
use libafl::state::{HasCorpus, HasCurrentTestcase};
use libafl::{Error, HasMetadata};
use libafl_bolts::HasRefCnt;

use super::scheduler::ROUND;
use super::{Provenance, SequenceInput, State};

/// For an entry from another client or an earlier run, whose time is not known.
const STEP_TIME: Duration = Duration::from_millis(1);

pub struct Power(StdWeightedScheduler<Paths, Paths>);

/// Stands for the map that the scheduler would hash. Runs finish out of order, so paths are counted beside it.
#[derive(Hash)]
struct Paths;

super::named!(Paths);

impl AsRef<Self> for Paths {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl Power {
    pub fn new(state: &mut State) -> Self {
        state.add_metadata(TopRatedsMetadata::new());
        Self(StdWeightedScheduler::with_schedule(state, &Paths, Some(PowerSchedule::fast())))
    }

    pub fn on_add(&mut self, state: &mut State, id: CorpusId) -> Result<(), Error> {
        self.0.on_add(state, id)?;
        let paths = state.metadata::<SchedulerMetadata>()?;
        let (cycles, slots) = (paths.queue_cycles(), paths.n_fuzz().len() as u64);
        let mut entry = state.corpus().get(id)?.borrow_mut();
        let Provenance { own, edges, path, took, .. } = entry.metadata::<Provenance>()?;
        let (edges, path) = (*edges as u64, *path);
        let time =
            took.unwrap_or(STEP_TIME * entry.input().as_ref().map_or(1, |input| input.0.steps.len() as u32));
        let own: Vec<usize> = own.iter().map(|&(edge, _)| edge as usize).collect();

        let mut top = MapIndexesMetadata::new(Vec::new());
        *top.refcnt_mut() = own.len() as isize;
        entry.add_metadata(top);
        entry.set_exec_time(time);
        let calibration = entry.metadata_mut::<SchedulerTestcaseMetadata>()?;
        calibration.set_bitmap_size(edges);
        calibration.set_handicap(cycles);
        calibration.set_n_fuzz_entry((path % slots) as usize);
        drop(entry);

        state.metadata_mut::<TopRatedsMetadata>()?.map.extend(own.into_iter().map(|edge| (edge, id)));
        let totals = state.metadata_mut::<SchedulerMetadata>()?;
        totals.set_exec_time(totals.exec_time() + time);
        totals.set_cycles(totals.cycles() + 1);
        totals.set_bitmap_size(totals.bitmap_size() + edges);
        totals.set_bitmap_size_log(totals.bitmap_size_log() + (edges.max(1) as f64).log2());
        totals.set_bitmap_entries(totals.bitmap_entries() + 1);
        Ok(())
    }

    pub fn next(&mut self, state: &mut State) -> Result<CorpusId, Error> {
        self.0.next(state)
    }

    pub fn on_remove(
        &mut self,
        state: &mut State,
        id: CorpusId,
        entry: &Option<Testcase<SequenceInput>>,
    ) -> Result<(), Error> {
        self.0.on_remove(state, id, entry)
    }

    pub fn count_path(state: &mut State, path: u64) -> Result<(), Error> {
        let counts = state.metadata_mut::<SchedulerMetadata>()?.n_fuzz_mut();
        let slot = (path % counts.len() as u64) as usize;
        counts[slot] = counts[slot].saturating_add(1);
        Ok(())
    }

    /// A score of 100 is an ordinary round.
    pub fn energy(state: &State) -> Result<usize, Error> {
        let score = CorpusPowerTestcaseScore::compute(state, &mut *state.current_testcase_mut()?)?;
        Ok(((score / 100.0 * ROUND as f64) as usize).max(1))
    }
}
