//! The corpus, with the LibAFL fuzzer that decides what enters it.

use std::cell::Ref;

use fastrand::Rng;
use libafl::corpus::{Corpus as _, CorpusId, InMemoryCorpus};
use libafl::events::NopEventManager;
use libafl::executors::ExitKind;
use libafl::feedbacks::Feedback;
use libafl::inputs::BytesInputConverter;
use libafl::schedulers::{RemovableScheduler, Scheduler};
use libafl::state::{HasCorpus, StdState};
use libafl::{
    ExecuteInputResult, ExecutionProcessor, HasFeedback, HasMetadata, HasObjective, HasScheduler,
    NopInputFilter, StdFuzzer,
};
use libafl_bolts::rands::StdRand;
use spanfuzz_ir::{Operation, Sequence};
use spanfuzz_observation::{Coverage, EdgeTable, Feature};
use spanfuzz_schedule::Draw;

use crate::components::feedback::EdgeFeedback;
use crate::components::input::SequenceInput;
use crate::components::mutator::with_random_entry;
use crate::components::objective::FaultObjective;
use crate::components::observer::{Observers, RunObserver};
use crate::components::scheduler::PolicyScheduler;
use crate::entry::{CorpusEntry, EntryInfo};
use crate::policy::interface::Policy;

type State = StdState<InMemoryCorpus<SequenceInput>, SequenceInput, StdRand, InMemoryCorpus<SequenceInput>>;

type Fuzzer = StdFuzzer<PolicyScheduler, EdgeFeedback, BytesInputConverter, NopInputFilter, FaultObjective>;

const INFALLIBLE: &str = "our components and an in-memory corpus do not fail";

pub struct Corpus {
    fuzzer: Fuzzer,
    state: State,
}

/// What is new in one run.
pub struct Novelty {
    pub has_fault: bool,
    pub has_coverage: bool,
}

impl Corpus {
    pub fn new(policy: Box<dyn Policy>, seed: u64) -> Self {
        let mut feedback = EdgeFeedback::default();
        let mut objective = FaultObjective::default();
        let rand = StdRand::with_seed(seed);
        let state =
            State::new(rand, InMemoryCorpus::new(), InMemoryCorpus::new(), &mut feedback, &mut objective)
                .expect(INFALLIBLE);
        Self { fuzzer: StdFuzzer::new(PolicyScheduler::new(policy), feedback, objective), state }
    }

    pub fn feedback(&mut self) -> &mut EdgeFeedback {
        self.fuzzer.feedback_mut()
    }

    pub fn objective(&mut self) -> &mut FaultObjective {
        self.fuzzer.objective_mut()
    }

    pub fn policy(&mut self) -> &mut dyn Policy {
        &mut *scheduler(&mut self.fuzzer).policy
    }

    /// Asks the objective and the feedback about one run, and keeps nothing.
    ///
    /// LibAFL's own evaluation would not show the feedback a run that has a fault, so its edges would be lost.
    pub fn check(&mut self, input: &SequenceInput, observers: &Observers) -> Novelty {
        let (state, events) = (&mut self.state, &mut NopEventManager::new());
        let has_fault =
            self.fuzzer.objective_mut().is_interesting(state, events, input, observers, &ExitKind::Ok);
        let has_coverage =
            self.fuzzer.feedback_mut().is_interesting(state, events, input, observers, &ExitKind::Ok);
        Novelty { has_fault: has_fault.expect(INFALLIBLE), has_coverage: has_coverage.expect(INFALLIBLE) }
    }

    /// Adds a sequence if the feedback finds its coverage new. Returns its ID if so.
    pub fn offer(&mut self, sequence: Sequence, observer: RunObserver) -> Option<CorpusId> {
        let (input, events) = (SequenceInput(sequence), &mut NopEventManager::new());
        let outcome = self.fuzzer.evaluate_execution(
            &mut self.state,
            events,
            &input,
            &(observer, ()),
            &ExitKind::Ok,
            false,
        );
        outcome.expect(INFALLIBLE).1
    }

    /// Adds a sequence whether or not its coverage is new.
    pub fn insert(&mut self, sequence: Sequence, observer: RunObserver) {
        let (input, events) = (SequenceInput(sequence), &mut NopEventManager::new());
        let verdict = ExecuteInputResult::Corpus;
        self.fuzzer
            .process_execution(&mut self.state, events, &input, &verdict, &ExitKind::Ok, &(observer, ()))
            .expect(INFALLIBLE);
    }

