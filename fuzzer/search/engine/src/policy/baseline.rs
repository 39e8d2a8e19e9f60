//! The policies that ours is compared with. Each is one bandit over entries and one over tasks.

use fastrand::Rng;
use spanfuzz_ir::Sequence;
use spanfuzz_schedule::{Bandit, Cost, Draw, Fixed, Gain, PaperExp3, Queue, Ucb};

use super::interface::{Policy, ROUND_SIZE, RoundResult, TaskState};
use super::task_bandit::TaskBandit;
use crate::entry::EntryInfo;

/// T of CloudFuzz's algorithm 2, until a campaign outlasts it.
const HORIZON: u64 = 4096;

pub struct Baseline {
    entries: Box<dyn Bandit>,
    tasks: TaskBandit,
    gain: Gain,
    has_gofuzz_mix: bool,
    scores: Option<GofuzzScores>,
}

/// go-fuzz prefers the entries that are quicker and cover more than the average.
#[derive(Default)]
struct GofuzzScores {
    /// How many edges each entry has.
    edges: Vec<f64>,
    rounds: f64,
    mean_seconds: f64,
    mean_edges: f64,
}

impl Baseline {
    pub fn cloudfuzz(cost: Cost) -> Self {
        Self::new(|| PaperExp3::new(HORIZON), cost)
    }

    pub fn exp3_seed(cost: Cost) -> Self {
        Self::cloudfuzz(cost).with_gofuzz_mix()
    }

    pub fn gofuzz() -> Self {
        Self { scores: Some(GofuzzScores::default()), ..Self::random().with_gofuzz_mix() }
    }

    pub fn queue() -> Self {
        Self::new(Queue::default, Cost::All)
    }

    pub fn random() -> Self {
        Self::new(Fixed::default, Cost::All)
    }

    pub fn ucb(cost: Cost) -> Self {
        Self::new(Ucb::default, cost)
    }

    fn new<B: Bandit + 'static>(bandit: fn() -> B, cost: Cost) -> Self {
        Self {
            entries: Box::new(bandit()),
            tasks: TaskBandit::new(bandit(), |_| 1.0),
            gain: Gain::as_in_the_paper(cost),
            has_gofuzz_mix: false,
            scores: None,
        }
    }

    fn with_gofuzz_mix(self) -> Self {
        // Triage comes first. Then there is one versify to nine mutations, and one round of sonar to a thousand.
        let weight = |task: &TaskState| match task.name {
            "probe" | "pilot" | "smash" => 1e9,
            "havoc" => 750.0,
            "sweep" | "roam" | "routes" => 250.0,
            "versify" => 1000.0 / 9.0,
            "sonar" | "distance" | "rows" => ROUND_SIZE as f64,
            _ => 1.0,
        };
        Self { tasks: TaskBandit::new(Fixed::default(), weight), has_gofuzz_mix: true, ..self }
    }
}

impl Policy for Baseline {
    fn add_entry(&mut self, _: usize, _: &Sequence, info: &EntryInfo) {
        self.entries.add_arm(1.0);
        if let Some(scores) = &mut self.scores {
            scores.edges.push(info.edges.max(1) as f64);
        }
    }

    fn remove_entry(&mut self, entry: usize) {
        self.entries.set_awake(entry, false);
    }

    fn next_entry(&mut self, rng: &mut Rng) -> Option<Draw> {
        self.entries.draw(rng)
    }

    fn next_task(&mut self, tasks: &[TaskState], rng: &mut Rng) -> Option<Draw> {
        self.tasks.draw(tasks, rng)
    }

    fn reward(&mut self, round: &RoundResult) {
        let reward = self.gain.reward(round.work);
        self.tasks.reward(round.task, reward);
        let Some(entry) = round.entry else { return };
        self.entries.reward(entry, reward);
        if let Some(scores) = &mut self.scores {
            self.entries
                .set_prior(entry.arm, scores.update(entry.arm, round.work.execution / f64::from(round.runs)));
        }
    }

    fn uses_task(&self, name: &str) -> bool {
        !self.has_gofuzz_mix || name != "learned"
    }
}

impl GofuzzScores {
    /// Takes the seconds of one run of an entry, and returns the entry's score.
    fn update(&mut self, entry: usize, seconds: f64) -> f64 {
        let edges = self.edges[entry];
        self.rounds += 1.0;
        self.mean_seconds += (seconds - self.mean_seconds) / self.rounds;
        self.mean_edges += (edges - self.mean_edges) / self.rounds;
        (self.mean_seconds / seconds).clamp(0.1, 3.0) * (edges / self.mean_edges).clamp(0.25, 3.0)
    }
}
