//! The default policy: our Exp3 over entries and over tasks, with priors for both.

use fastrand::Rng;
use spanfuzz_ir::{Part, Sequence, Step};
use spanfuzz_observation::Observation;
use spanfuzz_schedule::{Bandit, Cost, Draw, Exp3, Gain};

use super::interface::{Policy, ROUND_SIZE, Readiness, RoundResult, TaskKind, TaskState};
use super::slow_operations::SlowOperationFilter;
use super::task_bandit::TaskBandit;
use crate::entry::EntryInfo;

/// The prior of an entry that the service rejects. Most of a corpus is such entries, one for each input check, and
/// their mutants mostly fail the same check.
const REJECTED_PRIOR: f64 = 0.2;

/// The prior of an entry that is new only in its hit counts.
const HIT_COUNT_PRIOR: f64 = 0.2;

/// The bounds of the factor that an entry's cost, relative to the typical cost, puts on its prior.
const MIN_COST_FACTOR: f64 = 0.1;
const MAX_COST_FACTOR: f64 = 2.0;

/// A request of this many bytes halves its entry's prior. A mutation has little effect in a list of 100 copies, and
/// a round's latency, which is mostly queueing, hardly shows what such a request costs.
const LARGE_REQUEST: f64 = 1000.0;

/// The share of the time that analyses get while they work on the user's seeds.
const URGENT_SHARE: f64 = 0.6;

/// These analyses go before the others. They find the shallow faults, and the pilot learns which fields matter.
const FIRST_ANALYSES: [&str; 2] = ["probe", "pilot"];

/// The priors follow the edges per second that each task finds on real services. Roaming ends soon.
fn task_prior(task: &str) -> f64 {
    match task {
        "roam" => 64.0,
        "sonar" => 32.0,
        "havoc" | "smash" => 16.0,
        "probe" | "pilot" => 8.0,
        "versify" => 4.0,
        _ => 1.0,
    }
}

pub struct TunedExp3 {
    entries: Exp3,
    priors: Vec<EntryPrior>,
    tasks: TaskBandit,
    gain: Gain,
    slow_operations: SlowOperationFilter,
    /// The means of the logarithms of the entries' hits, and of the seconds that a run takes.
    mean_log_hits: f64,
    mean_log_seconds: f64,
    rounds: f64,
    is_urgent_draw: bool,
    /// The seconds by which the analyses are behind their share.
    seconds_owed: f64,
}

struct EntryPrior {
    /// The factor that never changes.
    base: f64,
    cost_factor: f64,
    rounds: u32,
}

impl TunedExp3 {
    pub fn new(cost: Cost) -> Self {
        Self {
            entries: Exp3::default(),
            priors: Vec::new(),
            tasks: TaskBandit::new(Exp3::default(), task_prior),
            gain: Gain::tuned(cost),
            slow_operations: SlowOperationFilter::default(),
            mean_log_hits: 0.0,
            mean_log_seconds: 0.0,
            rounds: 0.0,
            is_urgent_draw: false,
            seconds_owed: 0.0,
        }
    }
}

impl Policy for TunedExp3 {
    fn add_entry(&mut self, _: usize, sequence: &Sequence, info: &EntryInfo) {
        let largest_request = sequence.steps.iter().map(request_size).max().unwrap_or_default();
        let mut base = 1.0 / (1.0 + largest_request as f64 / LARGE_REQUEST);
        if !info.origin.succeeded {
            base *= REJECTED_PRIOR;
        }
        if info.new_edges == 0 && !info.origin.is_seed {
            base *= HIT_COUNT_PRIOR;
        }
        let log_hits = f64::from(info.hits.max(1)).ln();
        self.mean_log_hits += (log_hits - self.mean_log_hits) / (self.priors.len() + 1) as f64;
        let prior =
            EntryPrior { base, cost_factor: cost_factor((self.mean_log_hits - log_hits) / 2.0), rounds: 0 };
        self.entries.add_arm(prior.value(0));
        self.priors.push(prior);
    }

    fn remove_entry(&mut self, entry: usize) {
        self.entries.set_awake(entry, false);
    }

    fn next_entry(&mut self, rng: &mut Rng) -> Option<Draw> {
        self.entries.draw(rng)
    }

    /// Havoc finds shallow edges quickly at the start, and would keep the pilot and sonar waiting for minutes on a
    /// slow service. So every other draw is among the urgent tasks only, while they are behind their share.
    fn next_task(&mut self, tasks: &[TaskState], rng: &mut Rng) -> Option<Draw> {
        let is_urgent = |task: &TaskState| task.readiness == Readiness::Urgent;
        let goes_first = |task: &TaskState| is_urgent(task) && FIRST_ANALYSES.contains(&task.name);
        self.is_urgent_draw = !self.is_urgent_draw && self.seconds_owed >= 0.0 && tasks.iter().any(is_urgent);
        if !self.is_urgent_draw {
            self.tasks.draw(tasks, TaskState::has_work, rng)
        } else if tasks.iter().any(goes_first) {
            self.tasks.draw(tasks, goes_first, rng)
        } else {
            self.tasks.draw(tasks, is_urgent, rng)
        }
    }

