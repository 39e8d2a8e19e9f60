//! The launcher's account of the campaign. All that clients send passes here, and only this writes the out folder.

mod gating;
mod hook;
mod rebuild;
mod sharing;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use ahash::AHashMap;
use spanfuzz_api::Model;
use spanfuzz_cluster::join_sources;
use spanfuzz_executor::pace::Reading;
use spanfuzz_gate::Gate;
use spanfuzz_ir::http::succeeded;
use spanfuzz_observation::{
    ClientSummary, Entry, FORMAT, Finding, Fingerprint, GateSummary, Moment, OUTSIDE, Reach, RunSummary,
    SourceMap, Summary,
};
use spanfuzz_store::{OutFolder, Saved};

pub use self::hook::Hook;
use self::rebuild::Deployment;
use self::sharing::Sharing;
use super::findings::Findings;
use crate::era::BuildEpoch;
use crate::note::{ClientMessage, Phase, Progress, cpu_seconds};
use crate::{Ending, Error, Event, Plan};

const STATUS: Duration = Duration::from_millis(250);
const SAVE: Duration = Duration::from_secs(2);
const REPORT: Duration = Duration::from_secs(60);

/// The timeline has between this many points and twice as many.
const MOMENTS: usize = 200;

/// Every client meets the same trouble, and may meet it often. It is told once in this time.
const REPEAT: Duration = Duration::from_secs(10);

pub struct Coordinator<'a> {
    plan: &'a Plan,
    gate: &'a Gate,
    folder: OutFolder,
    tell: &'a mut dyn FnMut(Event),
    summary: Summary,
    /// The summary as earlier runs left it.
    resumed: Summary,
    /// The seconds and CPU seconds of earlier runs.
    earlier: (f64, f64),
    reach: Reach,
    /// The buckets that corpus entries have.
    kept: AHashMap<Fingerprint, u8>,
    sources: SourceMap,
    model: Model,
    findings: Findings,
    builds: Deployment,
    sharing: Option<Sharing<'a>>,
    notices: AHashMap<String, Instant>,
    /// Each client's phase and CPU seconds.
    clients: Vec<(Phase, f64)>,
    /// The clients that have primed their seeds.
    primed: BTreeSet<usize>,
    error: Option<Error>,
    started: Instant,
    shown: Instant,
    saved: Instant,
    reported: Instant,
}

impl<'a> Coordinator<'a> {
    pub fn new(
        plan: &'a Plan,
        gate: &'a Gate,
        folder: OutFolder,
        saved: &Saved,
        era: &'static BuildEpoch,
        tell: &'a mut dyn FnMut(Event),
    ) -> Self {
        let clients = vec![ClientSummary::default(); plan.clients];
        let last_run = RunSummary {
            seed: plan.seed,
            scheduler: plan.strategy.policy.name(),
            clients,
            ..RunSummary::default()
        };
        let now = Instant::now();
        let mut ledger = Self {
            plan,
            gate,
            folder,
            tell,
            summary: Summary {
                format: FORMAT,
                corpus: saved.entries.len() + saved.outdated.len(),
                last_run,
                gate: GateSummary { fail_on: gate.fail_on, shortfall: None },
                ..saved.summary.clone()
            },
            resumed: saved.summary.clone(),
            earlier: (saved.summary.seconds, saved.summary.cpu_seconds),
            reach: saved.reach.clone(),
            kept: AHashMap::new(),
            sources: saved.source_map.clone(),
            model: Model::clone(&plan.setup.safety.model),
            findings: Findings::new(saved),
            builds: Deployment::new(saved, plan.clients, era),
            sharing: None,
            notices: AHashMap::new(),
            clients: vec![Default::default(); plan.clients],
            primed: BTreeSet::new(),
            error: None,
            started: now,
            shown: now,
            saved: now,
            reported: now,
        };
        saved.entries.iter().for_each(|entry| _ = ledger.cover(entry));
        ledger
    }

    pub fn is_over(&self) -> bool {
        self.error.is_some() || self.clients.iter().all(|(phase, _)| *phase >= Phase::Spent)
    }

    /// Ends the run. The first error is the cause, and the one that is shown.
    pub fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    /// A client that was killed takes only its sequences in flight with it, so the others go on. Returns whether
    /// `replace` has started another in its place.
    pub fn client_ended(&mut self, client: usize, replace: impl FnOnce() -> bool) -> bool {
        if std::mem::replace(&mut self.clients[client].0, Phase::Stopped) != Phase::Stopped
            && self.error.is_none()
        {
            let message = format!("client {} died", client + 1);
            if replace() {
                self.earlier.1 += std::mem::take(&mut self.clients[client]).1;
                self.notice(format!("{message}, and another takes its place"));
                return true;
            }
            if self.clients.iter().all(|(phase, _)| *phase == Phase::Stopped) {
                self.fail(Error::Client { message, unreachable: false });
            } else {
                self.notice(message);
            }
        }
        self.forget_view(client);
        false
    }

