//! The pipelined stage.
//!
//! LibAFL's own stages run one input and wait, which leaves a network fuzzer idle. This one launches a round of
//! mutants as the window has room, and evaluates whatever finishes meanwhile, from this round or an earlier
//! one. Jobs live on from one `perform` to the next.

mod finding;
mod judge;

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use libafl::corpus::{Corpus, CorpusId};
use libafl::mutators::{MutationResult, Mutator};
use libafl::stages::{Restartable, Stage};
use libafl::state::{HasCorpus, HasCurrentTestcase};
use libafl::{Error, HasScheduler};
use spanfuzz_execute::{Budget, Care, Executor, Feature, Observation};
use spanfuzz_ir::Sequence;
use spanfuzz_oracle::Fault;
use spanfuzz_schedule::Draw;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::note::Note;
use crate::task::{self, Primed, Stable};
use crate::wiring::{Fuzzer, Havoc, LiveExecutor, Manager, SequenceInput, State};

/// Mutants per draw of a seed.
pub const ROUND: usize = 16;

/// The stage returns at least this often, so that events and a stop are seen.
const TURN: Duration = Duration::from_millis(50);

/// Bounds the runs that have left the window and wait for late reports.
const MAX_JOBS: usize = 16_384;

/// Near the end of a budget, this many requests are held back for each job, to triage or confirm what it finds.
const RESERVE: u64 = 8;

/// How many seeds are primed at once.
const PRIMING: usize = 32;

/// LibAFL's parts, as a stage is handed them.
pub struct Parts<'a> {
    pub fuzzer: &'a mut Fuzzer,
    pub state: &'a mut State,
    pub manager: &'a mut Manager,
}

/// One draw of a seed. Each job that stems from it holds a share, and the last to finish pays the reward.
struct Round {
    seed: CorpusId,
    draw: Draw,
    new_edges: Cell<usize>,
    seconds: Cell<f64>,
}

type Ticket = Option<Rc<Round>>;

enum Done {
    Ran(Ticket, SequenceInput, Observation),
    Triaged(Ticket, Vec<Feature>, Option<Stable>),
    Primed(Result<Primed, Sequence>),
    Confirmed(Fault, Note, Option<(Sequence, Observation)>),
    Checked(CorpusId, bool),
}

pub struct Pipeline {
    system: Rc<Executor>,
    budget: &'static Budget,
    /// What a finding names as its service when no agent saw it.
    target: String,
    havoc: Havoc,
    jobs: JoinSet<Done>,
    seeds: VecDeque<Sequence>,
    priming: usize,
    /// Seeds of which no step succeeded. They wait until the others have had their turn.
    failed_seeds: Vec<Stable>,
    stale: Vec<CorpusId>,
}

impl Pipeline {
    pub fn new(system: Rc<Executor>, budget: &'static Budget, target: String) -> Self {
        let (havoc, jobs, seeds, failed_seeds, stale) = Default::default();
        Self { system, budget, target, havoc, jobs, seeds, priming: 0, failed_seeds, stale }
    }

    pub fn add_seeds(&mut self, seeds: impl IntoIterator<Item = Sequence>) {
        self.seeds.extend(seeds);
    }

    pub fn is_priming(&self) -> bool {
        self.priming > 0 || !self.seeds.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty()
    }

    /// The seeds that [`Pipeline::check`] has found stale since the last call.
    pub fn take_stale(&mut self) -> Vec<CorpusId> {
        std::mem::take(&mut self.stale)
    }

    pub fn prime(&mut self, executor: &LiveExecutor) {
        while self.priming < PRIMING
            && let Some(seed) = self.seeds.pop_front()
        {
            self.priming += 1;
            let system = self.system.clone();
            let job = async move { Done::Primed(task::prime(&*system, seed.clone()).await.ok_or(seed)) };
            executor.runtime.block_on(async { self.jobs.spawn_local(job) });
        }
    }

    pub fn check(&mut self, executor: &LiveExecutor, id: CorpusId, seed: Sequence) {
        let system = self.system.clone();
        let job = async move { Done::Checked(id, task::is_stale(&*system, &seed).await == Some(true)) };
        executor.runtime.block_on(async { self.jobs.spawn_local(job) });
    }

    /// Launches nothing, and evaluates the next job that finishes within a turn.
    pub fn wait(&mut self, executor: &LiveExecutor, parts: &mut Parts) -> Result<(), Error> {
        executor.runtime.block_on(async {
            tokio::select! {
                Some(done) = self.jobs.join_next() => self.finish(done, parts),
                () = sleep(TURN) => Ok(()),
            }
        })
    }

    async fn play(
        &mut self,
        round: &Rc<Round>,
        seed: &SequenceInput,
        parts: &mut Parts<'_>,
    ) -> Result<(), Error> {
        let system = self.system.clone();
        let mut turn = std::pin::pin!(sleep(TURN));
        let mut launched = 0;
        while launched < ROUND {
            let has_room =
                self.jobs.len() < MAX_JOBS && self.budget.left() > self.jobs.len() as u64 * RESERVE;
            tokio::select! {
                biased;
                Some(done) = self.jobs.join_next() => self.finish(done, parts)?,
                slot = system.slot(), if has_room => {
                    launched += 1;
                    let mut mutant = seed.clone();
                    if self.havoc.mutate(parts.state, &mut mutant)? == MutationResult::Mutated {
                        let (system, ticket) = (system.clone(), Some(round.clone()));
                        self.jobs.spawn_local(async move {
                            let run = system.run(slot, &mutant.0, Care::Quick, Default::default()).await;
                            Done::Ran(ticket, mutant, run)
                        });
                    }
                }
                () = &mut turn => break,
            }
        }
        Ok(())
    }
}

impl Stage<LiveExecutor, Manager, State, Fuzzer> for Pipeline {
    fn perform(
        &mut self,
        fuzzer: &mut Fuzzer,
        executor: &mut LiveExecutor,
        state: &mut State,
        manager: &mut Manager,
    ) -> Result<(), Error> {
        let draw =
            fuzzer.scheduler_mut().take_draw().ok_or_else(|| Error::illegal_state("no seed was drawn"))?;
        let seed = state.corpus().current().ok_or_else(|| Error::illegal_state("no seed is current"))?;
        let round = Rc::new(Round { seed, draw, new_edges: Cell::new(0), seconds: Cell::new(0.0) });
        let seed = state.current_input_cloned()?;
        let mut parts = Parts { fuzzer, state, manager };
        executor.runtime.block_on(self.play(&round, &seed, &mut parts))?;
        judge::pay(Some(round), &mut parts);
        Ok(())
    }
}

/// The target is another process, so a client never restarts in the middle of a stage.
impl Restartable<State> for Pipeline {
    fn should_restart(&mut self, _: &mut State) -> Result<bool, Error> {
        Ok(true)
    }

    fn clear_progress(&mut self, _: &mut State) -> Result<(), Error> {
        Ok(())
    }
}
