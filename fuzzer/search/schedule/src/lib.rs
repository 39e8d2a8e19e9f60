//! Bandits, and the gain that rewards them. This is pure maths, which knows nothing of entries, requests or clocks.

mod arms;
mod baseline;
mod cloudfuzz;
mod exp3;
mod gain;
mod sum_tree;

use fastrand::Rng;

pub use baseline::{Fixed, Queue, Ucb};
pub use cloudfuzz::PaperExp3;
pub use exp3::Exp3;
pub use gain::{Cost, Gain, Work};

/// Chooses among arms that join over time, may sleep, and are rewarded late.
pub trait Bandit {
    /// Arms are numbered from 0, in the order in which they join. The prior is the arm's relative weight at the start.
    fn add_arm(&mut self, prior: f64);

    /// Returns `None` if all arms sleep.
    fn draw(&mut self, rng: &mut Rng) -> Option<Draw>;

    /// `reward` is in [0, 1], and 0.5 is what any arm would have earned.
    fn reward(&mut self, _draw: Draw, _reward: f64) {}

    fn set_prior(&mut self, _arm: usize, _prior: f64) {}

    /// An arm that sleeps is not drawn, and keeps what was learned about it.
    fn set_awake(&mut self, arm: usize, awake: bool);
}

/// The choice of an arm, to be rewarded when its outcome is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Draw {
    pub arm: usize,
    /// K·p at the time of the draw: how much likelier the arm was than under uniform choice.
    favour: f64,
}

impl Draw {
    /// A draw by a policy that does not weigh rewards by their probability.
    pub fn of(arm: usize) -> Self {
        Self { arm, favour: 1.0 }
    }
}

#[cfg(test)]
mod simulation;
