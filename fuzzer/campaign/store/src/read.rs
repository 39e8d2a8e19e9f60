//! Reads an out folder.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use spanfuzz_ir::Sequence;
use spanfuzz_ir::stored::{self, Stored};

use spanfuzz_observation::{BuildRecord, Entry, FORMAT, Finding, ReachedEdges, SourceMap, Summary};
use spanfuzz_redact::mask_evidence;

use crate::{Error, migrate};

/// Everything that earlier runs stored.
#[derive(Default)]
pub struct Saved {
    pub entries: Vec<Entry>,
    /// Further entries, whose coverage is from an earlier build.
    pub outdated: Vec<Entry>,
    pub builds: BuildRecord,
    pub findings: Vec<Finding>,
    /// The findings with the severity `note`.
    pub notes: Vec<Finding>,
    pub reach: ReachedEdges,
    pub source_map: SourceMap,
    pub summary: Summary,
    /// Files that could not be used.
    pub unusable: Vec<Error>,
}

impl Saved {
    /// Reads the folder without changing it, so no lock is needed.
    pub fn read(root: &Path) -> Result<Self, Error> {
        let mut unusable = Vec::new();
        let (mut entries, mut outdated) = (Vec::new(), Vec::new());
        for path in list(root.join("corpus"))? {
            // A run removes the marker after it has rewritten the entry, so the marker must be checked first.
            let is_outdated = path.file_name().is_some_and(|name| root.join("outdated").join(name).exists());
            let loaded = if is_outdated { &mut outdated } else { &mut entries };
            loaded.extend(tolerate(read_stored(&path), &mut unusable)?);
        }
        let (mut findings, mut notes) = (Vec::new(), Vec::new());
        for (parent, loaded) in [("findings", &mut findings), ("notes", &mut notes)] {
            for path in list(root.join(parent))? {
                if let Some(finding) = tolerate(read_finding(&path), &mut unusable)? {
                    let count = unusable.len();
                    tolerate(read_stored::<Sequence>(&path.join("sequence")), &mut unusable)?;
                    if unusable.len() == count {
                        loaded.push(finding);
                    }
                }
            }
        }
        // A run may have been killed while it was promoting a note to a finding.
        notes.retain(|note| findings.iter().all(|finding| finding.id != note.id));
        Ok(Self {
            reach: tolerate(read_stored(&root.join("campaign")), &mut unusable)?.unwrap_or_default(),
            summary: tolerate(read_json(&root.join("summary.json")), &mut unusable)?.unwrap_or_default(),
            source_map: tolerate(read_stored(&root.join("sources")), &mut unusable)?.unwrap_or_default(),
            builds: tolerate(read_json(&root.join("builds.json")), &mut unusable)?.unwrap_or_default(),
            entries,
            outdated,
            findings,
            notes,
            unusable,
        })
    }
}

/// Returns the sorted paths in a folder, without the drafts of unfinished writes.
pub(crate) fn list(path: PathBuf) -> Result<Vec<PathBuf>, Error> {
    let listed = fs::read_dir(&path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match listed {
        Err(source) if source.kind() == ErrorKind::NotFound => Vec::new(),
        listed => listed.map_err(|source| Error::Read { path, source })?,
    };
    paths.retain(|path| !is_draft(path));
    paths.sort();
    Ok(paths)
}

pub(crate) fn is_draft(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".draft"))
}

/// Records a bad file and carries on. A file in a newer format is fatal, because a run would overwrite it.
fn tolerate<T>(read: Result<T, Error>, unusable: &mut Vec<Error>) -> Result<Option<T>, Error> {
    match read {
        Ok(value) => return Ok(Some(value)),
        Err(later @ Error::NewerFormat { .. }) => return Err(later),
        Err(Error::Read { source, .. }) if source.kind() == ErrorKind::NotFound => {}
        Err(other) => unusable.push(other),
    }
    Ok(None)
}

pub fn read_stored<T: Stored>(path: &Path) -> Result<T, Error> {
    T::open(&read(path)?).map_err(|error| match error {
        stored::Error::Version { found, known } if found > known => Error::NewerFormat { path: path.into() },
        other => Error::Damaged { path: path.into(), why: other.to_string() },
    })
}

pub fn read_finding(folder: &Path) -> Result<Finding, Error> {
    let mut finding = read_json(&folder.join("finding.json"))?;
    migrate::finding(&mut finding);
    mask_texts(&mut finding);
    Ok(finding)
}

/// A finding of an earlier release may have secrets from an error page, which must not reach a report or a baseline.
fn mask_texts(finding: &mut Finding) {
    finding.message = mask_evidence(&finding.message);
    if let Some(failing) = finding.steps.last_mut() {
        failing.response = mask_evidence(&failing.response);
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let damaged = |error: serde_json::Error| Error::Damaged { path: path.into(), why: error.to_string() };
    let document: serde_json::Value = serde_json::from_slice(&read(path)?).map_err(damaged)?;
    if document["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
        return Err(Error::NewerFormat { path: path.into() });
    }
    serde_json::from_value(document).map_err(damaged)
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    fs::read(path).map_err(|source| Error::Read { path: path.into(), source })
}
