//! The file of known findings. It is the user's: an edit keeps its comments, its order and its line ends.

use std::fmt;
use std::str::FromStr;

use spanfuzz_observation::Finding;
use toml_edit::{ArrayOfTables, Document, DocumentMut, Item, Key, Table};

use crate::entry::Flaw;
use crate::pairing::pair;
use crate::{Day, Entry};

const FORMAT: i64 = 1;
const MAX_ENTRIES: usize = 10_000;

const HEAD: &str = "\
# Findings that are known, and fail no run of spanfuzz. `spanfuzz baseline update` adds to them.
# Your comments are kept, as are each entry's `reason` and its `expires = 2027-01-31`.
format = 1
";

#[derive(Debug, thiserror::Error)]
#[error("{line}: {why}")]
pub struct Error {
    pub line: usize,
    pub why: String,
}

pub struct Baseline {
    document: DocumentMut,
    /// In the order of the document's tables.
    entries: Vec<Entry>,
    line_end: &'static str,
}

/// What the user says of the entries that are added.
#[derive(Default)]
pub struct Excuse {
    pub reason: String,
    pub expires: Option<Day>,
}

/// Why an entry may be of no more use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Staleness {
    Fixed,
    /// It excuses nothing any more, and the campaign did not find it.
    Expired,
    /// The campaign did not find it, which proves little.
    Unseen,
}

impl Default for Baseline {
    fn default() -> Self {
        HEAD.parse().expect("the head is a baseline")
    }
}

impl FromStr for Baseline {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let placed = |(span, why): Flaw| {
            let before = text.bytes().take(span.map_or(0, |span| span.start));
            Error { line: before.filter(|byte| *byte == b'\n').count() + 1, why }
        };
        // `toml_edit` reads on past a value that is missing, and may then panic. So it gets only what is sound.
        toml::de::DeTable::parse(text).map_err(|error| placed((error.span(), error.message().into())))?;
        let document =
            Document::parse(text).map_err(|error| placed((error.span(), error.message().into())))?;
        let entries = entries(&document).map_err(placed)?;
        let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        Ok(Self { document: document.into_mut(), entries, line_end })
    }
}

fn entries(root: &Table) -> Result<Vec<Entry>, Flaw> {
    let flaw = |key: &str, why: &str| Err((root.key(key).and_then(Key::span), why.into()));
    match root.get("format").and_then(Item::as_integer) {
        Some(FORMAT) => {}
        Some(2..) => return flaw("format", "it was written by a later spanfuzz\nUpgrade."),
        _ => {
            let why = "a baseline starts with `format = 1`\nMake one with `spanfuzz baseline create`.";
            return flaw("format", why);
        }
    }
    if let Some((key, _)) = root.iter().find(|(key, _)| !["format", "known"].contains(key)) {
        return flaw(key, &format!("`{key}` is no key of a baseline\nEach entry starts with [[known]]."));
    }
    match root.get("known").map(Item::as_array_of_tables) {
        None => Ok(Vec::new()),
        Some(None) => flaw("known", "`known` is not a list of tables\nEach entry starts with [[known]]."),
        Some(Some(tables)) if tables.len() > MAX_ENTRIES => flaw(
            "known",
            &format!("it has over {MAX_ENTRIES} entries\nUse a [[silence]] rule for many alike."),
        ),
        Some(Some(tables)) => tables.iter().map(Entry::read).collect(),
    }
}

impl fmt::Display for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.document.to_string().lines().try_for_each(|line| write!(f, "{line}{}", self.line_end))
    }
}

impl Baseline {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// For each finding, its entry, whether or not that has expired.
    pub fn entries_of(&self, findings: &[&Finding]) -> Vec<Option<&Entry>> {
        pair(&self.entries, findings).into_iter().map(|at| Some(&self.entries[at?])).collect()
    }

    /// Adds the open findings that it lacks, and follows those that have moved. It drops nothing, and renews no
    /// expiry. Returns the findings that were added, and how many had moved.
    pub fn update<'a>(&mut self, findings: &'a [Finding], excuse: &Excuse) -> (Vec<&'a Finding>, usize) {
        let mut open: Vec<&Finding> = findings.iter().filter(|finding| finding.is_open()).collect();
        open.sort_by_key(|it| (&it.service, &it.operation, it.kind.name(), &it.fingerprint, &it.id));
        let (mut added, mut moved) = (Vec::new(), 0);
        for (at, finding) in pair(&self.entries, &open).into_iter().zip(open) {
            let tables = tables(&mut self.document);
            if let Some((at, table)) = at.and_then(|at| Some((at, tables.get_mut(at)?))) {
                moved += usize::from(self.entries[at].follow(finding, table));
            } else {
                let entry = Entry::of(finding, &excuse.reason, excuse.expires.as_ref());
                tables.push(entry.table(finding));
                self.entries.push(entry);
                added.push(finding);
            }
        }
        (added, moved)
    }

    /// Drops those of the entries with no open finding that `drops` chooses, with the comments above them.
    /// An expired entry whose fault is still found stays, or the next update would excuse it anew.
    pub fn prune(
        &mut self,
        findings: &[Finding],
        today: &Day,
        mut drops: impl FnMut(&Entry, Staleness) -> bool,
    ) {
        let unseen =
            |entry: &Entry| if entry.has_expired(today) { Staleness::Expired } else { Staleness::Unseen };
        let mut stale: Vec<_> = self.entries.iter().map(|entry| Some(unseen(entry))).collect();
        let (fixed, open): (Vec<&Finding>, Vec<_>) = findings.iter().partition(|finding| finding.fixed);
        for (findings, staleness) in [(fixed, Some(Staleness::Fixed)), (open, None)] {
            pair(&self.entries, &findings).into_iter().flatten().for_each(|at| stale[at] = staleness);
        }
        let dropped: Vec<usize> = (0..stale.len())
            .filter(|&at| stale[at].is_some_and(|why| drops(&self.entries[at], why)))
            .collect();
        for at in dropped.into_iter().rev() {
            self.entries.remove(at);
            tables(&mut self.document).remove(at);
        }
    }
}

fn tables(document: &mut DocumentMut) -> &mut ArrayOfTables {
    let known = document.entry("known").or_insert(ArrayOfTables::new().into());
    known.as_array_of_tables_mut().expect("its type was checked when it was read")
}
