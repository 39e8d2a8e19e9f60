//! Havoc and versify, which make random mutants without end.

use std::rc::Rc;

use libafl::corpus::CorpusId;
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::mutator::MutationContext;
use spanfuzz_mutate::{Mutant, havoc, versify};

use super::interface::{Action, Created, ExecRequest, Task, TaskSetup};
use crate::context::TaskContext;

struct RandomMutation {
    context: Rc<TaskContext>,
    mutate: fn(&Sequence, &mut MutationContext) -> Option<Mutant>,
}

pub fn create_havoc(setup: &TaskSetup) -> Created {
    Ok(Some(Box::new(RandomMutation { context: setup.context.clone(), mutate: havoc::mutate })))
}

pub fn create_versify(setup: &TaskSetup) -> Created {
    Ok(Some(Box::new(RandomMutation { context: setup.context.clone(), mutate: versify::mutate })))
}

impl Task for RandomMutation {
    fn next(&mut self, _: CorpusId, sequence: &Sequence) -> Action {
        match self.context.with_mutation_context(|context| (self.mutate)(sequence, context)) {
            Some(mutant) => Action::Run(ExecRequest::optional(mutant)),
            None => Action::Skip,
        }
    }
}
