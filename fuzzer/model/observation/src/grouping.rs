//! What a finding has absorbed, and how findings stand to each other: duplicate, related, or the successor of one
//! that an earlier release stored.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Finding, FindingKind, Location};

/// The version of the rules that give faults their IDs. Release 0.1.0 had version 1.
pub const GROUPING: u32 = 2;

const MAX_RELATED: usize = 50;

/// The operations and the errors with which a fault was seen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Absorbed {
    pub operations: BTreeSet<String>,
    /// One redacted example of each wording, by the hash of that wording.
    pub messages: BTreeMap<String, String>,
}

impl Absorbed {
    pub const MAX_OPERATIONS: usize = 500;
    pub const MAX_MESSAGES: usize = 20;

    /// Two wordings may look the same once they are redacted.
    pub fn distinct_messages(&self) -> BTreeSet<&str> {
        self.messages.values().map(String::as_str).collect()
    }

    /// The result does not depend on the order of merges, so all nodes of a cluster arrive at the same lists.
    pub fn merge(&mut self, other: &Self) {
        self.operations.extend(other.operations.iter().cloned());
        for (wording, text) in &other.messages {
            let kept = self.messages.entry(wording.clone()).or_insert_with(|| text.clone());
            if (text.len(), text) < (kept.len(), kept) {
                kept.clone_from(text);
            }
        }
        while self.operations.len() > Self::MAX_OPERATIONS {
            self.operations.pop_last();
        }
        while self.messages.len() > Self::MAX_MESSAGES {
            self.messages.pop_last();
        }
    }
}

/// What one more occurrence of a fault adds to its finding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub absorbed: Absorbed,
    pub in_seeds: bool,
    /// The best location in the light of the runs so far.
    pub location: Option<Location>,
}

impl Sighting {
    /// Adds a later sighting. A guess never replaces a location that is certain.
    pub fn merge(&mut self, later: &Self) {
        self.absorbed.merge(&later.absorbed);
        self.in_seeds |= later.in_seeds;
        if let Some(location) = &later.location
            && (!location.is_guess || self.location.as_ref().is_none_or(|old| old.is_guess))
        {
            self.location = Some(location.clone());
        }
    }
}

/// A finding or a baseline entry of release 0.1.0. Its ID may stand for many faults, so it is recognised by the one
/// fault that it describes.
pub struct FormerFinding<'a> {
    pub kind: &'a str,
    pub operation: &'a str,
    pub headline: String,
    /// The hash of the error's first words.
    pub wording: Option<u32>,
    pub file: Option<&'a str>,
}

impl FormerFinding<'_> {
    pub fn describes(&self, finding: &Finding) -> bool {
        use FindingKind::{Death, ErrorLog, FatalLog, Panic, ServerError};
        let has_operation =
            finding.operation == self.operation || finding.absorbed.operations.contains(self.operation);
        if finding.kind.name() != self.kind || !has_operation {
            return false;
        }
        let has_words = match self.wording.zip(finding.spot) {
            Some((wording, spot)) => wording == spot.wording,
            None => words(&self.headline).eq(words(&finding.headline())),
        };
        if matches!(finding.kind, Panic | Death) {
            // The stack gave the right file. A runtime error has no words of its own, and has kept its ID.
            let is_runtime_error = self.wording == Some(xxh3_64(b"") as u32);
            let file = finding.location.as_ref().map(|location| &*location.file);
            let has_headline = words(&self.headline).eq(words(&finding.headline()));
            return !is_runtime_error && self.file == file && (has_words || has_headline);
        }
        // The IDs of the other kinds have not changed.
        has_words && matches!(finding.kind, ServerError | ErrorLog | FatalLog)
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| !letter.is_alphanumeric());
    words.filter(|word| !word.is_empty() && word.chars().all(char::is_alphabetic))
}

impl Finding {
    pub fn sighting(&self) -> Sighting {
        Sighting { absorbed: self.absorbed.clone(), in_seeds: self.in_seeds, location: self.location.clone() }
    }

