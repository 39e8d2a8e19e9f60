//! Draws seeds by Exp3, rewarded by gain.

use libafl::corpus::{Corpus, CorpusId, Testcase};
use libafl::schedulers::{RemovableScheduler, Scheduler};
use libafl::state::{HasCorpus, HasRand};
use libafl::{Error, HasMetadata};
use libafl_bolts::rands::Rand;
use spanfuzz_ir::{Sequence, Step};
use spanfuzz_schedule::{Draw, Exp3, Gain};

use super::{Provenance, SequenceInput, State};
use crate::pipeline::ROUND;

/// The prior of an entry that the service refuses. Most of a corpus is such, one entry for each check on the way
/// in, and their mutants mostly end at the same check.
const REFUSED: f64 = 0.2;

/// A request of this many bytes halves its entry's prior. A mutation is thinned out in a list of 100 copies,
/// and a round's latency, which is mostly queueing, hardly shows what such a request costs.
const LARGE: f64 = 1000.0;

#[derive(Default)]
pub struct Exp3Scheduler {
    bandit: Exp3,
    gain: Gain,
    /// One for each arm, in rising order of ID.
    seeds: Vec<Seed>,
    draw: Option<Draw>,
}

struct Seed {
    id: CorpusId,
    /// The part of its prior that never changes.
    promise: f64,
    rounds: u32,
}

impl Seed {
    /// Time goes to the code that has had the least, as in AFLFast. Its own rounds count too, or an entry whose
    /// mutants never reach its edges would be drawn for ever.
    fn prior(&self, runs: u32) -> f64 {
        self.promise / (f64::from(runs) + (f64::from(self.rounds) + 1.0) * ROUND as f64)
    }
}

impl Exp3Scheduler {
    /// The draw behind the last seed. Its reward comes many draws later, so it travels with the round.
    pub fn take_draw(&mut self) -> Option<Draw> {
        self.draw.take()
    }

    /// `runs` is how many runs have had the rarest of the seed's own edges.
    pub fn reward(&mut self, draw: Draw, new_edges: usize, seconds: f64, runs: u32) {
        let seed = &mut self.seeds[draw.arm];
        seed.rounds = seed.rounds.saturating_add(1);
        self.bandit.set_prior(draw.arm, seed.prior(runs));
        self.bandit.reward(draw, self.gain.reward(new_edges, seconds));
    }
}

fn largest_request(sequence: &Sequence) -> usize {
    let size = |step: &Step| step.request.children().map(|(_, part)| part.bytes().len()).sum();
    sequence.steps.iter().map(size).max().unwrap_or_default()
}

impl Scheduler<SequenceInput, State> for Exp3Scheduler {
    fn on_add(&mut self, state: &mut State, id: CorpusId) -> Result<(), Error> {
        let entry = state.corpus().get(id)?.borrow();
        let promise = if entry.metadata::<Provenance>()?.origin.succeeded { 1.0 } else { REFUSED };
        let bytes = entry.input().as_ref().map_or(0, |input| largest_request(&input.0));
        let seed = Seed { id, promise: promise / (1.0 + bytes as f64 / LARGE), rounds: 0 };
        self.bandit.add_arm(seed.prior(0));
        self.seeds.push(seed);
        Ok(())
    }

    fn next(&mut self, state: &mut State) -> Result<CorpusId, Error> {
        self.draw = self.bandit.draw(&mut fastrand::Rng::with_seed(state.rand_mut().next()));
        let id = self
            .draw
            .map(|draw| self.seeds[draw.arm].id)
            .ok_or_else(|| Error::empty("the corpus is empty"))?;
        self.set_current_scheduled(state, Some(id))?;
        Ok(id)
    }

    fn set_current_scheduled(&mut self, state: &mut State, id: Option<CorpusId>) -> Result<(), Error> {
        *state.corpus_mut().current_mut() = id;
        Ok(())
    }
}

impl RemovableScheduler<SequenceInput, State> for Exp3Scheduler {
    fn on_remove(
        &mut self,
        _: &mut State,
        id: CorpusId,
        _: &Option<Testcase<SequenceInput>>,
    ) -> Result<(), Error> {
        self.seeds
            .binary_search_by_key(&id, |seed| seed.id)
            .into_iter()
            .for_each(|arm| self.bandit.retire(arm));
        Ok(())
    }
}
