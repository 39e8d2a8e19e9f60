//! Keeps this node's campaign state in step with the other nodes of a cluster.
//!
//! Nothing on disk records what has been published. A node reads the stream to its end and then offers its whole out
//! folder, and the NATS client sends only what the stream lacks. This one procedure covers a first start, a restart
//! after a kill, and a broker that has lost its data.

use std::time::{Duration, Instant, SystemTime};

use ahash::{AHashMap, AHashSet};
use spanfuzz_cluster::{
    BrokerEvent, ClusterMessage, Envelope, MAX_BODY, Tallies, Tally, TrafficState, digest, merge_reach,
    merge_sources,
};
use spanfuzz_ir::{Text, Value};
use spanfuzz_observation::{Builds, FindingStatus};

use super::merger::FindingMerger;
use super::state::CampaignState;
use super::traffic::TrafficIntake;
use crate::campaign::Campaign;
use crate::error::Error;
use crate::event::Event;
use crate::node::link::{Link, Received};
use crate::node::mail::{ClusterNode, LauncherMessage, Reply};

/// How long the launcher waits between two passes of its loop.
pub const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// How often the findings and the reached edges are compared with what has been published.
const RECONCILE_INTERVAL: Duration = Duration::from_millis(500);

/// A node publishes its tally at this interval, or less often if each node would receive too many bytes a second.
const TALLY_INTERVAL: Duration = Duration::from_secs(5);
const MAX_TALLY_BYTES_PER_SECOND: f64 = 50_000.0;

/// How long the final synchronisation of a run may take.
const SYNC_TIMEOUT: Duration = Duration::from_secs(30);

/// This equals the capacity of a client's value corpus.
const MAX_VALUES: usize = 1 << 17;

pub struct Sharing<'a> {
    campaign: &'a Campaign,
    cluster: &'a ClusterNode,
    pub link: Link,
    merger: FindingMerger,
    traffic: TrafficIntake,
    pub tallies: Tallies,
    tally_schedule: TallySchedule,
    /// The digests of the values that have been shared.
    values: AHashSet<u64>,
    last_reconcile: Instant,
    has_announced_join: bool,
}

/// Identifies this run's tally, and decides when it is published next.
struct TallySchedule {
    run: u64,
    /// When the run started, in seconds since 1970.
    started: f64,
    /// When each other run's tally last arrived.
    peers: AHashMap<u64, Instant>,
    due: Instant,
}

impl TallySchedule {
    /// Schedules the next tally after one of `size` bytes. A peer that has missed three tallies no longer counts.
    fn advance(&mut self, size: usize) {
        let interval = |nodes: usize| {
            TALLY_INTERVAL.max(Duration::from_secs_f64((size * nodes) as f64 / MAX_TALLY_BYTES_PER_SECOND))
        };
        let timeout = 3 * interval(self.peers.len() + 1);
        self.peers.retain(|_, arrived| arrived.elapsed() < timeout);
        self.due = Instant::now() + interval(self.peers.len() + 1);
    }
}

impl<'a> Sharing<'a> {
    /// The state must already know which builds are running.
    pub fn join(
        campaign: &'a Campaign,
        cluster: &'a ClusterNode,
        state: &CampaignState,
    ) -> Result<Self, Error> {
        Ok(Self {
            campaign,
            cluster,
            link: Link::new(&cluster.access, &state.builds.record.current)?,
            merger: FindingMerger::new(&campaign.out, &state.findings),
            traffic: TrafficIntake::new(),
            tallies: Tallies::open(&campaign.out),
            tally_schedule: TallySchedule {
                run: fastrand::u64(..),
                started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
                peers: AHashMap::new(),
                due: Instant::now() + TALLY_INTERVAL,
            },
            values: AHashSet::new(),
            last_reconcile: Instant::now(),
            has_announced_join: false,
        })
    }

    /// Reads the stream again after the builds have changed, since messages about other builds may now apply.
    pub fn reconnect(&mut self, builds: &Builds) -> Result<(), Error> {
        self.link = Link::new(&self.cluster.access, builds)?;
        Ok(())
    }

