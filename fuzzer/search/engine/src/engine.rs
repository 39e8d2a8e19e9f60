//! The engine as its supervisor sees it: inputs go in, and each step returns what has happened.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use libafl::corpus::CorpusId;
use spanfuzz_api::request::is_generated;
use spanfuzz_ir::{Sequence, Text, Value};
use spanfuzz_mutate::flatten_nested;
use spanfuzz_mutate::mutator::MutatorRegistry;
use spanfuzz_observation::{Entry, ProgramInfo};
use spanfuzz_openapi::Description;
use spanfuzz_oracle::Oracles;
use spanfuzz_redact::placeholder;
use tokio::time::timeout;

use crate::backend::Backend;
use crate::components::observer::RunObserver;
use crate::context::TaskContext;
use crate::corpus::{Corpus, to_features};
use crate::dispatcher::{Dispatcher, MAX_STEP};
use crate::event::Event;
use crate::job::confirm::{Crash, crash_event, retry_failure};
use crate::job::explore::Exploration;
use crate::job::outage::Outage;
use crate::job::prime::{SeedQueue, retire_if_stale};
use crate::job::rerun::RerunQueue;
use crate::job::restore::restore_operands;
use crate::job::runner::Runner;
use crate::learning;
use crate::policy::interface::{Policy, PolicyError};
use crate::priority::RUNS_PER_SEED_CHECK;
use crate::stats::StatsDelta;
use crate::strategy::{ClientId, Strategy};
use crate::task::builtin::Tasks;
use crate::task::interface::{TaskError, TaskSetup};

pub struct EngineConfig {
    pub strategy: Strategy,
    pub policy: Box<dyn Policy>,
    pub tasks: Tasks,
    pub mutators: MutatorRegistry,
    pub oracles: Oracles,
    pub client: ClientId,
    /// Seeds the random numbers. Each client should have its own.
    pub seed: u64,
    /// What a finding names as its service when no agent saw it.
    pub default_service: String,
    pub has_agents: bool,
    pub is_disposable: bool,
    /// Where a task may keep a file of its own.
    pub out: PathBuf,
}

/// It must be used inside a tokio `LocalSet`. Dropping it aborts what is in flight.
pub struct Engine<B: Backend> {
    runner: Rc<Runner<B>>,
    dispatcher: Dispatcher,
    seeds: Rc<SeedQueue>,
    reruns: Rc<RerunQueue>,
    explorations: Vec<Rc<Exploration<B>>>,
    /// The seeds that once succeeded. The next to be checked for staleness comes first.
    seeds_to_check: VecDeque<CorpusId>,
    /// The number of runs at which that is due.
    next_seed_check: u64,
    /// The last entry that the mutators and tasks have seen.
    last_learned: Option<CorpusId>,
}

impl<B: Backend> Engine<B> {
    pub fn new(backend: B, config: EngineConfig) -> Result<Self, TaskError> {
        let EngineConfig { strategy, policy, tasks, mutators, oracles, client, seed, .. } = config;
        let (corpus, redactor) = (Corpus::new(policy, seed), backend.redactor().clone());
        let context = Rc::new(TaskContext::new(strategy, oracles, mutators, corpus, redactor, seed));
        let setup = TaskSetup {
            context: context.clone(),
            client,
            seed,
            has_agents: config.has_agents,
            is_disposable: config.is_disposable,
            out: config.out,
        };
        Ok(Self {
            dispatcher: Dispatcher::new(tasks.create(&setup)?),
            runner: Rc::new(Runner::new(backend, context, config.default_service)),
            seeds: Rc::default(),
            reruns: Rc::default(),
            explorations: Vec::new(),
            seeds_to_check: VecDeque::new(),
            next_seed_check: RUNS_PER_SEED_CHECK,
            last_learned: None,
        })
    }

    /// Primes seeds and explores, without mutating.
    pub async fn prime_step(&mut self) -> Vec<Event> {
        if self.runner.backend.requests_left() > 0 {
            self.seeds.start_jobs(&self.runner);
        }
        self.idle_step().await
    }

    /// Plays one round, unless the entries of an earlier build are still being run again.
    pub async fn fuzz_step(&mut self) -> Result<Vec<Event>, PolicyError> {
        if self.runner.backend.requests_left() > 0 {
            self.seeds.start_jobs(&self.runner);
            self.reruns.start_jobs(&self.runner);
            if !self.reruns.is_busy() && self.corpus_size() > 0 {
                self.learn_new_entries();
                if self.dispatcher.play_round(&self.runner).await? {
                    self.check_seed_if_due();
                    return Ok(self.take_events());
                }
            }
        }
        Ok(self.idle_step().await)
    }

