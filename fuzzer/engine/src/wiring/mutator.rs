//! Havoc, with the corpus as its material, and a sweep of each entry between its mutants.

use ahash::AHashMap;
use fastrand::Rng;
use libafl::Error;
use libafl::corpus::{Corpus, CorpusId};
use libafl::mutators::{MutationResult, Mutator};
use libafl::state::{HasCorpus, HasRand};
use libafl_bolts::rands::Rand;
use spanfuzz_ir::Value;
use spanfuzz_mutate::{Material, Pool, Sweep, havoc};

use super::{SequenceInput, State};

/// One mutant in this many comes from the sweep, while that lasts.
const SWEEP_SHARE: u8 = 4;

#[derive(Default)]
pub struct Havoc {
    pool: Pool,
    sweeps: AHashMap<CorpusId, Sweep>,
    /// The last corpus entry whose values are in the pool.
    learned: Option<CorpusId>,
}

impl Havoc {
    pub fn learn_answer(&mut self, state: &mut State, body: &Value) {
        self.pool.learn_answer(body, &mut rng(state));
    }

    /// Entries come from tasks, from other clients and from disk. All of them pass through the corpus.
    fn catch_up(&mut self, state: &State, rng: &mut Rng) -> Result<(), Error> {
        let corpus = state.corpus();
        if corpus.last() > self.learned {
            for id in corpus.ids().rev().take_while(|&id| Some(id) > self.learned) {
                let SequenceInput(sequence) = corpus.cloned_input_for_id(id)?;
                sequence.steps.iter().for_each(|step| self.pool.learn_request(&step.request, rng));
            }
            self.learned = corpus.last();
        }
        Ok(())
    }
}

fn rng(state: &mut State) -> Rng {
    Rng::with_seed(state.rand_mut().next())
}

super::named!(Havoc);

impl Mutator<SequenceInput, State> for Havoc {
    fn mutate(&mut self, state: &mut State, input: &mut SequenceInput) -> Result<MutationResult, Error> {
        let mut rng = rng(state);
        self.catch_up(state, &mut rng)?;
        let corpus = state.corpus();
        if let Some(id) = corpus.current().filter(|_| rng.u8(..SWEEP_SHARE) == 0)
            && self.sweeps.entry(id).or_insert_with(|| Sweep::new(&input.0)).advance(&mut input.0)
        {
            return Ok(MutationResult::Mutated);
        }
        // `nth` would walk the corpus. An ID that is free again, after a seed was retired, is rare.
        let drawn = CorpusId(rng.usize(..corpus.peek_free_id().0.max(1)));
        let entry = corpus.get(drawn).ok().map(|entry| entry.borrow());
        let Some(SequenceInput(donor)) = entry.as_ref().and_then(|entry| entry.input().as_ref()) else {
            return Ok(MutationResult::Skipped);
        };
        let mutated = havoc(&mut input.0, &mut Material { rng: &mut rng, pool: &self.pool, donor });
        Ok(if mutated { MutationResult::Mutated } else { MutationResult::Skipped })
    }

    fn post_exec(&mut self, _: &mut State, _: Option<CorpusId>) -> Result<(), Error> {
        Ok(())
    }
}
