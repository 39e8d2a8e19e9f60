//! Drives one engine for one epoch: it passes inputs in and events out, and watches for crashes and new builds.

use std::rc::Rc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use spanfuzz_engine::{Engine, EngineConfig, Event, LiveBackend};
use spanfuzz_executor::Executor;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Builds, DescribeRequest, FindingKind};
use spanfuzz_store::read_stored;

use super::attribution::AttributionCheck;
use super::connection::EpochStart;
use super::crash::{CANARIES, CrashTriage, OUTAGE_TIMEOUT, is_redeployed};
use super::mailbox::Mailbox;
use super::model_sync::ModelSync;
use super::process::ClientProcess;
use super::survey::Survey;
use super::watch::WatchedFile;
use crate::error::Error;
use crate::message::{ClientMessage, Phase, Progress, cpu_seconds};

const REPORT_INTERVAL: Duration = Duration::from_millis(200);

/// How long the jobs in flight may take to finish after a stop.
pub const GRACE: Duration = Duration::from_millis(1500);

/// A run does not pass if a service has been out of order for this long when it ends.
const MIN_FINAL_OUTAGE: Duration = Duration::from_secs(2);

pub struct EpochRun<'a> {
    process: &'a ClientProcess<'a>,
    executor: &'a Executor,
    engine: Engine<LiveBackend>,
    deployment: Deployment,
    inputs: Inputs<'a>,
    survey: Survey,
    /// Only the first client has one.
    attribution: Option<AttributionCheck>,
    model_sync: ModelSync,
    phase: Phase,
    last_report: Instant,
}

/// What this client knows of the services.
struct Deployment {
    epoch: u32,
    /// The builds that ran when the epoch began.
    builds: Builds,
    /// How many lost connections to agents have been looked into.
    handled_losses: u64,
    /// How many of those were deaths.
    handled_deaths: u64,
    is_redeployed: bool,
}

/// Where seeds and entries come from while the engine runs, besides the other clients.
struct Inputs<'a> {
    watcher: Option<&'a Receiver<WatchedFile>>,
    mailbox: Option<Mailbox<'a>>,
    /// How many entries of other clients and nodes have been kept.
    imported: usize,
}

impl<'a> EpochRun<'a> {
    pub fn new(
        process: &'a ClientProcess<'a>,
        executor: &'a Rc<Executor>,
        start: EpochStart,
        watcher: Option<&'a Receiver<WatchedFile>>,
    ) -> Result<Self, Error> {
        let campaign = process.campaign;
        let mut engine = create_engine(process, executor)?;
        let EpochStart { number, builds, saved } = start;
        for finding in saved.findings.iter().filter(|finding| finding.reproduced && !finding.fixed) {
            if let Ok(id) =
                u64::from_str_radix(saved.builds.moved.get(&finding.id).unwrap_or(&finding.id), 16)
            {
                engine.ignore_fault(id);
            }
        }
        // A death is left out, since only a crash triage could judge it.
        for finding in saved.findings.iter().filter(|finding| !finding.reproduced && finding.is_open()) {
            if finding.kind != FindingKind::Death
                && process.id.owns(finding.id.as_bytes())
                && let Ok(sequence) = read_stored(&campaign.out.join(finding.folder()).join("sequence"))
            {
                engine.retry_failure(sequence, finding.in_seeds);
            }
        }
        for entry in saved.entries {
            engine.restore(entry);
        }
        for entry in saved.outdated {
            engine.add_outdated(entry);
        }
        engine.add_seeds(campaign.seeds.iter().skip(process.id.index).step_by(process.id.count).cloned());
        if process.id.is_first() {
            let traffic: Rc<[Sequence]> = campaign.seeds.as_slice().into();
            for description in &campaign.descriptions {
                engine.explore(description.clone(), traffic.clone());
            }
        }
        let topics = DescribeRequest {
            words: campaign.strategy.needs_constants(),
            keys: process.id.is_first(),
            total: false,
        };
        Ok(Self {
            process,
            executor,
            engine,
            deployment: Deployment {
                epoch: number,
                builds,
                handled_losses: 0,
                handled_deaths: 0,
                is_redeployed: false,
            },
            inputs: Inputs { watcher, mailbox: Mailbox::open(process, number), imported: 0 },
            survey: Survey::new(topics),
            attribution: process.id.is_first().then(AttributionCheck::default),
            model_sync: ModelSync::new(&campaign.out),
            phase: Phase::Priming,
            last_report: Instant::now(),
        })
    }