    pub fn on_reply(&mut self, reply: Reply) {
        match reply {
            Reply::Values(mut values) => {
                self.retain_new(&mut values);
                if !values.is_empty() {
                    self.link.publish(&ClusterMessage::Values(values));
                }
            }
            Reply::Primed(batch) => self.traffic.on_batch_primed(&self.link.nats, batch),
        }
    }

    /// Talks to the broker for one [`POLL_INTERVAL`]. Traffic is only taken while all clients are fuzzing.
    pub fn poll(&mut self, state: &mut CampaignState, is_fuzzing: bool) -> Result<(), Error> {
        self.traffic.poll(&self.link.nats, is_fuzzing);
        self.exchange(state)?;
        Ok(())
    }

    /// Publishes what is left, and receives what the other nodes have published.
    pub fn leave(&mut self, state: &mut CampaignState) -> Result<(), Error> {
        if !self.sync(state)? {
            state.notifier.notice(format!(
                "not synced with the broker at {}; the next run with this --out sends what is missing",
                self.cluster.access
            ));
        }
        Ok(())
    }

    /// Returns whether the node and the broker were in step before the timeout.
    fn sync(&mut self, state: &mut CampaignState) -> Result<bool, Error> {
        self.reconcile(state)?;
        self.publish_tally(state)?;
        let deadline = Instant::now() + SYNC_TIMEOUT;
        self.tally_schedule.due = deadline + TALLY_INTERVAL;
        self.link.nats.sync();
        while Instant::now() < deadline {
            if self.link.nats.traffic_state() != TrafficState::Done {
                self.link.nats.set_traffic_state(TrafficState::Idle);
            }
            let Some(is_synced) = self.exchange(state)? else { continue };
            self.reconcile(state)?;
            if !is_synced || self.link.nats.waiting() == 0 {
                return Ok(is_synced);
            }
            self.link.nats.sync();
        }
        self.reconcile(state)?;
        Ok(false)
    }

    /// If a requested sync ended during the call, returns whether it succeeded.
    fn exchange(&mut self, state: &mut CampaignState) -> Result<Option<bool>, Error> {
        self.link.nats.work(POLL_INTERVAL);
        let mut is_synced = None;
        while let Some(received) = self.link.receive() {
            match received {
                Received::SameBuilds(message) => self.on_message(message, state)?,
                Received::OtherBuilds(ClusterMessage::Finding(update)) => {
                    self.merger.receive(*update, false, &state.findings);
                }
                Received::OtherBuilds(_) | Received::Event(BrokerEvent::Message(_)) => {}
                Received::Event(BrokerEvent::ResendNeeded { .. }) => self.publish_everything(state)?,
                Received::Event(BrokerEvent::Traffic(visits)) => self.on_traffic(visits, state)?,
                Received::Event(BrokerEvent::Synced) => is_synced = Some(true),
                Received::Event(BrokerEvent::SyncFailed) => is_synced = Some(false),
                Received::Event(BrokerEvent::Notice(text)) => state.notifier.notice(text),
            }
        }
        if self.last_reconcile.elapsed() >= RECONCILE_INTERVAL {
            self.reconcile(state)?;
        }
        if Instant::now() >= self.tally_schedule.due {
            self.publish_tally(state)?;
        }
        Ok(is_synced)
    }

    fn on_message(&mut self, message: ClusterMessage, state: &mut CampaignState) -> Result<(), Error> {
        match message {
            ClusterMessage::Replaced { original, by } if state.corpus.retire(&original, &state.folder)? => {
                state.corpus.add(&by, &state.folder)?;
            }
            ClusterMessage::Entry(entry) | ClusterMessage::Replaced { by: entry, .. } => {
                if state.corpus.add_if_new(&entry, &state.folder)? {
                    self.send_to_clients(&LauncherMessage::Entry(entry), state)?;
                }
            }
            ClusterMessage::Values(mut values) => {
                self.retain_new(&mut values);
                if !values.is_empty() {
                    self.send_to_clients(&LauncherMessage::Values(values), state)?;
                }
            }
            ClusterMessage::Finding(update) => {
                if update.status == FindingStatus::Reproduced
                    && !update.finding.fixed
                    && let Ok(id) = u64::from_str_radix(&update.finding.id, 16)
                {
                    self.send_to_clients(&LauncherMessage::KnownFault(id), state)?;
                }
                self.merger.receive(*update, true, &state.findings);
            }
            ClusterMessage::Reach(reach) => merge_reach(&mut state.corpus.reach, &reach),
            ClusterMessage::Sources(sources) => merge_sources(&mut state.corpus.sources, sources),
            ClusterMessage::Tally(tally) => {
                self.tally_schedule.peers.insert(tally.run, Instant::now());
                self.tallies.put(&tally)?;
            }
        }
        Ok(())
    }

