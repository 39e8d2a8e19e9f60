//! The file of known findings. It belongs to the user, so edits keep its comments, order and line endings.

use std::fmt;
use std::str::FromStr;

use spanfuzz_observation::Finding;
use toml_edit::{ArrayOfTables, Document, DocumentMut, Item, Key, Table};

use crate::entry::SyntaxError;
use crate::pairing::pair;
use crate::{Day, Entry};

const FORMAT: i64 = 1;
const MAX_ENTRIES: usize = 10_000;

const HEADER: &str = "\
# Known findings, which do not fail a spanfuzz run. `spanfuzz baseline update` adds to them.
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

/// The reason and expiry date for new entries.
#[derive(Default)]
pub struct Justification {
    pub reason: String,
    pub expires: Option<Day>,
}

/// Why an entry may no longer be needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Staleness {
    Fixed,
    /// It has expired, and the campaign did not find its fault.
    Expired,
    /// The campaign did not find its fault, which does not prove that the fault is gone.
    Unseen,
}

impl Default for Baseline {
    fn default() -> Self {
        HEADER.parse().expect("the header is a valid baseline")
    }
}

impl FromStr for Baseline {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let with_line = |SyntaxError { span, why }| {
            let before = text.bytes().take(span.map_or(0, |span| span.start));
            Error { line: before.filter(|byte| *byte == b'\n').count() + 1, why }
        };
        // `toml_edit` continues after a missing value and may then panic, so the text is validated first.
        toml::de::DeTable::parse(text)
            .map_err(|error| with_line(SyntaxError { span: error.span(), why: error.message().into() }))?;
        let document = Document::parse(text)
            .map_err(|error| with_line(SyntaxError { span: error.span(), why: error.message().into() }))?;
        let entries = entries(&document).map_err(with_line)?;
        let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        Ok(Self { document: document.into_mut(), entries, line_end })
    }
}

fn entries(root: &Table) -> Result<Vec<Entry>, SyntaxError> {
    let error =
        |key: &str, why: &str| Err(SyntaxError { span: root.key(key).and_then(Key::span), why: why.into() });
    match root.get("format").and_then(Item::as_integer) {
        Some(FORMAT) => {}
        Some(2..) => return error("format", "it was written by a later spanfuzz\nUpgrade."),
        _ => {
            let why = "a baseline starts with `format = 1`\nMake one with `spanfuzz baseline create`.";
            return error("format", why);
        }
    }
    if let Some((key, _)) = root.iter().find(|(key, _)| !["format", "known"].contains(key)) {
        return error(key, &format!("unknown key `{key}`\nEach entry starts with [[known]]."));
    }
    match root.get("known").map(Item::as_array_of_tables) {
        None => Ok(Vec::new()),
        Some(None) => error("known", "`known` is not a list of tables\nEach entry starts with [[known]]."),
        Some(Some(tables)) if tables.len() > MAX_ENTRIES => error(
            "known",
            &format!("it has over {MAX_ENTRIES} entries\nUse a [[silence]] rule for many similar findings."),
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

    /// Returns the entry of each finding, whether or not it has expired.
    pub fn entries_of(&self, findings: &[&Finding]) -> Vec<Option<&Entry>> {
        pair(&self.entries, findings).into_iter().map(|at| Some(&self.entries[at?])).collect()
    }

    /// Adds the open findings that have no entry, and updates the entries of those that have moved. It removes
    /// nothing and extends no expiry date. Returns the findings that were added, and how many had moved.
    pub fn update<'a>(&mut self, findings: &'a [Finding], new: &Justification) -> (Vec<&'a Finding>, usize) {
        let mut open: Vec<&Finding> = findings.iter().filter(|finding| finding.is_open()).collect();
        open.sort_by_key(|it| (&it.service, &it.operation, it.kind.name(), &it.fingerprint, &it.id));
        let (mut added, mut moved) = (Vec::new(), 0);
        for (at, finding) in pair(&self.entries, &open).into_iter().zip(open) {
            let tables = tables(&mut self.document);
            if let Some(at) = at
                && let Some(table) = tables.get_mut(at)
            {
                moved += usize::from(self.entries[at].follow(finding, table));
            } else {
                let entry = Entry::of(finding, &new.reason, new.expires.as_ref());
                tables.push(entry.table(finding));
                self.entries.push(entry);
                added.push(finding);
            }
        }
        (added, moved)
    }

    /// Offers each entry without an open finding to `should_drop`, and removes the chosen ones with their comments.
    ///
    /// An expired entry whose fault is still found stays. Otherwise the next update would add it again without a
    /// date.
    pub fn prune(
        &mut self,
        findings: &[Finding],
        today: &Day,
        mut should_drop: impl FnMut(&Entry, Staleness) -> bool,
    ) {
        let unseen =
            |entry: &Entry| if entry.has_expired(today) { Staleness::Expired } else { Staleness::Unseen };
        let mut stale: Vec<_> = self.entries.iter().map(|entry| Some(unseen(entry))).collect();
        let (fixed, open): (Vec<&Finding>, Vec<_>) = findings.iter().partition(|finding| finding.fixed);
        for (findings, staleness) in [(fixed, Some(Staleness::Fixed)), (open, None)] {
            for at in pair(&self.entries, &findings).into_iter().flatten() {
                stale[at] = staleness;
            }
        }
        let dropped: Vec<usize> = (0..stale.len())
            .filter(|&at| stale[at].is_some_and(|why| should_drop(&self.entries[at], why)))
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
