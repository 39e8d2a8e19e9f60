//! One client: it primes its share of the seeds, then fuzzes until the launcher says stop.
//!
//! It does so in terms. When a service is redeployed, it forgets all that it knows and starts again from the out
//! folder, as it would if the campaign were resumed.

use std::process::Child;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use libafl::corpus::{Corpus, InMemoryCorpus};
use libafl::executors::ExitKind;
use libafl::schedulers::RemovableScheduler;
use libafl::state::{HasCorpus, HasImported, StdState};
use libafl::{
    EventProcessor, ExecutionProcessor, Fuzzer as _, HasFeedback, HasMetadata, HasScheduler, StdFuzzer,
};
use libafl_bolts::rands::StdRand;
use spanfuzz_observation::{Builds, Entry, Topics};
use spanfuzz_store::Saved;

use crate::fleet::Mailbox;
use crate::launch::SharedState;
use crate::model_sync::ModelSync;
use crate::note::{ClientMessage, Phase, Progress, cpu_seconds};
use crate::outage::{CANARIES, CrashTriage, is_redeployed};
use crate::pipeline::{Parts, Pipeline};
use crate::refresh::{self, Arrival, Patrol};
use crate::survey::Survey;
use crate::term::{Post, Term};
use crate::wiring::{
    Bandits, EdgeFeedback, FaultObjective, Fuzzer, LiveExecutor, Manager, Provenance, SequenceInput, State,
    TraceObserver,
};
use crate::{Error, Part, Plan};

const PROGRESS: Duration = Duration::from_millis(200);

/// How long jobs in flight may take to finish after a stop.
pub const GRACE: Duration = Duration::from_millis(1500);

struct Client<'a> {
    plan: &'a Plan,
    number: usize,
    board: &'static SharedState,
    fuzzer: Fuzzer,
    state: State,
    executor: LiveExecutor,
    stages: (Pipeline, ()),
    manager: &'a mut Manager,
    arrivals: Option<&'a Receiver<Arrival>>,
    mailbox: Option<Mailbox<'a>>,
    patrol: Patrol,
    phase: Phase,
    reported: Instant,
    survey: Survey,
    model_sync: ModelSync,
    /// The lost links that have had their inquest.
    losses: u64,
    children: &'a mut Vec<Child>,
    era: u32,
    /// Those that the term began with.
    builds: Builds,
    is_redeployed: bool,
}

/// `saved` is what the launcher read at its start. A client that is started later has none.
pub fn run(
    plan: &Plan,
    mut saved: Option<Saved>,
    number: usize,
    board: &'static SharedState,
    manager: &mut Manager,
) -> Result<(), Error> {
    let arrivals = plan.watch.clone().map(|folder| refresh::watch(folder, number, plan.clients));
    let mut post = Post { plan, number, board, manager, children: Vec::new() };
    let mut earlier = None;
    loop {
        let term = post.begin_term(saved.take(), earlier)?;
        let mut client = start(&mut post, term, arrivals.as_ref())?;
        let fuzzed = client.fuzz();
        if fuzzed.is_err() || board.is_stopped() {
            return client.finish().and(fuzzed);
        }
        // What is in flight is dropped, since it may be of either build.
        client.report(Phase::Priming)?;
        let Client { executor, era, .. } = { client };
        post.end_term(&executor, era)?;
        earlier = Some(executor);
    }
}

