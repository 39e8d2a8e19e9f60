//! Runs the tasks that are done once for each entry, at the pace that the bandit sets.
//!
//! A study does not send by itself. Its runs queue up here, and a draw of its task lets a round of them go. So it
//! gets the time that it earns, however many runs it asks for at once.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use libafl::corpus::CorpusId;
use spanfuzz_executor::{ExecOptions, Execute, Objects, TraceFlags, TraceWait};
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::Mutant;
use spanfuzz_observation::{Observation, Origin};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::task::{self, Lab, Minimised, Subject, Task, Trials};
use crate::wiring::ROUND;

/// Of one task at once.
const MAX_RUNNING: usize = 64;

/// A run that a study waits for.
pub struct Wish {
    pub entry: CorpusId,
    pub mutant: Mutant,
    pub order: ExecOptions,
    pub reply: oneshot::Sender<Observation>,
}

/// One task's work.
pub struct Studies {
    pub task: Task,
    /// The first of the studies also puts the user's seeds to the checks that are on.
    probes: bool,
    /// The user's seeds come first.
    backlog: BTreeSet<(Rank, CorpusId)>,
    running: JoinSet<(CorpusId, Option<Minimised>)>,
    /// Those of the running that are the user's seeds.
    seeds: Vec<CorpusId>,
    wishes: Rc<RefCell<VecDeque<Wish>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Seed,
    Accepted,
    Refused,
    /// New only in how often it runs some edge.
    Recounted,
}

impl Studies {
    pub fn new(task: Task, probes: bool) -> Self {
        Self {
            task,
            probes,
            backlog: BTreeSet::new(),
            running: JoinSet::new(),
            seeds: Vec::new(),
            wishes: Rc::default(),
        }
    }

    pub fn enlist(&mut self, entry: CorpusId, origin: Origin, new_edges: usize) {
        let rank = match origin {
            Origin { is_seed: true, succeeded: true } => Rank::Seed,
            Origin { is_seed: true, .. } => Rank::Refused,
            _ if new_edges == 0 => Rank::Recounted,
            Origin { succeeded: true, .. } => Rank::Accepted,
            _ => Rank::Refused,
        };
        self.backlog.insert((rank, entry));
    }

    pub fn is_awake(&self) -> bool {
        !self.wishes.borrow().is_empty() || self.may_start()
    }

    /// Whether it is still at the user's seeds, from which all else descends.
    pub fn is_urgent(&self) -> bool {
        !self.seeds.is_empty() || self.backlog.first().is_some_and(|(rank, _)| *rank == Rank::Seed)
    }

    fn may_start(&self) -> bool {
        !self.backlog.is_empty() && self.running.len() < MAX_RUNNING && self.wishes.borrow().len() < ROUND
    }

    /// The entry to study next, if there is room: the drawn one if it still waits, and none outranks it.
    pub fn next_entry(&mut self, drawn: CorpusId) -> Option<CorpusId> {
        let first = *self.backlog.first().filter(|_| self.may_start())?;
        let key = Some((first.0, drawn)).filter(|key| self.backlog.contains(key)).unwrap_or(first);
        self.backlog.remove(&key).then_some(key.1)
    }

    pub fn start(&mut self, entry: CorpusId, subject: Subject, lab: Rc<Lab>, splices: bool) {
        let (task, desk) = (self.task, Desk { entry, wishes: self.wishes.clone() });
        self.seeds.extend(subject.is_seed.then_some(entry));
        let probes = self.probes && subject.is_seed;
        self.running.spawn_local(async move {
            if probes {
                task::probe(&desk, &lab, &subject.sequence).await;
            }
            let minimised = match task {
                Task::Pilot => task::pilot(&desk, &lab, &subject).await.and(None),
                Task::Sonar => task::sonar(&desk, &lab, &subject).await.and(None),
                _ => task::smash(&desk, &lab, &subject, splices).await,
            };
            (entry, minimised)
        });
    }

    pub fn take_wish(&mut self) -> Option<Wish> {
        self.wishes.borrow_mut().pop_front()
    }

    /// What the studies that have ended have made smaller.
    pub fn take_minimised(&mut self) -> Result<Vec<(CorpusId, Minimised)>, tokio::task::JoinError> {
        let mut minimised = Vec::new();
        while let Some((entry, smaller)) = self.running.try_join_next().transpose()? {
            self.seeds.retain(|&seed| seed != entry);
            minimised.extend(smaller.map(|smaller| (entry, smaller)));
        }
        Ok(minimised)
    }
}

/// What a study sees as its executor.
struct Desk {
    entry: CorpusId,
    wishes: Rc<RefCell<VecDeque<Wish>>>,
}

impl Desk {
    async fn wish(&self, mutant: Mutant, order: ExecOptions) -> Observation {
        let (reply, replied) = oneshot::channel();
        self.wishes.borrow_mut().push_back(Wish { entry: self.entry, mutant, order, reply });
        replied.await.unwrap_or_else(|_| Observation { cut_short: true, ..Observation::default() })
    }
}

impl Execute for Desk {
    async fn execute(&self, sequence: &Sequence) -> Observation {
        self.execute_asking(sequence, TraceFlags::default()).await
    }

    async fn execute_asking(&self, sequence: &Sequence, ask: TraceFlags) -> Observation {
        self.wish(
            Mutant::of(sequence.clone()),
            ExecOptions { ask, objects: Objects::Pooled, ..ExecOptions::THOROUGH },
        )
        .await
    }
}

impl Trials for Desk {
    async fn try_out(&self, mutant: Mutant, ask: TraceFlags) -> Observation {
        let order = ExecOptions { ask, ..quick(&mutant) };
        self.wish(mutant, order).await
    }
}

/// How a mutant is run.
pub fn quick(mutant: &Mutant) -> ExecOptions {
    let ends_if_refused = mutant.aim.map(|(step, _)| step);
    ExecOptions { care: TraceWait::Quick, ends_if_refused, objects: Objects::Pooled, ..ExecOptions::THOROUGH }
}
