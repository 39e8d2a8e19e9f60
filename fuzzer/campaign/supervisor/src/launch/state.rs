//! What the launcher knows about the campaign, and the updates that involve more than one part of it.

use spanfuzz_gate::Gate;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Finding, FindingStatus, Sighting};
use spanfuzz_store::{Error, OutFolder, Saved};

use super::builds::BuildTracker;
use super::corpus::Corpus;
use super::findings::Findings;
use super::notifier::Notifier;
use super::stats::Stats;
use crate::campaign::Campaign;
use crate::epoch::BuildEpoch;
use crate::event::Event;
use crate::message::ReplayResult;

pub struct CampaignState<'a> {
    pub folder: OutFolder,
    pub corpus: Corpus,
    pub stats: Stats,
    pub findings: Findings,
    pub builds: BuildTracker,
    pub notifier: Notifier<'a>,
}

impl<'a> CampaignState<'a> {
    pub fn new(
        campaign: &Campaign,
        gate: &Gate,
        folder: OutFolder,
        saved: &Saved,
        epoch: &'static BuildEpoch,
        on_event: &'a mut dyn FnMut(Event),
    ) -> Self {
        Self {
            folder,
            corpus: Corpus::new(saved),
            stats: Stats::new(campaign, gate, &saved.summary),
            findings: Findings::new(saved),
            builds: BuildTracker::new(&saved.builds, campaign.clients, epoch),
            notifier: Notifier::new(on_event),
        }
    }

    pub fn update_summary(&mut self) {
        self.stats.update_times();
        self.corpus.summarize(&mut self.stats.summary);
        self.findings.summarize(&mut self.stats.summary);
    }

    /// Writes the reached edges and the summary, and every report if `with_reports` is set.
    pub fn save(&mut self, gate: &Gate, with_reports: bool) -> Result<(), Error> {
        let Self { folder, corpus, stats, findings, .. } = self;
        findings.relate(folder)?;
        findings.apply_baseline(gate, folder)?;
        folder.put_reach(&corpus.reach)?;
        if !with_reports {
            return folder.put_summary(&stats.summary, findings.all());
        }
        folder.put_source_map(&corpus.sources)?;
        folder.put_reports(&stats.summary, findings.all(), &corpus.reach, &corpus.sources)
    }

    pub fn add_sighting(&mut self, id: &str, sighting: Sighting) -> Result<(), Error> {
        let finding_id = self.builds.finding_id(id);
        if finding_id == id {
            self.findings.keep_identity(id, &self.folder)?;
        }
        self.findings.absorb(finding_id, sighting, &self.folder)
    }

    /// Records a finding that one of this node's clients has reported.
    pub fn add_finding(
        &mut self,
        mut finding: Finding,
        sequence: &Sequence,
        status: FindingStatus,
        gate: &Gate,
    ) -> Result<(), Error> {
        finding.id = self.builds.finding_id(&finding.id).into();
        finding.found_after = self.stats.seconds();
        if let Some(former) = self.findings.remove_former(&finding, &self.folder)? {
            finding.found_after = former.found_after;
            self.builds.record.untried.remove(&former.id);
            self.folder.put_builds(&self.builds.record)?;
            self.notifier
                .notice(format!("the finding {} of an earlier release is now {}", former.id, finding.id));
        }
        finding.known = self.findings.baseline_reason(&finding, gate);
        if let Some(new) = self.findings.add(finding, sequence, status, &self.folder)? {
            self.notifier.emit(Event::Found(&new.finding, &new.folder));
        }
        Ok(())
    }

    /// Removes a finding that one of this node's clients has reported with this status, and has since found to be false.
    pub fn withdraw_finding(&mut self, id: &str, status: FindingStatus) -> Result<(), Error> {
        if let Some(withdrawn) = self.findings.withdraw(self.builds.finding_id(id), status) {
            self.folder.remove_finding(&withdrawn.finding)?;
            if withdrawn.is_announced {
                let title = withdrawn.finding.title();
                self.notifier
                    .notice(format!("withdrawn, since it ended when the service recovered: {title} ({id})"));
            }
        }
        Ok(())
    }

    /// Acts on the builds that the clients have seen. Returns whether the set of running builds has changed.
    pub fn update_builds(&mut self) -> Result<bool, Error> {
        let before = self.builds.record.current.clone();
        let redeployed = self.builds.update();
        let has_changed = self.builds.record.current != before;
        if !redeployed.is_empty() {
            self.begin_epoch(&redeployed)?;
        } else if has_changed {
            self.folder.put_builds(&self.builds.record)?;
        }
        Ok(has_changed)
    }

    /// The build record is written last, so a run that is killed before then detects the new build again.
    fn begin_epoch(&mut self, redeployed: &[String]) -> Result<(), Error> {
        self.corpus.invalidate(redeployed, &self.folder)?;
        // A finding that never reproduced cannot be shown to be fixed by replaying it.
        let replayable = self.findings.all().filter(|finding| finding.reproduced && !finding.is_note());
        self.builds.record.untried = replayable.map(|finding| finding.id.clone()).collect();
        self.folder.put_builds(&self.builds.record)?;
        self.builds.epoch.begin();
        let services = redeployed.join(", ");
        self.notifier
            .notice(format!("{services} has a new build; running the findings and the corpus again"));
        Ok(())
    }

    /// Records what happened when a finding was replayed against a new build.
    pub fn apply_replay_result(&mut self, id: &str, result: ReplayResult) -> Result<(), Error> {
        let Some(finding) = self.findings.get_mut(id) else { return Ok(()) };
        let record = &mut self.builds.record;
        let was_fixed = finding.fixed;
        let title = finding.title();
        finding.fixed = matches!(result, ReplayResult::Fixed);
        if let ReplayResult::Moved { fault_id, location } = result {
            finding.location = location;
            record.moved.insert(id.into(), fault_id);
            record.moved.retain(|finding, fault| finding != fault);
        }
        self.folder.update_finding(finding)?;
        if finding.fixed != was_fixed {
            self.notifier
                .notice(format!("{}: {title} ({id})", if was_fixed { "open again" } else { "fixed" }));
        }
        record.untried.remove(id);
        self.folder.put_builds(record)
    }
}
