//! What a client holds: the plans that are ready. No call here waits for the worker, or computes with the model.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use ahash::AHashMap;
use fastrand::Rng;
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::{FieldWeights, Mutant};

use crate::plan::Plan;
use crate::worker::{self, MAX_SEEDS, News, Request};
use crate::{Error, Preset, thread};

pub const DEFAULT_SHARE: f64 = 0.03;

/// After this many mutants, a seed is planned again, with new noise and the latest model.
const PLAN_LIFE: u32 = 256;

pub struct Settings {
    /// The campaign's folder.
    pub out: PathBuf,
    /// With none, a stored model of any size goes on, and a new one is small.
    pub preset: Option<Preset>,
    /// The share of one core for training and planning, up to 1. At 0, a stored model is used as it is.
    pub share: f64,
    /// The first client trains and stores the model. The others load it.
    pub is_first: bool,
    pub seed: u64,
}

/// Seeds are known by a key of the caller's choice.
pub struct Learner {
    requests: SyncSender<Request>,
    news: Receiver<News>,
    /// Each with the number of mutants that it has made.
    plans: AHashMap<usize, (Plan, u32)>,
    notices: Vec<String>,
}

impl Learner {
    /// Starts a thread, so the process must not fork afterwards. The thread ends soon after this is dropped.
    pub fn start(settings: Settings) -> Result<Self, Error> {
        let ((requests, inbox), (outbox, news)) = (sync_channel(MAX_SEEDS), sync_channel(MAX_SEEDS));
        thread::start()?.spawn(move || worker::run(settings, inbox, outbox));
        Ok(Self { requests, news, plans: AHashMap::new(), notices: Vec::new() })
    }

    /// A new corpus entry, or one that has been replaced. It is passed over if the worker is far behind.
    pub fn show(&mut self, key: usize, seed: &Sequence) {
        let _ = self.requests.try_send(Request::Learn(key, seed.clone()));
    }

    pub fn forget(&mut self, key: usize) {
        self.plans.remove(&key);
        let _ = self.requests.try_send(Request::Forget(key));
    }

    /// Takes in what the worker has finished.
    pub fn catch_up(&mut self) {
        for news in self.news.try_iter() {
            match news {
                News::Plan(key, Some(plan)) => drop(self.plans.insert(key, (plan, 0))),
                News::Plan(key, None) => drop(self.plans.remove(&key)),
                News::Notice(notice) => self.notices.push(notice),
            }
        }
    }

    pub fn has_plan(&self, key: usize) -> bool {
        self.plans.contains_key(&key)
    }

    pub fn has_any_plan(&self) -> bool {
        !self.plans.is_empty()
    }

    /// Nothing if no plan is ready for the seed.
    pub fn mutant(&mut self, key: usize, heat: &FieldWeights, rng: &mut Rng) -> Option<Mutant> {
        let (plan, made) = self.plans.get_mut(&key)?;
        *made = made.saturating_add(1);
        if *made == PLAN_LIFE {
            let _ = self.requests.try_send(Request::Replan(key));
        }
        plan.mutant(heat, rng)
    }

    /// What the user should hear of, such as a damaged file.
    pub fn take_notices(&mut self) -> Vec<String> {
        self.catch_up();
        std::mem::take(&mut self.notices)
    }
}
