//! The learner's background thread. In a loop, it receives corpus entries, trains or loads the model, and makes plans.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use spanfuzz_ir::{Sequence, Value};

use crate::grammar::{Derivation, Rule};
use crate::model::Model;
use crate::plan::Plan;
use crate::thread::Throttle;
use crate::vocabulary::Token;
use crate::{DEFAULT_SHARE, Error, Settings, store};

/// When the worker holds this many entries, a new one replaces a random one.
pub const MAX_ENTRIES: usize = 4096;

/// Further terminals are ignored. The earliest come from real traffic, and are the most meaningful.
const MAX_TERMINALS: usize = 1024;

/// The number of training steps in an epoch. The corpus is read again before each epoch, and the model is stored after
/// it. A model makes no plans before its first epoch has ended.
const EPOCH_STEPS: u64 = 50;

/// Training has converged after `PATIENCE` epochs in a row whose loss is not below `MIN_IMPROVEMENT` times the best
/// loss.
const PATIENCE: u32 = 3;
const MIN_IMPROVEMENT: f32 = 0.95;

/// At this loss, the model reconstructs its corpus almost perfectly.
const TARGET_LOSS: f32 = 0.01;

const PLANS_PER_TURN: usize = 16;

/// How often an idle worker looks for a newer file.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub enum Request {
    Learn(usize, Sequence),
    Replan(usize),
    Forget(usize),
}

pub enum Reply {
    Plan(usize, Option<Plan>),
    Notice(String),
}

struct Worker {
    settings: Settings,
    outbox: SyncSender<Reply>,
    rng: Rng,
    entries: BTreeMap<usize, Arc<Derivation>>,
    unplanned: BTreeSet<usize>,
    alphabet: Arc<[Value]>,
    model: Option<Model>,
    /// This is `None` if the worker does not train.
    training: Option<Training>,
    may_store: bool,
    /// The time and the inode of the file that was last read. Some file systems keep only whole seconds.
    loaded: Option<(SystemTime, u64)>,
}

/// The progress of training on the current corpus.
#[derive(Default)]
pub struct Training {
    examples: Vec<Vec<Token>>,
    has_new_entries: bool,
    /// The losses of the current epoch.
    losses: Vec<f32>,
    best: Option<f32>,
    stalled_epochs: u32,
    steps: u64,
}

pub fn run(settings: Settings, inbox: Receiver<Request>, outbox: SyncSender<Reply>) {
    let mut throttle = Throttle::new(if settings.share > 0.0 { settings.share } else { DEFAULT_SHARE });
    let mut worker = Worker {
        training: (settings.is_first && settings.share > 0.0).then(Training::default),
        rng: Rng::with_seed(settings.seed),
        settings,
        outbox,
        entries: BTreeMap::new(),
        unplanned: BTreeSet::new(),
        alphabet: Arc::default(),
        model: None,
        may_store: true,
        loaded: None,
    };
    worker.load();
    let mut is_busy = false;
    loop {
        let first = inbox.recv_timeout(if is_busy { Duration::ZERO } else { POLL_INTERVAL });
        if matches!(first, Err(RecvTimeoutError::Disconnected)) {
            return;
        }
        for request in first.into_iter().chain(inbox.try_iter()).take(MAX_ENTRIES) {
            worker.handle(request);
        }
        match worker.turn() {
            Ok(has_worked) => is_busy = has_worked,
            Err(error) => {
                return worker.notify(format!("{error}; learning has stopped for this run"));
            }
        }
        throttle.pause();
    }
}

impl Worker {
    fn handle(&mut self, request: Request) {
        match request {
            Request::Learn(key, sequence) => self.add(key, Derivation::of(sequence)),
            Request::Replan(key) => drop(self.unplanned.insert(key)),
            Request::Forget(key) => self.remove(key),
        }
    }

    fn add(&mut self, key: usize, entry: Derivation) {
        if self.entries.len() >= MAX_ENTRIES
            && let Some(&evicted) = self.rng.choice(self.entries.keys())
        {
            self.remove(evicted);
        }
        for value in entry.rules.iter().filter_map(Rule::value) {
            if self.alphabet.len() < MAX_TERMINALS && !self.alphabet.contains(value) {
                self.alphabet = self.alphabet.iter().chain([value]).cloned().collect();
            }
        }
        self.entries.insert(key, Arc::new(entry));
        self.unplanned.insert(key);
        if let Some(training) = &mut self.training {
            training.has_new_entries = true;
        }
    }

    fn remove(&mut self, key: usize) {
        self.entries.remove(&key);
        self.unplanned.remove(&key);
        let _ = self.outbox.send(Reply::Plan(key, None));
    }

