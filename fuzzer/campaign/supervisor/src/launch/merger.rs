//! Merges the findings of other nodes into this node's.
//!
//! A single node keeps the first of two duplicates. Nodes receive findings in different orders, so here the result
//! depends only on the set of reports: the best report of each fault wins, and among duplicates the lowest ID.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use spanfuzz_cluster::FindingUpdate;
use spanfuzz_observation::{Absorbed, FAMILY_SIZE, Finding, FindingStatus, Sighting};
use spanfuzz_store::{Error, OutFolder, read_stored};

use super::findings::{Findings, MAX_NOTES, NewFinding, StoredFinding, reproduction_size};

/// How many faults a node keeps reports of, stored or pending.
const MAX_FAULTS: usize = 20_000;

pub struct FindingMerger {
    out: PathBuf,
    /// The reports that are not in the out folder, because they have just arrived or duplicate a stored finding.
    pending: BTreeMap<String, FindingUpdate>,
    /// The version of each finding that was last published or received.
    shared: BTreeMap<String, Version>,
    /// What other nodes have seen of each fault. It counts whether or not their report wins.
    sightings: BTreeMap<String, Sighting>,
    needs_apply: bool,
}

/// The properties of a finding whose change must be published.
#[derive(Clone, PartialEq)]
struct Version {
    is_note: bool,
    is_fixed: bool,
    status: FindingStatus,
    size: usize,
    in_seeds: bool,
    absorbed: Absorbed,
}

impl Version {
    fn of(finding: &Finding, status: FindingStatus) -> Self {
        Self {
            is_note: finding.is_note(),
            is_fixed: finding.fixed,
            status,
            size: reproduction_size(finding),
            in_seeds: finding.in_seeds,
            absorbed: finding.absorbed.clone(),
        }
    }
}

/// A better report has a greater rank. The texts are only there so that all nodes break ties in the same way.
fn rank(finding: &Finding, status: FindingStatus) -> impl Ord {
    let requests: Vec<_> = finding.steps.iter().map(|step| step.wire.clone()).collect();
    (!finding.is_note(), status, Reverse(reproduction_size(finding)), finding.message.clone(), requests)
}

impl FindingMerger {
    pub fn new(out: &Path, findings: &Findings) -> Self {
        let shared =
            findings.by_id.iter().map(|(id, own)| (id.clone(), Version::of(&own.finding, own.status)));
        Self {
            out: out.into(),
            pending: BTreeMap::new(),
            shared: shared.collect(),
            sightings: BTreeMap::new(),
            needs_apply: true,
        }
    }

    /// A report about other builds can add a fault, but cannot change one that this node already knows.
    pub fn receive(&mut self, update: FindingUpdate, is_same_builds: bool, findings: &Findings) {
        let FindingUpdate { finding, status, .. } = &update;
        let stored = findings.by_id.get(&finding.id).map(|own| (&own.finding, own.status));
        let pending = self.pending.get(&finding.id).map(|pending| (&pending.finding, pending.status));
        let is_wanted = match pending.or(stored) {
            None => self.pending.len() + findings.by_id.len() < MAX_FAULTS,
            Some(_) if !is_same_builds => false,
            Some((known, _)) if known.fixed != finding.fixed => finding.fixed || finding.reproduced,
            Some((known, known_status)) => rank(finding, *status) > rank(known, known_status),
        };
        if is_same_builds && stored.is_some() {
            // This node's own guess is as good as another's.
            let location = finding.location.clone().filter(|location| !location.is_guess);
            let sighting = Sighting { location, ..finding.sighting() };
            self.sightings.entry(finding.id.clone()).or_default().merge(&sighting);
            self.needs_apply = true;
        }
        let mut update = update;
        if is_same_builds && let Some(pending) = self.pending.get_mut(&update.finding.id) {
            pending.finding.absorbed.merge(&update.finding.absorbed);
            update.finding.absorbed.clone_from(&pending.finding.absorbed);
        }
        if is_wanted {
            self.pending.insert(update.finding.id.clone(), update);
            self.needs_apply = true;
        }
    }

    /// Returns the findings that have changed on this node since the last call. Those in `untried` are held back,
    /// since they have not been replayed against the current builds. So are those that may still be withdrawn.
    pub fn take_changed(&mut self, findings: &Findings, untried: &BTreeSet<String>) -> Vec<FindingUpdate> {
        let mut changed = Vec::new();
        for (id, own) in findings.by_id.iter().filter(|(id, _)| !untried.contains(*id)) {
            if own.status == FindingStatus::Seen {
                continue;
            }
            let version = Version::of(&own.finding, own.status);
            if self.shared.insert(id.clone(), version.clone()) != Some(version) {
                changed.extend(self.read_update(own));
                self.needs_apply = true;
            }
        }
        changed
    }

    pub fn all_updates(&self, findings: &Findings) -> impl Iterator<Item = FindingUpdate> {
        findings.by_id.values().filter_map(|own| self.read_update(own))
    }

    fn read_update(&self, StoredFinding { finding, status, .. }: &StoredFinding) -> Option<FindingUpdate> {
        let sequence = read_stored(&self.out.join(finding.folder()).join("sequence")).ok()?;
        Some(FindingUpdate { finding: finding.clone(), sequence, status: *status })
    }

