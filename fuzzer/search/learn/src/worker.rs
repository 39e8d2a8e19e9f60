//! The background of a learner. In turns, it takes in seeds, trains or loads the model, and works out plans.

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

/// Past this many, a new seed takes the place of a random one.
pub const MAX_SEEDS: usize = 4096;

/// Past this many, new terminals are left out. The earliest come from real traffic, and mean the most.
const MAX_TERMINALS: usize = 1024;

/// Steps of training. Before each lesson the corpus is read anew, and after it the model is stored. A model makes
/// no plan until it has had one.
const LESSON: u64 = 50;

/// Training has converged after this many lessons in a row whose loss is not under this share of the best so far.
const PATIENCE: u32 = 3;
const BETTER: f32 = 0.95;

/// At this loss, the model writes its corpus back with next to no mistake.
const LEARNED: f32 = 0.01;

const PLANS_A_TURN: usize = 16;

/// How often an idle worker looks for a newer file.
const IDLE: Duration = Duration::from_millis(500);

pub enum Request {
    Learn(usize, Sequence),
    Replan(usize),
    Forget(usize),
}

pub enum News {
    Plan(usize, Option<Plan>),
    Notice(String),
}

struct Worker {
    settings: Settings,
    outbox: SyncSender<News>,
    rng: Rng,
    seeds: BTreeMap<usize, Arc<Derivation>>,
    unplanned: BTreeSet<usize>,
    alphabet: Arc<[Value]>,
    model: Option<Model>,
    /// Only where this worker trains.
    course: Option<Course>,
    may_store: bool,
    /// The time and the inode of the file that was last read. Some file systems keep only whole seconds.
    loaded: Option<(SystemTime, u64)>,
}

/// How training on the present corpus is going.
#[derive(Default)]
pub struct Course {
    examples: Vec<Vec<Token>>,
    has_new_seeds: bool,
    /// Of the lesson under way.
    losses: Vec<f32>,
    best: Option<f32>,
    stalls: u32,
    steps: u64,
}

pub fn run(settings: Settings, inbox: Receiver<Request>, outbox: SyncSender<News>) {
    let mut throttle = Throttle::new(if settings.share > 0.0 { settings.share } else { DEFAULT_SHARE });
    let course = (settings.is_first && settings.share > 0.0).then(Course::default);
    let (rng, (seeds, unplanned, alphabet, model, loaded)) =
        (Rng::with_seed(settings.seed), Default::default());
    let mut worker =
        Worker { settings, outbox, rng, seeds, unplanned, alphabet, model, course, may_store: true, loaded };
    worker.load();
    let mut is_busy = false;
    loop {
        let first = inbox.recv_timeout(if is_busy { Duration::ZERO } else { IDLE });
        if matches!(first, Err(RecvTimeoutError::Disconnected)) {
            return;
        }
        first.into_iter().chain(inbox.try_iter()).take(MAX_SEEDS).for_each(|request| worker.take(request));
        match worker.turn() {
            Ok(has_worked) => is_busy = has_worked,
            Err(error) => return worker.tell(format!("{error}; no more is learned in this run")),
        }
        throttle.rest();
    }
}

impl Worker {
    fn take(&mut self, request: Request) {
        match request {
            Request::Learn(key, sequence) => self.add(key, Derivation::of(sequence)),
            Request::Replan(key) => drop(self.unplanned.insert(key)),
            Request::Forget(key) => self.remove(key),
        }
    }

    fn add(&mut self, key: usize, seed: Derivation) {
        if self.seeds.len() >= MAX_SEEDS
            && let Some(&evicted) = self.rng.choice(self.seeds.keys())
        {
            self.remove(evicted);
        }
        for value in seed.rules.iter().filter_map(Rule::value) {
            if self.alphabet.len() < MAX_TERMINALS && !self.alphabet.contains(value) {
                self.alphabet = self.alphabet.iter().chain([value]).cloned().collect();
            }
        }
        self.seeds.insert(key, Arc::new(seed));
        self.unplanned.insert(key);
        self.course.iter_mut().for_each(|course| course.has_new_seeds = true);
    }