    /// Returns the epoch's number when it is over, or `None` when the campaign has stopped.
    pub async fn run(mut self) -> Result<Option<u32>, Error> {
        let outcome = self.fuzz().await;
        if outcome.is_err() || self.process.shared.is_stopped() {
            self.finish().await?;
            return outcome.and_then(|()| self.check_final_health()).map(|()| None);
        }
        // What is in flight is dropped, since it may have run on either build. What has ended was on the old one.
        self.report(Phase::Priming)?;
        Ok(Some(self.deployment.epoch))
    }

    async fn fuzz(&mut self) -> Result<(), Error> {
        let shared = self.process.shared;
        while !shared.is_stopped() {
            self.take_inputs()?;
            self.check_liveness().await?;
            if self.deployment.is_redeployed || shared.epoch.number() != self.deployment.epoch {
                return Ok(());
            }
            let events = if self.phase == Phase::Priming {
                self.engine.prime_step().await
            } else {
                if self.survey.is_due() {
                    self.take_survey().await?;
                }
                if let Some(check) = &mut self.attribution {
                    let notices = check.advance(self.executor.agents()).await;
                    self.forward(notices.into_iter().map(Event::Notice))?;
                }
                self.engine.fuzz_step().await?
            };
            self.forward(events)?;

            let phase = if shared.budget.left() == 0 && self.engine.is_idle() {
                Phase::Spent
            } else if self.phase != Phase::Priming {
                Phase::Fuzzing
            } else if self.engine.is_ready_to_fuzz() {
                Phase::Primed
            } else {
                Phase::Priming
            };
            if phase != self.phase || self.last_report.elapsed() >= REPORT_INTERVAL {
                self.report(phase)?;
                // An agent that has been down for long comes back without a crash triage.
                self.check_builds();
            }
        }
        // A service may have died just before the stop.
        self.check_liveness().await
    }

    async fn finish(&mut self) -> Result<(), Error> {
        let mut deadline = Instant::now() + GRACE;
        while !self.engine.is_idle() && Instant::now() < deadline {
            if self.process.shared.is_overtime() && self.engine.awaits_verdicts() {
                deadline = Instant::now() + GRACE;
            }
            let events = self.engine.idle_step().await;
            self.forward(events)?;
        }
        self.import_entries()?;
        self.take_survey().await?;
        self.report(Phase::Stopped)?;
        if let Some(check) = self.attribution.take() {
            let notices = check.finish(self.executor.agents()).await;
            self.forward(notices.into_iter().map(Event::Notice))?;
        }
        Ok(())
    }

    /// A request of ours may have broken the service for good, so a run that ends in an outage does not pass.
    fn check_final_health(&self) -> Result<(), Error> {
        let has_restart = self.process.campaign.restart.is_some();
        let down =
            self.executor.agents().down_for(if has_restart { 2 * OUTAGE_TIMEOUT } else { MIN_FINAL_OUTAGE });
        let message = if !down.is_empty() {
            format!(
                "lost the agent of {}, and it has not come back\n\
                 A request may have killed the service. With --restart, spanfuzz can find which one.",
                down.join(", ").escape_debug()
            )
        } else if let Some(outage) = self.engine.outage().filter(|it| it.length >= MIN_FINAL_OUTAGE) {
            format!(
                "requests that used to succeed have been failing for {} seconds, since a fault in {}\n\
                 Check the service, and run again to resume. If this happens again, that operation may be what breaks it.",
                outage.length.as_secs(),
                outage.first_operation
            )
        } else {
            return Ok(());
        };
        Err(Error::Client { message, unreachable: true })
    }

    fn take_inputs(&mut self) -> Result<(), Error> {
        self.import_entries()?;
        for delete in self.executor.take_failed_deletes() {
            self.engine.retry_failure(delete, false);
        }
        if let Some(WatchedFile { path, import }) =
            self.inputs.watcher.and_then(|watcher| watcher.try_recv().ok())
        {
            let notice = match import {
                Ok(import) => {
                    let (seeds, skipped) = (import.sequences.len(), import.skipped.len());
                    self.engine.add_late_seeds(import.sequences);
                    format!("read {}: {seeds} new to try, {skipped} skipped", path.display())
                }
                Err(error) => error.to_string(),
            };
            self.process.notify(notice);
        }
        if let Some(mailbox) = &mut self.inputs.mailbox {
            self.inputs.imported += mailbox.exchange(&self.engine)?;
        }
        Ok(())
    }