    /// Returns the entry as it was, unless it has been retired.
    pub fn replace(&mut self, id: CorpusId, sequence: Sequence) -> Option<CorpusEntry> {
        let original = self.entry(id)?;
        self.state.corpus().get(id).ok()?.borrow_mut().set_input(SequenceInput(sequence));
        Some(original)
    }

    /// Removes a seed, unless it is all that there is to mutate. Returns its sequence if so.
    pub fn retire(&mut self, id: CorpusId) -> Option<Sequence> {
        if self.count() <= 1 {
            return None;
        }
        let entry = self.state.corpus_mut().remove(id).ok()?;
        self.feedback().forget_seed(entry.metadata().ok()?);
        let SequenceInput(sequence) = entry.input().clone()?;
        scheduler(&mut self.fuzzer).on_remove(&mut self.state, id, &Some(entry)).expect(INFALLIBLE);
        Some(sequence)
    }

    /// Lets the policy choose an entry.
    pub fn draw(&mut self) -> Option<Draw> {
        let scheduler = scheduler(&mut self.fuzzer);
        scheduler.next(&mut self.state).ok()?;
        Some(scheduler.current_draw)
    }

    pub fn count(&self) -> usize {
        self.state.corpus().count()
    }

    /// The IDs above `last`, in rising order. The cost does not depend on the size of the corpus.
    pub fn ids_after(&self, last: Option<CorpusId>) -> Vec<CorpusId> {
        let mut ids: Vec<_> = self.state.corpus().ids().rev().take_while(|&id| Some(id) > last).collect();
        ids.reverse();
        ids
    }

    pub fn sequence(&self, id: CorpusId) -> Option<Sequence> {
        Some(self.state.corpus().cloned_input_for_id(id).ok()?.0)
    }

    pub fn entry(&self, id: CorpusId) -> Option<CorpusEntry> {
        let (sequence, info) = (self.sequence(id)?, self.info(id)?);
        let own_features = info.own_features.clone();
        Some(CorpusEntry { id, sequence, origin: info.origin, own_features, new_edges: info.new_edges })
    }

    pub fn has_operation(&self, operation: &Operation) -> bool {
        let mut sequences = self.state.corpus().ids().filter_map(|id| self.sequence(id));
        sequences.any(|sequence| sequence.steps.iter().any(|step| step.operation == *operation))
    }

    /// Whether the entry is a seed that the service accepted when it was kept.
    pub fn is_working_seed(&self, id: CorpusId) -> bool {
        self.info(id).is_some_and(|info| info.origin.is_seed && info.origin.succeeded)
    }

    /// How many runs have had the rarest of the edges for which an entry was kept.
    pub fn rarest_edge_runs(&self, id: CorpusId) -> Option<u32> {
        self.fuzzer.feedback().rarest_edge_runs(&*self.info(id)?)
    }

    pub fn with_random_entry<T>(
        &self,
        rng: &mut Rng,
        work: impl FnOnce(Option<&Sequence>, &mut Rng) -> T,
    ) -> T {
        with_random_entry(self.state.corpus(), rng, work)
    }

    fn info(&self, id: CorpusId) -> Option<Ref<'_, EntryInfo>> {
        Ref::filter_map(self.state.corpus().get(id).ok()?.borrow(), |entry| entry.metadata().ok()).ok()
    }
}

fn scheduler(fuzzer: &mut Fuzzer) -> &mut PolicyScheduler {
    HasScheduler::<SequenceInput, State>::scheduler_mut(fuzzer)
}

/// Names the edges by fingerprint, which holds in any process. Adjacent features of one edge share an item.
pub fn to_coverage(features: &[Feature], edges: &EdgeTable) -> Coverage {
    let mut coverage = Coverage::new();
    for same in features.chunk_by(|a, b| a.edge == b.edge) {
        let (service, fingerprint) = edges.identity(same[0].edge);
        let buckets = same.iter().fold(0, |buckets, feature| buckets | feature.bucket);
        coverage.entry(edges.name(service).to_string()).or_default().push((fingerprint, buckets));
    }
    coverage
}

pub fn to_features(coverage: &Coverage, edges: &mut EdgeTable) -> Vec<Feature> {
    let mut features = Vec::new();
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
