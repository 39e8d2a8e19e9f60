//! The sweep, which tries every small number and every character in each field of an entry, a round at a time.

use std::rc::Rc;

use ahash::AHashMap;
use libafl::corpus::CorpusId;
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::Sweep;

use super::interface::{Action, Created, ExecRequest, Task, TaskSetup};
use crate::context::TaskContext;
use crate::policy::interface::Readiness;

struct SweepTask {
    context: Rc<TaskContext>,
    sweeps: AHashMap<CorpusId, Sweep>,
}

pub fn create(setup: &TaskSetup) -> Created {
    Ok(Some(Box::new(SweepTask { context: setup.context.clone(), sweeps: AHashMap::new() })))
}

impl Task for SweepTask {
    fn next(&mut self, entry: CorpusId, sequence: &Sequence) -> Action {
        let weights = &self.context.knowledge.borrow().field_weights;
        let mutant =
            self.sweeps.entry(entry).or_insert_with(|| Sweep::new(sequence, weights)).next(sequence, weights);
        mutant.map(ExecRequest::new).map_or(Action::EndRound, Action::Run)
    }

    fn readiness(&self, entry: CorpusId) -> Readiness {
        if self.sweeps.get(&entry).is_some_and(Sweep::is_done) { Readiness::Idle } else { Readiness::Ready }
    }

    fn change_entry(&mut self, entry: CorpusId, _: Option<&Sequence>) {
        self.sweeps.remove(&entry);
    }
}
