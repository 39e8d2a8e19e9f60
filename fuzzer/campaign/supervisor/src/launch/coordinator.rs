//! Routes what the clients send to the campaign's state and to the other nodes, and decides when the run is over.

use std::collections::BTreeSet;
use std::mem::replace;
use std::time::{Duration, Instant};

use spanfuzz_api::Model;
use spanfuzz_cluster::{ClusterMessage, merge_sources};
use spanfuzz_engine::Event as EngineEvent;
use spanfuzz_executor::pace::PaceStatus;
use spanfuzz_gate::Gate;
use spanfuzz_observation::Builds;

use super::sharing::{POLL_INTERVAL, Sharing};
use super::state::CampaignState;
use crate::campaign::Campaign;
use crate::error::Error;
use crate::event::{Ending, Event};
use crate::message::{ClientMessage, Phase, Progress};

const STATUS_INTERVAL: Duration = Duration::from_millis(250);
const SAVE_INTERVAL: Duration = Duration::from_secs(2);
const REPORT_INTERVAL: Duration = Duration::from_secs(60);

pub struct Coordinator<'a> {
    campaign: &'a Campaign,
    gate: &'a Gate,
    state: CampaignState<'a>,
    /// What all clients together have learned about the API.
    model: Model,
    /// The phase that each client last reported.
    phases: Vec<Phase>,
    /// The clients that have primed their seeds at least once in this run.
    primed: BTreeSet<usize>,
    /// This is set if the campaign runs on a cluster.
    sharing: Option<Sharing<'a>>,
    error: Option<Error>,
    last_status: Instant,
    last_save: Instant,
    last_report: Instant,
}

impl<'a> Coordinator<'a> {
    /// `builds` is what the agents report before any client starts.
    pub fn new(
        campaign: &'a Campaign,
        gate: &'a Gate,
        mut state: CampaignState<'a>,
        builds: &Builds,
    ) -> Result<Self, Error> {
        for client in 0..campaign.clients {
            state.builds.observe(client, builds.clone());
        }
        state.update_builds()?;
        if !state.builds.record.untried.is_empty() {
            state.builds.epoch.begin();
        }
        let sharing = campaign.cluster.as_ref().map(|cluster| Sharing::join(campaign, cluster, &state));
        let now = Instant::now();
        Ok(Self {
            campaign,
            gate,
            model: Model::clone(&campaign.setup.safety.model),
            phases: vec![Phase::Priming; campaign.clients],
            primed: BTreeSet::new(),
            sharing: sharing.transpose()?,
            state,
            error: None,
            last_status: now,
            last_save: now,
            last_report: now,
        })
    }

    pub fn is_finished(&self) -> bool {
        self.error.is_some() || self.phases.iter().all(|&phase| phase >= Phase::Spent)
    }

    /// Ends the run. Only the first error is kept, since later ones tend to follow from it.
    pub fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    /// Handles a client that has no process. If it died, only its sequences in flight are lost, so the run goes on.
    /// `respawn` tries to start a replacement, and returns whether it could.
    pub fn on_client_exit(&mut self, client: usize, respawn: impl FnOnce() -> bool) {
        let has_died = replace(&mut self.phases[client], Phase::Stopped) != Phase::Stopped;
        if has_died && self.error.is_none() {
            let message = format!("client {} died", client + 1);
            if respawn() {
                self.phases[client] = Phase::Priming;
                self.state.stats.on_client_replaced(client);
                self.state.notifier.notice(format!("{message}, and another takes its place"));
                return;
            }
            if self.phases.iter().all(|&phase| phase == Phase::Stopped) {
                self.fail(Error::Client { message, unreachable: false });
            } else {
                self.state.notifier.notice(message);
            }
        }
        self.state.builds.forget_client(client);
    }

    pub fn on_pace(&mut self, reading: PaceStatus, is_stopping: bool) {
        let run = &mut self.state.stats.summary.last_run;
        run.window = reading.window;
        run.brake = reading.brake;
        run.braked_seconds = reading.braked_seconds;
        for text in reading.notices {
            self.state.notifier.notice(text);
        }
        if is_stopping && let Some(why) = reading.never_healthy {
            let message = format!("nothing was sent, since {why}\nStart the service, or correct --health.");
            self.fail(Error::Client { message, unreachable: true });
        }
    }

    /// Returns whether the message should also reach the other clients.
    pub fn on_message(&mut self, message: ClientMessage) -> Result<bool, Error> {
        let state = &mut self.state;
        let current_epoch = state.builds.epoch.number();
        match message {
            ClientMessage::Engine(event) => return self.on_engine_event(event),
            ClientMessage::Progress(progress) => self.on_progress(progress)?,
            ClientMessage::Sources(sources) => {
                if let Some(sharing) = &mut self.sharing {
                    sharing.link.publish_sources(&sources);
                }
                merge_sources(&mut state.corpus.sources, sources);
            }
            ClientMessage::Model(knowledge) => {
                self.model.merge(&knowledge);
                state.folder.put_api_model(self.model.knowledge())?;
            }
            ClientMessage::Builds { client, builds } => {
                for (service, builds) in builds.iter().filter(|(_, builds)| builds.len() > 1) {
                    state.notifier.notice(format!("{} builds of {service} run side by side", builds.len()));
                }
                state.builds.observe(client, builds);
                if state.update_builds()?
                    && let Some(sharing) = &mut self.sharing
                {
                    sharing.reconnect(&state.builds.record.current)?;
                }
            }
            // These are about a build that has already been replaced.
            ClientMessage::Rechecked { epoch, .. } | ClientMessage::RecheckFinished { epoch }
                if epoch != current_epoch => {}
            ClientMessage::Rechecked { id, result, .. } => state.apply_replay_result(&id, result)?,
            ClientMessage::RecheckFinished { .. } => state.builds.epoch.finish_recheck(),
            ClientMessage::Cluster(reply) => {
                if let Some(sharing) = &mut self.sharing {
                    sharing.on_reply(reply);
                }
            }
            ClientMessage::Failed { message, unreachable } => {
                return Err(Error::Client { message, unreachable });
            }
        }
        Ok(false)
    }

