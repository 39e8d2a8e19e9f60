//! The bandits against made-up campaigns.

use std::f64::consts::E;

use super::*;

fn with_arms<B: Bandit>(mut bandit: B, count: usize) -> B {
    (0..count).for_each(|_| bandit.add_arm(1.0));
    bandit
}

/// Plays rounds that each give (found an edge, seconds). Returns the arms that were drawn, and the edges found.
fn play(
    bandit: &mut dyn Bandit,
    mut gain: Gain,
    rounds: usize,
    outcome: impl Fn(usize, &mut Rng) -> (bool, f64),
) -> (Vec<usize>, usize) {
    let (mut rng, mut drawn, mut edges) = (Rng::with_seed(8), Vec::new(), 0);
    for _ in 0..rounds {
        let draw = bandit.draw(&mut rng).unwrap();
        let (found, execution) = outcome(draw.arm, &mut rng);
        bandit
            .reward(draw, gain.reward(Work { edges: u8::from(found).into(), execution, ..Work::default() }));
        drawn.push(draw.arm);
        edges += usize::from(found);
    }
    (drawn, edges)
}

fn tuned() -> Gain {
    Gain::tuned(Cost::All)
}

fn pulls(drawn: &[usize], arm: usize) -> usize {
    drawn.iter().filter(|&&other| other == arm).count()
}

#[test]
fn among_a_thousand_seeds_ours_finds_twice_what_uniform_choice_does_and_the_papers_does_not() {
    fn found<B: Bandit>(new: impl Fn() -> B, gain: impl Fn() -> Gain) -> usize {
        let productive = |first: usize| {
            move |arm, rng: &mut Rng| ((first..first + 50).contains(&arm) && rng.f64() < 0.25, 0.01)
        };
        (0..10)
            .map(|trial| play(&mut with_arms(new(), 1000), gain(), 6000, productive(trial * 100)).1)
            .sum::<usize>()
            / 10
    }
    let (uniform, ours) = (found(Fixed::default, tuned), found(Exp3::default, tuned));
    let paper = found(|| PaperExp3::new(6000), || Gain::as_in_the_paper(Cost::All));
    println!("uniform {uniform}, the paper's {paper}, ours {ours}");
    assert!(ours >= 2 * uniform && paper * 2 < uniform * 3);
}

#[test]
fn regret_stays_within_the_exp3_bound() {
    const ROUNDS: usize = 100_000;
    // The best arm overall is the worst for the first third.
    let reward = |arm: usize, round: usize| match arm {
        0 if round < ROUNDS / 3 => 0.0,
        0 => 1.0,
        _ => 0.4,
    };
    let best: f64 = (0..ROUNDS).map(|round| reward(0, round)).sum();
    let regret = |bandit: &mut dyn Bandit| {
        let mut rng = Rng::with_seed(5);
        let earned = (0..ROUNDS).map(|round| {
            let draw = bandit.draw(&mut rng).unwrap();
            bandit.reward(draw, reward(draw.arm, round));
            reward(draw.arm, round)
        });
        best - earned.sum::<f64>()
    };
    // Auer, Cesa-Bianchi, Freund and Schapire, theorem 3.1.
    let bound = |gamma: f64| (E - 1.0) * gamma * best + 10.0 * 10_f64.ln() / gamma;
    let mut paper = with_arms(PaperExp3::new(ROUNDS as u64), 10);
    let bound = bound(paper.gamma());
    assert!(regret(&mut paper) < bound && regret(&mut with_arms(Exp3::default(), 10)) < bound);
    assert!(regret(&mut with_arms(Fixed::default(), 10)) > bound);
}

#[test]
fn ours_recovers_when_the_best_arm_changes() {
    let mut bandit = with_arms(Exp3::default(), 20);
    for best in [3, 11] {
        let (drawn, _) = play(&mut bandit, tuned(), 1000, |arm, rng| (arm == best && rng.f64() < 0.3, 0.01));
        assert!(pulls(&drawn, best) > 3 * 50 && (0..20).all(|arm| pulls(&drawn, arm) <= pulls(&drawn, best)));
    }
}

#[test]
fn nothing_overflows_in_ten_million_rounds() {
    fn endure<B: Bandit>(bandit: B, probability: fn(&B, usize) -> f64) {
        let (mut bandit, mut rng) = (with_arms(bandit, 2), Rng::with_seed(6));
        for _ in 0..10_000_000 {
            let draw = bandit.draw(&mut rng).unwrap();
            bandit.reward(draw, if draw.arm == 0 { 1.0 } else { 0.0 });
        }
        let (best, other) = (probability(&bandit, 0), probability(&bandit, 1));
        assert!(best > 0.9 && other > 0.0 && (best + other - 1.0).abs() < 1e-9);
    }
    endure(Exp3::default(), Exp3::probability);
    endure(PaperExp3::new(1), PaperExp3::probability);
}

#[test]
fn a_round_among_100_000_arms_touches_a_logarithm_of_them() {
    let steps = |arms| {
        let mut bandit = with_arms(Exp3::default(), arms);
        sum_tree::STEPS.set(0);
        play(&mut bandit, tuned(), 1000, |arm, _| (arm % 7 == 0, 0.01));
        sum_tree::STEPS.get() / 1000
    };
    // One way down the tree and one way up.
    assert_eq!((steps(100), steps(100_000)), (2 * 7, 2 * 17));
}

#[test]
fn on_a_plateau_a_slow_seed_is_drawn_less() {
    let (drawn, _) = play(&mut with_arms(Exp3::default(), 10), tuned(), 20_000, |arm, _| {
        (false, if arm == 0 { 1.0 } else { 0.01 })
    });
    assert!((1..10).all(|arm| pulls(&drawn, 0) * 4 < pulls(&drawn, arm)));
}

#[test]
fn a_new_arm_is_favoured() {
    let mut bandit = with_arms(Exp3::default(), 30);
    play(&mut bandit, tuned(), 10_000, |_, _| (false, 0.01));
    bandit.add_arm(1.0);
    assert!(bandit.probability(30) > 10.0 * bandit.probability(0));
}

#[test]
fn no_policy_draws_a_sleeper_even_when_its_reward_comes_late() {
    let bandits: [&mut dyn Bandit; 5] = [
        &mut Exp3::default(),
        &mut PaperExp3::new(100),
        &mut Fixed::default(),
        &mut Queue::default(),
        &mut Ucb::default(),
    ];
    for bandit in bandits {
        assert_eq!(bandit.draw(&mut Rng::with_seed(0)), None);
        (0..3).for_each(|_| bandit.add_arm(1.0));
        let draw = bandit.draw(&mut Rng::with_seed(0)).unwrap();
        for awake in [false, true] {
            bandit.set_awake(draw.arm, awake);
            bandit.reward(draw, 1.0);
            bandit.set_prior(draw.arm, 1.0);
            assert_eq!(pulls(&play(bandit, tuned(), 300, |_, _| (false, 0.01)).0, draw.arm) > 0, awake);
        }
    }
}

#[test]
fn the_queue_takes_turns_and_ucb_learns() {
    assert_eq!(
        play(&mut with_arms(Queue::default(), 3), tuned(), 5, |_, _| (false, 0.01)).0,
        [0, 1, 2, 0, 1]
    );
    let (drawn, _) = play(&mut with_arms(Ucb::default(), 5), tuned(), 5000, |arm, _| (arm == 2, 0.01));
    assert!(pulls(&drawn, 2) > 2500);
}