    fn remove(&mut self, key: usize) {
        self.seeds.remove(&key);
        self.unplanned.remove(&key);
        let _ = self.outbox.send(News::Plan(key, None));
    }

    /// Returns whether there was anything to do.
    fn turn(&mut self) -> Result<bool, Error> {
        if self.course.is_none() {
            self.load();
        }
        let has_trained = self.train()?;
        Ok(self.plan()? || has_trained)
    }

    fn train(&mut self) -> Result<bool, Error> {
        let Some(course) = &mut self.course else { return Ok(false) };
        let sizes = self.settings.preset.unwrap_or_default().sizes();
        let model = match &mut self.model {
            Some(model) => model,
            none => none.insert(Model::untrained(sizes, &mut self.rng)?),
        };
        // While the first lesson is under way, the seeds are still coming in.
        if course.has_new_seeds && (course.losses.is_empty() || model.steps < LESSON) {
            course.renew(model.examples(self.seeds.values().map(|seed| &**seed)));
        }
        if course.is_over(model.sizes.steps) {
            return Ok(false);
        }
        let has_ended_lesson = course.record(model.train(&course.examples, &mut self.rng)?);
        if has_ended_lesson
            && self.may_store
            && let Err(error) = store::save(model, &self.settings.out)
        {
            self.may_store = false;
            self.tell(format!("{error}; the model of this run is not stored"));
        }
        Ok(true)
    }

    fn plan(&mut self) -> Result<bool, Error> {
        // Where no training follows, a stored model serves however briefly it was trained.
        let is_ready = |model: &&Model| model.steps >= LESSON || self.course.is_none();
        let Some(model) = self.model.as_ref().filter(is_ready) else { return Ok(false) };
        // The newest seeds are the likeliest to be drawn.
        for key in std::iter::from_fn(|| self.unplanned.pop_last()).take(PLANS_A_TURN) {
            if let Some(seed) = self.seeds.get(&key) {
                let plan = Plan::new(model, seed.clone(), self.alphabet.clone(), &mut self.rng)?;
                let _ = self.outbox.send(News::Plan(key, plan));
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
                self.tell(format!("{path} is not of the size that --model asks for; going on without it"));
            }
            Ok(model) => self.model = model.or(self.model.take()),
            Err(Error::Later { .. }) => {
                self.may_store = false;
                self.tell(format!("{path} was written by a later spanfuzz; it is neither used nor replaced"));
            }
            Err(error) => self.tell(format!("{error}; going on without it")),
        }
    }

    /// Every client meets the same file, and one notice is enough.
    fn tell(&self, notice: String) {
        if self.settings.is_first {
            let _ = self.outbox.send(News::Notice(notice));
        }
    }
}

impl Course {
    /// Seeds that the model cannot tell from those it has are no reason to train on.
    pub fn renew(&mut self, examples: Vec<Vec<Token>>) {
        self.has_new_seeds = false;
        if examples != self.examples {
            *self = Self { examples, losses: std::mem::take(&mut self.losses), ..Self::default() };
        }
    }

    /// Returns whether this step ended a lesson.
    pub fn record(&mut self, loss: f32) -> bool {
        self.steps += 1;
        self.losses.push(loss);
        if (self.losses.len() as u64) < LESSON {
            return false;
        }
        let mean = self.losses.drain(..).sum::<f32>() / LESSON as f32;
        match self.best {
            Some(best) if mean >= best * BETTER => self.stalls += 1,
            _ => (self.best, self.stalls) = (Some(mean), 0),
        }
        true
    }

    /// A lesson that has begun is finished, so that what it taught is stored.
    pub fn is_over(&self, most_steps: u64) -> bool {
        let has_converged = self.stalls >= PATIENCE || self.best.is_some_and(|best| best < LEARNED);
        self.examples.is_empty() || (self.losses.is_empty() && (has_converged || self.steps >= most_steps))
    }
}