    fn on_traffic(&mut self, visits: Vec<Envelope>, state: &CampaignState) -> Result<(), Error> {
        let batch = self.traffic.start_batch();
        let visits = visits.into_iter().map(|visit| (visit.name, visit.body)).collect();
        self.cluster.mail.put_traffic(batch, &visits)?;
        let client = batch as usize % self.campaign.clients;
        self.send_to_clients(&LauncherMessage::Traffic { client, batch }, state)
    }

    fn send_to_clients(&self, message: &LauncherMessage, state: &CampaignState) -> Result<(), Error> {
        Ok(self.cluster.mail.send(state.builds.epoch.number(), message)?)
    }

    fn retain_new(&mut self, values: &mut Vec<(Text, Value)>) {
        values.retain(|value| self.values.len() < MAX_VALUES && self.values.insert(digest(value)));
    }

    fn publish_everything(&mut self, state: &mut CampaignState) -> Result<(), Error> {
        let saved = state.folder.load()?;
        // This node's clients run the outdated entries again, so the same entries need not be taken from others.
        for entry in &saved.outdated {
            self.link.mark_measured(&entry.sequence);
        }
        for entry in saved.entries {
            self.link.publish(&ClusterMessage::Entry(entry));
        }
        self.reconcile(state)?;
        for update in self.merger.all_updates(&state.findings) {
            if !state.builds.record.untried.contains(&update.finding.id) {
                let overwrites = update.finding.fixed;
                self.link.send(&ClusterMessage::Finding(update.into()), overwrites);
            }
        }
        self.link.publish_sources(&state.corpus.sources);
        for tally in self.tallies.all() {
            let overwrites = self.tallies.is_newer_than_stream(tally.run);
            self.link.send(&ClusterMessage::Tally(tally.into()), overwrites);
        }
        if !self.has_announced_join {
            self.has_announced_join = true;
            let access = &self.cluster.access;
            let is_idle = state.corpus.is_empty() && !self.campaign.has_seeds();
            let remark = if is_idle { "; waiting for its first seeds" } else { "" };
            state.notifier.notice(format!("joined the campaign {} at {access}{remark}", access.campaign()));
        }
        Ok(())
    }

    /// Publishes the findings and edges that have changed here, and applies what has been received in the meantime.
    fn reconcile(&mut self, state: &mut CampaignState) -> Result<(), Error> {
        self.last_reconcile = Instant::now();
        for update in self.merger.take_changed(&state.findings, &state.builds.record.untried) {
            self.link.overwrite(&ClusterMessage::Finding(update.into()));
        }
        for new in self.merger.apply(&mut state.findings, &state.folder)? {
            state.notifier.emit(Event::Found(&new.finding, &new.folder));
        }
        self.link.publish_reach(&state.corpus.reach);
        for (number, entry) in self.link.take_unmeasured().into_iter().enumerate() {
            let client = number % self.campaign.clients;
            self.send_to_clients(&LauncherMessage::Outdated { client, entry }, state)?;
            state
                .notifier
                .notice("the campaign has entries from other builds; running them again here".into());
        }
        if self.link.take_oversized() {
            state.notifier.notice(format!("a message larger than {} MiB was not shared", MAX_BODY >> 20));
        }
        Ok(())
    }

    fn publish_tally(&mut self, state: &mut CampaignState) -> Result<(), Error> {
        state.update_summary();
        let TallySchedule { run, started, .. } = self.tally_schedule;
        let tally = Tally::between(run, started, &state.stats.resumed, &state.stats.summary);
        let size = self.tallies.put(&tally)?;
        self.link.overwrite(&ClusterMessage::Tally(tally.into()));
        self.tally_schedule.advance(size);
        Ok(())
    }
}
