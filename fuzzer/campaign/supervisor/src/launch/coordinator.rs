//! Routes what the clients send to the campaign's state and to the other nodes, and decides when the run is over.

use std::time::{Duration, Instant};

use spanfuzz_api::Model;
use spanfuzz_cluster::{ClusterMessage, merge_sources};
use spanfuzz_executor::pace::PaceStatus;
use spanfuzz_gate::Gate;
use spanfuzz_observation::{Builds, Entry};

use super::phases::ClientPhases;
use super::sharing::{POLL_INTERVAL, Sharing};
use super::state::CampaignState;
use crate::campaign::Campaign;
use crate::error::Error;
use crate::event::{Ending, Event};
use crate::message::{BuildMessage, ClientMessage, Phase, Progress};

const STATUS_INTERVAL: Duration = Duration::from_millis(250);
const SAVE_INTERVAL: Duration = Duration::from_secs(2);
const REPORT_INTERVAL: Duration = Duration::from_secs(60);

pub struct Coordinator<'a> {
    campaign: &'a Campaign,
    gate: &'a Gate,
    state: CampaignState<'a>,
    /// What all clients together have learned about the API.
    model: Model,
    phases: ClientPhases,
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
        let now = Instant::now();
        Ok(Self {
            campaign,
            gate,
            model: Model::clone(&campaign.setup.safety.model),
            phases: ClientPhases::new(campaign.clients),
            sharing: campaign
                .cluster
                .as_ref()
                .map(|cluster| Sharing::join(campaign, cluster, &state))
                .transpose()?,
            state,
            error: None,
            last_status: now,
            last_save: now,
            last_report: now,
        })
    }

    pub fn is_finished(&self) -> bool {
        self.error.is_some() || self.phases.all(|phase| phase >= Phase::Spent)
    }

    /// Ends the run. Only the first error is kept, since later ones tend to follow from it.
    pub fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    /// Handles a client that has no process. If it died, only its sequences in flight are lost, so the run goes on.
    /// `respawn` tries to start a replacement, and returns whether it could.
    pub fn on_client_exit(&mut self, client: usize, respawn: impl FnOnce() -> bool) {
        let has_died = self.phases.set(client, Phase::Stopped) != Phase::Stopped;
        if has_died && self.error.is_none() {
            let message = format!("client {} died", client + 1);
            if respawn() {
                self.phases.set(client, Phase::Priming);
                self.state.stats.on_client_replaced(client);
                self.state.notifier.notice(format!("{message}, and another takes its place"));
                return;
            }
            if self.phases.all(|phase| phase == Phase::Stopped) {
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

    /// Returns whether the entry is new to the campaign.
    fn on_entry(&mut self, entry: &Entry) -> Result<bool, Error> {
        let is_new = self.state.corpus.add_if_new(entry, &self.state.folder)?;
        if is_new && let Some(sharing) = &mut self.sharing {
            sharing.link.publish(&ClusterMessage::Entry(entry.clone()));
        }
        Ok(is_new)
    }

    /// Returns whether the message should also reach the other clients.
    pub fn on_message(&mut self, message: ClientMessage) -> Result<bool, Error> {
        let state = &mut self.state;
        match message {
            ClientMessage::Entry(entry) => return self.on_entry(&entry),
            ClientMessage::Progress(progress) => self.on_progress(progress)?,
            ClientMessage::Finding { finding, sequence, status } => {
                state.add_finding(*finding, &sequence, status, self.gate)?;
            }
            ClientMessage::Replaced { original, by } => {
                state.corpus.replace(&original, &by, &state.folder)?;
                if let Some(sharing) = &mut self.sharing {
                    sharing.link.overwrite(&ClusterMessage::Replaced { original, by });
                }
            }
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
            ClientMessage::Retired(seed) => {
                if state.corpus.retire(&seed, &state.folder)? {
                    let first = seed.steps.first().map_or("", |step| &step.operation);
                    state.notifier.notice(format!("retired a seed that no longer succeeds: {first}"));
                }
            }
            ClientMessage::Build(message) => self.on_build_message(message)?,
            ClientMessage::Cluster(reply) => {
                if let Some(sharing) = &mut self.sharing {
                    sharing.on_reply(reply);
                }
            }
            ClientMessage::Notice(text) => state.notifier.notice(text),
            ClientMessage::Failed { message, unreachable } => {
                return Err(Error::Client { message, unreachable });
            }
        }
        Ok(false)
    }

    fn on_progress(&mut self, progress: Progress) -> Result<(), Error> {
        let Progress { client, phase, .. } = progress;
        let state = &mut self.state;
        let was_priming = self.phases.set(client, phase) == Phase::Priming;
        state.corpus.reach.add(&progress.stats.reached, was_priming);
        state.stats.add(progress);

        if phase == Phase::Primed && self.phases.mark_primed(client) && self.campaign.has_seeds() {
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

    fn on_build_message(&mut self, message: BuildMessage) -> Result<(), Error> {
        let state = &mut self.state;
        let current = state.builds.epoch.number();
        match message {
            BuildMessage::Seen { client, builds } => {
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
            BuildMessage::Remeasured(entry) => {
                state.corpus.add(&entry, &state.folder)?;
                if let Some(sharing) = &mut self.sharing {
                    sharing.link.publish(&ClusterMessage::Entry(entry));
                }
            }
            BuildMessage::Rechecked { epoch, id, result } if epoch == current => {
                state.apply_replay_result(&id, result)?;
            }
            BuildMessage::RecheckFinished { epoch } if epoch == current => {
                state.builds.epoch.finish_recheck()
            }
            // These are about a build that has already been replaced.
            BuildMessage::Rechecked { .. } | BuildMessage::RecheckFinished { .. } => {}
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
        let is_fuzzing = self.phases.all(|phase| matches!(phase, Phase::Fuzzing | Phase::Stopped));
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
