//! The tasks that make mutants without end, with the corpus as their material.

use std::rc::Rc;

use ahash::AHashMap;
use libafl::Error;
use libafl::corpus::{Corpus, CorpusId};
use libafl::mutators::{MutationResult, Mutator};
use libafl::state::HasCorpus;
use spanfuzz_ir::Sequence;
use spanfuzz_learn::Learner;
use spanfuzz_mutate::{Level, Mutant, MutationContext, Routes, Sweep, havoc, versify};

use super::{SequenceInput, State};
use crate::task::{Lab, Task};
use crate::{Part, Strategy};

pub struct TreeMutator {
    /// What the next mutant is to come from.
    pub task: Task,
    pub learner: Option<Learner>,
    pub routes: Routes,
    lab: Rc<Lab>,
    level: Level,
    splices: bool,
    sweeps: AHashMap<CorpusId, Sweep>,
    /// The last mutant, without its sequence.
    made: Mutant,
}

impl TreeMutator {
    pub fn new(lab: Rc<Lab>, strategy: &Strategy, learner: Option<Learner>) -> Self {
        let (level, splices) = (strategy.level(), strategy.uses(Part::Splicing));
        let (routes, sweeps, made) = Default::default();
        Self { task: Task::Havoc, learner, routes, lab, level, splices, sweeps, made }
    }

    /// A mutant of the current entry, with what made it.
    pub fn make(&mut self, state: &mut State, seed: &SequenceInput) -> Result<Option<Mutant>, Error> {
        let mut input = seed.clone();
        let is_made = self.mutate(state, &mut input)? == MutationResult::Mutated;
        Ok(is_made.then(|| Mutant { sequence: input.0, ..std::mem::take(&mut self.made) }))
    }

    pub fn has_swept(&self, id: CorpusId) -> bool {
        self.sweeps.get(&id).is_some_and(Sweep::is_done)
    }

    /// For an entry that is new, or has taken another's place.
    pub fn show(&mut self, id: CorpusId, sequence: &Sequence) {
        self.learner.iter_mut().for_each(|learner| learner.show(id.0, sequence));
    }

    /// For an entry that has been replaced or removed.
    pub fn forget(&mut self, id: CorpusId) {
        self.sweeps.remove(&id);
        self.learner.iter_mut().for_each(|learner| learner.forget(id.0));
    }
}

super::named!(TreeMutator);

impl Mutator<SequenceInput, State> for TreeMutator {
    fn mutate(
        &mut self,
        state: &mut State,
        SequenceInput(seed): &mut SequenceInput,
    ) -> Result<MutationResult, Error> {
        let (corpus, knowledge, rng) =
            (state.corpus(), &*self.lab.knowledge.borrow(), &mut *self.lab.rng.borrow_mut());
        // `nth` would walk the corpus. An ID that is free again, after a seed was retired, is rare.
        let drawn = CorpusId(rng.usize(..corpus.peek_free_id().0.max(1)));
        let entry = corpus.get(drawn).ok().filter(|_| self.splices).map(|entry| entry.borrow());
        let donor = entry.as_ref().and_then(|entry| entry.input().as_ref()).map(|input| &input.0);
        let material = &mut MutationContext { rng, knowledge, donor, level: self.level };
        let made = match (self.task, *corpus.current()) {
            (Task::Sweep, Some(id)) => {
                self.sweeps.entry(id).or_insert_with(|| Sweep::new(seed)).next(seed, &knowledge.heat)
            }
            (Task::Learned, Some(id)) => {
                self.learner.as_mut().and_then(|learner| learner.mutant(id.0, &knowledge.heat, material.rng))
            }
            (Task::Roam, _) => self.routes.next(seed),
            (Task::Versify, _) => versify(seed, material),
            _ => havoc(seed, material),
        };
        let Some(made) = made else { return Ok(MutationResult::Skipped) };
        self.made = made;
        *seed = std::mem::take(&mut self.made.sequence);
        Ok(MutationResult::Mutated)
    }

    fn post_exec(&mut self, _: &mut State, _: Option<CorpusId>) -> Result<(), Error> {
        Ok(())
    }
}
