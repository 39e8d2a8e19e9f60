//! The policies that Exp3 is compared with.

use fastrand::Rng;

use crate::arms::Arms;
use crate::{Bandit, Draw};

/// Draws in proportion to the priors, and learns nothing.
#[derive(Debug, Default)]
pub struct Fixed(Arms);

impl Bandit for Fixed {
    fn add_arm(&mut self, prior: f64) {
        self.0.push(prior);
    }

    fn draw(&mut self, rng: &mut Rng) -> Option<Draw> {
        self.0.draw(0.0, rng)
    }

    fn set_prior(&mut self, arm: usize, prior: f64) {
        self.0.set_weight(arm, prior);
    }

    fn set_awake(&mut self, arm: usize, awake: bool) {
        self.0.set_awake(arm, awake);
    }
}

/// Takes the arms in turn.
#[derive(Debug, Default)]
pub struct Queue {
    awake: Vec<bool>,
    next: usize,
}

impl Bandit for Queue {
    fn add_arm(&mut self, _: f64) {
        self.awake.push(true);
    }

    fn draw(&mut self, _: &mut Rng) -> Option<Draw> {
        let arm = (self.next..self.awake.len()).chain(0..self.next).find(|&arm| self.awake[arm])?;
        self.next = arm + 1;
        Some(Draw::of(arm))
    }

    fn set_awake(&mut self, arm: usize, awake: bool) {
        self.awake[arm] = awake;
    }
}

/// UCB1, in O(K). A pull counts when it is drawn, or one arm would get all the draws until its reward came.
#[derive(Debug, Default)]
pub struct Ucb {
    arms: Vec<ArmStats>,
    pulls: f64,
}

#[derive(Debug, Default)]
struct ArmStats {
    pulls: f64,
    rewarded: f64,
    mean: f64,
    asleep: bool,
}

impl Bandit for Ucb {
    fn add_arm(&mut self, _: f64) {
        self.arms.push(ArmStats { mean: 0.5, ..ArmStats::default() });
    }

    fn draw(&mut self, _: &mut Rng) -> Option<Draw> {
        self.pulls += 1.0;
        let spread = 2.0 * (self.pulls + 1.0).ln();
        let bounds = self
            .arms
            .iter()
            .enumerate()
            .filter(|(_, arm)| !arm.asleep)
            .map(|(number, arm)| (number, arm.mean + (spread / arm.pulls).sqrt()));
        let (arm, _) = bounds.max_by(|a, b| a.1.total_cmp(&b.1))?;
        self.arms[arm].pulls += 1.0;
        Some(Draw::of(arm))
    }

    fn reward(&mut self, draw: Draw, reward: f64) {
        let arm = &mut self.arms[draw.arm];
        arm.rewarded += 1.0;
        arm.mean += (reward - arm.mean) / arm.rewarded;
    }

    fn set_awake(&mut self, arm: usize, awake: bool) {
        self.arms[arm].asleep = !awake;
    }
}
