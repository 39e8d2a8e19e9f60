//! Brings a box's findings into accord with the other boxes'.
//!
//! One box takes faults as they come, and turns away the later of two twins. Boxes hear of them in different orders,
//! so here what stands depends only on what has been said: the best word of each fault, and of twins the lowest ID.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use spanfuzz_cluster::{FindingStatus, FindingUpdate};
use spanfuzz_observation::Finding;
use spanfuzz_store::{Error, OutFolder, read_stored};

use super::{Filed, Findings, MAX_NOTES, weight};
use crate::wiring::FAMILY_SIZE;

/// Of the faults that a box holds words of.
const MAX_FAULTS: usize = 20_000;

pub struct FindingMerger {
    out: PathBuf,
    /// Words that are not in the out folder: just heard, or standing behind a twin.
    spare: BTreeMap<String, FindingUpdate>,
    /// How each finding stood when it was last told or heard.
    told: BTreeMap<String, Mark>,
    has_heard: bool,
}

type Mark = (bool, FindingStatus, usize, bool);

fn mark(finding: &Finding, standing: FindingStatus) -> Mark {
    (finding.is_note(), standing, weight(finding), finding.fixed)
}

/// The greater is the better. The texts only break ties, so that every box breaks them alike.
fn merit(finding: &Finding, standing: FindingStatus) -> impl Ord {
    let wires: Vec<_> = finding.steps.iter().map(|step| step.wire.clone()).collect();
    (!finding.is_note(), standing, Reverse(weight(finding)), finding.message.clone(), wires)
}

impl FindingMerger {
    pub fn new(out: &Path, findings: &Findings) -> Self {
        let told = findings.0.iter().map(|(id, filed)| (id.clone(), mark(&filed.finding, filed.standing)));
        Self { out: out.into(), spare: BTreeMap::new(), told: told.collect(), has_heard: true }
    }

    /// A word of other builds can say that a fault exists, but nothing about one that is known.
    pub fn hear(&mut self, word: FindingUpdate, is_of_our_builds: bool, findings: &Findings) {
        let FindingUpdate { finding, standing, .. } = &word;
        let filed = findings.0.get(&finding.id).map(|filed| (&filed.finding, filed.standing));
        let known = self.spare.get(&finding.id).map(|spare| (&spare.finding, spare.standing)).or(filed);
        let is_wanted = match known {
            None => self.spare.len() + findings.0.len() < MAX_FAULTS,
            Some(_) if !is_of_our_builds => false,
            Some((known, _)) if known.fixed != finding.fixed => finding.fixed || finding.reproduced,
            Some((known, its)) => merit(finding, *standing) > merit(known, its),
        };
        if is_wanted {
            self.spare.insert(finding.id.clone(), word);
            self.has_heard = true;
        }
    }

    /// The findings that have changed on this box since the last call, but for those `untried` on its builds.
    pub fn take_changed(&mut self, findings: &Findings, untried: &BTreeSet<String>) -> Vec<FindingUpdate> {
        let mut changed = Vec::new();
        for (id, filed) in findings.0.iter().filter(|(id, _)| !untried.contains(*id)) {
            let now = mark(&filed.finding, filed.standing);
            if self.told.insert(id.clone(), now) != Some(now) {
                changed.extend(self.word(filed));
                self.has_heard = true;
            }
        }
        changed
    }

    pub fn words(&self, findings: &Findings) -> impl Iterator<Item = FindingUpdate> {
        findings.0.values().filter_map(|filed| self.word(filed))
    }

    fn word(&self, Filed { finding, standing, .. }: &Filed) -> Option<FindingUpdate> {
        let sequence = read_stored(&self.out.join(finding.folder()).join("sequence")).ok()?;
        Some(FindingUpdate { finding: finding.clone(), sequence, standing: *standing })
    }

