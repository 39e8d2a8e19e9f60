//! Reads and writes the out folder. Whatever appears in it appears whole, by rename.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use spanfuzz_ir::stored::{self, Stored};
use spanfuzz_ir::{Sequence, Severity};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Entry, FORMAT, Finding, Reach, SourceMap, Summary, html};

const DRAFT: &str = ".draft";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot write {path}: {source}")]
    Write { path: PathBuf, source: io::Error },
    #[error("cannot read {path}: {source}")]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot use {path}: {why}")]
    Damaged { path: PathBuf, why: String },
    #[error("{path} was written by a later spanfuzz\nUpgrade, or give another --out.")]
    Later { path: PathBuf },
    #[error("another run is using {path}\nWait for it, or give another --out.")]
    Busy { path: PathBuf },
}

/// What earlier runs left.
#[derive(Default)]
pub struct Saved {
    pub entries: Vec<Entry>,
    pub findings: Vec<Finding>,
    /// The findings whose severity is [`Severity::Note`].
    pub notes: Vec<Finding>,
    pub reach: Reach,
    pub source_map: SourceMap,
    pub summary: Summary,
    /// Files that could not be used. They are left where they are.
    pub unusable: Vec<Error>,
}

/// The folder, held against other runs for as long as this lives.
pub struct OutFolder {
    root: PathBuf,
    _lock: File,
}