    pub fn note_pace(&mut self, reading: Reading, is_ending: bool) {
        let run = &mut self.summary.last_run;
        (run.window, run.brake, run.braked_seconds) = (reading.window, reading.brake, reading.braked_seconds);
        reading.news.into_iter().for_each(|text| self.notice(text));
        if let Some(why) = reading.never_well.filter(|_| is_ending) {
            let message = format!("nothing was sent, since {why}\nStart the service, or correct --health.");
            self.fail(Error::Client { message, unreachable: true });
        }
    }

    pub fn tick(&mut self) {
        if self.shown.elapsed() >= STATUS {
            self.shown = Instant::now();
            self.sum_up();
            self.mark_time(false);
            (self.tell)(Event::Status(&self.summary));
            if self.saved.elapsed() >= SAVE {
                self.save(self.reported.elapsed() >= REPORT);
            }
        }
    }

    pub fn close(mut self) -> Ending {
        let tallies = self.leave();
        self.sum_up();
        self.mark_time(true);
        self.judge_success();
        self.save(true);
        if let Some(whole) = tallies.map(|tallies| tallies.whole(&self.summary))
            && let Err(error) =
                self.folder.renew_reports(&whole, self.findings.all(), &self.reach, &self.sources)
        {
            self.fail(error.into());
        }
        let findings = self.findings.open().cloned().collect();
        Ending { summary: self.summary, findings, error: self.error }
    }

    /// Returns whether the entry adds anything. Two clients often find the same edge at about the same time.
    fn add_entry(&mut self, entry: &Entry) -> Result<bool, Error> {
        let is_new = self.cover(entry) || entry.origin.is_seed;
        if is_new {
            self.summary.corpus += usize::from(self.folder.add_entry(entry)?);
        }
        Ok(is_new)
    }

    fn cover(&mut self, entry: &Entry) -> bool {
        self.reach.add(&entry.coverage, entry.origin.is_seed);
        entry.coverage.values().flatten().fold(false, |is_new, &(edge, buckets)| {
            let kept = self.kept.entry(edge).or_default();
            is_new | (std::mem::replace(kept, *kept | buckets) != *kept)
        })
    }

    fn take(&mut self, note: ClientMessage) -> Result<(), Error> {
        match note {
            ClientMessage::Progress(progress) => self.progress(progress)?,
            ClientMessage::Finding { finding, sequence, standing } => {
                let finding = Finding {
                    id: self.builds.finding_of(&finding.id).into(),
                    found_after: self.earlier.0 + self.started.elapsed().as_secs_f64(),
                    ..*finding
                };
                let finding = Finding { known: self.reason_for(&finding), ..finding };
                if let Some((finding, folder)) =
                    self.findings.file(finding, &sequence, standing, &self.folder)?
                {
                    (self.tell)(Event::Found(finding, &folder));
                }
            }
            ClientMessage::Replaced { original, by } => {
                // The new one is written first, so that a crash between the two loses nothing.
                self.summary.corpus += usize::from(self.folder.add_entry(&by)?);
                self.summary.corpus -= usize::from(self.folder.retire(&original)?);
                self.share_entry(&by, Some(&original));
            }
            ClientMessage::Sources(more) => {
                self.share(|link| link.tell_sources(&more));
                join_sources(&mut self.sources, more);
            }
            ClientMessage::Model(knowledge) => {
                self.model.merge(&knowledge);
                self.folder.put_api_model(self.model.knowledge())?;
            }
            ClientMessage::Retired(seed) => {
                if self.folder.retire(&seed)? {
                    self.summary.corpus = self.summary.corpus.saturating_sub(1);
                    let first = seed.steps.first().map_or("", |step| &step.operation);
                    self.notice(format!("retired a seed that no longer succeeds: {first}"));
                }
            }
            ClientMessage::Build(news) => self.take_build_news(news)?,
            ClientMessage::Fleet(reply) => self.take_reply(reply),
            ClientMessage::Notice(text) => self.notice(text),
            ClientMessage::Failed { message, unreachable } => {
                return Err(Error::Client { message, unreachable });
            }
        }
        Ok(())
    }

