//! The campaign's findings and notes, and which word of a fault stands.

mod accord;

use std::collections::BTreeMap;
use std::path::PathBuf;

use spanfuzz_cluster::FindingStatus;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::Finding;
use spanfuzz_store::{Error, OutFolder, Saved};

pub use self::accord::FindingMerger;
use crate::wiring::FAMILY_SIZE;

/// A service may log an error at every one of its checks.
const MAX_NOTES: usize = 200;

pub struct Findings(BTreeMap<String, Filed>);

struct Filed {
    finding: Finding,
    standing: FindingStatus,
    is_announced: bool,
}

/// Of two words of one fault, the lighter is the better.
fn weight(finding: &Finding) -> usize {
    finding.steps.iter().map(|step| step.wire.len()).sum()
}

impl Findings {
    pub fn new(saved: &Saved) -> Self {
        let filed = saved.findings.iter().chain(&saved.notes).map(|finding| {
            let standing =
                if finding.reproduced { FindingStatus::Reproduced } else { FindingStatus::Unrepeated };
            (
                finding.id.clone(),
                Filed { finding: finding.clone(), standing, is_announced: !finding.is_note() },
            )
        });
        Self(filed.collect())
    }

    /// With the notes.
    pub fn all(&self) -> impl Iterator<Item = &Finding> {
        self.0.values().map(|filed| &filed.finding)
    }

    /// Without the notes, and those that are fixed.
    pub fn open(&self) -> impl Iterator<Item = &Finding> {
        self.all().filter(|finding| !finding.is_note() && !finding.fixed)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Finding> {
        self.0.get_mut(id).map(|filed| &mut filed.finding)
    }

    /// Writes the finding, unless a better word of its fault is there. Returns it with its folder if the user has
    /// yet to hear of it.
    pub fn file(
        &mut self,
        mut finding: Finding,
        sequence: &Sequence,
        standing: FindingStatus,
        folder: &OutFolder,
    ) -> Result<Option<(&Finding, PathBuf)>, Error> {
        let known = self.0.get(&finding.id);
        let is_wanted = match known {
            Some(_) if finding.is_note() => false,
            Some(known) if known.finding.fixed => finding.reproduced,
            Some(known) if known.standing == standing && !known.finding.is_note() => {
                weight(&finding) < weight(&known.finding)
            }
            Some(known) => known.finding.is_note() || known.standing < standing,
            None if finding.is_note() => self.all().filter(|known| known.is_note()).count() < MAX_NOTES,
            None => {
                let family: Vec<_> = self.open().filter(|known| known.family == finding.family).collect();
                family.len() < FAMILY_SIZE
                    && family
                        .iter()
                        .all(|known| known.message.lines().next() != finding.message.lines().next())
            }
        };
        if !is_wanted {
            return Ok(None);
        }
        if let Some(Filed { finding: known, .. }) = known.filter(|known| !known.finding.is_note()) {
            (finding.found_after, finding.in_seeds) = (known.found_after, known.in_seeds || finding.in_seeds);
        }
        let was_announced = known.is_some_and(|known| known.is_announced && !known.finding.fixed);
        let is_announced = was_announced || (standing > FindingStatus::Sighted && !finding.is_note());
        let path = folder.put_finding(&finding, sequence)?;
        let filed = self
            .0
            .entry(finding.id.clone())
            .insert_entry(Filed { finding, standing, is_announced })
            .into_mut();
        Ok((is_announced && !was_announced).then_some((&filed.finding, path)))
    }
}
