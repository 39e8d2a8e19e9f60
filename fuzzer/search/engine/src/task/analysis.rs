//! Makes a task of an `async fn` that analyses one entry.
//!
//! Such a function does not send by itself. Its runs wait in a queue, and each draw of its task lets one round of them
//! go. So it gets the time that it earns, however many runs it asks for at once. If it asks for them one by one, what is
//! left of the round is kept for it.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use futures_util::future::{LocalBoxFuture, join_all};
use libafl::corpus::CorpusId;
use spanfuzz_executor::{ExecOptions, Execute, ObjectSource, TraceFlags};
use spanfuzz_ir::Sequence;
use spanfuzz_ir::stored::Stored;
use spanfuzz_mutate::{Excerpt, Mutant, related_steps};
use spanfuzz_observation::{Exchange, Observation};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::interface::{Action, Created, ExecRequest, Minimised, Task, TaskSetup};
use crate::context::TaskContext;
use crate::entry::CorpusEntry;
use crate::policy::interface::{ROUND_SIZE, Readiness, TaskKind};
use crate::priority::Rank;
use crate::procedure::stable::run_complete;
use crate::strategy::ClientId;

/// How many entries one task analyses at once.
const MAX_RUNNING: usize = 64;

type Queue = Rc<RefCell<VecDeque<Action>>>;
type Analyse = dyn Fn(QueuedExecutor, CorpusEntry) -> LocalBoxFuture<'static, ()>;

/// The task that applies one function to each entry. The clients divide the entries among themselves.
pub struct Analysis {
    analyse: Box<Analyse>,
    context: Rc<TaskContext>,
    client: ClientId,
    backlog: BTreeSet<(Rank, CorpusId)>,
    running: JoinSet<CorpusId>,
    /// The user's seeds among the entries that are being analysed.
    running_seeds: Vec<CorpusId>,
    queue: Queue,
    /// The runs that are left of its last round.
    credit: usize,
}

impl Analysis {
    /// The function returns `None` if it ends early, such as when a run is cut short.
    pub fn create(
        setup: &TaskSetup,
        analyse: impl AsyncFn(&QueuedExecutor, &TaskContext, &CorpusEntry) -> Option<()> + Copy + 'static,
    ) -> Created {
        let context = setup.context.clone();
        Ok(Some(Box::new(Self {
            analyse: Box::new(move |executor, entry| {
                let context = context.clone();
                Box::pin(async move {
                    analyse(&executor, &context, &entry).await;
                })
            }),
            context: setup.context.clone(),
            client: setup.client,
            backlog: BTreeSet::new(),
            running: JoinSet::new(),
            running_seeds: Vec::new(),
            queue: Queue::default(),
            credit: 0,
        })))
    }

    fn may_start(&self) -> bool {
        !self.backlog.is_empty() && self.running.len() < MAX_RUNNING && self.queue.borrow().len() < ROUND_SIZE
    }
}

impl Task for Analysis {
    fn next(&mut self, _: CorpusId, _: &Sequence) -> Action {
        let Some(action) = self.queue.borrow_mut().pop_front() else { return Action::EndRound };
        self.credit = self.credit.checked_sub(1).unwrap_or(ROUND_SIZE - 1);
        action
    }

    fn readiness(&self, _: CorpusId) -> Readiness {
        if self.queue.borrow().is_empty() && !self.may_start() {
            Readiness::Idle
        } else if (1..=self.credit).contains(&self.queue.borrow().len()) {
            Readiness::Exclusive
        } else if !self.running_seeds.is_empty()
            || self.backlog.first().is_some_and(|(rank, _)| *rank == Rank::Seed)
        {
            Readiness::Urgent
        } else {
            Readiness::Ready
        }
    }

    fn kind(&self) -> TaskKind {
        TaskKind::Analysis
    }

    /// Starts on the drawn entry if it still waits and none outranks it, or else on the first that waits.
    fn prepare(&mut self, drawn: CorpusId) -> bool {
        if !self.may_start() {
            return false;
        }
        let Some(&(rank, first)) = self.backlog.first() else { return false };
        let id = if self.backlog.contains(&(rank, drawn)) { drawn } else { first };
        self.backlog.remove(&(rank, id));
        if let Some(entry) = self.context.corpus.borrow().entry(id) {
            if entry.origin.is_seed {
                self.running_seeds.push(id);
            }
            let analysis = (self.analyse)(QueuedExecutor { entry: id, queue: self.queue.clone() }, entry);
            self.running.spawn_local(async move {
                analysis.await;
                id
            });
        }
        true
    }

    fn poll(&mut self) {
        while let Some(ended) = self.running.try_join_next() {
            let id = ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
            self.running_seeds.retain(|&seed| seed != id);
        }
    }

    fn add_entry(&mut self, entry: &CorpusEntry) {
        if self.client.owns(&entry.sequence.seal()) {
            self.backlog.insert((Rank::of(entry), entry.id));
        }
    }
}

/// The executor of one analysis. Its runs are checked for faults and new coverage, as any mutant's are.
pub struct QueuedExecutor {
    entry: CorpusId,
    queue: Queue,
}

impl QueuedExecutor {
    pub async fn run_mutant(&self, mutant: Mutant, flags: TraceFlags) -> Observation {
        let mut request = ExecRequest::new(mutant);
        request.options.trace_flags = flags;
        self.enqueue(request).await
    }

    /// Runs mutants whose results the analysis does not need.
    pub async fn run_all(&self, mutants: impl IntoIterator<Item = Mutant>) {
        let runs = mutants
            .into_iter()
            .map(async |mutant| drop(self.run_mutant(mutant, TraceFlags::default()).await));
        join_all(runs).await;
    }

    pub fn replace_entry(&self, minimised: Minimised) {
        self.queue.borrow_mut().push_back(Action::Replace(Box::new(minimised)));
    }

    /// Finds a short sequence in which a step gets the status that it got in `run`.
    pub async fn shorten(&self, sequence: &Sequence, position: usize, run: &Observation) -> Option<Excerpt> {
        let short = related_steps(sequence, position);
        let status = |run: &Observation| run.exchange(sequence.steps[position].id).map(Exchange::status);
        let is_whole = short.sequence.steps.len() == sequence.steps.len();
        if is_whole || status(&run_complete(self, &short.sequence).await?) == status(run) {
            Some(short)
        } else {
            Some(Excerpt { sequence: sequence.clone(), position })
        }
    }

    /// A request that the engine does not send comes back as a run that was cut short.
    async fn enqueue(&self, request: ExecRequest) -> Observation {
        let (reply, result) = oneshot::channel();
        let request = ExecRequest { entry: Some(self.entry), reply: Some(reply), ..request };
        self.queue.borrow_mut().push_back(Action::Run(request));
        result.await.unwrap_or_else(|_| Observation { cut_short: true, ..Observation::default() })
    }
}

impl Execute for QueuedExecutor {
    async fn execute(&self, sequence: &Sequence) -> Observation {
        self.execute_with_flags(sequence, TraceFlags::default()).await
    }

    async fn execute_with_flags(&self, sequence: &Sequence, flags: TraceFlags) -> Observation {
        let options =
            ExecOptions { trace_flags: flags, objects: ObjectSource::Pooled, ..ExecOptions::THOROUGH };
        self.enqueue(ExecRequest {
            options,
            may_repair: false,
            ..ExecRequest::new(Mutant::of(sequence.clone()))
        })
        .await
    }
}
