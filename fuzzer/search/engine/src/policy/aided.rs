//! Gives any policy the entry priors, the task weights and the slow-operation filter, each by itself.
//!
//! A policy that does not take weights into its own draws gets them by rejection: a draw is repeated with a chance that
//! rises as its weight falls.

use fastrand::Rng;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::Observation;
use spanfuzz_schedule::Draw;

use super::entry_priors::EntryPriors;
use super::interface::{Policy, RoundResult, TaskState};
use super::slow_operations::SlowOperationFilter;
use super::task_weights::{self, UrgentShare};
use crate::entry::EntryInfo;
use crate::strategy::Aids;

/// The last of this many draws is taken whatever its weight.
const MAX_DRAWS: usize = 64;

pub struct Aided {
    policy: Box<dyn Policy>,
    priors: Option<EntryPriors>,
    /// The latest prior of each entry.
    weights: Vec<f64>,
    urgent: Option<UrgentShare>,
    slow_operations: Option<SlowOperationFilter>,
}

impl Aided {
    /// An aid that the user has not set is on for a policy that takes weights.
    pub fn new(policy: Box<dyn Policy>, aids: Aids) -> Self {
        let is_on = |aid: Option<bool>| aid.unwrap_or(policy.takes_weights());
        Self {
            priors: is_on(aids.entry_priors).then(EntryPriors::default),
            weights: Vec::new(),
            urgent: is_on(aids.task_weights).then(UrgentShare::default),
            slow_operations: is_on(aids.slow_filter).then(SlowOperationFilter::default),
            policy,
        }
    }
}

/// A draw of an arm that has no weight is returned at once, for the engine to report.
fn draw_by_rejection(
    weights: &[f64],
    rng: &mut Rng,
    mut draw: impl FnMut(&mut Rng) -> Option<Draw>,
) -> Option<Draw> {
    let most = weights.iter().copied().fold(0.0, f64::max);
    for _ in 1..MAX_DRAWS {
        let drawn = draw(rng)?;
        if weights.get(drawn.arm).is_none_or(|weight| *weight == 0.0 || rng.f64() * most <= *weight) {
            return Some(drawn);
        }
    }
    draw(rng)
}

impl Policy for Aided {
    fn add_entry(&mut self, entry: usize, sequence: &Sequence, info: &EntryInfo) {
        self.policy.add_entry(entry, sequence, info);
        if let Some(priors) = &mut self.priors {
            self.weights.push(priors.add(sequence, info));
            self.policy.set_entry_weight(entry, self.weights[entry]);
        }
    }

    fn remove_entry(&mut self, entry: usize) {
        self.policy.remove_entry(entry);
        if let Some(weight) = self.weights.get_mut(entry) {
            *weight = 0.0;
        }
    }

    fn next_entry(&mut self, rng: &mut Rng) -> Option<Draw> {
        if self.priors.is_none() || self.policy.takes_weights() {
            return self.policy.next_entry(rng);
        }
        draw_by_rejection(&self.weights, rng, |rng| self.policy.next_entry(rng))
    }

    fn next_task(&mut self, tasks: &[TaskState], rng: &mut Rng) -> Option<Draw> {
        let Some(urgent) = &mut self.urgent else { return self.policy.next_task(tasks, rng) };
        let mut tasks: Vec<TaskState> =
            tasks.iter().map(|task| TaskState { weight: task_weights::weight(task.name), ..*task }).collect();
        urgent.narrow(&mut tasks);
        if self.policy.takes_weights() {
            return self.policy.next_task(&tasks, rng);
        }
        let weights: Vec<f64> =
            tasks.iter().map(|task| if task.has_work() { task.weight } else { 0.0 }).collect();
        draw_by_rejection(&weights, rng, |rng| self.policy.next_task(&tasks, rng))
    }

    fn reward(&mut self, round: &RoundResult) {
        self.policy.reward(round);
        if let Some(urgent) = &mut self.urgent {
            urgent.charge(round);
        }
        if let (Some(priors), Some(Draw { arm: entry, .. })) = (&mut self.priors, round.entry)
            && self.weights[entry] > 0.0
        {
            self.weights[entry] = priors.update(entry, round);
            self.policy.set_entry_weight(entry, self.weights[entry]);
        }
    }

    fn round_size(&mut self) -> usize {
        self.policy.round_size()
    }

    fn observe(&mut self, run: &Observation) {
        self.policy.observe(run);
        let Some(filter) = &mut self.slow_operations else { return };
        for exchange in run.exchanges.iter().filter(|exchange| exchange.succeeded() && !exchange.is_borrowed)
        {
            filter.record(&exchange.step.operation, exchange.took);
        }
    }

    fn admits(&mut self, mutant: &Sequence, rng: &mut Rng) -> bool {
        self.slow_operations.as_ref().is_none_or(|filter| rng.f64() < filter.chance(mutant))
            && self.policy.admits(mutant, rng)
    }

    fn uses_task(&self, name: &str) -> bool {
        self.policy.uses_task(name)
    }
}

#[cfg(test)]
mod tests {
    use spanfuzz_observation::Origin;
    use spanfuzz_schedule::Work;

    use super::*;
    use crate::policy::interface::{ROUND_SIZE, Readiness, TaskKind};
    use crate::{Policies, Strategy};

    const ALL: Aids = Aids { entry_priors: Some(true), task_weights: Some(true), slow_filter: Some(true) };

    /// Plays rounds in which only havoc finds anything, and returns the entry and the task of each.
    fn play(
        name: &str,
        entries: usize,
        pilot: Readiness,
        seconds: impl Fn(usize) -> f64,
    ) -> Vec<(usize, &'static str)> {
        let mut policy = Policies::default()
            .create(&Strategy { policy: name.into(), aids: ALL, ..Strategy::default() })
            .unwrap();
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
            TaskState { weight: 1.0, name: "havoc", kind: TaskKind::Mutation, readiness: Readiness::Ready },
            TaskState { weight: 1.0, name: "pilot", kind: TaskKind::Analysis, readiness: pilot },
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
        let rounds =
            |pilot| play("exp3", 1, pilot, |_| 0.01).iter().filter(|round| round.1 == "pilot").count();
        let (urgent, ready) = (rounds(Readiness::Urgent), rounds(Readiness::Ready));
        assert!((500..650).contains(&urgent) && ready < 250, "{urgent} and {ready} of 1,000");
    }

    #[test]
    fn under_any_policy_a_slow_entry_is_drawn_less_but_not_given_up() {
        for name in ["exp3", "queue", "random", "cloudfuzz", "weighted"] {
            let rounds = play(name, 2, Readiness::Idle, |entry| if entry == 0 { 0.01 } else { 0.2 });
            let slow = rounds.iter().filter(|round| round.0 == 1).count();
            assert!((10..350).contains(&slow), "{name}: {slow} of 1,000");
        }
    }

    #[test]
    fn a_queue_takes_the_tasks_by_their_weights() {
        let pilots =
            play("queue", 1, Readiness::Ready, |_| 0.01).iter().filter(|round| round.1 == "pilot").count();
        assert!((280..390).contains(&pilots), "{pilots} of 1,000");
    }
}
