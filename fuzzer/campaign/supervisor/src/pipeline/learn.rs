//! Feeds the mutators' knowledge and the studies, from entries, answers and agents.

use libafl::corpus::{Corpus, CorpusId};
use libafl::state::HasCorpus;
use libafl::{Error, HasMetadata, HasScheduler};
use spanfuzz_ir::http::was_handled;
use spanfuzz_ir::stored::Stored;
use spanfuzz_mutate::{Knowledge, Mutant};
use spanfuzz_observation::{Described, EdgeId, Entry, Exchange, Feature, Observation};
use spanfuzz_schedule::Work;
use xxhash_rust::xxh3::xxh3_64;

use super::{Parts, Pipeline};
use crate::note::ClientMessage;
use crate::task::{Minimised, Subject};
use crate::wiring::{Provenance, SequenceInput, State, portable};

impl Pipeline {
    /// Entries come from tasks, from other clients and from disk. All of them pass through the corpus.
    pub(super) fn catch_up(&mut self, state: &State) -> Result<(), Error> {
        let corpus = state.corpus();
        if corpus.last() <= self.learned {
            return Ok(());
        }
        let mut new: Vec<_> = corpus.ids().rev().take_while(|&id| Some(id) > self.learned).collect();
        let origin = |id| Ok::<_, Error>(corpus.get(id)?.borrow().metadata::<Provenance>()?.origin);
        // An operation's first example should be a seed.
        new.sort_by_key(|&id| (!origin(id).is_ok_and(|origin| origin.is_seed), id));
        let (Knowledge { pool, grammar, .. }, rng) =
            (&mut *self.lab.knowledge.borrow_mut(), &mut *self.lab.rng.borrow_mut());
        for id in new {
            let (SequenceInput(sequence), origin) = (corpus.cloned_input_for_id(id)?, origin(id)?);
            // What the service has refused would crowd out what it takes.
            if origin.is_seed || origin.succeeded {
                sequence.steps.iter().for_each(|step| pool.learn_request(&step.request, rng));
            }
            let succeeded = |at: usize| match origin.is_seed {
                true => sequence.steps[at].recorded_status < 400,
                false => at + 1 == sequence.steps.len(),
            };
            grammar.learn(&sequence, |at| origin.succeeded && succeeded(at), origin.is_seed, rng);
            self.mutator.show(id, &sequence);
            if origin.is_seed {
                self.mutator.routes.learn_prefixes(&sequence);
                self.system.allow_pooling(&sequence);
            }
            let (number, clients) = self.share;
            if xxh3_64(&sequence.seal()) % clients as u64 == number as u64 {
                let new_edges = corpus.get(id)?.borrow().metadata::<Provenance>()?.new_edges;
                self.studies.iter_mut().for_each(|studies| studies.enlist(id, origin, new_edges));
            }
        }
        self.learned = corpus.last();
        Ok(())
    }

    pub fn learn_words(&mut self, Described { constants, enums, records: types, .. }: Described) {
        let Knowledge { dictionary, records, may_roam, .. } = &mut *self.lab.knowledge.borrow_mut();
        // A service may have the user's own password as a default.
        let is_harmless = |word: &Vec<u8>| !self.system.holds_credential(word);
        for (service, mut constants) in constants {
            constants.strings.retain(is_harmless);
            if *may_roam && self.share.0 == 0 {
                self.mutator.routes.add(constants.strings.iter().map(Vec::as_slice));
            }
            dictionary.add_constants(service, constants);
        }
        for mut set in enums {
            set.members.retain(is_harmless);
            dictionary.add_set(set);
        }
        types.into_iter().for_each(|record| records.add(record));
    }

    /// From the last run of an entry that was just kept.
    pub(super) fn learn_answers(&self, run: &Observation) {
        let (knowledge, edges) =
            (&mut *self.lab.knowledge.borrow_mut(), self.system.agents().edges().borrow());
        for exchange in &run.exchanges {
            let answer = exchange.answer.as_ref().ok().filter(|answer| answer.status < 300);
            if let Some(body) = answer.and_then(|answer| self.system.answer_tree(answer)) {
                knowledge.pool.learn_answer(&body, &mut self.lab.rng.borrow_mut());
            }
            let ran = exchange
                .trace
                .spans
                .iter()
                .flat_map(|span| span.edges.iter().map(|edge| (span.service, edge.0)));
            let files = ran.filter_map(|(service, edge)| Some((service, &*edges.key(edge)?.file)));
            knowledge.dictionary.learn_reach(&exchange.step.operation, files);
        }
    }

    pub(super) fn learn_acceptance(&mut self, Mutant { sequence, aim, word, .. }: Mutant, run: &Observation) {
        // A value that is accepted, and makes a later step hang, would slow every mutant that takes it over.
        if let Some(((step, field), word)) = aim.zip(word)
            && run.exchange(step).is_some_and(Exchange::succeeded)
            && run.exchanges.iter().all(|exchange| was_handled(exchange.status()))
        {
            self.lab.knowledge.borrow_mut().grammar.accept(field, &word, &mut self.lab.rng.borrow_mut());
        }
        self.writes.note(sequence, run);
    }

    /// Other clients keep the original until the campaign resumes.
    pub(super) fn replace_minimised(&mut self, parts: &mut Parts) -> Result<(), Error> {
        for studies in &mut self.studies {
            for (id, Minimised { stable, costs }) in
                studies.take_minimised().map_err(|error| Error::unknown(error.to_string()))?
            {
                let Ok(mut entry) = parts.state.corpus().get(id).map(|entry| entry.borrow_mut()) else {
                    continue;
                };
                let Some(SequenceInput(original)) =
                    entry.input_mut().replace(SequenceInput(stable.sequence.clone()))
                else {
                    continue;
                };
                let coverage = portable(&stable.features, &self.system.agents().edges().borrow());
                let origin = entry.metadata::<Provenance>()?.origin;
                self.mutator.forget(id);
                self.mutator.show(id, &stable.sequence);
                ClientMessage::Replaced {
                    original,
                    by: Entry { sequence: stable.sequence, coverage, origin },
                }
                .send(parts.manager)?;
                self.saved += Work::saving(costs.0, costs.1, parts.fuzzer.scheduler().uses()).max(0.0);
            }
        }
        Ok(())
    }
}

/// Nothing if the entry has been retired.
pub fn subject(state: &State, id: CorpusId) -> Option<Subject> {
    let entry = state.corpus().get(id).ok()?.borrow();
    let Provenance { origin, own, .. } = entry.metadata().ok()?;
    let own = own.iter().map(|&(edge, bucket)| Feature { edge: EdgeId(edge), bucket }).collect();
    Some(Subject { sequence: entry.input().clone()?.0, is_seed: origin.is_seed, own })
}
