//! The trait that a task implements.

use std::path::PathBuf;
use std::rc::Rc;

use libafl::corpus::CorpusId;
use spanfuzz_executor::{ExecOptions, ObjectSource, TraceWait};
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::Mutant;
use spanfuzz_observation::{Feature, Observation, ProgramInfo};
use tokio::sync::oneshot;

use crate::context::TaskContext;
use crate::entry::CorpusEntry;
use crate::policy::interface::{Readiness, TaskKind};
use crate::strategy::ClientId;

/// A source of runs. The engine sends them, confirms their faults, keeps their new coverage and pays the reward.
///
/// A task that needs to see the results of its runs is best written as an `async fn`, with an
/// [`Analysis`](crate::Analysis).
pub trait Task {
    /// Gives the next action of a round on the drawn entry.
    fn next(&mut self, entry: CorpusId, sequence: &Sequence) -> Action;

    /// Whether the task has work, now that this entry has been drawn.
    fn readiness(&self, _entry: CorpusId) -> Readiness {
        Readiness::Ready
    }

    fn kind(&self) -> TaskKind {
        TaskKind::Mutation
    }

    /// Called at the start of a round. If it returns true, spawned futures get to run, and it is called again.
    fn prepare(&mut self, _entry: CorpusId) -> bool {
        false
    }

    /// Called after every step of the engine, to collect the results of background work.
    fn poll(&mut self) {}

    fn add_entry(&mut self, _entry: &CorpusEntry) {}

    /// The entry has been replaced by a smaller sequence, or retired.
    fn change_entry(&mut self, _entry: CorpusId, _replacement: Option<&Sequence>) {}

    fn learn_from_agents(&mut self, _described: &ProgramInfo) {}
}

#[expect(
    clippy::large_enum_variant,
    reason = "nearly every action is a run, and a box would cost each an allocation"
)]
pub enum Action {
    Run(ExecRequest),
    Replace(Box<Minimised>),
    /// Uses up one run of the round.
    Skip,
    EndRound,
}

pub struct ExecRequest {
    pub mutant: Mutant,
    pub options: ExecOptions,
    /// Whether the policy may pass it over, because others like it will come.
    pub is_optional: bool,
    /// Whether its derived fields, such as checksums, may be repaired. The reply is then the run of the repaired mutant.
    pub may_repair: bool,
    /// The entry that it was made from, if that may be another than the drawn one.
    pub entry: Option<CorpusId>,
    /// Receives the run.
    pub reply: Option<oneshot::Sender<Observation>>,
}

impl ExecRequest {
    /// Runs a mutant quickly: with pooled objects, and only up to its changed step if that is rejected.
    pub fn new(mutant: Mutant) -> Self {
        let options = ExecOptions {
            trace_wait: TraceWait::Quick,
            stop_if_rejected: mutant.target.map(|target| target.step),
            objects: ObjectSource::Pooled,
            ..ExecOptions::THOROUGH
        };
        Self { mutant, options, is_optional: false, may_repair: true, entry: None, reply: None }
    }

    pub fn optional(mutant: Mutant) -> Self {
        Self { is_optional: true, ..Self::new(mutant) }
    }
}

/// A smaller sequence that takes the place of an entry.
pub struct Minimised {
    pub entry: CorpusId,
    pub sequence: Sequence,
    /// Its stable coverage, sorted.
    pub features: Vec<Feature>,
    /// The cost of one run of the original, and of this sequence.
    pub seconds_before: f64,
    pub seconds_after: f64,
}

/// What a task is created from, once in each client.
pub struct TaskSetup {
    pub context: Rc<TaskContext>,
    pub client: ClientId,
    pub seed: u64,
    pub has_agents: bool,
    pub is_disposable: bool,
    /// Where a task may keep a file of its own.
    pub out: PathBuf,
}

/// Why a task could not be created.
pub type TaskError = Box<dyn std::error::Error + Send + Sync>;

/// A task, or nothing if it does not apply to this campaign.
pub type Created = Result<Option<Box<dyn Task>>, TaskError>;