    /// Makes the out folder hold what stands. Returns the findings of which the user has yet to hear.
    pub fn settle(
        &mut self,
        findings: &mut Findings,
        folder: &OutFolder,
    ) -> Result<Vec<(Finding, PathBuf)>, Error> {
        if !std::mem::take(&mut self.has_heard) {
            return Ok(Vec::new());
        }
        // This box may have found better meanwhile.
        self.spare.retain(|id, FindingUpdate { finding, standing, .. }| {
            findings.0.get(id).is_none_or(|own| {
                own.finding.fixed != finding.fixed
                    || merit(finding, *standing) > merit(&own.finding, own.standing)
            })
        });
        let unbeaten = findings.all().filter(|own| !self.spare.contains_key(&own.id));
        let standing = choose(unbeaten.chain(self.spare.values().map(|word| &word.finding)));

        let mut news = Vec::new();
        for (id, FindingUpdate { mut finding, sequence, standing }) in
            self.spare.extract_if(.., |id, _| standing.contains(id))
        {
            let own = findings.0.get(&id).filter(|own| !own.finding.is_note());
            if let Some(Filed { finding: own, .. }) = own {
                (finding.found_after, finding.in_seeds) = (own.found_after, own.in_seeds || finding.in_seeds);
            }
            let was_announced = own.is_some_and(|own| own.is_announced);
            let is_announced =
                was_announced || (standing > FindingStatus::Sighted && !finding.is_note() && !finding.fixed);
            let path = folder.put_finding(&finding, &sequence)?;
            news.extend((is_announced && !was_announced).then(|| (finding.clone(), path)));
            self.told.insert(id.clone(), mark(&finding, standing));
            findings.0.insert(id, Filed { finding, standing, is_announced });
        }
        for (id, own) in findings.0.extract_if(.., |id, _| !standing.contains(id)) {
            if let Some(word) = self.word(&own) {
                self.spare.entry(id).or_insert(word);
            }
            folder.remove_finding(&own.finding)?;
        }
        Ok(news)
    }
}

/// The IDs that stand, within the limits that one box keeps.
fn choose<'a>(all: impl Iterator<Item = &'a Finding>) -> BTreeSet<String> {
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|finding| (!finding.reproduced, &finding.id));
    let (mut families, mut notes) = (BTreeMap::<_, BTreeSet<_>>::new(), 0);
    all.retain(|finding| {
        if finding.is_note() {
            notes += 1;
            return notes <= MAX_NOTES;
        }
        let headlines = families.entry(&finding.family).or_default();
        finding.fixed || (headlines.len() < FAMILY_SIZE && headlines.insert(finding.message.lines().next()))
    });
    all.into_iter().map(|finding| finding.id.clone()).collect()
}

#[cfg(test)]
mod tests {
    use spanfuzz_ir::Sequence;
    use spanfuzz_store::Saved;

    use super::*;

    fn word(id: u8, headline: u8, is_reproduced: bool) -> FindingUpdate {
        let (id, message) = (format!("{id:016x}"), headline.to_string());
        let finding = Finding { id, message, reproduced: is_reproduced, ..Finding::default() };
        let standing = if is_reproduced { FindingStatus::Reproduced } else { FindingStatus::Sighted };
        FindingUpdate { finding, sequence: Sequence::default(), standing }
    }

    /// What the folder holds in the end. Each word comes with whether it is of the box's builds.
    fn hear(words: impl IntoIterator<Item = (FindingUpdate, bool)>) -> Vec<Finding> {
        let out = tempfile::tempdir().unwrap();
        let (folder, mut findings) = (OutFolder::open(out.path()).unwrap(), Findings::new(&Saved::default()));
        let mut accord = FindingMerger::new(out.path(), &findings);
        for (word, is_ours) in words {
            accord.hear(word, is_ours, &findings);
            accord.settle(&mut findings, &folder).unwrap();
            assert!(accord.take_changed(&findings, &BTreeSet::new()).is_empty(), "what is heard is not told");
        }
        folder.load().unwrap().findings
    }

    #[test]
    fn boxes_end_with_the_same_findings_in_whatever_order_they_hear_of_them() {
        let mut rng = fastrand::Rng::with_seed(13);
        let mut said: Vec<_> = (0..40).map(|_| (rng.u8(..20), rng.u8(..14), rng.bool())).collect();
        let endings = [(); 6].map(|()| {
            rng.shuffle(&mut said);
            hear(said.iter().map(|&(id, headline, is_reproduced)| (word(id, headline, is_reproduced), true)))
        });
        assert_eq!(endings[0].len(), FAMILY_SIZE);
        assert!(endings.iter().all(|ending| *ending == endings[0]));
    }

    #[test]
    fn only_a_word_of_the_same_builds_fixes_or_opens_a_finding() {
        let is_fixed = |words: &[(bool, bool)]| {
            let words = words.iter().map(|&(fixed, is_ours)| {
                let word = word(1, 1, true);
                (FindingUpdate { finding: Finding { fixed, ..word.finding }, ..word }, is_ours)
            });
            hear(words)[0].fixed
        };
        assert!(is_fixed(&[(false, false), (true, true), (false, false)]));
        assert!(!is_fixed(&[(true, true), (false, true), (true, false)]));
    }
}
