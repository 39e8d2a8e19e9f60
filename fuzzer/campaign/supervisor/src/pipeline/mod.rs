//! The pipelined stage.
//!
//! LibAFL's own stages run one input and wait, which leaves a network fuzzer idle. This one launches a round of
//! runs as the window has room, and evaluates whatever finishes meanwhile, from this round or an earlier
//! one. Jobs live on from one `perform` to the next.

mod books;
mod docket;
mod explore;
mod finding;
mod judge;
mod learn;
mod rerun;
mod round;
mod share;
mod studies;
mod thrift;
mod values;
mod writes;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use libafl::Error;
use libafl::corpus::CorpusId;
use libafl::stages::{Restartable, Stage};
use spanfuzz_executor::{Budget, Executor, Objects};
use spanfuzz_ir::Sequence;
use spanfuzz_learn::{DEFAULT_SHARE, Learner};
use spanfuzz_mutate::{Mutant, flatten_nested};
use spanfuzz_observation::{Feature, Observation};
use spanfuzz_oracle::Oracles;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::sleep;

pub use books::Page;
use books::{Books, Metered, Ticket};
use docket::{Case, Docket};
use explore::Exploration;
use rerun::{Rerun, Reruns};
use studies::Studies;
use thrift::Thrift;
use writes::Writes;

use crate::task::{self, Lab, Primed, Stable, Task};
use crate::wiring::{Fuzzer, LiveExecutor, Manager, State, TreeMutator};
use crate::{Part, Plan, Strategy};

/// The stage returns at least this often, so that events and a stop are seen.
const TURN: Duration = Duration::from_millis(50);

/// How many seeds are primed at once.
const PRIMING: usize = 32;

/// LibAFL's parts, as a stage is handed them.
pub struct Parts<'a> {
    pub fuzzer: &'a mut Fuzzer,
    pub state: &'a mut State,
    pub manager: &'a mut Manager,
}

/// Where a run goes once it has been judged, if a study waits for it.
type Reply = oneshot::Sender<Observation>;

enum Done {
    Ran(Ticket, Mutant, Observation, Option<Reply>),
    Triaged(Ticket, Vec<Feature>, Option<Stable>),
    Primed(Result<Primed, Sequence>),
    Explored,
    /// A seed that an exploration has found, with its coverage.
    Measured(Option<Stable>, Rc<Exploration>),
    Reran(Box<Rerun>),
    /// The fault turned out to lie in the service's data.
    Stored(Case, Sequence),
    Confirmed(Case, Option<(Sequence, Observation)>),
    Reduced(Case, Option<(Sequence, Observation)>),
    Checked(CorpusId, bool),
}

pub struct Pipeline {
    system: Rc<Executor>,
    budget: &'static Budget,
    oracles: Oracles,
    strategy: Strategy,
    /// What a finding names as its service when no agent saw it.
    target: String,
    /// This client's number, and how many there are. They divide the studies between them.
    share: (usize, usize),
    lab: Rc<Lab>,
    mutator: TreeMutator,
    studies: Vec<Studies>,
    books: Rc<RefCell<Books>>,
    jobs: JoinSet<Done>,
    seeds: VecDeque<Sequence>,
    explorations: Vec<Rc<Exploration>>,
    /// How many of the user's seeds are being primed.
    priming: usize,
    /// Seeds of which no step succeeded. They wait until the others have had their turn.
    failed_seeds: Vec<Stable>,
    stale: Vec<CorpusId>,
    reruns: Reruns,
    /// The last corpus entry that has been learned from.
    learned: Option<CorpusId>,
    /// The seconds that minimising has saved, until a round of smash is rewarded for them.
    saved: f64,
    docket: Docket,
    writes: Writes,
    thrift: Thrift,
    /// The seconds that may go to the triage of runs that are new only in their hit counts.
    allowance: f64,
}

