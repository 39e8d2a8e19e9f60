//! The client's handle on the learned mutator. It holds the finished plans, and never waits for the worker or runs the
//! model.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use ahash::AHashMap;
use fastrand::Rng;
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::{FieldWeights, Mutant};

use crate::plan::Plan;
use crate::worker::{self, MAX_ENTRIES, Reply, Request};
use crate::{Error, Preset, thread};

pub const DEFAULT_SHARE: f64 = 0.03;

/// After this many mutants, an entry gets a new plan, with new noise and the latest model.
const MUTANTS_PER_PLAN: u32 = 256;

pub struct Settings {
    /// The campaign's folder.
    pub out: PathBuf,
    /// If this is `None`, a stored model of any size is used, and a new model is small.
    pub preset: Option<Preset>,
    /// The share of one core for training and planning, up to 1. At 0, a stored model is used as it is.
    pub share: f64,
    /// The first client trains and stores the model. The others load it.
    pub is_first: bool,
    pub seed: u64,
}

/// The caller identifies each corpus entry by a key of its own choice.
pub struct Learner {
    requests: SyncSender<Request>,
    replies: Receiver<Reply>,
    /// Each plan is stored with the number of mutants that it has made.
    plans: AHashMap<usize, (Plan, u32)>,
    notices: Vec<String>,
}

impl Learner {
    /// Starts a thread, so the process must not fork afterwards. The thread ends soon after this is dropped.
    pub fn start(settings: Settings) -> Result<Self, Error> {
        let (requests, inbox) = sync_channel(MAX_ENTRIES);
        let (outbox, replies) = sync_channel(MAX_ENTRIES);
        thread::start()?.spawn(move || worker::run(settings, inbox, outbox));
        Ok(Self { requests, replies, plans: AHashMap::new(), notices: Vec::new() })
    }

    /// Adds or replaces a corpus entry. The entry is dropped if the worker's queue is full.
    pub fn add_entry(&mut self, key: usize, entry: &Sequence) {
        let _ = self.requests.try_send(Request::Learn(key, entry.clone()));
    }

    pub fn forget(&mut self, key: usize) {
        self.plans.remove(&key);
        let _ = self.requests.try_send(Request::Forget(key));
    }

    /// Receives the plans and notices that the worker has sent.
    pub fn poll(&mut self) {
        for reply in self.replies.try_iter() {
            match reply {
                Reply::Plan(key, Some(plan)) => drop(self.plans.insert(key, (plan, 0))),
                Reply::Plan(key, None) => drop(self.plans.remove(&key)),
                Reply::Notice(notice) => self.notices.push(notice),
            }
        }
    }

    pub fn has_plan(&self, key: usize) -> bool {
        self.plans.contains_key(&key)
    }

    pub fn has_any_plan(&self) -> bool {
        !self.plans.is_empty()
    }

    /// Returns a mutant of an entry, or `None` if its plan is not ready.
    pub fn mutant(&mut self, key: usize, weights: &FieldWeights, rng: &mut Rng) -> Option<Mutant> {
        let (plan, made) = self.plans.get_mut(&key)?;
        *made = made.saturating_add(1);
        if *made == MUTANTS_PER_PLAN {
            let _ = self.requests.try_send(Request::Replan(key));
        }
        plan.mutant(weights, rng)
    }

    /// Returns the messages for the user, such as that the model's file is damaged.
    pub fn take_notices(&mut self) -> Vec<String> {
        self.poll();
        std::mem::take(&mut self.notices)
    }
}
