//! Exp3 exactly as CloudFuzz has it, in algorithm 2.

use std::f64::consts::E;

use fastrand::Rng;

use crate::arms::Arms;
use crate::{Bandit, Draw};

/// Weights only grow. When one's logarithm passes this, all are divided alike, which changes no probability.
const RESCALE: f64 = 300.0;

#[derive(Debug)]
pub struct PaperExp3 {
    /// T, the number of rounds. It doubles whenever it is reached, for a campaign that has no set end.
    horizon: f64,
    rounds: f64,
    log_weights: Vec<f64>,
    /// The logarithm of what all weights have been divided by.
    scale: f64,
    arms: Arms,
}

impl PaperExp3 {
    pub fn new(horizon: u64) -> Self {
        Self {
            horizon: horizon.max(1) as f64,
            rounds: 0.0,
            log_weights: Vec::new(),
            scale: 0.0,
            arms: Arms::default(),
        }
    }

    /// Line 2. The formula exceeds 1 for a large corpus, so it is capped.
    pub fn gamma(&self) -> f64 {
        let arms = self.arms.count().max(1.0);
        (3.0 * arms * arms.ln() / (2.0 * self.horizon * (E - 1.0))).sqrt().min(1.0)
    }

    pub fn probability(&self, arm: usize) -> f64 {
        self.arms.probability(arm, self.gamma())
    }

    fn weigh(&mut self, arm: usize) {
        self.arms.set_weight(arm, (self.log_weights[arm] - self.scale).exp().max(f64::MIN_POSITIVE));
    }
}

impl Bandit for PaperExp3 {
    /// Line 6: every arm starts at weight 1.
    fn add_arm(&mut self, _: f64) {
        self.log_weights.push(0.0);
        self.arms.push(1.0);
        self.weigh(self.log_weights.len() - 1);
    }

    fn draw(&mut self, rng: &mut Rng) -> Option<Draw> {
        self.rounds += 1.0;
        if self.rounds > self.horizon {
            self.horizon *= 2.0;
        }
        self.arms.draw(self.gamma(), rng)
    }

    /// Lines 14 and 20: w ← w·exp(γ·(G/p)/K).
    fn reward(&mut self, draw: Draw, reward: f64) {
        self.log_weights[draw.arm] += self.gamma() * reward / draw.favour;
        self.weigh(draw.arm);
        if self.log_weights[draw.arm] - self.scale > RESCALE {
            self.scale = self.log_weights[draw.arm];
            for arm in 0..self.log_weights.len() {
                self.weigh(arm);
            }
        }
    }

    fn set_awake(&mut self, arm: usize, awake: bool) {
        self.arms.set_awake(arm, awake);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_round_agrees_with_the_paper_worked_by_hand() {
        let mut bandit = PaperExp3::new(100);
        for _ in 0..4 {
            bandit.add_arm(1.0);
        }
        // γ = √(3·4·ln 4 / (2·100·(e − 1))) = 0.22002.
        assert!((bandit.gamma() - 0.22002).abs() < 1e-5);
        // G = 0.8 at p = 1/4 gives w = exp(0.22002·3.2/4) = 1.19246, so p = 0.77998·1.19246/4.19246 + 0.05500.
        let draw = bandit.draw(&mut Rng::with_seed(0)).unwrap();
        bandit.reward(draw, 0.8);
        assert!((bandit.probability(draw.arm) - 0.27685).abs() < 1e-5);
    }
}
