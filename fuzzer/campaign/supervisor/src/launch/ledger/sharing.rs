//! What the ledger tells the other boxes, and takes of them.
//!
//! Nothing is kept on disk about what has been sent. A box reads the stream to its end, and then offers its whole out
//! folder, of which the courier sends what the stream lacks. That covers a first start, a kill and a broker that has
//! lost its data alike.

use std::time::{Duration, Instant, SystemTime};

use ahash::AHashSet;
use spanfuzz_cluster::{
    Arrival, ClusterMessage, Envelope, FindingStatus, MAX_BODY, Tallies, Tally, Turn, digest, join_reach,
    join_sources,
};
use spanfuzz_ir::{Sequence, Text, Value};
use spanfuzz_observation::{Entry, Summary};

use super::Coordinator;
use crate::fleet::{Fleet, Heard, LauncherMessage, Link, Reply};
use crate::launch::findings::FindingMerger;
use crate::note::Phase;
use crate::{Error, Event};

const TURN: Duration = Duration::from_millis(5);

/// How often findings and reached edges are compared with what has been told.
const REVIEW: Duration = Duration::from_millis(500);

/// A box sends its tally at most this often, and more seldom if each box would get more bytes a second than this.
const TALLY: Duration = Duration::from_secs(5);
const TALLY_RATE: f64 = 50_000.0;

/// How long a run may take to sync at its end.
const CLOSING: Duration = Duration::from_secs(30);

/// Visits that a client has not primed in this time go back to the others.
const LONGEST_TRIAL: Duration = Duration::from_secs(10 * 60);

/// As many as a value corpus holds.
const MAX_VALUES: usize = 1 << 17;

pub struct Sharing<'a> {
    fleet: &'a Fleet,
    link: Link,
    accord: FindingMerger,
    tallies: Tallies,
    /// This run's name and start, and the folder's counts before it.
    run: (u64, f64, Summary),
    /// When each other run's tally last came.
    peers: ahash::AHashMap<u64, Instant>,
    values: AHashSet<u64>,
    /// The ticket of the last visits, and when they came.
    trial: (u64, Instant),
    rest_ends: Instant,
    reviewed: Instant,
    tally_due: Instant,
    has_announced: bool,
}

impl<'a> Coordinator<'a> {
    /// To be called once the builds are known.
    pub fn join(&mut self, fleet: &'a Fleet) -> Result<(), Error> {
        let (now, started) = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        self.sharing = Some(Sharing {
            fleet,
            link: Link::new(&fleet.access, &self.builds.record.current)?,
            accord: FindingMerger::new(&self.plan.out, &self.findings),
            tallies: Tallies::open(&self.plan.out),
            run: (fastrand::u64(..), started.as_secs_f64(), self.summary.clone()),
            peers: Default::default(),
            values: AHashSet::new(),
            trial: (0, now),
            rest_ends: now,
            reviewed: now,
            tally_due: now + TALLY,
            has_announced: false,
        });
        Ok(())
    }

    /// What was of other builds may now be of ours, so the stream is read again.
    pub(super) fn rejoin(&mut self) -> Result<(), Error> {
        if let Some(sharing) = &mut self.sharing {
            sharing.link = Link::new(&sharing.fleet.access, &self.builds.record.current)?;
        }
        Ok(())
    }

    pub(super) fn share(&mut self, tell: impl FnOnce(&mut Link)) {
        if let Some(sharing) = &mut self.sharing {
            tell(&mut sharing.link);
        }
    }

    pub(super) fn share_entry(&mut self, entry: &Entry, original: Option<&Sequence>) {
        self.share(|link| match original.cloned() {
            Some(original) => _ = link.correct(&ClusterMessage::Replaced { original, by: entry.clone() }),
            None => _ = link.tell(&ClusterMessage::Entry(entry.clone())),
        });
    }

    pub(super) fn take_reply(&mut self, reply: Reply) {
        let Some(sharing) = &mut self.sharing else { return };
        match reply {
            Reply::Values(values) => {
                if let Some(values) = sharing.new_values(values) {
                    sharing.link.tell(&ClusterMessage::Values(values));
                }
            }
            Reply::Tried(ticket) if ticket == sharing.trial.0 => sharing.end_trial(Turn::Tried),
            Reply::Tried(_) => {}
        }
    }

    /// The broker loop's pause, in which a box of many talks to the others.
    pub fn pause(&mut self) {
        let Some(mut sharing) = self.sharing.take() else { return std::thread::sleep(TURN) };
        let is_fuzzing =
            self.clients.iter().all(|(phase, _)| *phase == Phase::Fuzzing || *phase == Phase::Stopped);
        sharing.mind_the_traffic(is_fuzzing);
        if let Err(error) = sharing.exchange(self) {
            self.fail(error);
        }
        self.sharing = Some(sharing);
    }

