//! Reads an out folder.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use spanfuzz_ir::stored::{self, Stored};

use crate::{Entry, Error, FORMAT, Finding, Reach, SourceMap, Summary};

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

pub(crate) fn load(root: &Path) -> Result<Saved, Error> {
    let mut unusable = Vec::new();
    let mut entries = Vec::new();
    for path in list(root.join("corpus"))? {
        entries.extend(tolerate(read_stored(&path), &mut unusable)?);
    }
    let (mut findings, mut notes) = (Vec::new(), Vec::new());
    for (shelf, loaded) in [("findings", &mut findings), ("notes", &mut notes)] {
        for path in list(root.join(shelf))? {
            loaded.extend(tolerate(read_finding(&path), &mut unusable)?);
        }
    }
    let reach = tolerate(read_stored(&root.join("campaign")), &mut unusable)?.unwrap_or_default();
    let summary = tolerate(read_json(&root.join("summary.json")), &mut unusable)?.unwrap_or_default();
    let source_map = tolerate(read_stored(&root.join("sources")), &mut unusable)?.unwrap_or_default();
    Ok(Saved { entries, findings, notes, reach, source_map, summary, unusable })
}

fn list(path: PathBuf) -> Result<Vec<PathBuf>, Error> {
    let listed = fs::read_dir(&path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match listed {
        Err(source) if source.kind() == ErrorKind::NotFound => Vec::new(),
        listed => listed.map_err(|source| Error::Read { path, source })?,
    };
    paths.sort();
    Ok(paths)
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
