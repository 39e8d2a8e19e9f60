//! Our Exp3: CloudFuzz's algorithm 2, tuned.
//!
//! As published, its rewards all lie near 0.5 and its γ reaches 1 on a large corpus, so it draws uniformly.
//! This one centres the reward on zero, fixes γ, starts a new arm high, and forgets.

use fastrand::Rng;

use crate::arms::Arms;
use crate::{Bandit, Draw};

/// The share of draws that are uniform. It also bounds an importance weight, at 1/γ.
const GAMMA: f64 = 0.1;

/// The step in log weight for a full reward on an arm of average probability.
const RATE: f64 = 5.0;

/// A new entry is the likeliest to lead to new code, so it starts 20 times as likely as an exhausted one.
const START: f64 = 3.0;

/// Each pull draws a log weight this much toward zero, so that an arm's past counts for some 30 pulls.
const FORGETTING: f64 = 0.03;

/// Log weights stay within this of zero: no arm takes over, and no sum overflows.
const BOUND: f64 = 6.0;

#[derive(Debug, Default)]
pub struct Exp3 {
    /// Each arm's prior, and its log weight.
    learned: Vec<(f64, f64)>,
    arms: Arms,
}

impl Exp3 {
    pub fn probability(&self, arm: usize) -> f64 {
        self.arms.probability(arm, GAMMA)
    }

    fn weigh(&mut self, arm: usize) {
        let (prior, log_weight) = self.learned[arm];
        self.arms.set_weight(arm, prior * log_weight.exp());
    }
}

impl Bandit for Exp3 {
    fn add_arm(&mut self, prior: f64) {
        self.learned.push((prior, START));
        self.arms.push(prior * START.exp());
    }

    fn draw(&mut self, rng: &mut Rng) -> Option<Draw> {
        self.arms.draw(GAMMA, rng)
    }

    /// Lines 14 and 20 of algorithm 2.
    fn reward(&mut self, draw: Draw, reward: f64) {
        let estimate = (2.0 * reward - 1.0) / draw.favour;
        // An unlikely arm's losses count many times over. It forgets faster by the same factor, or it would never recover.
        let memory = 1.0 - FORGETTING / draw.favour.min(1.0);
        let log_weight = &mut self.learned[draw.arm].1;
        *log_weight = (*log_weight * memory + RATE * estimate).clamp(-BOUND, BOUND);
        self.weigh(draw.arm);
    }

    fn set_prior(&mut self, arm: usize, prior: f64) {
        self.learned[arm].0 = prior;
        self.weigh(arm);
    }

    fn set_awake(&mut self, arm: usize, awake: bool) {
        self.arms.set_awake(arm, awake);
    }
}
