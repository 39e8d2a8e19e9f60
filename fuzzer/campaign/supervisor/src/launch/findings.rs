//! The findings and notes in the out folder. Each fault has one, which a better report of that fault replaces.

use std::collections::BTreeMap;
use std::path::PathBuf;

use spanfuzz_gate::Gate;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{FAMILY_SIZE, Finding, FindingStatus, GROUPING, Sighting, Summary, relate};
use spanfuzz_store::{Error, OutFolder, Saved};

/// Notes are limited, because a service may log an error at each of its input checks.
pub const MAX_NOTES: usize = 200;

/// Why a finding that an earlier run could not reproduce does not fail this one.
const NOT_SEEN_AGAIN: &str = "an earlier run could not reproduce it, and this run has not seen it";

/// How many faults without a finding have their sightings kept.
const MAX_EARLY_SIGHTINGS: usize = 1000;

pub struct Findings {
    /// The sightings of faults that are still being confirmed.
    early: BTreeMap<String, Sighting>,
    pub by_id: BTreeMap<String, StoredFinding>,
    /// The findings of earlier runs, and whether this run has seen each.
    inherited: BTreeMap<String, bool>,
}

pub struct StoredFinding {
    pub finding: Finding,
    pub status: FindingStatus,
    /// Whether the user has been told about the finding.
    pub is_announced: bool,
}

/// A finding that the user has not been told about yet.
pub struct NewFinding {
    pub finding: Finding,
    pub folder: PathBuf,
}

/// Of two reports of the same fault, the one with the shorter reproduction is kept.
pub fn reproduction_size(finding: &Finding) -> usize {
    finding.steps.iter().map(|step| step.wire.len()).sum()
}

impl Findings {
    pub fn new(saved: &Saved) -> Self {
        let mut by_id = BTreeMap::new();
        for finding in saved.findings.iter().chain(&saved.notes).cloned() {
            let status =
                if finding.reproduced { FindingStatus::Reproduced } else { FindingStatus::NotReproduced };
            let is_announced = !finding.is_note();
            by_id.insert(finding.id.clone(), StoredFinding { finding, status, is_announced });
        }
        let inherited = saved.findings.iter().map(|finding| (finding.id.clone(), false)).collect();
        Self { early: BTreeMap::new(), by_id, inherited }
    }

    /// Includes the notes and the fixed findings.
    pub fn all(&self) -> impl Iterator<Item = &Finding> {
        self.by_id.values().map(|stored| &stored.finding)
    }

