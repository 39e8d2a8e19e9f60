//! The trait that a scheduling policy implements.

use fastrand::Rng;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::Observation;
use spanfuzz_schedule::{Draw, Work};

use crate::entry::EntryInfo;

/// The usual number of runs in a round.
pub const ROUND_SIZE: usize = 16;

/// Chooses the entry and the task of each round. Every client has its own.
///
/// Entries are numbered from 0, in the order in which they are added. Many rounds are in flight at once, so a
/// round's result arrives some draws later.
pub trait Policy {
    fn add_entry(&mut self, entry: usize, sequence: &Sequence, info: &EntryInfo);

    /// The entry must not be drawn again.
    fn remove_entry(&mut self, entry: usize);

    /// Draws the number of an entry. It is called only when there is one, so `None` ends the campaign with an error.
    fn next_entry(&mut self, rng: &mut Rng) -> Option<Draw>;

    /// Draws the index of a task that is not idle. It is called only when there is one, and any other result ends the
    /// campaign with an error. The tasks are always listed in the same order.
    fn next_task(&mut self, tasks: &[TaskState], rng: &mut Rng) -> Option<Draw> {
        let ready: Vec<usize> = (0..tasks.len()).filter(|&index| tasks[index].has_work()).collect();
        rng.choice(ready).map(Draw::of)
    }

    /// Called when the last run of a round has ended, and what it found has been triaged.
    fn reward(&mut self, _round: &RoundResult) {}

    /// How many mutants the entry that was just drawn gets. It gets at least one.
    fn round_size(&mut self) -> usize {
        ROUND_SIZE
    }

    /// Called for every run of a round.
    fn observe(&mut self, _run: &Observation) {}

    /// Whether a random mutant is worth sending.
    fn admits(&mut self, _mutant: &Sequence, _rng: &mut Rng) -> bool {
        true
    }

    /// Whether the policy puts the weights of entries and tasks into its own draws. If it does, they are on by default.
    /// For any other policy, the engine applies them on request, by repeating some of its draws.
    fn takes_weights(&self) -> bool {
        false
    }

    /// Gives the entry's prior, when it is added and after each of its rounds, if `--entry-priors` is on.
    fn set_entry_weight(&mut self, _entry: usize, _weight: f64) {}

    /// Whether the task of this name should exist at all.
    fn uses_task(&self, _name: &str) -> bool {
        true
    }
}

/// A draw with which no round can be played.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    #[error("it drew no entry, although the corpus is not empty")]
    NoEntry,
    #[error("it drew entry {0}, which is not in the corpus")]
    UnknownEntry(usize),
    #[error("it drew no task, although one has work")]
    NoTask,
    #[error("it drew task {0}, which is idle or does not exist")]
    UnavailableTask(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct TaskState {
    pub name: &'static str,
    pub kind: TaskKind,
    pub readiness: Readiness,
    /// Its weight under `--task-weights`, and otherwise 1.
    pub weight: f64,
}

impl TaskState {
    pub fn has_work(&self) -> bool {
        self.readiness != Readiness::Idle
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskKind {
    /// It makes mutants of the drawn entry.
    Mutation,
    /// It works through each entry once, over as many rounds as that takes.
    Analysis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    Idle,
    Ready,
    /// It is still working on the user's seeds, from which all other entries descend.
    Urgent,
    /// No other task may be drawn. The policy sees all others as idle.
    Exclusive,
}

/// What a round has cost and found.
#[derive(Clone, Copy, Debug)]
pub struct RoundResult {
    pub task: Draw,
    pub task_kind: TaskKind,
    /// Absent if the task had work only on other entries than the drawn one.
    pub entry: Option<Draw>,
    pub work: Work,
    pub runs: u32,
    /// How many runs have had the rarest of the edges for which the entry was kept.
    pub rarest_edge_runs: Option<u32>,
}