    fn reward(&mut self, round: &RoundResult) {
        let reward = self.gain.reward(round.work);
        self.tasks.reward(round.task, reward);
        self.seconds_owed +=
            round.work.execution * (URGENT_SHARE - f64::from(round.task_kind == TaskKind::Analysis));

        let Some(entry) = round.entry else { return };
        self.entries.reward(entry, reward);
        self.rounds += 1.0;
        let log_seconds = (round.work.execution / f64::from(round.runs)).ln();
        self.mean_log_seconds += (log_seconds - self.mean_log_seconds) / self.rounds.min(200.0);
        let prior = &mut self.priors[entry.arm];
        prior.rounds = prior.rounds.saturating_add(1);
        prior.cost_factor = (prior.cost_factor * cost_factor(self.mean_log_seconds - log_seconds)).sqrt();
        self.entries.set_prior(entry.arm, prior.value(round.rarest_edge_runs.unwrap_or(u32::MAX)));
    }

    fn observe(&mut self, run: &Observation) {
        for exchange in &run.exchanges {
            if exchange.succeeded() && !exchange.is_borrowed {
                self.slow_operations.record(&exchange.step.operation, exchange.took);
            }
        }
    }

    fn admits(&mut self, mutant: &Sequence, rng: &mut Rng) -> bool {
        rng.f64() < self.slow_operations.chance(mutant)
    }
}

impl EntryPrior {
    /// Time goes to the code that has had the least, as in AFLFast. The entry's own rounds count too, or an entry
    /// whose mutants never reach its edges would be drawn for ever.
    fn value(&self, rarest_edge_runs: u32) -> f64 {
        let own_runs = (f64::from(self.rounds) + 1.0) * ROUND_SIZE as f64;
        self.base * self.cost_factor / (f64::from(rarest_edge_runs) + own_runs)
    }
}

fn cost_factor(log_ratio: f64) -> f64 {
    log_ratio.exp().clamp(MIN_COST_FACTOR, MAX_COST_FACTOR)
}

/// The bytes that are sent. A schema that travels with the step is not among its parts.
fn request_size(step: &Step) -> usize {
    let parts = [Part::Path, Part::Query, Part::Headers, Part::Body];
    parts.iter().filter_map(|part| part.of(&step.request)).map(|value| value.bytes().len()).sum()
}

#[cfg(test)]
mod tests {
    use spanfuzz_observation::Origin;
    use spanfuzz_schedule::Work;

    use super::*;

    /// Plays rounds in which only havoc finds anything, and returns the entry and the task of each.
    fn play(entries: usize, pilot: Readiness, seconds: impl Fn(usize) -> f64) -> Vec<(usize, &'static str)> {
        let mut policy = TunedExp3::new(Cost::All);
        let info = EntryInfo {
            origin: Origin { is_seed: true, succeeded: true },
            features: Vec::new(),
            own_features: Vec::new(),
            edges: 9,
            new_edges: 9,
            hits: 9,
            measurement: None,
        };
        for entry in 0..entries {
            policy.add_entry(entry, &Sequence::default(), &info);
        }
        let tasks = [
            TaskState { name: "havoc", kind: TaskKind::Mutation, readiness: Readiness::Ready },
            TaskState { name: "pilot", kind: TaskKind::Analysis, readiness: pilot },
        ];
        let rng = &mut Rng::with_seed(2);
        let round = |_| {
            let entry = policy.next_entry(rng).unwrap();
            let task = policy.next_task(&tasks, rng).unwrap();
            policy.reward(&RoundResult {
                task,
                task_kind: tasks[task.arm].kind,
                entry: Some(entry),
                work: Work {
                    edges: f64::from(task.arm == 0),
                    execution: seconds(entry.arm),
                    ..Work::default()
                },
                runs: ROUND_SIZE as u32,
                rarest_edge_runs: Some(0),
            });
            (entry.arm, tasks[task.arm].name)
        };
        (0..1000).map(round).collect()
    }

    #[test]
    fn an_analysis_that_finds_nothing_gets_its_share_only_while_it_is_urgent() {
        let rounds = |pilot| play(1, pilot, |_| 0.01).iter().filter(|round| round.1 == "pilot").count();
        let (urgent, ready) = (rounds(Readiness::Urgent), rounds(Readiness::Ready));
        assert!((500..650).contains(&urgent) && ready < 250, "{urgent} and {ready} of 1,000");
    }

    #[test]
    fn a_slow_entry_is_drawn_less_but_not_given_up() {
        let rounds = play(2, Readiness::Idle, |entry| if entry == 0 { 0.01 } else { 0.2 });
        let slow = rounds.iter().filter(|round| round.0 == 1).count();
        assert!((10..250).contains(&slow), "{slow} of 1,000");
    }
}
