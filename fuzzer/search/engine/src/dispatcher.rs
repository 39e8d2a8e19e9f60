//! Plays rounds: it lets the policy draw an entry and a task, and launches the task's runs as the window has room.
//!
//! A round does not wait for its runs. They finish as jobs, while later rounds are launched.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use libafl::corpus::CorpusId;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::Entry;
use spanfuzz_schedule::Work;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};
use tracing::{debug, trace};

use crate::backend::Backend;
use crate::context::TaskContext;
use crate::corpus::to_coverage;
use crate::event::Event;
use crate::job::evaluate::{last_operation, run_mutant};
use crate::job::runner::Runner;
use crate::policy::interface::{PolicyError, ROUND_SIZE, Readiness, TaskKind, TaskState};
use crate::round::Round;
use crate::task::interface::{Action, ExecRequest, Minimised, Task};

/// A step of the engine returns at least this often, so that its supervisor can see messages and a stop.
pub const MAX_STEP: Duration = Duration::from_millis(50);

/// While no run may be launched, that is checked again this often.
const RECHECK: Duration = Duration::from_millis(5);

pub struct Dispatcher {
    pub tasks: Vec<Box<dyn Task>>,
    /// The state of each task, as the policy last saw it.
    states: Vec<TaskState>,
    /// How many runs the tasks have asked for.
    pub runs: u64,
}

impl Dispatcher {
    pub fn new(named_tasks: Vec<(&'static str, Box<dyn Task>)>) -> Self {
        let states = named_tasks.iter().map(|(name, task)| TaskState {
            name,
            kind: task.kind(),
            readiness: Readiness::Idle,
            weight: 1.0,
        });
        Self {
            states: states.collect(),
            tasks: named_tasks.into_iter().map(|(_, task)| task).collect(),
            runs: 0,
        }
    }

    /// The entry has been replaced by this sequence, or retired.
    pub fn change_entry(&mut self, id: CorpusId, replacement: Option<&Sequence>) {
        for task in &mut self.tasks {
            task.change_entry(id, replacement);
        }
    }

    /// The corpus must not be empty. Returns false if no task has work.
    pub async fn play_round<B: Backend>(&mut self, runner: &Rc<Runner<B>>) -> Result<bool, PolicyError> {
        let Some((round, sequence)) = self.draw(&runner.context)? else { return Ok(false) };
        let index = round.task_draw.arm;
        let round = Rc::new(round);
        trace!(task = round.task.name, entry = round.entry.0, "round started");
        while self.tasks[index].prepare(round.entry) {
            yield_now().await;
        }
        let mut runs_left = match round.task.kind {
            TaskKind::Mutation => runner.context.corpus.borrow_mut().policy().round_size().max(1),
            TaskKind::Analysis => ROUND_SIZE,
        };

        let mut deadline = pin!(sleep(MAX_STEP));
        while runs_left > 0 {
            let may_launch = runner.priorities.may_mutate(runner.job_count(), runner.backend.requests_left());
            let slot = tokio::select! {
                biased;
                slot = runner.backend.slot(), if may_launch => slot,
                () = &mut deadline => break,
                () = runner.next_job_end(), if !may_launch => continue,
                () = sleep(RECHECK), if !may_launch => continue,
            };
            runs_left -= 1;
            let started = Instant::now();
            let action = self.tasks[index].next(round.entry, &sequence);
            round.record(|work| work.handling += started.elapsed().as_secs_f64());
            match action {
                Action::Run(request) => {
                    self.runs += 1;
                    launch(runner, slot, request, &round);
                }
                Action::Replace(minimised) => self.replace(runner, *minimised, &round),
                Action::Skip => {}
                Action::EndRound => break,
            }
        }

        // A round that launched nothing has not waited for anything, and must still let the jobs go on.
        if Rc::strong_count(&round) == 1 {
            yield_now().await;
        }
        round.leave(&mut runner.context.corpus.borrow_mut());
        Ok(true)
    }

    fn draw(&mut self, context: &TaskContext) -> Result<Option<(Round, Sequence)>, PolicyError> {
        let entry_draw = context.corpus.borrow_mut().draw().ok_or(PolicyError::NoEntry)?;
        let entry = CorpusId(entry_draw.arm);
        let sequence = context.corpus.borrow().sequence(entry).ok_or(PolicyError::UnknownEntry(entry.0))?;
        for (state, task) in self.states.iter_mut().zip(&self.tasks) {
            state.readiness = task.readiness(entry);
        }
        if self.states.iter().any(|state| state.readiness == Readiness::Exclusive) {
            for state in self.states.iter_mut().filter(|state| state.readiness != Readiness::Exclusive) {
                state.readiness = Readiness::Idle;
            }
        }
        if !self.states.iter().any(TaskState::has_work) {
            return Ok(None);
        }

        let rng = &mut context.rng.borrow_mut();
        let task_draw =
            context.corpus.borrow_mut().policy().next_task(&self.states, rng).ok_or(PolicyError::NoTask)?;
        let task = self.states.get(task_draw.arm).copied().filter(TaskState::has_work);
        let round = Round {
            task: task.ok_or(PolicyError::UnavailableTask(task_draw.arm))?,
            task_draw,
            entry,
            entry_draw: Cell::new(Some(entry_draw)),
            operation: last_operation(&sequence),
            work: Cell::default(),
            runs: Cell::new(0),
        };
        Ok(Some((round, sequence)))
    }

    /// Other clients keep the original until the campaign is resumed.
    fn replace<B: Backend>(&mut self, runner: &Runner<B>, minimised: Minimised, round: &Round) {
        let Minimised { entry, sequence, features, seconds_before, seconds_after } = minimised;
        let Some(original) = runner.context.corpus.borrow_mut().replace(entry, sequence.clone()) else {
            return;
        };
        debug!(entry = entry.0, "entry replaced by a smaller form");
        self.change_entry(entry, Some(&sequence));
        let runs_per_entry = self.runs as f64 / runner.context.corpus.borrow().count() as f64;
        round.record(|work| {
            work.saved += Work::saving(seconds_before, seconds_after, runs_per_entry).max(0.0)
        });
        let coverage = to_coverage(&features, &runner.backend.edges().borrow());
        let by = Entry { sequence, coverage, origin: original.origin };
        runner.context.emit(Event::Replaced { original: original.sequence, by });
    }
}

fn launch<B: Backend>(runner: &Rc<Runner<B>>, slot: B::Slot, request: ExecRequest, round: &Rc<Round>) {
    let context = &runner.context;
    if request.entry.is_some_and(|entry| entry != round.entry) {
        round.entry_draw.set(None);
    }
    let is_blocked = |field| context.knowledge.borrow().field_weights.is_blocked(field);
    if round.task.kind == TaskKind::Analysis
        && request.mutant.target.is_some_and(|target| is_blocked(target.field))
    {
        trace!("input not sent: it changes a field that has killed the service");
    } else if request.is_optional
        && !context
            .corpus
            .borrow_mut()
            .policy()
            .admits(&request.mutant.sequence, &mut context.rng.borrow_mut())
    {
        trace!("input not sent: the policy passed it over");
    } else {
        runner.spawn(run_mutant(runner.clone(), slot, request, round.clone()));
    }
}