    /// Starts nothing, and waits a moment for a job to end.
    pub async fn idle_step(&mut self) -> Vec<Event> {
        let _ = timeout(MAX_STEP, self.runner.next_job_end()).await;
        self.take_events()
    }

    pub fn add_seeds(&self, seeds: impl IntoIterator<Item = Sequence>) {
        for seed in seeds {
            let mut seed = self.runner.context.redactor.restore(&seed);
            self.runner.context.redactor.learn_seed(&seed);
            if !self.runner.context.strategy.uses_nesting() {
                flatten_nested(&mut seed);
            }
            self.seeds.add(seed);
        }
    }

    /// Adds seeds that have arrived during the campaign, and so are not known to the guard.
    pub fn add_late_seeds(&self, seeds: Vec<Sequence>) {
        for seed in &seeds {
            self.runner.backend.allow_writes(seed);
        }
        self.add_seeds(seeds);
    }

    /// `traffic` holds the user's seeds, from which the explorer takes values.
    pub fn explore(&mut self, description: Arc<Description>, traffic: Rc<[Sequence]>) {
        self.explorations.push(Exploration::start(&self.runner, description, traffic));
    }

    /// Adds an entry that this campaign kept in an earlier run.
    pub fn restore(&self, entry: Entry) {
        if let Some(entry) = self.prepare(entry) {
            let observer = self.observe(&entry);
            self.runner.context.corpus.borrow_mut().insert(entry.sequence, observer);
        }
    }

    /// Offers another client's entry by its coverage, without running it. Returns whether it was kept.
    pub fn import(&self, entry: Entry) -> bool {
        let Some(entry) = self.prepare(entry) else { return false };
        let observer = self.observe(&entry);
        self.runner.context.corpus.borrow_mut().offer(entry.sequence, observer).is_some()
    }

    /// Adds an entry whose coverage is of another build, to be run again.
    pub fn add_outdated(&self, entry: Entry) {
        self.reruns.add(Entry { sequence: self.runner.context.redactor.restore(&entry.sequence), ..entry });
    }

    /// Ignores a fault that an earlier run or another node has reproduced.
    pub fn ignore_fault(&self, id: u64) {
        self.runner.context.corpus.borrow_mut().objective().ignore(id);
    }

    /// Sends a sequence that has failed elsewhere, as in an earlier run, and confirms what it shows.
    pub fn retry_failure(&self, sequence: Sequence, in_seeds: bool) {
        let sequence = self.runner.context.redactor.restore(&sequence);
        self.runner.spawn(retry_failure(self.runner.clone(), sequence, in_seeds));
    }

    pub fn learn_from_agents(&mut self, mut described: ProgramInfo) {
        // A service may have the user's own password as a default value.
        let is_harmless = |word: &Vec<u8>| !self.runner.context.redactor.contains_credential(word);
        for (_, constants) in &mut described.constants {
            constants.strings.retain(is_harmless);
        }
        for set in &mut described.enums {
            set.members.retain(is_harmless);
        }
        learning::public_texts(&self.runner.context, &described);
        if !self.runner.context.strategy.uses_dictionary() {
            return;
        }
        learning::locate_routes(&self.runner.context, &self.runner.backend.model().borrow(), &mut described);
        for task in &mut self.dispatcher.tasks {
            task.learn_from_agents(&described);
        }
        learning::from_agents(&self.runner.context, described);
    }

    /// Takes the values that another node has seen in responses, by key. That node masks only its own credentials.
    pub fn import_values(&self, values: &[(Text, Value)]) {
        self.runner.backend.add_foreign_values(&Value::map(values.iter().cloned()));
        let context = &self.runner.context;
        for (key, value) in values.iter().filter(|(key, value)| context.redactor.learn_live_value(key, value))
        {
            context.knowledge.borrow_mut().pool.learn_shared(key, value, &mut context.rng.borrow_mut());
        }
    }

    /// The values that responses have added since the last call, apart from those that may be somebody's data.
    pub fn export_values(&self) -> Vec<(Text, Value)> {
        let mut values = self.runner.context.knowledge.borrow_mut().pool.take_unshared();
        values.retain(|(key, value)| self.runner.context.redactor.may_share(key, value));
        values
    }

    /// Keeps the cause of a crash from being sent again. Returns its finding, unless the user has silenced it.
    pub fn record_crash(&self, crash: Crash, in_seeds: bool) -> Option<Event> {
        let position = crash.sequence.steps.iter().position(|step| step.id == crash.fault.step)?;
        if crash.is_reproduced {
            self.runner.context.knowledge.borrow_mut().block_fields(&crash.sequence, position);
            self.seeds.remove_request(&crash.sequence.steps[position]);
        }
        if self.runner.context.oracles.silences(&crash.fault) {
            return None;
        }
        Some(crash_event(&self.runner, crash, in_seeds).masked(&self.runner.context.redactor))
    }

