//! The default policy: our Exp3 over entries and over tasks.

use fastrand::Rng;
use spanfuzz_ir::Sequence;
use spanfuzz_schedule::{Bandit, Cost, Draw, Exp3, Gain};

use super::interface::{Policy, RoundResult, TaskState};
use super::task_bandit::TaskBandit;
use crate::entry::EntryInfo;

pub struct TunedExp3 {
    entries: Exp3,
    tasks: TaskBandit,
    gain: Gain,
}

impl TunedExp3 {
    pub fn new(cost: Cost) -> Self {
        Self {
            entries: Exp3::default(),
            tasks: TaskBandit::new(Exp3::default(), |task| task.weight),
            gain: Gain::tuned(cost),
        }
    }
}

impl Policy for TunedExp3 {
    fn add_entry(&mut self, _: usize, _: &Sequence, _: &EntryInfo) {
        self.entries.add_arm(1.0);
    }

    fn remove_entry(&mut self, entry: usize) {
        self.entries.set_awake(entry, false);
    }

    fn next_entry(&mut self, rng: &mut Rng) -> Option<Draw> {
        self.entries.draw(rng)
    }

    fn next_task(&mut self, tasks: &[TaskState], rng: &mut Rng) -> Option<Draw> {
        self.tasks.draw(tasks, rng)
    }

    fn reward(&mut self, round: &RoundResult) {
        let reward = self.gain.reward(round.work);
        self.tasks.reward(round.task, reward);
        if let Some(entry) = round.entry {
            self.entries.reward(entry, reward);
        }
    }

    fn takes_weights(&self) -> bool {
        true
    }

    fn set_entry_weight(&mut self, entry: usize, weight: f64) {
        self.entries.set_prior(entry, weight);
    }
}