    /// Returns whether the event is an entry that is new to the campaign.
    fn on_engine_event(&mut self, event: EngineEvent) -> Result<bool, Error> {
        let state = &mut self.state;
        match event {
            EngineEvent::Kept(entry) => {
                let is_new = state.corpus.add_if_new(&entry, &state.folder)?;
                if is_new && let Some(sharing) = &mut self.sharing {
                    sharing.link.publish(&ClusterMessage::Entry(entry));
                }
                return Ok(is_new);
            }
            EngineEvent::Remeasured(entry) => {
                state.corpus.add(&entry, &state.folder)?;
                if let Some(sharing) = &mut self.sharing {
                    sharing.link.publish(&ClusterMessage::Entry(entry));
                }
            }
            EngineEvent::Replaced { original, by } => {
                state.corpus.replace(&original, &by, &state.folder)?;
                if let Some(sharing) = &mut self.sharing {
                    sharing.link.overwrite(&ClusterMessage::Replaced { original, by });
                }
            }
            EngineEvent::Sighting { id, sighting } => state.add_sighting(&id, sighting)?,
            EngineEvent::Retired(_, seed) => {
                if state.corpus.retire(&seed, &state.folder)? {
                    let first = seed.steps.first().map_or("", |step| &step.operation);
                    state.notifier.notice(format!("retired a seed that no longer succeeds: {first}"));
                }
            }
            EngineEvent::Finding { finding, sequence, status } => {
                state.add_finding(*finding, &sequence, status, self.gate)?;
            }
            EngineEvent::Withdrawn { id, status } => state.withdraw_finding(&id, status)?,
            EngineEvent::UnsentHost { field, constant } => {
                state.stats.summary.unsent_hosts.entry(field).or_default().insert(constant);
            }
            EngineEvent::Undocumented(operation) => {
                state.stats.summary.undocumented_operations.insert(operation);
            }
            EngineEvent::Notice(text) => state.notifier.notice(text),
        }
        Ok(false)
    }

    fn on_progress(&mut self, progress: Progress) -> Result<(), Error> {
        let Progress { client, phase, .. } = progress;
        if let Some(message) = progress.counts.wrong_protocol.clone() {
            self.fail(Error::Client { message, unreachable: false });
        }
        let state = &mut self.state;
        let was_priming = replace(&mut self.phases[client], phase) == Phase::Priming;
        state.corpus.reach.add(&progress.stats.reached, was_priming);
        state.stats.add(progress);
        if self.phases.iter().all(|&phase| phase == Phase::Stopped) {
            state.stats.stop_clock();
        }

        let is_newly_primed = phase == Phase::Primed && self.primed.insert(client);
        if is_newly_primed && self.primed.len() == self.phases.len() && self.campaign.has_seeds() {
            state.update_summary();
            state.notifier.emit(Event::Seeded(&state.stats.summary));
            if state.corpus.is_empty() {
                return Err(Error::NothingSent);
            }
            if state.stats.summary.edges.is_empty() && !self.campaign.setup.agents.addresses.is_empty() {
                return Err(Error::NoCoverage);
            }
        }
        Ok(())
    }

    /// Shows the status and saves the campaign, when each is due.
    pub fn tick(&mut self) {
        if self.last_status.elapsed() < STATUS_INTERVAL {
            return;
        }
        self.last_status = Instant::now();
        self.state.update_summary();
        self.state.stats.extend_timeline(false);
        self.state.notifier.emit(Event::Status(&self.state.stats.summary));
        if self.last_save.elapsed() >= SAVE_INTERVAL {
            self.save(self.last_report.elapsed() >= REPORT_INTERVAL);
        }
    }

    /// Waits between two passes of the broker loop. A node of a cluster uses that time to talk to the others.
    pub fn wait(&mut self) {
        let Some(sharing) = &mut self.sharing else { return std::thread::sleep(POLL_INTERVAL) };
        let is_fuzzing = self.phases.iter().all(|&phase| matches!(phase, Phase::Fuzzing | Phase::Stopped));
        if let Err(error) = sharing.poll(&mut self.state, is_fuzzing) {
            self.fail(error);
        }
    }

    /// Synchronises with the other nodes one last time, and writes the final reports.
    pub fn finish(mut self) -> Ending {
        if let Some(sharing) = &mut self.sharing
            && let Err(error) = sharing.leave(&mut self.state)
        {
            self.fail(error);
        }
        self.state.update_summary();
        self.state.stats.extend_timeline(true);
        self.state.stats.check_success_rate(self.campaign, self.gate);
        if let Err(error) = self.state.stats.check_tested(self.campaign, self.gate) {
            self.fail(error);
        }
        self.save(true);

        let CampaignState { folder, corpus, stats, findings, .. } = self.state;
        if let Some(sharing) = &self.sharing {
            let total = sharing.tallies.total(&stats.summary);
            if let Err(error) = folder.rewrite_reports(&total, findings.all(), &corpus.reach, &corpus.sources)
            {
                self.error.get_or_insert(error.into());
            }
        }
        Ending { summary: stats.summary, findings: findings.open().cloned().collect(), error: self.error }
    }

    fn save(&mut self, with_reports: bool) {
        self.last_save = Instant::now();
        if with_reports {
            self.last_report = self.last_save;
        }
        if let Err(error) = self.state.save(self.gate, with_reports) {
            self.fail(error.into());
        }
    }
}
