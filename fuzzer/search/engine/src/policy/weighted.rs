//! LibAFL's weighted scheduler with the FAST power schedule, as a baseline. Tasks take turns.
//!
//! That scheduler reads the metadata that a calibration stage leaves in a corpus. This policy keeps a corpus of empty
//! inputs for it, and fills in the metadata from what triage has measured.

use std::time::Duration;

use fastrand::Rng;
use libafl::corpus::{Corpus, CorpusId, InMemoryCorpus, SchedulerTestcaseMetadata, Testcase};
use libafl::feedbacks::MapIndexesMetadata;
use libafl::inputs::NopInput;
use libafl::schedulers::minimizer::TopRatedsMetadata;
use libafl::schedulers::powersched::{PowerSchedule, SchedulerMetadata};
use libafl::schedulers::testcase_score::CorpusPowerTestcaseScore;
use libafl::schedulers::{RemovableScheduler, Scheduler, StdWeightedScheduler, TestcaseScore};
use libafl::state::{HasCorpus, HasRand, StdState};
use libafl::{Error, HasMetadata};
use libafl_bolts::HasRefCnt;
use libafl_bolts::rands::{Rand, StdRand};
use spanfuzz_ir::Sequence;
use spanfuzz_observation::Observation;
use spanfuzz_schedule::{Draw, Queue};

use super::interface::{Policy, ROUND_SIZE, TaskState};
use super::task_bandit::TaskBandit;
use crate::entry::EntryInfo;

type State = StdState<InMemoryCorpus<NopInput>, NopInput, StdRand, InMemoryCorpus<NopInput>>;

/// The time assumed for a step of an entry that another client or an earlier run has found.
const STEP_TIME: Duration = Duration::from_millis(1);

const CALIBRATED: &str = "every entry has the metadata that the scheduler reads";

pub struct Weighted {
    scheduler: StdWeightedScheduler<Paths, Paths>,
    state: State,
    tasks: TaskBandit,
}

/// Stands for the map that the scheduler would hash. Runs finish out of order, so `observe` counts their paths.
#[derive(Hash)]
struct Paths;

named!(Paths);

impl AsRef<Self> for Paths {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl Weighted {
    pub fn new() -> Self {
        let mut state =
            State::new(StdRand::new(), InMemoryCorpus::new(), InMemoryCorpus::new(), &mut (), &mut ())
                .expect("an empty state can be made");
        state.add_metadata(TopRatedsMetadata::new());
        let scheduler = StdWeightedScheduler::with_schedule(&mut state, &Paths, Some(PowerSchedule::fast()));
        Self { scheduler, state, tasks: TaskBandit::new(Queue::default(), |_| 1.0) }
    }

    fn add_calibrated(&mut self, info: &EntryInfo, time: Duration) -> Result<(), Error> {
        let state = &mut self.state;
        let id = state.corpus_mut().add(Testcase::new(NopInput {}))?;
        self.scheduler.on_add(state, id)?;
        let edges = info.edges as u64;
        let own_edges = info.own_features.iter().map(|feature| (feature.edge.0 as usize, id));
        state.metadata_mut::<TopRatedsMetadata>()?.map.extend(own_edges);

        let totals = state.metadata_mut::<SchedulerMetadata>()?;
        totals.set_exec_time(totals.exec_time() + time);
        totals.set_cycles(totals.cycles() + 1);
        totals.set_bitmap_size(totals.bitmap_size() + edges);
        totals.set_bitmap_size_log(totals.bitmap_size_log() + (edges.max(1) as f64).log2());
        totals.set_bitmap_entries(totals.bitmap_entries() + 1);
        let cycles = totals.queue_cycles();
        let path_slot = info.measurement.map_or(0, |run| run.path as usize % totals.n_fuzz().len());

        let mut entry = state.corpus().get(id)?.borrow_mut();
        let mut top_rated = MapIndexesMetadata::new(Vec::new());
        *top_rated.refcnt_mut() = info.own_features.len() as isize;
        entry.add_metadata(top_rated);
        entry.set_exec_time(time);
        let calibration = entry.metadata_mut::<SchedulerTestcaseMetadata>()?;
        calibration.set_bitmap_size(edges);
        calibration.set_handicap(cycles);
        calibration.set_n_fuzz_entry(path_slot);
        Ok(())
    }
}

impl Policy for Weighted {
    fn add_entry(&mut self, _: usize, sequence: &Sequence, info: &EntryInfo) {
        let time = info.measurement.map_or(STEP_TIME * sequence.steps.len() as u32, |run| run.took);
        self.add_calibrated(info, time).expect(CALIBRATED);
    }

    fn remove_entry(&mut self, entry: usize) {
        let removed = self.state.corpus_mut().remove(CorpusId(entry)).ok();
        self.scheduler.on_remove(&mut self.state, CorpusId(entry), &removed).expect(CALIBRATED);
    }

    fn next_entry(&mut self, rng: &mut Rng) -> Option<Draw> {
        self.state.rand_mut().set_seed(rng.u64(..));
        Some(Draw::of(self.scheduler.next(&mut self.state).expect(CALIBRATED).0))
    }

    fn next_task(&mut self, tasks: &[TaskState], rng: &mut Rng) -> Option<Draw> {
        self.tasks.draw(tasks, rng)
    }

    /// A score of 100 is an ordinary round.
    fn round_size(&mut self) -> usize {
        let corpus = self.state.corpus();
        let Some(Ok(entry)) = corpus.current().map(|id| corpus.get(id)) else { return ROUND_SIZE };
        let score =
            CorpusPowerTestcaseScore::compute(&self.state, &mut *entry.borrow_mut()).expect(CALIBRATED);
        (score / 100.0 * ROUND_SIZE as f64) as usize
    }

    fn observe(&mut self, run: &Observation) {
        let counts = self.state.metadata_mut::<SchedulerMetadata>().expect(CALIBRATED).n_fuzz_mut();
        let slot = run.path_hash() as usize % counts.len();
        counts[slot] = counts[slot].saturating_add(1);
    }
}
