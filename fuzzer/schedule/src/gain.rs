//! What a round was worth: the edges that it found, less those that its time should have found.

/// ê is measured over about this many recent rounds.
const MEMORY: f64 = 200.0;

/// On a plateau ê is 0, and time would cost nothing. So a round of average length is always expected to
/// find this many edges, which keeps slow seeds from taking the campaign's time.
const LEAST_EXPECTED: f64 = 0.05;

#[derive(Debug, Default)]
pub struct Gain {
    edges: f64,
    seconds: f64,
    rounds: f64,
}

impl Gain {
    /// The reward in [0, 1] for a round, which also counts toward ê.
    pub fn reward(&mut self, edges: usize, seconds: f64) -> f64 {
        let keep = 1.0 - 1.0 / MEMORY;
        self.edges = self.edges * keep + edges as f64;
        self.seconds = self.seconds * keep + seconds;
        self.rounds = self.rounds * keep + 1.0;

        let efficiency = self.edges.max(LEAST_EXPECTED * self.rounds) / self.seconds.max(f64::EPSILON);
        let gain = edges as f64 - efficiency * seconds; // CloudFuzz, equation 8
        1.0 / (1.0 + (-gain).exp()) // equation 15
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_is_measured_against_the_recent_rate() {
        let mut gain = Gain::default();
        for _ in 0..1000 {
            assert!((gain.reward(2, 1.0) - 0.5).abs() < 1e-9);
        }
        // With ê = 2, gains of +1 and -2.
        assert!((gain.reward(3, 1.0) - 0.731).abs() < 0.005);
        assert!((gain.reward(0, 1.0) - 0.119).abs() < 0.005);
        assert_eq!(Gain::default().reward(0, 0.0), 0.5);
    }
}