    /// Trains for one step and makes some plans. Returns whether there is more to do.
    fn turn(&mut self) -> Result<bool, Error> {
        if self.training.is_none() {
            self.load();
        }
        let has_trained = self.train()?;
        Ok(self.plan()? || has_trained)
    }

    fn train(&mut self) -> Result<bool, Error> {
        let Some(training) = &mut self.training else { return Ok(false) };
        let sizes = self.settings.preset.unwrap_or_default().sizes();
        let model = match &mut self.model {
            Some(model) => model,
            none => none.insert(Model::untrained(sizes, &mut self.rng)?),
        };
        // The seeds are still arriving during the first epoch, so they are added at once.
        if training.has_new_entries && (training.losses.is_empty() || model.steps < EPOCH_STEPS) {
            training.set_examples(model.examples(self.entries.values().map(|entry| &**entry)));
        }
        if training.is_over(model.sizes.steps) {
            return Ok(false);
        }
        let has_ended_epoch = training.record(model.train(&training.examples, &mut self.rng)?);
        if has_ended_epoch
            && self.may_store
            && let Err(error) = store::save(model, &self.settings.out)
        {
            self.may_store = false;
            self.notify(format!("{error}; the model of this run is not stored"));
        }
        Ok(true)
    }

    fn plan(&mut self) -> Result<bool, Error> {
        let Some(model) = &self.model else { return Ok(false) };
        // A worker that does not train uses a stored model however briefly it was trained.
        if model.steps < EPOCH_STEPS && self.training.is_some() {
            return Ok(false);
        }
        // The scheduler is most likely to draw the newest entries, so they are planned first.
        for key in std::iter::from_fn(|| self.unplanned.pop_last()).take(PLANS_PER_TURN) {
            if let Some(entry) = self.entries.get(&key) {
                let plan = Plan::new(model, entry.clone(), self.alphabet.clone(), &mut self.rng)?;
                let _ = self.outbox.send(Reply::Plan(key, plan));
            }
        }
        Ok(!self.unplanned.is_empty())
    }

    /// Reads the file, if it has changed.
    fn load(&mut self) {
        let path = store::path(&self.settings.out);
        let written = path.metadata().and_then(|file| Ok((file.modified()?, file.ino()))).ok();
        if std::mem::replace(&mut self.loaded, written) == written {
            return;
        }
        let path = path.display();
        match store::load(&self.settings.out) {
            Ok(Some(model)) if self.settings.preset.is_some_and(|preset| preset.sizes() != model.sizes) => {
                self.notify(format!("{path} is not the size that --model asks for; going on without it"));
            }
            Ok(model) => self.model = model.or(self.model.take()),
            Err(Error::Later { .. }) => {
                self.may_store = false;
                self.notify(format!(
                    "{path} was written by a later spanfuzz; it is neither used nor replaced"
                ));
            }
            Err(error) => self.notify(format!("{error}; going on without it")),
        }
    }

    /// Every client reads the same file, so only the first one reports problems.
    fn notify(&self, notice: String) {
        if self.settings.is_first {
            let _ = self.outbox.send(Reply::Notice(notice));
        }
    }
}

impl Training {
    /// Restarts training if the examples have changed. A new entry with the same tokens as a known one changes nothing.
    pub fn set_examples(&mut self, examples: Vec<Vec<Token>>) {
        self.has_new_entries = false;
        if examples != self.examples {
            *self = Self { examples, losses: std::mem::take(&mut self.losses), ..Self::default() };
        }
    }

    /// Records the loss of one step, and returns whether that step ended an epoch.
    pub fn record(&mut self, loss: f32) -> bool {
        self.steps += 1;
        self.losses.push(loss);
        if (self.losses.len() as u64) < EPOCH_STEPS {
            return false;
        }
        let mean = self.losses.drain(..).sum::<f32>() / EPOCH_STEPS as f32;
        if self.best.is_some_and(|best| mean >= best * MIN_IMPROVEMENT) {
            self.stalled_epochs += 1;
        } else {
            self.best = Some(mean);
            self.stalled_epochs = 0;
        }
        true
    }

    /// Returns whether training can stop. An epoch that has begun is always finished, so that its result is stored.
    pub fn is_over(&self, max_steps: u64) -> bool {
        let has_converged =
            self.stalled_epochs >= PATIENCE || self.best.is_some_and(|best| best < TARGET_LOSS);
        self.examples.is_empty() || (self.losses.is_empty() && (has_converged || self.steps >= max_steps))
    }
}
