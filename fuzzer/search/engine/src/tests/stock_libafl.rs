//! Our components in the hands of LibAFL's own fuzzer, stage and schedulers.

use libafl::corpus::{Corpus, InMemoryCorpus};
use libafl::events::NopEventManager;
use libafl::feedbacks::TimeoutFeedback;
use libafl::schedulers::QueueScheduler;
use libafl::stages::StdMutationalStage;
use libafl::state::{HasCorpus, HasSolutions, StdState};
use libafl::{Evaluator, Fuzzer, StdFuzzer, feedback_or};
use libafl_bolts::rands::StdRand;
use spanfuzz_executor::Runtime;
use spanfuzz_oracle::Oracles;

use super::fake::{FakeBackend, integer, sequence};
use crate::components::executor::SequenceExecutor;
use crate::components::feedback::EdgeFeedback;
use crate::components::input::SequenceInput;
use crate::components::mutator::HavocMutator;
use crate::components::objective::FaultObjective;

#[test]
fn a_stock_libafl_fuzzer_runs_on_our_types() {
    let backend = FakeBackend::new(u64::MAX, |request| match integer(request, "count") {
        Some(..0) => (500, "negative".into()),
        Some(0) => (200, "zero".into()),
        Some(1..) => (200, "positive".into()),
        None => (400, "invalid".into()),
    });
    let mut executor = SequenceExecutor::new(backend, Oracles::default(), Runtime::new().unwrap());
    let mut feedback = EdgeFeedback::default();
    let mut objective = feedback_or!(FaultObjective::default(), TimeoutFeedback::new());
    let (corpus, solutions) = (InMemoryCorpus::new(), InMemoryCorpus::new());
    let mut state =
        StdState::new(StdRand::with_seed(1), corpus, solutions, &mut feedback, &mut objective).unwrap();
    let mut fuzzer = StdFuzzer::new(QueueScheduler::new(), feedback, objective);
    let mut stages = (StdMutationalStage::new(HavocMutator::default()), ());
    let mut events = NopEventManager::new();

    let seed = SequenceInput(sequence(&[r#"POST /orders {"count":3}"#]));
    fuzzer.evaluate_input(&mut state, &mut executor, &mut events, &seed).unwrap();
    fuzzer.fuzz_loop_for(&mut stages, &mut executor, &mut state, &mut events, 100).unwrap();

    // The feedback kept one input for each of the four edges, and the objective one for the fault.
    assert_eq!((state.corpus().count(), state.solutions().count()), (4, 1));
}
