//! Says which finding is which entry.
//!
//! An entry stands for one finding at most, and the closest pairs are made first. So of two like faults in one
//! function, the second is new even if it now stands on the line of the first.

use std::collections::HashMap;

use spanfuzz_observation::Finding;

use crate::entry::{Entry, gist};

/// The closest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Same,
    /// Its function was edited.
    Moved,
    /// Another input gave it other words.
    Reworded,
    /// One of the two has no spot, and they say the same. A request that holds a word of the error changes an ID
    /// that is made of wording, and an earlier spanfuzz stored no fingerprints.
    SaysTheSame,
}

/// For each finding, the position of its entry.
pub(crate) fn pair(entries: &[Entry], findings: &[&Finding]) -> Vec<Option<usize>> {
    let mut by_hash: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, entry) in entries.iter().enumerate() {
        for hash in [&entry.id, &entry.gist].into_iter().filter(|hash| !hash.is_empty()) {
            by_hash.entry(hash).or_default().push(at);
        }
    }
    let mut pairs = Vec::new();
    for (number, finding) in findings.iter().enumerate() {
        let gist = gist(finding);
        let hashes = [&*finding.id, &finding.fingerprint, &gist];
        for &at in hashes.iter().filter_map(|hash| by_hash.get(hash)).flatten() {
            let entry = &entries[at];
            let Some(likeness) = likeness(entry, finding, &gist) else { continue };
            let distance = entry.spot.zip(finding.spot).map(|(one, other)| one.offset.abs_diff(other.offset));
            pairs.push((likeness, entry.operation != finding.operation, distance, number, at));
        }
    }
    pairs.sort_unstable();

    let (mut paired, mut is_taken) = (vec![None; findings.len()], vec![false; entries.len()]);
    for (.., number, at) in pairs {
        if paired[number].is_none() && !is_taken[at] {
            (paired[number], is_taken[at]) = (Some(at), true);
        }
    }
    paired
}

fn likeness(entry: &Entry, finding: &Finding, gist: &str) -> Option<Likeness> {
    let Some((known, found)) = entry.spot.zip(finding.spot) else {
        let is_named = entry.id == finding.id || entry.id == finding.fingerprint;
        return if is_named {
            Some(Likeness::Same)
        } else {
            (entry.gist == gist).then_some(Likeness::SaysTheSame)
        };
    };
    match (known.offset == found.offset, known.wording == found.wording) {
        _ if entry.id != finding.fingerprint => None,
        (true, true) => Some(Likeness::Same),
        (false, true) => Some(Likeness::Moved),
        (true, false) => Some(Likeness::Reworded),
        (false, false) => None,
    }
}