    pub fn open(&self) -> impl Iterator<Item = &Finding> {
        self.all().filter(|finding| finding.is_open())
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Finding> {
        self.by_id.get_mut(id).map(|stored| &mut stored.finding)
    }

    pub fn summarize(&self, summary: &mut Summary) {
        summary.findings = self.open().count();
        summary.notes = self.count_notes();
    }

    fn count_notes(&self) -> usize {
        self.all().filter(|finding| finding.is_note()).count()
    }

    /// Stores a finding from one of this node's clients, unless it is a duplicate or a better report is stored.
    pub fn add(
        &mut self,
        finding: Finding,
        sequence: &Sequence,
        status: FindingStatus,
        folder: &OutFolder,
    ) -> Result<Option<NewFinding>, Error> {
        if let Some(is_seen) = self.inherited.get_mut(&finding.id) {
            *is_seen = true;
        }
        let is_wanted = match self.by_id.get(&finding.id) {
            Some(_) if finding.is_note() => false,
            Some(known) if known.finding.fixed => finding.reproduced,
            Some(known) if known.finding.is_note() => true,
            Some(known) if known.status == status => {
                reproduction_size(&finding) < reproduction_size(&known.finding)
            }
            Some(known) => known.status < status,
            None if finding.is_note() => self.count_notes() < MAX_NOTES,
            None => {
                let family: Vec<_> = self.open().filter(|known| known.family == finding.family).collect();
                if let Some(same) = family.iter().find(|known| known.duplicates(&finding)) {
                    self.absorb(&same.id.clone(), finding.sighting(), folder)?;
                    return Ok(None);
                }
                family.len() < FAMILY_SIZE
            }
        };
        if !is_wanted {
            return Ok(None);
        }
        // A fixed finding that comes back is announced again.
        if let Some(known) = self.by_id.get_mut(&finding.id)
            && known.finding.fixed
        {
            known.is_announced = false;
        }
        self.store(finding, sequence, status, folder)
    }

    /// Takes back a report with this status. Returns the finding if no better report and no earlier run upholds it.
    pub fn withdraw(&mut self, id: &str, status: FindingStatus) -> Option<StoredFinding> {
        if let Some(is_seen) = self.inherited.get_mut(id) {
            *is_seen = false;
            return None;
        }
        if self.by_id.get(id)?.status > status {
            return None;
        }
        let withdrawn = self.by_id.remove(id)?;
        // Its client will not report the same sightings again if the fault is confirmed later.
        self.keep_early(id, &withdrawn.finding.sighting());
        Some(withdrawn)
    }

    /// Writes a finding over any earlier report of its fault, and keeps the time at which that was first found.
    pub fn store(
        &mut self,
        mut finding: Finding,
        sequence: &Sequence,
        status: FindingStatus,
        folder: &OutFolder,
    ) -> Result<Option<NewFinding>, Error> {
        let mut was_announced = false;
        if let Some(known) = self.by_id.get(&finding.id)
            && !known.finding.is_note()
        {
            finding.found_after = known.finding.found_after;
            finding.related.clone_from(&known.finding.related);
            // The stored location has been compared with other runs, and that of a confirmation has not.
            finding.absorb(&known.finding.sighting());
            was_announced = known.is_announced;
        }
        if let Some(sighting) = self.early.remove(&finding.id) {
            finding.absorb(&sighting);
        }
        let folder = folder.put_finding(&finding, sequence)?;
        let is_new = !was_announced && status > FindingStatus::Seen && finding.is_open();
        let new = is_new.then(|| NewFinding { finding: finding.clone(), folder });
        let stored = StoredFinding { finding, status, is_announced: was_announced || is_new };
        self.by_id.insert(stored.finding.id.clone(), stored);
        Ok(new)
    }

    /// Adds an occurrence of a fault to its finding.
    pub fn absorb(&mut self, id: &str, sighting: Sighting, folder: &OutFolder) -> Result<(), Error> {
        if let Some(finding) = self.get_mut(id) {
            if finding.absorb(&sighting) {
                folder.update_finding(finding)?;
            }
        } else {
            self.keep_early(id, &sighting);
        }
        Ok(())
    }

    fn keep_early(&mut self, id: &str, sighting: &Sighting) {
        if self.early.len() < MAX_EARLY_SIGHTINGS || self.early.contains_key(id) {
            self.early.entry(id.into()).or_default().merge(sighting);
        }
    }

    /// Records that today's rules give a fault the same ID as the earlier release that stored it.
    pub fn keep_identity(&mut self, id: &str, folder: &OutFolder) -> Result<(), Error> {
        if let Some(finding) = self.get_mut(id).filter(|finding| finding.grouping < GROUPING) {
            finding.grouping = GROUPING;
            folder.update_finding(finding)?;
        }
        Ok(())
    }

    /// Removes the finding of an earlier release that describes this fault under another ID, and returns it. It
    /// gives way only to a reproduced finding, and each of those replaces at most one.
    pub fn remove_former(&mut self, new: &Finding, folder: &OutFolder) -> Result<Option<Finding>, Error> {
        let has_own_entry = self.by_id.get(&new.id).is_some_and(|known| known.finding.reproduced);
        if has_own_entry || !new.reproduced || new.is_note() {
            return Ok(None);
        }
        let describes =
            |old: &&Finding| old.id != new.id && old.as_former().is_some_and(|it| it.describes(new));
        let Some(former) = self.all().filter(|old| !old.is_note()).find(describes).cloned() else {
            return Ok(None);
        };
        folder.remove_finding(&former)?;
        self.by_id.remove(&former.id);
        Ok(Some(former))
    }

    /// Brings each open finding's list of related ones up to date.
    pub fn relate(&mut self, folder: &OutFolder) -> Result<(), Error> {
        let lists = relate(&self.open().collect::<Vec<_>>());
        let findings = self.by_id.values_mut().map(|stored| &mut stored.finding);
        for (finding, related) in findings.filter(|finding| finding.is_open()).zip(lists) {
            if finding.related != related {
                finding.related = related;
                folder.update_finding(finding)?;
            }
        }
        Ok(())
    }

    /// Returns the reason that the baseline gives for a finding that is about to be added, if it lists the finding.
    pub fn baseline_reason(&self, finding: &Finding, gate: &Gate) -> Option<String> {
        if !finding.is_open() {
            return None;
        }
        let open: Vec<_> = self.open().filter(|other| other.id != finding.id).chain([finding]).collect();
        gate.reasons(&open).pop().flatten()
    }

    /// Matches all open findings against the baseline again. A later finding may fit a baseline entry better, and
    /// an earlier run or another node may have used a different baseline.
    pub fn apply_baseline(&mut self, gate: &Gate, folder: &OutFolder) -> Result<(), Error> {
        let reasons = gate.reasons(&self.open().collect::<Vec<_>>());
        let findings = self.by_id.values_mut().map(|stored| &mut stored.finding);
        for (finding, reason) in findings.filter(|finding| finding.is_open()).zip(reasons) {
            let is_fluke = !finding.reproduced && self.inherited.get(&finding.id) == Some(&false);
            let reason = if reason.is_none() && is_fluke { Some(NOT_SEEN_AGAIN.into()) } else { reason };
            if finding.known != reason {
                finding.known = reason;
                folder.update_finding(finding)?;
            }
        }
        Ok(())
    }
}
