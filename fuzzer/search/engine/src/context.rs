//! What all tasks and jobs of one client share. They run on one thread, and hold no borrow across an `await`.

use std::cell::RefCell;
use std::hash::Hash;

use ahash::{AHashMap, RandomState};
use fastrand::Rng;
use spanfuzz_mutate::Knowledge;
use spanfuzz_mutate::mutator::{MutationContext, MutatorRegistry};
use spanfuzz_oracle::Oracles;
use spanfuzz_redact::Redactor;

use crate::corpus::Corpus;
use crate::event::Event;
use crate::needed_keys::NeededKeys;
use crate::strategy::Strategy;

/// After this many different attempts, all are forgotten and may be made again. A table of 4 MB holds as many.
const MAX_ATTEMPTS: usize = 7 << 15;

pub struct TaskContext {
    pub strategy: Strategy,
    pub oracles: Oracles,
    pub knowledge: RefCell<Knowledge>,
    pub rng: RefCell<Rng>,
    /// Every event passes through it. A task that writes a file of its own must use it too.
    pub redactor: Redactor,
    pub(crate) corpus: RefCell<Corpus>,
    pub(crate) needed_keys: RefCell<NeededKeys>,
    mutators: MutatorRegistry,
    attempts: RefCell<AHashMap<u64, u8>>,
    /// What has happened in the engine's current step, which returns them.
    events: RefCell<Vec<Event>>,
}

impl TaskContext {
    pub(crate) fn new(
        strategy: Strategy,
        oracles: Oracles,
        mutators: MutatorRegistry,
        corpus: Corpus,
        redactor: Redactor,
        seed: u64,
    ) -> Self {
        Self {
            strategy,
            oracles,
            knowledge: RefCell::default(),
            rng: Rng::with_seed(seed).into(),
            redactor,
            corpus: corpus.into(),
            needed_keys: RefCell::default(),
            mutators,
            attempts: RefCell::default(),
            events: RefCell::default(),
        }
    }

    /// Counts an attempt at something, and returns whether it is one of the first `most`. Most entries are much like
    /// their parents, so this keeps an analysis to what is new in each.
    pub fn try_attempt(&self, what: impl Hash, most: u8) -> bool {
        let mut attempts = self.attempts.borrow_mut();
        if attempts.len() >= MAX_ATTEMPTS {
            attempts.clear();
        }
        let count = attempts.entry(RandomState::with_seeds(1, 2, 3, 4).hash_one(what)).or_default();
        *count = count.saturating_add(1);
        *count <= most
    }

    /// Lends what mutators work with, including a random entry to take steps from.
    pub fn with_mutation_context<T>(&self, mutate: impl FnOnce(&mut MutationContext) -> T) -> T {
        let (knowledge, mutators, level) = (&*self.knowledge.borrow(), &self.mutators, self.strategy.level());
        self.corpus.borrow().with_random_entry(&mut self.rng.borrow_mut(), |entry, rng| {
            let donor = if self.strategy.uses_splicing() { entry } else { None };
            mutate(&mut MutationContext { rng, knowledge, mutators, donor, level })
        })
    }

    /// Shows a message to the user.
    pub fn notify(&self, message: String) {
        self.emit(Event::Notice(message));
    }

    pub(crate) fn emit(&self, event: Event) {
        self.events.borrow_mut().push(event.masked(&self.redactor));
    }

    pub(crate) fn take_events(&self) -> Vec<Event> {
        self.events.take()
    }
}
