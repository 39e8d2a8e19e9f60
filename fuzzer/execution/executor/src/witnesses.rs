//! Decides about an object that has nothing distinctive in it, from the objects that were created around it.
//!
//! A wipe takes all the objects of a kind that exist at that moment. So if those just before and after an object are
//! still ours, its key has not been given out again.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use ahash::{AHashMap, AHashSet};
use spanfuzz_ir::Operation;
use spanfuzz_safety::{Likeness, TrackedObject};

/// This many objects that match, each with other values, are as good as one that is proved.
const QUORUM: usize = 3;
/// So are this many objects with the same values, if every object of the group is still there.
const FULL_SET: usize = 64;
/// A group remembers at most this many objects.
const MAX_WITNESSES: usize = 1 << 17;

#[derive(Default)]
pub struct Witnesses {
    groups: AHashMap<(u64, Operation), Group>,
    /// The eras in which some group is established.
    established: AHashSet<u64>,
}

/// The objects of one era that one operation deletes.
#[derive(Default)]
struct Group {
    /// Whether each object that told us something was ours, by its serial.
    is_ours: BTreeMap<u64, bool>,
    /// The contents that have matched. Contents that repeat may be what everybody's objects have.
    digests: AHashSet<u32>,
    votes: usize,
    matches: usize,
    /// Whether an object differed or could not be read.
    has_gap: bool,
}

impl Witnesses {
    pub fn record(&mut self, object: &TrackedObject, likeness: Likeness) {
        let proof = &object.proof;
        if proof.is_missing() {
            return;
        }
        let group = self.groups.entry((proof.era, object.operation.clone())).or_default();
        group.matches += usize::from(matches!(likeness, Likeness::Matches(_)));
        group.has_gap |= likeness == Likeness::Differs;
        let votes = match likeness {
            Likeness::Proved => QUORUM,
            Likeness::Matches(digest) => {
                if group.digests.len() >= MAX_WITNESSES || !group.digests.insert(digest) || proof.is_recorded
                {
                    return;
                }
                1
            }
            Likeness::Inconclusive => return,
            Likeness::Differs => 0,
        };
        group.is_ours.insert(proof.serial, votes > 0);
        if group.is_ours.len() > MAX_WITNESSES {
            group.is_ours.pop_first();
        }
        group.votes += votes;
        if group.votes >= QUORUM {
            self.established.insert(proof.era);
        }
    }

    pub fn record_unread(&mut self, object: &TrackedObject) {
        self.groups.entry((object.proof.era, object.operation.clone())).or_default().has_gap = true;
    }

    /// Notes that every object of the log has been recorded once.
    pub fn end_survey(&mut self) {
        for ((era, _), group) in &mut self.groups {
            if group.matches >= FULL_SET && !group.has_gap {
                group.votes += QUORUM;
                self.established.insert(*era);
            }
        }
    }

    /// Whether an object has told us something, one way or the other.
    pub fn is_witness(&self, object: &TrackedObject) -> bool {
        let group = self.groups.get(&(object.proof.era, object.operation.clone()));
        group.is_some_and(|group| group.is_ours.contains_key(&object.proof.serial))
    }

    /// Whether an object is ours. `is_current` is set if this process created it and has seen no outage since.
    pub fn vouch_for(&self, object: &TrackedObject, likeness: Likeness, is_current: bool) -> bool {
        let proof = &object.proof;
        let Some(group) = self.groups.get(&(proof.era, object.operation.clone())) else {
            return likeness == Likeness::Proved;
        };
        let mut before = group.is_ours.range(..proof.serial).rev().map(|(_, is_ours)| *is_ours);
        let mut after = group.is_ours.range((Excluded(proof.serial), Unbounded)).map(|(_, is_ours)| *is_ours);
        // A single object that differs between two of ours was changed, not wiped.
        let is_among_ours = match (before.next(), after.next()) {
            (None | Some(true), None | Some(true)) => true,
            (Some(false), Some(true)) => before.next() == Some(true),
            (Some(true), Some(false)) => after.next() == Some(true),
            (Some(false) | None, Some(false) | None) => false,
        };
        match likeness {
            Likeness::Proved => true,
            Likeness::Matches(_) => is_among_ours && (is_current || self.established.contains(&proof.era)),
            // Each service may have its own database, so here only objects of the same kind count.
            Likeness::Inconclusive => is_among_ours && group.votes >= QUORUM,
            Likeness::Differs => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(era: u64, serial: u64) -> TrackedObject {
        let mut object = TrackedObject {
            operation: "DELETE /notes/{id}".into(),
            path: format!("/notes/{serial}"),
            id: serial.to_string(),
            is_guess: false,
            proof: Box::default(),
        };
        (object.proof.era, object.proof.serial) = (era, serial);
        object
    }

    /// Returns whether each object of a row is ours, after all of them have been read.
    fn verdicts(row: &[Likeness]) -> Vec<bool> {
        let mut witnesses = Witnesses::default();
        for (serial, likeness) in (1..).zip(row) {
            witnesses.record(&object(1, serial), *likeness);
        }
        witnesses.end_survey();
        assert!(!witnesses.vouch_for(&object(2, 1), Likeness::Matches(1), false));
        (1..).zip(row).map(|(serial, it)| witnesses.vouch_for(&object(1, serial), *it, false)).collect()
    }

    #[test]
    fn many_equal_objects_are_ours_only_if_none_is_missing() {
        assert_eq!(verdicts(&[Likeness::Matches(1); FULL_SET]), [true; FULL_SET]);
        let mut witnesses = Witnesses::default();
        for serial in 1..=100 {
            witnesses.record(&object(1, serial), Likeness::Matches(1));
        }
        witnesses.record_unread(&object(1, 101));
        witnesses.end_survey();
        assert!(!witnesses.vouch_for(&object(1, 7), Likeness::Matches(1), false));
    }

    #[test]
    fn an_ordinary_object_needs_neighbours_that_are_ours() {
        use Likeness::{Differs, Inconclusive, Matches, Proved};
        assert_eq!(verdicts(&[Matches(1); 4]), [false; 4]);
        assert_eq!(verdicts(&[Matches(1), Matches(2), Inconclusive, Matches(3)]), [true; 4]);
        assert_eq!(verdicts(&[Proved, Differs, Inconclusive, Proved]), [true, false, true, true]);
        let wiped_midway = [Matches(1), Differs, Differs, Matches(1), Proved, Matches(1), Inconclusive];
        assert_eq!(verdicts(&wiped_midway), [false, false, false, false, true, true, true]);
    }
}