impl OutFolder {
    pub fn open(root: &Path) -> Result<Self, Error> {
        let failed = |source| Error::Write { path: root.into(), source };
        ["corpus", "findings"]
            .iter()
            .try_for_each(|name| fs::create_dir_all(root.join(name)))
            .map_err(failed)?;
        let lock = File::open(root).map_err(failed)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Err(Error::Busy { path: root.into() }),
            // Some network file systems have no locks.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(Self { root: root.into(), _lock: lock }),
        }
    }

    pub fn load(&self) -> Result<Saved, Error> {
        let mut unusable = Vec::new();
        let mut entries = Vec::new();
        for path in self.list("corpus")? {
            entries.extend(tolerate(read_stored(&path), &mut unusable)?);
        }
        let (mut findings, mut notes) = (Vec::new(), Vec::new());
        for (shelf, loaded) in [("findings", &mut findings), ("notes", &mut notes)] {
            for path in self.list(shelf)? {
                loaded.extend(tolerate(read_finding(&path), &mut unusable)?);
            }
        }
        let reach = tolerate(read_stored(&self.root.join("campaign")), &mut unusable)?.unwrap_or_default();
        let summary =
            tolerate(read_json(&self.root.join("summary.json")), &mut unusable)?.unwrap_or_default();
        let source_map =
            tolerate(read_stored(&self.root.join("sources")), &mut unusable)?.unwrap_or_default();
        Ok(Saved { entries, findings, notes, reach, source_map, summary, unusable })
    }

    /// Returns whether the sequence is new to the corpus.
    pub fn add_entry(&self, entry: &Entry) -> Result<bool, Error> {
        let path = self.root.join("corpus").join(name(&entry.sequence));
        let new = !path.exists();
        self.write(&path, &entry.seal()).map(|()| new)
    }

    /// Takes out an entry that a smaller one has replaced. It is kept in `retired/`.
    pub fn remove_entry(&self, sequence: &Sequence) -> Result<bool, Error> {
        self.retire(sequence)
    }

    /// Returns whether the sequence was in the corpus.
    pub fn retire(&self, sequence: &Sequence) -> Result<bool, Error> {
        let (name, retired) = (name(sequence), self.root.join("retired"));
        let moved = fs::create_dir_all(&retired)
            .and_then(|()| fs::rename(self.root.join("corpus").join(&name), retired.join(name)));
        match moved {
            Err(source) if source.kind() != ErrorKind::NotFound => {
                Err(Error::Write { path: retired, source })
            }
            moved => Ok(moved.is_ok()),
        }
    }

    /// Writes a finding, or replaces it, and returns its folder.
    pub fn put_finding(&self, finding: &Finding, sequence: &Sequence) -> Result<PathBuf, Error> {
        let path = self.root.join(finding.folder());
        let folder = if path.exists() { path.clone() } else { self.root.join(".draft-finding") };
        fs::create_dir_all(&folder).map_err(|source| Error::Write { path: folder.clone(), source })?;
        self.write(&folder.join("sequence"), &sequence.seal())?;
        self.write(&folder.join("finding.json"), &json(finding))?;
        let placed =
            fs::create_dir_all(self.root.join(finding.shelf())).and_then(|()| fs::rename(folder, &path));
        placed.map_err(|source| Error::Write { path: path.clone(), source })?;
        // A note that has become a finding, or the other way round, must not be there twice.
        let severity = if finding.is_note() { Severity::Low } else { Severity::Note };
        self.remove_finding(&Finding { id: finding.id.clone(), severity, ..Finding::default() })?;
        Ok(path)
    }

    /// Deletes a finding or a note, if it is there.
    pub fn remove_finding(&self, finding: &Finding) -> Result<(), Error> {
        let (path, aside) = (self.root.join(finding.folder()), self.root.join(".draft-removed"));
        let _ = fs::remove_dir_all(&aside);
        match fs::rename(&path, &aside).and_then(|()| fs::remove_dir_all(aside)) {
            Err(source) if source.kind() != ErrorKind::NotFound => Err(Error::Write { path, source }),
            _ => Ok(()),
        }
    }

    pub fn put_summary<'a>(
        &self,
        summary: &Summary,
        findings: impl Iterator<Item = &'a Finding>,
    ) -> Result<(), Error> {
        self.write(&self.root.join("summary.json"), &json(summary))?;
        self.write(&self.root.join("report.html"), html::page(summary, findings).as_bytes())
    }

    /// Writes every report. `findings` includes the notes.
    pub fn put_reports<'a>(
        &self,
        summary: &Summary,
        findings: impl Iterator<Item = &'a Finding>,
        _reach: &Reach,
        _source_map: &SourceMap,
    ) -> Result<(), Error> {
        self.put_summary(summary, findings)
    }

    pub fn put_source_map(&self, source_map: &SourceMap) -> Result<(), Error> {
        self.write(&self.root.join("sources"), &source_map.seal())
    }

    pub fn put_reach(&self, reach: &Reach) -> Result<(), Error> {
        self.write(&self.root.join("campaign"), &reach.seal())
    }

    fn write(&self, path: &Path, content: &[u8]) -> Result<(), Error> {
        let draft = self.root.join(DRAFT);
        fs::write(&draft, content).and_then(|()| fs::rename(&draft, path)).map_err(|source| {
            let _ = fs::remove_file(draft);
            Error::Write { path: path.into(), source }
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<PathBuf>, Error> {
        let path = self.root.join(folder);
        let listed = fs::read_dir(&path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = match listed {
            Err(source) if source.kind() == ErrorKind::NotFound => Vec::new(),
            listed => listed.map_err(|source| Error::Read { path, source })?,
        };
        paths.sort();
        Ok(paths)
    }
}

/// One bad file must not cost the rest. A file of a later format must not be written over, so that is fatal.
fn tolerate<T>(read: Result<T, Error>, unusable: &mut Vec<Error>) -> Result<Option<T>, Error> {
    match read {
        Ok(value) => return Ok(Some(value)),
        Err(later @ Error::Later { .. }) => return Err(later),
        Err(Error::Read { source, .. }) if source.kind() == ErrorKind::NotFound => {}
        Err(other) => unusable.push(other),
    }
    Ok(None)
}

pub fn read_stored<T: Stored>(path: &Path) -> Result<T, Error> {
    T::open(&read(path)?).map_err(|error| match error {
        stored::Error::Version { found, known } if found > known => Error::Later { path: path.into() },
        other => Error::Damaged { path: path.into(), why: other.to_string() },
    })
}

pub fn read_finding(folder: &Path) -> Result<Finding, Error> {
    read_json(&folder.join("finding.json"))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let damaged = |error: serde_json::Error| Error::Damaged { path: path.into(), why: error.to_string() };
    let document: serde_json::Value = serde_json::from_slice(&read(path)?).map_err(damaged)?;
    if document["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
        return Err(Error::Later { path: path.into() });
    }
    serde_json::from_value(document).map_err(damaged)
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    fs::read(path).map_err(|source| Error::Read { path: path.into(), source })
}

fn json(value: &impl Serialize) -> Vec<u8> {
    let mut text = serde_json::to_vec_pretty(value).expect("reports are plain data");
    text.push(b'\n');
    text
}

fn name(sequence: &Sequence) -> String {
    format!("{:016x}", xxh3_64(&sequence.seal()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Origin;

    #[test]
    fn a_damaged_file_costs_only_itself_and_a_later_one_stops_the_run() {
        let root = tempfile::tempdir().unwrap();
        let folder = OutFolder::open(root.path()).unwrap();
        assert!(matches!(OutFolder::open(root.path()), Err(Error::Busy { .. })));
        let entry = Entry {
            sequence: Sequence::default(),
            coverage: [].into(),
            origin: Origin { is_seed: false, succeeded: true },
        };
        assert!(folder.add_entry(&entry).unwrap() && !folder.add_entry(&entry).unwrap());

        fs::write(root.path().join("corpus/cut"), &entry.seal()[..12]).unwrap();
        let saved = folder.load().unwrap();
        assert_eq!(saved.entries, [entry]);
        assert!(
            matches!(&saved.unusable[..], [error] if error.to_string().contains("corpus/cut: it is cut short"))
        );

        fs::write(root.path().join("summary.json"), r#"{"format": 2}"#).unwrap();
        assert!(matches!(folder.load(), Err(Error::Later { .. })));
    }
}
