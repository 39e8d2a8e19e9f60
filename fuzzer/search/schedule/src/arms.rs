//! Weighted arms, mixed with uniform choice. Every operation takes O(log K).

use fastrand::Rng;

use crate::Draw;
use crate::sum_tree::SumTree;

#[derive(Debug, Default)]
pub struct Arms {
    weights: Vec<f64>,
    /// The weight of each arm that is awake.
    weighted: SumTree,
    /// 1 for each arm that is awake.
    uniform: SumTree,
}

impl Arms {
    pub fn push(&mut self, weight: f64) {
        self.weights.push(weight);
        self.weighted.push(weight);
        self.uniform.push(1.0);
    }

    /// K, the number of arms that are awake.
    pub fn count(&self) -> f64 {
        self.uniform.total()
    }

    pub fn set_weight(&mut self, arm: usize, weight: f64) {
        self.weights[arm] = weight;
        self.weighted.set(arm, weight * self.uniform.weight(arm));
    }

    pub fn set_awake(&mut self, arm: usize, awake: bool) {
        if awake != (self.uniform.weight(arm) > 0.0) {
            self.uniform.set(arm, f64::from(u8::from(awake)));
            self.set_weight(arm, self.weights[arm]);
        }
    }

    /// CloudFuzz, algorithm 2, line 9.
    pub fn probability(&self, arm: usize, gamma: f64) -> f64 {
        (1.0 - gamma) * self.weighted.weight(arm) / self.weighted.total()
            + gamma * self.uniform.weight(arm) / self.count()
    }

    /// CloudFuzz, algorithm 2, line 10.
    pub fn draw(&self, gamma: f64, rng: &mut Rng) -> Option<Draw> {
        while self.count() > 0.0 {
            let tree = if rng.f64() < gamma { &self.uniform } else { &self.weighted };
            let arm = tree.find(rng.f64() * tree.total());
            // Rounding can land on a neighbouring arm that sleeps.
            if self.uniform.weight(arm) > 0.0 {
                return Some(Draw { arm, favour: self.probability(arm, gamma) * self.count() });
            }
        }
        None
    }
}
