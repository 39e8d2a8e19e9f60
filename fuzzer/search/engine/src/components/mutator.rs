//! Havoc, for LibAFL's stock stages.

use fastrand::Rng;
use libafl::Error;
use libafl::corpus::{Corpus, CorpusId};
use libafl::mutators::{MutationResult, Mutator};
use libafl::state::{HasCorpus, HasRand};
use libafl_bolts::rands::Rand;
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::mutator::{MutationContext, MutatorRegistry};
use spanfuzz_mutate::{Knowledge, Level, havoc};

use super::input::SequenceInput;

#[derive(Default)]
pub struct HavocMutator {
    pub knowledge: Knowledge,
    pub mutators: MutatorRegistry,
}

named!(HavocMutator);

impl<S: HasCorpus<SequenceInput> + HasRand> Mutator<SequenceInput, S> for HavocMutator {
    fn mutate(
        &mut self,
        state: &mut S,
        SequenceInput(sequence): &mut SequenceInput,
    ) -> Result<MutationResult, Error> {
        let rng = &mut Rng::with_seed(state.rand_mut().next());
        let mutant = with_random_entry(state.corpus(), rng, |donor, rng| {
            let (knowledge, mutators) = (&self.knowledge, &self.mutators);
            havoc::mutate(
                sequence,
                &mut MutationContext { rng, knowledge, mutators, donor, level: Level::Both },
            )
        });
        let Some(mutant) = mutant else { return Ok(MutationResult::Skipped) };
        *sequence = mutant.sequence;
        Ok(MutationResult::Mutated)
    }

    fn post_exec(&mut self, _: &mut S, _: Option<CorpusId>) -> Result<(), Error> {
        Ok(())
    }
}

/// Lends a random entry to `work`, without copying it. It gets none in the rare case that the entry was retired.
pub(crate) fn with_random_entry<T>(
    corpus: &impl Corpus<SequenceInput>,
    rng: &mut Rng,
    work: impl FnOnce(Option<&Sequence>, &mut Rng) -> T,
) -> T {
    // An ID is drawn, because `nth` would walk the corpus.
    let id = CorpusId(rng.usize(..corpus.peek_free_id().0.max(1)));
    let entry = corpus.get(id).ok().map(|entry| entry.borrow());
    work(entry.as_ref().and_then(|entry| entry.input().as_ref()).map(|input| &input.0), rng)
}
