//! What a round was worth: the edges that it found, less those that its time should have found.
//! The equations are CloudFuzz's.

/// ΔT, in seconds, and π, of equations 6 and 7. The paper leaves both open.
const PERIOD: f64 = 1.0;
const TOLERANCE: f64 = 0.2;

/// σ of equation 9: what it costs to make a mutant, as a share of what it costs to run one.
const HANDLING: f64 = 0.1;

/// Our ê is measured over about this many recent rounds.
const MEMORY: f64 = 200.0;

/// On a plateau ê is 0, and time would cost nothing. So in ours a round of average length is always expected to
/// find this many edges, which keeps slow entries from taking the campaign's time.
const LEAST_EXPECTED: f64 = 0.05;

/// What a round of one task brought and cost. Times are in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// The sum of c over its runs, as equations 11 and 14 have it.
    pub edges: f64,
    /// The time to make the mutants, and the time to run them.
    pub handling: f64,
    pub execution: f64,
    /// The time that a minimised entry will save.
    pub saved: f64,
}

impl Work {
    /// Equation 9: an entry that ran in `before` now runs in `after`, and is to be handled and run `uses` times.
    pub fn saving(before: f64, after: f64, uses: f64) -> f64 {
        (uses * HANDLING + uses) * (before - after)
    }
}

/// What a round is charged for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cost {
    /// Equation 13.
    #[default]
    All,
    /// Equation 12: only the making of mutants.
    Handling,
}

#[derive(Debug)]
pub struct Gain {
    cost: Cost,
    rate: Rate,
}

/// ê, in edges a second.
#[derive(Debug)]
enum Rate {
    /// Held until the rate since it was set departs from it. `edges` and `seconds` count from then.
    Stepped { held: Option<f64>, edges: f64, seconds: f64, due: f64 },
    /// Exponentially decaying sums.
    Smooth { edges: f64, seconds: f64, rounds: f64 },
}

impl Gain {
    pub fn as_in_the_paper(cost: Cost) -> Self {
        Self { cost, rate: Rate::Stepped { held: None, edges: 0.0, seconds: 0.0, due: PERIOD } }
    }

    pub fn tuned(cost: Cost) -> Self {
        Self { cost, rate: Rate::Smooth { edges: 0.0, seconds: 0.0, rounds: 0.0 } }
    }

    /// The reward in [0, 1] for a round, which also counts toward ê.
    pub fn reward(&mut self, work: Work) -> f64 {
        let rate = self.rate.update(work.edges, work.handling + work.execution);
        let charged = work.handling + if self.cost == Cost::All { work.execution } else { 0.0 };
        // Equation 8. It is 10 for minimising, 11 for smashing, 14 for mutation, and the same for versify and sonar.
        let gain = work.edges + rate * work.saved - rate * charged;
        1.0 / (1.0 + (-gain).exp()) // equation 15
    }
}

impl Rate {
    fn update(&mut self, new_edges: f64, spent: f64) -> f64 {
        match self {
            Self::Stepped { held, edges, seconds, due } => {
                *edges += new_edges;
                *seconds += spent;
                let recent = *edges / seconds.max(f64::EPSILON);
                if *seconds >= *due {
                    // Equation 6 the first time, then 7, multiplied out since ê is 0 on a plateau.
                    if held.is_none_or(|held| (held - recent).abs() >= TOLERANCE * held) {
                        *held = Some(recent);
                        *edges = 0.0;
                        *seconds = 0.0;
                    }
                    *due = (*seconds / PERIOD).floor() * PERIOD + PERIOD;
                }
                held.unwrap_or(recent)
            }
            Self::Smooth { edges, seconds, rounds } => {
                let keep = 1.0 - 1.0 / MEMORY;
                *edges = *edges * keep + new_edges;
                *seconds = *seconds * keep + spent;
                *rounds = *rounds * keep + 1.0;
                edges.max(LEAST_EXPECTED * *rounds) / seconds.max(f64::EPSILON)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn work(edges: u32, execution: f64) -> Work {
        Work { edges: edges.into(), execution, ..Work::default() }
    }

    /// The gain behind a reward.
    fn gain(gain: &mut Gain, work: Work) -> f64 {
        let reward = gain.reward(work);
        ((reward / (1.0 - reward)).ln() * 1000.0).round() / 1000.0
    }

    #[test]
    fn the_papers_rate_is_held_until_it_is_off_by_the_tolerance() {
        let paper = &mut Gain::as_in_the_paper(Cost::All);
        // Equation 6 sets ê to 10. A rate of 9 is within 20% of it, so the gain is 9 − 10·1.
        assert_eq!((gain(paper, work(10, 1.0)), gain(paper, work(9, 1.0))), (0.0, -1.0));
        // Over the two seconds since, it is (9 + 3)/2 = 6, which is not. The gain is 3 − 6·1.
        assert_eq!(gain(paper, work(3, 1.0)), -3.0);
        // A plateau, and the way out of it.
        assert_eq!(
            (gain(paper, work(0, 1.0)), gain(paper, work(2, 0.5)), gain(paper, work(0, 0.5))),
            (0.0, 2.0, -1.0)
        );
    }

    #[test]
    fn minimising_and_the_two_costs_agree_with_the_paper_worked_by_hand() {
        // With ê = 10: 100 uses at 3 ms less save (100·0.1 + 100)·0.003 = 0.33 s, for 0.05 s of work.
        let minimised = Work { saved: Work::saving(0.005, 0.002, 100.0), ..work(0, 0.05) };
        let mutated = Work { handling: 0.01, ..work(2, 0.09) };
        for (cost, round, expected) in
            [(Cost::All, minimised, 2.8), (Cost::All, mutated, 1.0), (Cost::Handling, mutated, 1.9)]
        {
            let paper = &mut Gain::as_in_the_paper(cost);
            paper.reward(work(10, 1.0));
            assert_eq!(gain(paper, round), expected);
        }
    }

    #[test]
    fn ours_measures_a_round_against_the_recent_rate() {
        let mut gain = Gain::tuned(Cost::All);
        for _ in 0..1000 {
            assert!((gain.reward(work(2, 1.0)) - 0.5).abs() < 1e-9);
        }
        // With ê = 2, gains of +1 and -2.
        assert!((gain.reward(work(3, 1.0)) - 0.731).abs() < 0.005);
        assert!((gain.reward(work(0, 1.0)) - 0.119).abs() < 0.005);
        assert_eq!(Gain::tuned(Cost::All).reward(work(0, 0.0)), 0.5);
    }
}