fn start<'a>(
    post: &'a mut Post,
    Term { executor, saved, era, builds }: Term,
    arrivals: Option<&'a Receiver<Arrival>>,
) -> Result<Client<'a>, Error> {
    let (plan, number, board, manager) = (post.plan, post.number, post.board, &mut *post.manager);
    let mut feedback = EdgeFeedback::new(executor.system.agents().edges().clone());
    let mut objective = FaultObjective::default();
    let known = saved.findings.iter().filter(|finding| finding.reproduced && !finding.fixed);
    let ids = known.map(|finding| saved.builds.moved.get(&finding.id).unwrap_or(&finding.id));
    ids.flat_map(|id| u64::from_str_radix(id, 16)).for_each(|id| objective.close(id));
    let rand = StdRand::with_seed(plan.seed.wrapping_add(number as u64));
    let mut state =
        StdState::new(rand, InMemoryCorpus::new(), InMemoryCorpus::new(), &mut feedback, &mut objective)?;
    let mut fuzzer = StdFuzzer::new(Bandits::new(&plan.strategy, &mut state), feedback, objective);
    for Entry { sequence, coverage, origin } in saved.entries {
        let (input, observers) =
            (SequenceInput(sequence), (TraceObserver::Stable { coverage, origin, measured: None }, ()));
        let kept = libafl::ExecuteInputResult::Corpus;
        fuzzer.process_execution(&mut state, manager, &input, &kept, &ExitKind::Ok, &observers)?;
    }

    let mut pipeline = Pipeline::new(executor.system.clone(), &board.budget, plan, number)?;
    pipeline.add_seeds(plan.seeds.iter().skip(number).step_by(plan.clients).cloned());
    pipeline.add_reruns(saved.outdated);
    if number == 0 {
        pipeline.explore(&executor, plan.descriptions.clone(), plan.seeds.clone());
    }
    Ok(Client {
        plan,
        number,
        board,
        fuzzer,
        state,
        executor,
        stages: (pipeline, ()),
        manager,
        arrivals,
        mailbox: Mailbox::open(plan, number, era),
        patrol: Patrol::default(),
        phase: Phase::Priming,
        reported: Instant::now(),
        survey: Survey::new(Topics {
            words: plan.strategy.uses(Part::Dictionary),
            keys: number == 0,
            total: false,
        }),
        model_sync: ModelSync::new(&plan.out),
        losses: 0,
        children: &mut post.children,
        era,
        builds,
        is_redeployed: false,
    })
}

