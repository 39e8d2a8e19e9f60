//! The executor for LibAFL's stock stages, which run one input and wait for it.

use libafl::Error;
use libafl::executors::{Executor, ExitKind, HasObservers};
use libafl::state::HasExecutions;
use libafl_bolts::tuples::RefIndexable;
use spanfuzz_executor::{ExecOptions, Runtime};
use spanfuzz_observation::Observation;
use spanfuzz_oracle::Oracles;

use super::input::SequenceInput;
use super::observer::{Observers, RunObserver};
use crate::backend::Backend;

pub struct SequenceExecutor<B> {
    backend: B,
    oracles: Oracles,
    runtime: Runtime,
    observers: Observers,
}

impl<B: Backend> SequenceExecutor<B> {
    /// `runtime` is the one in which the backend was connected.
    pub fn new(backend: B, oracles: Oracles, runtime: Runtime) -> Self {
        let observer = RunObserver::of_run(&Observation::default(), &oracles, &backend.edges().borrow());
        Self { backend, oracles, runtime, observers: (observer, ()) }
    }
}

impl<B: Backend, EM, S: HasExecutions, Z> Executor<EM, SequenceInput, S, Z> for SequenceExecutor<B> {
    fn run_target(
        &mut self,
        _: &mut Z,
        state: &mut S,
        _: &mut EM,
        SequenceInput(sequence): &SequenceInput,
    ) -> Result<ExitKind, Error> {
        *state.executions_mut() += 1;
        let backend = &self.backend;
        let run = self
            .runtime
            .block_on(async { backend.run(backend.slot().await, sequence, ExecOptions::THOROUGH).await });
        self.observers.0 = RunObserver::of_run(&run, &self.oracles, &backend.edges().borrow());
        Ok(if run.is_usable() { ExitKind::Ok } else { ExitKind::Timeout })
    }
}

impl<B> HasObservers for SequenceExecutor<B> {
    type Observers = Observers;

    fn observers(&self) -> RefIndexable<&Observers, Observers> {
        RefIndexable::from(&self.observers)
    }

    fn observers_mut(&mut self) -> RefIndexable<&mut Observers, Observers> {
        RefIndexable::from(&mut self.observers)
    }
}
