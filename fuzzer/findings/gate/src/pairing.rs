//! Matches findings to baseline entries.
//!
//! An entry matches at most one finding, and the closest pairs are matched first. So if a function gets a second,
//! similar fault, that fault is new even if it is now on the line of the first.

use std::collections::HashMap;

use spanfuzz_observation::{Finding, FindingKind};

use crate::entry::{Entry, gist};

/// Ordered from the closest match to the loosest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Similarity {
    Same,
    /// Its function was edited.
    Moved,
    /// Another input changed the wording of the error.
    Reworded,
    /// One of the two has no spot, but their messages have the same words. This is needed because an ID that is based
    /// on wording changes when the request happens to contain a word of the error.
    SameGist,
    /// The entry is of an earlier release, and describes this fault.
    Described,
}

/// Returns the position of each finding's entry.
pub(crate) fn pair(entries: &[Entry], findings: &[&Finding]) -> Vec<Option<usize>> {
    let mut by_hash: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, entry) in entries.iter().enumerate() {
        for hash in [&entry.id, &entry.gist].into_iter().filter(|hash| !hash.is_empty()) {
            by_hash.entry(hash).or_default().push(at);
        }
    }
    let former: Vec<usize> = (0..entries.len()).filter(|&at| entries[at].as_former().is_some()).collect();
    let mut pairs = Vec::new();
    for (number, finding) in findings.iter().enumerate() {
        let gist = gist(finding);
        let hashes = [&*finding.id, &finding.fingerprint, &gist];
        for &at in hashes.iter().filter_map(|hash| by_hash.get(hash)).flatten().chain(&former) {
            let entry = &entries[at];
            let Some(similarity) = similarity(entry, finding, &gist) else { continue };
            let distance = entry.spot.zip(finding.spot).map(|(one, other)| one.offset.abs_diff(other.offset));
            let is_elsewhere = finding.location.as_ref().is_some_and(|location| location.file != entry.file);
            let differences = [
                entry.in_seeds.is_some_and(|in_seeds| in_seeds != finding.in_seeds),
                entry.operation != finding.operation,
                is_elsewhere,
            ];
            pairs.push((similarity, differences, distance, number, at));
        }
    }
    pairs.sort_unstable();

    let (mut paired, mut is_taken) = (vec![None; findings.len()], vec![false; entries.len()]);
    for (.., number, at) in pairs {
        if paired[number].is_none() && !is_taken[at] {
            paired[number] = Some(at);
            is_taken[at] = true;
        }
    }
    paired
}

fn similarity(entry: &Entry, finding: &Finding, gist: &str) -> Option<Similarity> {
    if entry.in_seeds == Some(false) && finding.in_seeds && may_have_many_causes(finding) {
        return None;
    }
    let Some(former) = entry.as_former() else { return by_identity(entry, finding, gist) };
    // The same words in another operation are one of the faults that the entry used to hide.
    let is_other_operation = !entry.operation.is_empty() && entry.operation != finding.operation;
    match by_identity(entry, finding, gist) {
        Some(Similarity::SameGist) if is_other_operation => {}
        Some(similarity) => return Some(similarity),
        None => {}
    }
    former.describes(finding).then_some(Similarity::Described)
}

/// Returns whether the finding shows only that a request failed, or where that was reported. If a recorded request
/// now fails in a way that used to need a mutation, something else has broken.
fn may_have_many_causes(finding: &Finding) -> bool {
    finding.kind == FindingKind::ServerError || (finding.kind.is_failure() && finding.location.is_none())
}

fn by_identity(entry: &Entry, finding: &Finding, gist: &str) -> Option<Similarity> {
    let Some((known, found)) = entry.spot.zip(finding.spot) else {
        let is_named = entry.id == finding.id || entry.id == finding.fingerprint;
        return if is_named {
            Some(Similarity::Same)
        } else {
            (entry.gist == gist).then_some(Similarity::SameGist)
        };
    };
    match (known.offset == found.offset, known.wording == found.wording) {
        _ if entry.id != finding.fingerprint => None,
        (true, true) => Some(Similarity::Same),
        (false, true) => Some(Similarity::Moved),
        (true, false) => Some(Similarity::Reworded),
        (false, false) => None,
    }
}
