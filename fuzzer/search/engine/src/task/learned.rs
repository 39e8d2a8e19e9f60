//! Pythia's learned mutator. A thread trains its model and plans the mutants of each entry.

use std::rc::Rc;

use ahash::AHashSet;
use libafl::corpus::CorpusId;
use spanfuzz_ir::Sequence;
use spanfuzz_learn::{DEFAULT_SHARE, Learner, Settings};

use super::interface::{Action, Created, ExecRequest, Task, TaskSetup};
use crate::context::TaskContext;
use crate::entry::CorpusEntry;
use crate::policy::interface::Readiness;
use crate::strategy::Mutation;

struct Learned {
    context: Rc<TaskContext>,
    learner: Learner,
    /// The entries from which something was masked, and has to be put back into each mutant.
    masked: AHashSet<CorpusId>,
}

impl Learned {
    /// The model's vocabulary is stored, so it learns from entries in their stored form.
    fn teach(&mut self, entry: CorpusId, sequence: &Sequence) {
        let stored = self.context.redactor.sequence(sequence);
        if stored != *sequence {
            self.masked.insert(entry);
        }
        self.learner.add_entry(entry.0, &stored);
    }
}

pub fn create(setup: &TaskSetup) -> Created {
    let strategy = &setup.context.strategy;
    let learner = Learner::start(Settings {
        out: setup.out.clone(),
        preset: strategy.model,
        share: strategy.train_share.unwrap_or(DEFAULT_SHARE),
        is_first: setup.client.is_first(),
        seed: setup.seed,
    })?;
    Ok(Some(Box::new(Learned { context: setup.context.clone(), learner, masked: AHashSet::new() })))
}

impl Task for Learned {
    fn next(&mut self, entry: CorpusId, _: &Sequence) -> Action {
        let TaskContext { knowledge, rng, .. } = &*self.context;
        let mutant = self.learner.mutant(entry.0, &knowledge.borrow().field_weights, &mut rng.borrow_mut());
        let Some(mut mutant) = mutant else { return Action::EndRound };
        if self.masked.contains(&entry) {
            mutant.sequence = self.context.redactor.restore(&mutant.sequence);
        }
        Action::Run(ExecRequest::optional(mutant))
    }

    /// With `--mutation learned`, havoc stops once the model is ready, and an entry without a plan is passed over.
    fn readiness(&self, entry: CorpusId) -> Readiness {
        if self.context.strategy.mutation == Mutation::Learned && self.learner.has_any_plan() {
            Readiness::Exclusive
        } else if self.learner.has_plan(entry.0) {
            Readiness::Ready
        } else {
            Readiness::Idle
        }
    }

    fn poll(&mut self) {
        for notice in self.learner.take_notices() {
            self.context.notify(notice);
        }
    }

    fn add_entry(&mut self, entry: &CorpusEntry) {
        self.teach(entry.id, &entry.sequence);
    }

    fn change_entry(&mut self, entry: CorpusId, replacement: Option<&Sequence>) {
        self.learner.forget(entry.0);
        if let Some(sequence) = replacement {
            self.teach(entry, sequence);
        }
    }
}