    /// Writes the winning reports to the out folder, and removes the findings that have become duplicates.
    pub fn apply(&mut self, findings: &mut Findings, folder: &OutFolder) -> Result<Vec<NewFinding>, Error> {
        if !std::mem::take(&mut self.needs_apply) {
            return Ok(Vec::new());
        }
        for (id, sighting) in std::mem::take(&mut self.sightings) {
            findings.absorb(&id, sighting, folder)?;
        }
        // This node may have found a better reproduction since a report arrived.
        self.pending.retain(|id, FindingUpdate { finding, status, .. }| {
            findings.by_id.get(id).is_none_or(|own| {
                own.finding.fixed != finding.fixed || rank(finding, *status) > rank(&own.finding, own.status)
            })
        });
        let unchanged = findings.all().filter(|own| !self.pending.contains_key(&own.id));
        let kept = deduplicate(unchanged.chain(self.pending.values().map(|update| &update.finding)));

        let mut new = Vec::new();
        for (id, update) in self.pending.extract_if(.., |id, _| kept.contains(id)) {
            self.shared.insert(id, Version::of(&update.finding, update.status));
            new.extend(findings.store(update.finding, &update.sequence, update.status, folder)?);
        }
        for (id, own) in findings.by_id.extract_if(.., |id, _| !kept.contains(id)) {
            if let Some(update) = self.read_update(&own) {
                self.pending.entry(id).or_insert(update);
            }
            folder.remove_finding(&own.finding)?;
        }
        Ok(new)
    }
}

/// Returns the IDs to keep, under the same limits on notes and families that a single node applies.
fn deduplicate<'a>(all: impl Iterator<Item = &'a Finding>) -> BTreeSet<String> {
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|finding| (!finding.reproduced, &finding.id));
    let mut families = BTreeMap::<_, Vec<&Finding>>::new();
    let mut notes = 0;
    all.retain(|finding| {
        if finding.is_note() {
            notes += 1;
            return notes <= MAX_NOTES;
        }
        if finding.fixed {
            return true;
        }
        let family = families.entry(&finding.family).or_default();
        let is_kept = family.len() < FAMILY_SIZE && !family.iter().any(|kept| kept.duplicates(finding));
        if is_kept {
            family.push(finding);
        }
        is_kept
    });
    all.into_iter().map(|finding| finding.id.clone()).collect()
}

#[cfg(test)]
mod tests {
    use spanfuzz_ir::Sequence;
    use spanfuzz_store::Saved;

    use super::*;

    fn update(id: u8, headline: u8, is_reproduced: bool) -> FindingUpdate {
        let (id, message) = (format!("{id:016x}"), headline.to_string());
        let finding = Finding { id, message, reproduced: is_reproduced, ..Finding::default() };
        let status = if is_reproduced { FindingStatus::Reproduced } else { FindingStatus::Seen };
        FindingUpdate { finding, sequence: Sequence::default(), status }
    }

    /// Returns the findings that are stored in the end. Each update comes with whether it is about the node's builds.
    fn merge(updates: impl IntoIterator<Item = (FindingUpdate, bool)>) -> Vec<Finding> {
        let out = tempfile::tempdir().unwrap();
        let (folder, mut findings) = (OutFolder::open(out.path()).unwrap(), Findings::new(&Saved::default()));
        let mut merger = FindingMerger::new(out.path(), &findings);
        for (update, is_ours) in updates {
            merger.receive(update, is_ours, &findings);
            merger.apply(&mut findings, &folder).unwrap();
            assert!(
                merger.take_changed(&findings, &BTreeSet::new()).is_empty(),
                "a received update must not be published again"
            );
        }
        folder.load().unwrap().findings
    }

    #[test]
    fn nodes_store_the_same_findings_whatever_the_order_of_the_updates() {
        let mut rng = fastrand::Rng::with_seed(13);
        let mut reports: Vec<_> = (0..40).map(|_| (rng.u8(..20), rng.u8(..14), rng.bool())).collect();
        let results = [(); 6].map(|()| {
            rng.shuffle(&mut reports);
            merge(
                reports
                    .iter()
                    .map(|&(id, headline, is_reproduced)| (update(id, headline, is_reproduced), true)),
            )
        });
        assert_eq!(results[0].len(), FAMILY_SIZE);
        assert!(results.iter().all(|result| *result == results[0]));
    }

    #[test]
    fn a_finding_lists_the_operations_that_any_node_has_seen() {
        let out = tempfile::tempdir().unwrap();
        let (folder, mut findings) = (OutFolder::open(out.path()).unwrap(), Findings::new(&Saved::default()));
        let mut merger = FindingMerger::new(out.path(), &findings);
        for batch in [[("a", false), ("b", true)], [("c", false), ("d", true)]] {
            for (operation, is_reproduced) in batch {
                let mut update = update(1, 1, is_reproduced);
                update.finding.absorbed.operations.insert(operation.into());
                merger.receive(update, true, &findings);
            }
            merger.apply(&mut findings, &folder).unwrap();
        }
        let stored = folder.load().unwrap().findings.remove(0);
        assert_eq!(Vec::from_iter(stored.absorbed.operations), ["", "a", "b", "c", "d"]);
    }

    #[test]
    fn only_an_update_about_the_same_builds_fixes_or_reopens_a_finding() {
        let is_fixed = |updates: &[(bool, bool)]| {
            let updates = updates.iter().map(|&(fixed, is_ours)| {
                let update = update(1, 1, true);
                (FindingUpdate { finding: Finding { fixed, ..update.finding }, ..update }, is_ours)
            });
            merge(updates)[0].fixed
        };
        assert!(is_fixed(&[(false, false), (true, true), (false, false)]));
        assert!(!is_fixed(&[(true, true), (false, true), (true, false)]));
    }
}