    fn progress(&mut self, progress: Progress) -> Result<(), Error> {
        let Progress { client, phase, counts, books, reached, corpus, imported, cpu_seconds } = progress;
        let (earlier, _) = std::mem::replace(&mut self.clients[client], (phase, cpu_seconds));
        self.reach.add(&reached, earlier == Phase::Priming);

        let summary = &mut self.summary;
        books.add_to(summary);
        summary.sequences += counts.sequences;
        summary.requests += counts.requests;
        summary.incomplete_traces += counts.incomplete_traces;
        summary.dropped_reports += counts.dropped_reports;
        for (reason, steps) in &counts.withheld {
            *summary.withheld.entry(reason.name().into()).or_default() += steps;
        }
        for (status, count) in &counts.unmatched {
            *summary.unmatched.entry(*status).or_default() += count;
        }
        summary.last_run.requests += counts.requests;
        let own = &mut summary.last_run.clients[client];
        *own = ClientSummary { requests: own.requests + counts.requests, corpus, imported };
        for (name, counts) in counts.operations {
            let operation = summary.operations.entry(name.to_string()).or_default();
            // That it was withheld matters only until it has been sent.
            operation.refusal.take_if(|_| operation.statuses.is_empty());
            counts
                .statuses
                .iter()
                .for_each(|(status, count)| *operation.statuses.entry(*status).or_default() += count);
            let has_succeeded = operation.statuses.keys().copied().any(succeeded);
            operation.refusal = operation.refusal.take().or(counts.refusal).filter(|_| !has_succeeded);
        }

        let is_newly_primed = phase == Phase::Primed && self.primed.insert(client);
        if is_newly_primed && self.primed.len() == self.plan.clients && self.plan.has_seeds() {
            self.sum_up();
            (self.tell)(Event::Seeded(&self.summary));
            if self.summary.corpus == 0 {
                return Err(Error::NothingSent);
            }
            if self.summary.edges.is_empty() && !self.plan.setup.agents.addresses.is_empty() {
                return Err(Error::NoCoverage);
            }
        }
        Ok(())
    }

    fn notice(&mut self, text: String) {
        self.notices.retain(|_, told| told.elapsed() < REPEAT);
        self.notices.entry(text).or_insert_with_key(|text| {
            (self.tell)(Event::Notice(text));
            Instant::now()
        });
    }

    fn sum_up(&mut self) {
        let summary = &mut self.summary;
        summary.last_run.seconds = self.started.elapsed().as_secs_f64();
        summary.seconds = self.earlier.0 + summary.last_run.seconds;
        summary.cpu_seconds =
            self.earlier.1 + cpu_seconds() + self.clients.iter().map(|client| client.1).sum::<f64>();
        (summary.edges, summary.seed_edges) =
            (edges_by_service(&self.reach.all), edges_by_service(&self.reach.by_seeds));
        let reached: usize = self.reach.all.values().map(BTreeSet::len).sum();
        summary.stability = if reached == 0 { 1.0 } else { self.kept.len() as f64 / reached as f64 };
        summary.notes = self.findings.all().filter(|finding| finding.is_note()).count();
        summary.findings = self.findings.open().count();
    }

    /// A point for each step of time. When there are too many, every other goes, and so the steps grow.
    fn mark_time(&mut self, is_end: bool) {
        let Summary { timeline, seconds, requests, edges, .. } = &mut self.summary;
        let step = (*seconds / MOMENTS as f64).max(0.5);
        if is_end || timeline.last().is_none_or(|last| *seconds - last.seconds >= step) {
            timeline.push(Moment { seconds: *seconds, requests: *requests, edges: edges.clone() });
        }
        if timeline.len() > 2 * MOMENTS {
            let mut due = 0.0;
            timeline.retain(|moment| (moment.seconds >= due).then(|| due = moment.seconds + step).is_some());
        }
    }

    fn save(&mut self, with_reports: bool) {
        self.saved = Instant::now();
        let saved = self.mark_known().and_then(|()| self.folder.put_reach(&self.reach)).and_then(|()| {
            if !with_reports {
                return self.folder.put_summary(&self.summary, self.findings.all());
            }
            self.reported = Instant::now();
            self.folder.put_source_map(&self.sources)?;
            self.folder.put_reports(&self.summary, self.findings.all(), &self.reach, &self.sources)
        });
        if let Err(error) = saved {
            self.fail(error.into());
        }
    }
}

pub fn edges_by_service(edges: &BTreeMap<String, BTreeSet<Fingerprint>>) -> BTreeMap<String, usize> {
    let real = edges.iter().filter(|(service, _)| *service != OUTSIDE);
    real.map(|(service, edges)| (service.clone(), edges.len())).collect()
}