    /// The statistics since the last call.
    pub fn take_stats(&self) -> StatsDelta {
        self.runner.stats.take().into_delta(&self.runner.backend.edges().borrow())
    }

    pub fn is_priming(&self) -> bool {
        self.seeds.is_busy()
    }

    /// Whether the seeds are primed, and exploration has had its head start.
    pub fn is_ready_to_fuzz(&self) -> bool {
        !self.is_priming() && !self.explorations.iter().any(|exploration| exploration.has_head_start())
    }

    pub fn is_idle(&self) -> bool {
        self.runner.job_count() == 0
    }

    /// Whether a fault is being confirmed, or a run is in flight that may turn out to hang. A hang needs a control.
    pub fn awaits_verdicts(&self) -> bool {
        let priorities = &self.runner.priorities;
        let may_hang = priorities.runs_in_flight.get() > 0 && self.runner.controls.borrow().count() > 0;
        priorities.pending_faults.get() > 0 || may_hang
    }

    /// The outage that the controls show, if it has not ended.
    pub fn outage(&self) -> Option<Outage> {
        self.runner.health.borrow().outage.clone()
    }

    pub fn corpus_size(&self) -> usize {
        self.runner.context.corpus.borrow().count()
    }

    /// The first few of the user's seeds that succeeded.
    pub fn working_seeds(&self, count: usize) -> Vec<Sequence> {
        let corpus = self.runner.context.corpus.borrow();
        let ids = corpus.ids_after(None).into_iter().filter(|&id| corpus.is_working_seed(id));
        ids.filter_map(|id| corpus.sequence(id)).take(count).collect()
    }

    /// Puts the pins and credentials back into a stored entry. If it also lacks an operand, a job takes it over.
    fn prepare(&self, entry: Entry) -> Option<Entry> {
        let sequence = self.runner.context.redactor.restore(&entry.sequence);
        // The seed may have been given to another client or node. One that was made from a description allows nothing.
        if entry.origin.is_seed && !sequence.steps.iter().any(|step| is_generated(&step.request)) {
            self.runner.backend.allow_writes(&sequence);
        }
        if entry.origin.is_seed || !placeholder::is_in(&sequence) {
            return Some(Entry { sequence, ..entry });
        }
        self.runner.spawn(restore_operands(self.runner.clone(), sequence, self.observe(&entry)));
        None
    }

    fn observe(&self, entry: &Entry) -> RunObserver {
        let features = to_features(&entry.coverage, &mut self.runner.backend.edges().borrow_mut());
        RunObserver::of_stable(features, entry.origin, None)
    }

    fn check_seed_if_due(&mut self) {
        if self.dispatcher.runs < self.next_seed_check {
            return;
        }
        self.next_seed_check += RUNS_PER_SEED_CHECK;
        if let Some(id) = self.seeds_to_check.pop_front()
            && let Some(seed) = self.runner.context.corpus.borrow().sequence(id)
        {
            self.seeds_to_check.push_back(id);
            self.runner.spawn(retire_if_stale(self.runner.clone(), id, seed));
        }
    }

    /// Entries come from jobs, from other clients and from disk. All of them pass through the corpus.
    fn learn_new_entries(&mut self) {
        let corpus = self.runner.context.corpus.borrow();
        let ids = corpus.ids_after(self.last_learned);
        let mut entries: Vec<_> = ids.iter().filter_map(|&id| corpus.entry(id)).collect();
        drop(corpus);
        self.last_learned = self.last_learned.max(ids.last().copied());
        // An operation's first example should come from a seed.
        entries.sort_by_key(|entry| !entry.origin.is_seed);
        for entry in entries {
            learning::from_entry(&self.runner.context, &entry);
            for task in &mut self.dispatcher.tasks {
                task.add_entry(&entry);
            }
            if entry.origin.is_seed {
                self.runner.backend.allow_pooling(&entry.sequence);
                if entry.origin.succeeded {
                    self.seeds_to_check.push_back(entry.id);
                }
            }
        }
    }

    /// What has happened since the last step. Jobs also go on while the caller awaits something else.
    pub fn take_events(&mut self) -> Vec<Event> {
        for task in &mut self.dispatcher.tasks {
            task.poll();
        }
        let events = self.runner.context.take_events();
        for event in &events {
            if let Event::Retired(id, _) = event {
                self.dispatcher.change_entry(*id, None);
            }
        }
        events
    }
}

impl<B: Backend> Drop for Engine<B> {
    fn drop(&mut self) {
        self.runner.abort_jobs();
    }
}
