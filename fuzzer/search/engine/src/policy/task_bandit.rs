//! A bandit whose arms are the tasks.

use fastrand::Rng;
use spanfuzz_schedule::{Bandit, Draw};

use super::interface::TaskState;

pub struct TaskBandit {
    bandit: Box<dyn Bandit>,
    prior: fn(&TaskState) -> f64,
    arms: usize,
}

impl TaskBandit {
    pub fn new(bandit: impl Bandit + 'static, prior: fn(&TaskState) -> f64) -> Self {
        Self { bandit: Box::new(bandit), prior, arms: 0 }
    }

    pub fn draw(&mut self, tasks: &[TaskState], rng: &mut Rng) -> Option<Draw> {
        for (arm, task) in tasks.iter().enumerate() {
            if arm == self.arms {
                self.bandit.add_arm((self.prior)(task));
                self.arms += 1;
            }
            self.bandit.set_awake(arm, task.has_work());
        }
        self.bandit.draw(rng)
    }

    pub fn reward(&mut self, draw: Draw, reward: f64) {
        self.bandit.reward(draw, reward);
    }
}