impl Client<'_> {
    /// Returns at the end of the term.
    fn fuzz(&mut self) -> Result<(), Error> {
        while !self.board.is_stopped() {
            self.refresh()?;
            self.mind_the_services()?;
            if self.is_redeployed || self.board.era.number() != self.era {
                return Ok(());
            }
            if self.phase > Phase::Priming && self.survey.is_due() {
                self.take_survey()?;
            }
            let may_send = self.board.budget.left() > 0;
            if may_send {
                self.stages.0.prime(&self.executor);
            }
            let has_primed = may_send && self.phase > Phase::Priming;
            if has_primed {
                self.stages.0.rerun(&self.executor);
            }
            if has_primed && !self.stages.0.is_rerunning() && !self.state.corpus().is_empty() {
                self.fuzzer.fuzz_one(&mut self.stages, &mut self.executor, &mut self.state, self.manager)?;
                if let Some((id, seed)) = self.patrol.next(&self.state) {
                    self.stages.0.check(&self.executor, id, seed);
                }
            } else {
                self.wait()?;
            }

            let pipeline = &self.stages.0;
            let phase = match self.phase {
                _ if self.board.budget.left() == 0 && pipeline.is_idle() => Phase::Spent,
                Phase::Priming if pipeline.is_priming() || pipeline.is_exploring_alone() => Phase::Priming,
                Phase::Priming => Phase::Primed,
                _ => Phase::Fuzzing,
            };
            if phase != self.phase || self.reported.elapsed() >= PROGRESS {
                self.report(phase)?;
                // An agent that had been given up comes back with no inquest.
                self.look_at_builds();
            }
        }
        // A service may have died just before the stop.
        self.mind_the_services()
    }

    fn finish(&mut self) -> Result<(), Error> {
        let stopped = Instant::now();
        while !self.stages.0.is_idle() && stopped.elapsed() < GRACE {
            self.wait()?;
        }
        self.fuzzer.process_events(&mut self.state, &mut self.executor, self.manager)?;
        self.take_survey()?;
        self.report(Phase::Stopped)
    }

    /// Lets jobs finish and takes in other clients' entries, without starting anything.
    fn wait(&mut self) -> Result<(), Error> {
        let mut parts = Parts { fuzzer: &mut self.fuzzer, state: &mut self.state, manager: self.manager };
        self.stages.0.wait(&self.executor, &mut parts)?;
        Ok(self.fuzzer.process_events(&mut self.state, &mut self.executor, self.manager)?)
    }

    /// Holds an inquest if a service has died. An error ends the run.
    fn mind_the_services(&mut self) -> Result<(), Error> {
        let (system, runtime) = (&*self.executor.system, &self.executor.runtime);
        if runtime.block_on(system.mind_the_reset()) {
            self.losses = system.agents().losses();
            return Ok(());
        }
        if runtime.block_on(system.reach()).is_ok()
            && system.agents().losses() == self.losses
            && !self.board.is_in_inquest()
        {
            return Ok(());
        }
        let (canaries, manager) =
            (refresh::sound_seeds(&self.state).take(CANARIES).collect(), &mut *self.manager);
        let tell = &mut |text| _ = ClientMessage::Notice(text).send(manager);
        let mut inquest = CrashTriage {
            system,
            plan: self.plan,
            board: self.board,
            builds: &self.builds,
            canaries,
            children: self.children,
            tell,
        };
        let (death, verdict) = runtime.block_on(inquest.hold(self.number));
        self.losses = system.agents().losses();
        if let Some(death) = death {
            let mut parts = Parts { fuzzer: &mut self.fuzzer, state: &mut self.state, manager: self.manager };
            runtime.block_on(async { self.stages.0.file_death(death, &mut parts) })?;
        }
        self.look_at_builds();
        Ok(verdict?)
    }

    /// While a replica is away, it cannot be told whether its build is gone.
    fn look_at_builds(&mut self) {
        let system = &self.executor.system;
        self.is_redeployed |= system.agents().lost().is_empty() && is_redeployed(system, &self.builds);
    }

    fn take_survey(&mut self) -> Result<(), Error> {
        let (described, maps) =
            self.executor.runtime.block_on(self.survey.take(self.executor.system.agents()));
        self.stages.0.learn_words(described);
        Ok(maps.into_iter().try_for_each(|map| ClientMessage::Sources(map).send(self.manager))?)
    }

    fn refresh(&mut self) -> Result<(), Error> {
        if let Some((path, import)) = self.arrivals.and_then(|arrivals| arrivals.try_recv().ok()) {
            let notice = match import {
                Ok(import) => {
                    let (seeds, skipped) = (import.sequences.len(), import.skipped.len());
                    self.executor.system.trust(&import.sequences);
                    self.stages.0.add_seeds(import.sequences);
                    format!("read {}: {seeds} new to try, {skipped} skipped", path.display())
                }
                Err(error) => error.to_string(),
            };
            ClientMessage::Notice(notice).send(self.manager)?;
        }
        if let Some(mailbox) = &mut self.mailbox {
            let mut parts = Parts { fuzzer: &mut self.fuzzer, state: &mut self.state, manager: self.manager };
            mailbox.collect(&mut self.stages.0, &mut parts)?;
        }
        for id in self.stages.0.take_stale() {
            // With nothing else to mutate, a stale seed is better than none.
            if self.state.corpus().count() > 1
                && let Ok(entry) = self.state.corpus_mut().remove(id)
            {
                self.fuzzer.feedback_mut().forget_seed(&entry.metadata::<Provenance>()?.coverage);
                if let Some(SequenceInput(seed)) = entry.input() {
                    ClientMessage::Retired(seed.clone()).send(self.manager)?;
                }
                self.fuzzer.scheduler_mut().on_remove(&mut self.state, id, &Some(entry))?;
            }
        }
        Ok(())
    }

    fn report(&mut self, phase: Phase) -> Result<(), Error> {
        (self.phase, self.reported) = (phase, Instant::now());
        if self.plan.clients > 1 {
            self.model_sync.read(self.executor.system.model());
        }
        for news in self.executor.system.take_news().into_iter().chain(self.stages.0.take_notices()) {
            ClientMessage::Notice(news).send(self.manager)?;
        }
        if let Some(knowledge) =
            self.model_sync.news(&self.executor.system.model().borrow(), phase >= Phase::Spent)
        {
            ClientMessage::Model(knowledge).send(self.manager)?;
        }
        let progress = Progress {
            client: self.number,
            phase,
            counts: self.executor.system.take_counts(),
            books: self.stages.0.take_books(),
            reached: self.fuzzer.feedback_mut().take_reached(),
            corpus: self.state.corpus().count(),
            imported: *self.state.imported(),
            cpu_seconds: cpu_seconds(),
        };
        Ok(ClientMessage::Progress(progress).send(self.manager)?)
    }
}
