//! Exp3 (CloudFuzz, algorithm 2), for arms that join over time and rewards that come late.
//!
//! As published, its rewards all lie near 0.5 and its γ reaches 1 on a large corpus, so it draws uniformly.
//! This one centres the reward on zero, fixes γ, starts a new arm high, and forgets.

use fastrand::Rng;

use crate::sum_tree::SumTree;

/// The share of draws that are uniform. It also bounds an importance weight, at 1/γ.
const GAMMA: f64 = 0.1;

/// The step in log weight for a full reward on an arm of average probability.
const RATE: f64 = 3.0;

/// A new seed stands at the frontier, so it starts 20 times as likely as a spent one.
const START: f64 = 3.0;

/// Each pull draws a log weight this much toward zero, so that an arm's past counts for some 30 pulls.
const FORGETTING: f64 = 0.03;

/// Log weights stay within this of zero: no arm takes over, and no sum overflows.
const BOUND: f64 = 6.0;

#[derive(Debug, Default)]
pub struct Exp3 {
    arms: Vec<Arm>,
    weights: SumTree,
}

#[derive(Debug)]
struct Arm {
    /// 0 once the arm is retired.
    prior: f64,
    log_weight: f64,
}

/// A pull, to be rewarded when its outcome is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Draw {
    pub arm: usize,
    /// K·p at the time of the draw: how much likelier the arm was than under uniform choice.
    favour: f64,
}

impl Exp3 {
    /// Arms are numbered from 0, in the order in which they join. The prior scales what is learned of one.
    pub fn add_arm(&mut self, prior: f64) {
        self.arms.push(Arm { prior, log_weight: START });
        self.weights.push(prior * START.exp());
    }

    /// Line 9 of algorithm 2.
    pub fn probability(&self, arm: usize) -> f64 {
        (1.0 - GAMMA) * self.weights.weight(arm) / self.weights.total() + GAMMA / self.arms.len() as f64
    }

    pub fn draw(&self, rng: &mut Rng) -> Option<Draw> {
        let arms = self.arms.len();
        while self.weights.total() > 0.0 {
            let uniform = rng.f64() < GAMMA;
            let arm =
                if uniform { rng.usize(..arms) } else { self.weights.find(rng.f64() * self.weights.total()) };
            if self.arms[arm].prior > 0.0 {
                return Some(Draw { arm, favour: self.probability(arm) * arms as f64 });
            }
        }
        None
    }

    /// Lines 14 and 20 of algorithm 2. `reward` is in [0, 1], and 0.5 is what any arm would have earned.
    pub fn reward(&mut self, draw: Draw, reward: f64) {
        let estimate = (2.0 * reward - 1.0) / draw.favour;
        // An unlikely arm's losses count many times over. It forgets as much faster, or it would never recover.
        let memory = 1.0 - FORGETTING / draw.favour.min(1.0);
        let arm = &mut self.arms[draw.arm];
        arm.log_weight = (arm.log_weight * memory + RATE * estimate).clamp(-BOUND, BOUND);
        self.weights.set(draw.arm, arm.prior * arm.log_weight.exp());
    }

    /// A retired arm stays so.
    pub fn set_prior(&mut self, arm: usize, prior: f64) {
        let Arm { prior: old @ f64::MIN_POSITIVE.., log_weight } = &mut self.arms[arm] else { return };
        *old = prior;
        self.weights.set(arm, prior * log_weight.exp());
    }

    /// The arm is never drawn again.
    pub fn retire(&mut self, arm: usize) {
        self.set_prior(arm, 0.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Gain;

    /// Plays rounds that each give (new edges, seconds), and returns the pulls per arm.
    fn play(
        bandit: &mut Exp3,
        rounds: usize,
        outcome: impl Fn(usize, &mut Rng) -> (usize, f64),
    ) -> Vec<usize> {
        let (mut rng, mut gain) = (Rng::with_seed(8), Gain::default());
        let mut pulls = vec![0; bandit.arms.len()];
        for _ in 0..rounds {
            let draw = bandit.draw(&mut rng).unwrap();
            let (edges, seconds) = outcome(draw.arm, &mut rng);
            bandit.reward(draw, gain.reward(edges, seconds));
            pulls[draw.arm] += 1;
        }
        pulls
    }

    fn with_arms(count: usize) -> Exp3 {
        let mut bandit = Exp3::default();
        (0..count).for_each(|_| bandit.add_arm(1.0));
        bandit
    }

    #[test]
    fn productive_seeds_get_over_twice_their_uniform_share() {
        let pulls =
            play(&mut with_arms(1000), 6000, |arm, rng| (usize::from(arm < 50 && rng.f64() < 0.25), 0.01));
        let productive: usize = pulls[..50].iter().sum();
        assert!(productive > 2 * 300, "{productive}");
    }

    #[test]
    fn it_follows_when_the_best_arm_changes() {
        let mut bandit = with_arms(20);
        for best in [3, 11] {
            let pulls =
                play(&mut bandit, 4000, |arm, rng| (usize::from(arm == best && rng.f64() < 0.3), 0.01));
            assert!(pulls.iter().all(|&other| other <= pulls[best]) && pulls[best] > 3 * 200, "{pulls:?}");
        }
    }

    #[test]
    fn on_a_plateau_a_slow_seed_is_drawn_less() {
        let pulls = play(&mut with_arms(10), 20_000, |arm, _| (0, if arm == 0 { 1.0 } else { 0.01 }));
        assert!(pulls[1..].iter().all(|&other| pulls[0] * 4 < other), "{pulls:?}");
    }

    #[test]
    fn a_retired_arm_stays_out_even_when_a_late_reward_comes() {
        let mut bandit = with_arms(2);
        let draw = bandit.draw(&mut Rng::with_seed(0)).unwrap();
        bandit.retire(draw.arm);
        bandit.reward(draw, 1.0);
        bandit.set_prior(draw.arm, 1.0);
        assert_eq!(play(&mut bandit, 500, |_, _| (0, 0.01))[draw.arm], 0);
    }

    #[test]
    fn a_new_arm_is_favoured_and_probabilities_sum_to_one() {
        assert_eq!(Exp3::default().draw(&mut Rng::with_seed(0)), None);
        let mut bandit = with_arms(30);
        play(&mut bandit, 10_000, |_, _| (0, 0.01));
        bandit.add_arm(1.0);
        assert!(bandit.probability(30) > 10.0 * bandit.probability(0));
        assert!(((0..31).map(|arm| bandit.probability(arm)).sum::<f64>() - 1.0).abs() < 1e-9);
    }
}
