//! The live system, for the parts of LibAFL that run one input and wait.

use std::rc::Rc;

use libafl::Error;
use libafl::executors::{Executor, ExitKind, HasObservers};
use libafl_bolts::tuples::RefIndexable;
use spanfuzz_executor::{Execute, Runtime};

use super::{Observers, SequenceInput, TraceObserver};

pub struct LiveExecutor {
    pub system: Rc<spanfuzz_executor::Executor>,
    pub runtime: Runtime,
    observers: Observers,
}

impl LiveExecutor {
    pub fn new(system: spanfuzz_executor::Executor, runtime: Runtime) -> Self {
        let nothing = TraceObserver::Run { features: Vec::new(), faults: Vec::new() };
        Self { system: Rc::new(system), runtime, observers: (nothing, ()) }
    }
}

impl<EM, S, Z> Executor<EM, SequenceInput, S, Z> for LiveExecutor {
    fn run_target(
        &mut self,
        _: &mut Z,
        _: &mut S,
        _: &mut EM,
        input: &SequenceInput,
    ) -> Result<ExitKind, Error> {
        let run = self.runtime.block_on(self.system.execute(&input.0));
        self.observers.0 = TraceObserver::Run { features: TraceObserver::features(&run), faults: Vec::new() };
        Ok(if run.is_sound() { ExitKind::Ok } else { ExitKind::Timeout })
    }
}

impl HasObservers for LiveExecutor {
    type Observers = Observers;

    fn observers(&self) -> RefIndexable<&Observers, Observers> {
        RefIndexable::from(&self.observers)
    }

    fn observers_mut(&mut self) -> RefIndexable<&mut Observers, Observers> {
        RefIndexable::from(&mut self.observers)
    }
}