    fn import_entries(&mut self) -> Result<(), Error> {
        while let Some(entry) = self.process.link.receive()? {
            self.inputs.imported += usize::from(self.engine.import(entry));
        }
        Ok(())
    }

    fn forward(&self, events: impl IntoIterator<Item = Event>) -> Result<(), Error> {
        for event in events {
            self.process.send(ClientMessage::Engine(event))?;
        }
        Ok(())
    }

    /// Runs a crash triage if a service has died. An error ends the campaign.
    async fn check_liveness(&mut self) -> Result<(), Error> {
        let executor = self.executor;
        if executor.handle_reset().await {
            self.deployment.mark_handled(executor);
            return Ok(());
        }
        if executor.check_reachable().await.is_ok()
            && executor.agents().losses() == self.deployment.handled_losses
            && executor.agents().deaths() == self.deployment.handled_deaths
            && !self.process.shared.is_any_client_in_triage()
        {
            return Ok(());
        }
        let was_priming = self.engine.is_priming();
        let canaries = self.engine.working_seeds(CANARIES);
        let triage =
            CrashTriage { process: self.process, executor, builds: &self.deployment.builds, canaries };
        let (crash, outcome) = triage.run(self.deployment.handled_deaths).await;
        self.deployment.mark_handled(executor);
        self.forward(crash.and_then(|crash| self.engine.record_crash(crash, was_priming)))?;
        self.check_builds();
        Ok(outcome?)
    }

    /// While a replica is unreachable, it is not known whether its build is gone.
    fn check_builds(&mut self) {
        if self.executor.agents().lost().is_empty() && is_redeployed(self.executor, &self.deployment.builds) {
            self.deployment.is_redeployed = true;
        }
    }

    async fn take_survey(&mut self) -> Result<(), Error> {
        let agents = self.executor.agents();
        self.engine.learn_from_agents(self.survey.ask(agents).await);
        for sources in self.survey.new_sources(&agents.edges().borrow()) {
            self.process.send(ClientMessage::Sources(sources))?;
        }
        Ok(())
    }

    fn report(&mut self, phase: Phase) -> Result<(), Error> {
        self.phase = phase;
        self.last_report = Instant::now();
        if self.process.id.count > 1 {
            self.model_sync.merge_stored(self.executor.model());
        }
        // Jobs also go on between two steps, such as during a crash triage, and this may be the last report.
        let events = self.engine.take_events();
        self.forward(events)?;
        self.forward(self.executor.take_notices().into_iter().map(Event::Notice))?;
        if let Some(knowledge) =
            self.model_sync.update(&self.executor.model().borrow(), phase >= Phase::Spent)
        {
            self.process.send(ClientMessage::Model(knowledge))?;
        }
        self.process.send(ClientMessage::Progress(Progress {
            client: self.process.id.index,
            phase,
            counts: self.executor.take_counts(),
            stats: self.engine.take_stats(),
            corpus: self.engine.corpus_size(),
            imported: self.inputs.imported,
            cpu_seconds: cpu_seconds(),
        }))
    }
}

impl Deployment {
    fn mark_handled(&mut self, executor: &Executor) {
        self.handled_losses = executor.agents().losses();
        self.handled_deaths = executor.agents().deaths();
    }
}

fn create_engine(process: &ClientProcess, executor: &Rc<Executor>) -> Result<Engine<LiveBackend>, Error> {
    let campaign = process.campaign;
    let config = EngineConfig {
        strategy: campaign.strategy.clone(),
        policy: campaign.policies.create(&campaign.strategy).ok_or_else(|| campaign.unknown_policy())?,
        tasks: campaign.tasks.clone(),
        mutators: campaign.mutators.clone(),
        oracles: campaign.oracles.clone(),
        client: process.id,
        seed: campaign.seed.wrapping_add(process.id.index as u64),
        default_service: campaign.setup.target.authority().into(),
        has_agents: !campaign.setup.agents.addresses.is_empty(),
        is_disposable: campaign.setup.safety.disposable,
        out: campaign.out.clone(),
    };
    let setup = process.campaign.setup.clone();
    Engine::new(LiveBackend { executor: executor.clone(), setup, budget: &process.shared.budget }, config)
        .map_err(Error::Task)
}