impl Pipeline {
    pub fn new(
        system: Rc<Executor>,
        budget: &'static Budget,
        plan: &Plan,
        number: usize,
    ) -> Result<Self, crate::Error> {
        let seed = plan.seed.wrapping_add(number as u64);
        let mut lab = Lab::new(seed);
        lab.checks = plan.oracles.checks().on().into();
        lab.knowledge.get_mut().may_roam = plan.setup.safety.disposable && plan.strategy.runs(Task::Roam);
        let lab = Rc::new(lab);
        let learning = spanfuzz_learn::Settings {
            out: plan.out.clone(),
            preset: plan.strategy.model,
            share: plan.strategy.train_share.unwrap_or(DEFAULT_SHARE),
            is_first: number == 0,
            seed,
        };
        let learner = plan.strategy.runs(Task::Learned).then(|| Learner::start(learning)).transpose()?;
        let hears = |task: &Task| *task != Task::Sonar || !plan.setup.agents.addresses.is_empty();
        let studies = Task::STUDIES.into_iter().filter(|&task| plan.strategy.runs(task)).filter(hears);
        let (books, jobs, seeds, failed_seeds, stale, writes) = Default::default();
        Ok(Self {
            system,
            budget,
            oracles: plan.oracles.clone(),
            strategy: plan.strategy.clone(),
            target: plan.setup.target.authority().into(),
            share: (number, plan.clients),
            mutator: TreeMutator::new(lab.clone(), &plan.strategy, learner),
            lab,
            studies: studies.enumerate().map(|(number, task)| Studies::new(task, number == 0)).collect(),
            books,
            jobs,
            seeds,
            explorations: Vec::new(),
            priming: 0,
            failed_seeds,
            stale,
            reruns: Reruns::default(),
            learned: None,
            saved: 0.0,
            allowance: 0.0,
            thrift: Thrift::default(),
            docket: Docket::default(),
            writes,
        })
    }

    pub fn add_seeds(&mut self, seeds: impl IntoIterator<Item = Sequence>) {
        for mut seed in seeds {
            if self.strategy.without.contains(&Part::Nesting) {
                flatten_nested(&mut seed);
            }
            self.seeds.push_back(seed);
        }
    }

    pub fn is_priming(&self) -> bool {
        self.priming > 0 || !self.seeds.is_empty()
    }

    /// Whether an exploration is still finding the first seeds, so that mutation waits.
    pub fn is_exploring_alone(&self) -> bool {
        self.explorations.iter().any(|exploration| exploration.has_head_start())
    }

    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty()
    }

    /// The seeds that [`Pipeline::check`] has found stale since the last call.
    pub fn take_stale(&mut self) -> Vec<CorpusId> {
        self.stale.iter().for_each(|&id| self.mutator.forget(id));
        std::mem::take(&mut self.stale)
    }

    pub fn take_notices(&mut self) -> Vec<String> {
        self.mutator.learner.as_mut().map(Learner::take_notices).unwrap_or_default()
    }

    pub fn take_books(&self) -> Page {
        self.books.borrow_mut().take(&self.system.agents().edges().borrow())
    }

    pub fn prime(&mut self, executor: &LiveExecutor) {
        while self.priming < PRIMING
            && let Some(seed) = self.seeds.pop_front()
        {
            self.priming += 1;
            let (system, lab) = (self.metered("prime"), self.lab.clone());
            let job = async move {
                let primed = task::prime(&system, seed.clone()).await;
                if let Some(primed) = &primed {
                    task::confirm_bindings(&system, &lab, system.system.model(), primed).await;
                }
                Done::Primed(primed.ok_or(seed))
            };
            executor.runtime.block_on(async { self.jobs.spawn_local(job) });
        }
    }

    pub fn check(&mut self, executor: &LiveExecutor, id: CorpusId, seed: Sequence) {
        let system = self.metered("prime");
        let job = async move { Done::Checked(id, task::is_stale(&system, &seed).await == Some(true)) };
        executor.runtime.block_on(async { self.jobs.spawn_local(job) });
    }

    /// Launches nothing, and evaluates the next job that finishes within a turn.
    pub fn wait(&mut self, executor: &LiveExecutor, parts: &mut Parts) -> Result<(), Error> {
        executor.runtime.block_on(async {
            self.take_explored(parts)?;
            tokio::select! {
                Some(done) = self.jobs.join_next() => self.finish(done, parts),
                () = sleep(TURN) => Ok(()),
            }
        })
    }

    fn metered(&self, task: &'static str) -> Metered {
        Metered { system: self.system.clone(), books: self.books.clone(), task, objects: Objects::New }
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
        executor.runtime.block_on(self.play(&mut Parts { fuzzer, state, manager }))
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