    /// Sends what is left and takes what the others have sent, then returns the counts of all boxes.
    pub(super) fn leave(&mut self) -> Option<Tallies> {
        let mut sharing = self.sharing.take()?;
        match sharing.sync(self) {
            Ok(true) => {}
            Ok(false) => self.notice(format!(
                "not synced with the broker at {}; the next run with this --out sends what it lacks",
                sharing.fleet.access
            )),
            Err(error) => self.fail(error),
        }
        Some(sharing.tallies)
    }
}

impl Sharing<'_> {
    /// Returns the answer to a sync, if one came.
    fn exchange(&mut self, ledger: &mut Coordinator) -> Result<Option<bool>, Error> {
        self.link.courier.work(TURN);
        let mut answer = None;
        while let Some(heard) = self.link.hear() {
            match heard {
                Heard::ClusterMessage(news) => self.take(news, ledger)?,
                Heard::OfOtherBuilds(ClusterMessage::Finding(word)) => {
                    self.accord.hear(*word, false, &ledger.findings)
                }
                Heard::OfOtherBuilds(_) | Heard::Other(Arrival::ClusterMessage(_)) => {}
                Heard::Other(Arrival::Wanted { .. }) => self.offer_all(ledger)?,
                Heard::Other(Arrival::Traffic(visits)) => self.start_trial(visits, ledger)?,
                Heard::Other(Arrival::Synced) => answer = Some(true),
                Heard::Other(Arrival::Failed) => answer = Some(false),
                Heard::Other(Arrival::Notice(text)) => ledger.notice(text),
            }
        }
        if self.reviewed.elapsed() >= REVIEW {
            self.review(ledger)?;
        }
        if Instant::now() >= self.tally_due {
            self.tell_tally(ledger)?;
        }
        Ok(answer)
    }

    fn take(&mut self, news: ClusterMessage, ledger: &mut Coordinator) -> Result<(), Error> {
        match news {
            ClusterMessage::Entry(entry) => {
                if ledger.add_entry(&entry)? {
                    self.mail(&LauncherMessage::Entry(entry), ledger)?;
                }
            }
            ClusterMessage::Replaced { original, by } if ledger.folder.retire(&original)? => {
                ledger.cover(&by);
                ledger.summary.corpus += usize::from(ledger.folder.add_entry(&by)?);
                ledger.summary.corpus = ledger.summary.corpus.saturating_sub(1);
            }
            ClusterMessage::Replaced { by, .. } => self.take(ClusterMessage::Entry(by), ledger)?,
            ClusterMessage::Values(values) => {
                if let Some(values) = self.new_values(values) {
                    self.mail(&LauncherMessage::Values(values), ledger)?;
                }
            }
            ClusterMessage::Finding(word) => {
                let is_closed = word.standing == FindingStatus::Reproduced && !word.finding.fixed;
                if let Some(id) = u64::from_str_radix(&word.finding.id, 16).ok().filter(|_| is_closed) {
                    self.mail(&LauncherMessage::Known(id), ledger)?;
                }
                self.accord.hear(*word, true, &ledger.findings);
            }
            ClusterMessage::Reach(reach) => join_reach(&mut ledger.reach, &reach),
            ClusterMessage::Sources(sources) => join_sources(&mut ledger.sources, sources),
            ClusterMessage::Tally(tally) => {
                self.peers.insert(tally.run, Instant::now());
                self.tallies.put(&tally)?;
            }
        }
        Ok(())
    }

    fn mail(&self, letter: &LauncherMessage, ledger: &Coordinator) -> Result<(), Error> {
        Ok(self.fleet.mail.send(ledger.builds.era.number(), letter)?)
    }

    fn new_values(&mut self, mut values: Vec<(Text, Value)>) -> Option<Vec<(Text, Value)>> {
        values.retain(|value| self.values.len() < MAX_VALUES && self.values.insert(digest(value)));
        Some(values).filter(|values| !values.is_empty())
    }

    fn offer_all(&mut self, ledger: &mut Coordinator) -> Result<(), Error> {
        let saved = ledger.folder.load()?;
        saved.outdated.iter().for_each(|entry| self.link.count_as_measured(&entry.sequence));
        saved.entries.into_iter().for_each(|entry| _ = self.link.tell(&ClusterMessage::Entry(entry)));
        self.review(ledger)?;
        let is_tried = |id: &String| !ledger.builds.record.untried.contains(id);
        for word in self.accord.words(&ledger.findings).filter(|word| is_tried(&word.finding.id)) {
            let tell = if word.finding.fixed { Link::correct } else { Link::tell };
            tell(&mut self.link, &ClusterMessage::Finding(word.into()));
        }
        self.link.tell_sources(&ledger.sources);
        for tally in self.tallies.all() {
            let tell = if self.tallies.is_ahead(tally.run) { Link::correct } else { Link::tell };
            tell(&mut self.link, &ClusterMessage::Tally(tally.into()));
        }
        if !std::mem::replace(&mut self.has_announced, true) {
            let is_idle = ledger.summary.corpus == 0 && !ledger.plan.has_seeds();
            let (access, rest) =
                (&self.fleet.access, if is_idle { "; waiting for its first seeds" } else { "" });
            ledger.notice(format!("joined the campaign {} at {access}{rest}", access.campaign()));
        }
        Ok(())
    }

    fn review(&mut self, ledger: &mut Coordinator) -> Result<(), Error> {
        self.reviewed = Instant::now();
        for word in self.accord.take_changed(&ledger.findings, &ledger.builds.record.untried) {
            self.link.correct(&ClusterMessage::Finding(word.into()));
        }
        for (finding, folder) in self.accord.settle(&mut ledger.findings, &ledger.folder)? {
            (ledger.tell)(Event::Found(&finding, &folder));
        }
        self.link.tell_reach(&ledger.reach);
        for (number, entry) in self.link.take_foreign().into_iter().enumerate() {
            self.mail(&LauncherMessage::Rerun(number % ledger.plan.clients, entry), ledger)?;
            ledger.notice("the campaign has entries of other builds; running them again here".into());
        }
        if self.link.take_dropped() {
            ledger.notice(format!("something over {} MiB is not shared", MAX_BODY >> 20));
        }
        Ok(())
    }

    fn tell_tally(&mut self, ledger: &mut Coordinator) -> Result<(), Error> {
        ledger.sum_up();
        let (run, started, before) = &self.run;
        let tally = Tally::between(*run, *started, before, &ledger.summary);
        let size = self.tallies.put(&tally)?;
        self.link.correct(&ClusterMessage::Tally(tally.into()));

        let pause = |boxes: usize| TALLY.max(Duration::from_secs_f64((size * boxes) as f64 / TALLY_RATE));
        let absence = 3 * pause(self.peers.len() + 1);
        self.peers.retain(|_, heard| heard.elapsed() < absence);
        self.tally_due = Instant::now() + pause(self.peers.len() + 1);
        Ok(())
    }

    fn mind_the_traffic(&mut self, is_fuzzing: bool) {
        match self.link.courier.turn() {
            Turn::Resting if is_fuzzing && Instant::now() >= self.rest_ends => {
                self.link.courier.set_turn(Turn::Ready)
            }
            Turn::Trying if self.trial.1.elapsed() >= LONGEST_TRIAL => self.end_trial(Turn::Resting),
            _ => {}
        }
    }

    fn start_trial(&mut self, visits: Vec<Envelope>, ledger: &Coordinator) -> Result<(), Error> {
        let ticket = self.trial.0 + 1;
        self.trial = (ticket, Instant::now());
        self.fleet
            .mail
            .fill_tray(ticket, &visits.into_iter().map(|visit| (visit.name, visit.body)).collect())?;
        self.mail(&LauncherMessage::Visits(ticket as usize % ledger.plan.clients, ticket), ledger)
    }

    /// The box rests for as long as the visits took, so that no flood of traffic takes more than half its time.
    fn end_trial(&mut self, turn: Turn) {
        if self.link.courier.turn() == Turn::Trying {
            self.link.courier.set_turn(turn);
            self.rest_ends = Instant::now() + self.trial.1.elapsed();
        }
    }

    /// Returns whether it did.
    fn sync(&mut self, ledger: &mut Coordinator) -> Result<bool, Error> {
        self.review(ledger)?;
        self.tell_tally(ledger)?;
        let deadline = Instant::now() + CLOSING;
        self.tally_due = deadline + TALLY;
        self.link.courier.sync();
        while Instant::now() < deadline {
            if self.link.courier.turn() != Turn::Tried {
                self.link.courier.set_turn(Turn::Resting);
            }
            let Some(is_synced) = self.exchange(ledger)? else { continue };
            self.review(ledger)?;
            if !is_synced || self.link.courier.waiting() == 0 {
                return Ok(is_synced);
            }
            self.link.courier.sync();
        }
        self.review(ledger).map(|()| false)
    }
}