    /// Returns whether the sighting changed the finding.
    pub fn absorb(&mut self, later: &Sighting) -> bool {
        let before = self.sighting();
        let mut merged = before.clone();
        merged.merge(later);
        let has_changed = merged != before;
        Sighting { absorbed: self.absorbed, in_seeds: self.in_seeds, location: self.location } = merged;
        has_changed
    }

    /// Returns its description, if its ID was computed by the rules of an earlier release.
    pub fn as_former(&self) -> Option<FormerFinding<'_>> {
        (self.grouping < GROUPING).then(|| FormerFinding {
            kind: self.kind.name(),
            operation: &self.operation,
            headline: self.headline(),
            wording: self.spot.map(|spot| spot.wording),
            file: self.location.as_ref().map(|location| &*location.file),
        })
    }

    /// Returns whether two findings with different IDs are one. If a request happens to hold a word of the error,
    /// that word looks like an echo, which changes an ID that rests on wording. Equal words prove nothing about
    /// faults that are located in the code.
    pub fn duplicates(&self, other: &Self) -> bool {
        self.family == other.family
            && self.operation == other.operation
            && (self.location.is_none() || other.location.is_none())
            && self.message.lines().next() == other.message.lines().next()
    }

    fn is_related_to(&self, other: &Self) -> bool {
        let is_same_line = match (&self.location, &other.location) {
            (Some(one), Some(other)) => one.line == other.line && one.file == other.file,
            _ => false,
        };
        let is_same_cause = !self.cause.is_empty() && self.cause == other.cause;
        self.id != other.id && self.service == other.service && (is_same_line || is_same_cause)
    }
}

/// Returns, for each finding, the IDs of the others that share its line or its `cause`.
pub fn relate(findings: &[&Finding]) -> Vec<Vec<String>> {
    let related_to = |finding: &&Finding| {
        let others = findings.iter().filter(|other| finding.is_related_to(other));
        others.take(MAX_RELATED).map(|other| other.id.clone()).collect()
    };
    findings.iter().map(related_to).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Severity;

    fn at(line: u64, is_guess: bool) -> Option<Location> {
        Some(Location { file: "a.go".into(), line, is_guess })
    }

    #[test]
    fn what_is_absorbed_is_bounded_and_does_not_depend_on_the_order() {
        let mut parts: Vec<_> = (0..600)
            .map(|number| Absorbed {
                operations: [format!("GET /{number}")].into(),
                messages: [((number % 30).to_string(), format!("no shelf {number}"))].into(),
            })
            .collect();
        let [forwards, backwards] = [(); 2].map(|()| {
            let mut all = Absorbed::default();
            parts.iter().for_each(|part| all.merge(part));
            parts.reverse();
            all
        });
        assert_eq!(forwards, backwards);
        assert_eq!((forwards.operations.len(), forwards.messages.len()), (500, 20));
    }

    #[test]
    fn a_guess_replaces_only_a_guess() {
        let mut finding = Finding { location: at(1, true), ..Finding::default() };
        let changes = [at(2, true), at(3, false), at(4, true), None]
            .map(|location| finding.absorb(&Sighting { location, ..Sighting::default() }));
        assert_eq!((changes, finding.location), ([true, true, false, false], at(3, false)));
    }

    #[test]
    fn related_findings_are_ranked_together() {
        let finding = |id: &str, severity, location| Finding {
            id: id.into(),
            severity,
            location,
            ..Finding::default()
        };
        let mut findings = [
            finding("a", Severity::High, at(1, false)),
            finding("b", Severity::Medium, at(2, false)),
            finding("c", Severity::Low, at(1, true)),
        ];
        let related = relate(&findings.each_ref());
        assert_eq!(related, [vec!["c"], vec![], vec!["a"]]);
        for (finding, related) in findings.iter_mut().zip(related) {
            finding.related = related;
        }
        let ids: Vec<_> = Finding::ranked(&findings).iter().map(|finding| &*finding.id).collect();
        assert_eq!(ids, ["a", "c", "b"]);
    }
}
