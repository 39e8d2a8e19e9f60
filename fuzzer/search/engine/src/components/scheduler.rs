//! Makes a [`Policy`] a LibAFL scheduler.

use fastrand::Rng;
use libafl::corpus::{Corpus, CorpusId, Testcase};
use libafl::schedulers::{RemovableScheduler, Scheduler};
use libafl::state::{HasCorpus, HasRand};
use libafl::{Error, HasMetadata};
use libafl_bolts::rands::Rand;
use spanfuzz_schedule::Draw;

use super::input::SequenceInput;
use crate::entry::EntryInfo;
use crate::policy::interface::Policy;

pub struct PolicyScheduler {
    pub policy: Box<dyn Policy>,
    /// The draw that chose the corpus's current entry. The policy gets it back with the reward.
    pub current_draw: Draw,
}

impl PolicyScheduler {
    pub fn new(policy: Box<dyn Policy>) -> Self {
        Self { policy, current_draw: Draw::of(0) }
    }
}

impl<S: HasCorpus<SequenceInput> + HasRand> Scheduler<SequenceInput, S> for PolicyScheduler {
    fn on_add(&mut self, state: &mut S, id: CorpusId) -> Result<(), Error> {
        let SequenceInput(sequence) = state.corpus().cloned_input_for_id(id)?;
        let mut entry = state.corpus().get(id)?.borrow_mut();
        let info = entry.metadata_mut::<EntryInfo>()?;
        self.policy.add_entry(id.0, &sequence, info);
        // The coverage of every entry would take much memory, and only that of seeds is needed again.
        if !info.origin.is_seed {
            info.features = Vec::new();
        }
        Ok(())
    }

    fn next(&mut self, state: &mut S) -> Result<CorpusId, Error> {
        let draw = self.policy.next_entry(&mut Rng::with_seed(state.rand_mut().next()));
        self.current_draw = draw.ok_or_else(|| Error::empty("the policy chose no entry"))?;
        let id = CorpusId(self.current_draw.arm);
        self.set_current_scheduled(state, Some(id))?;
        Ok(id)
    }

    fn set_current_scheduled(&mut self, state: &mut S, id: Option<CorpusId>) -> Result<(), Error> {
        *state.corpus_mut().current_mut() = id;
        Ok(())
    }
}

impl<S> RemovableScheduler<SequenceInput, S> for PolicyScheduler {
    fn on_remove(
        &mut self,
        _: &mut S,
        id: CorpusId,
        _: &Option<Testcase<SequenceInput>>,
    ) -> Result<(), Error> {
        self.policy.remove_entry(id.0);
        Ok(())
    }
}
