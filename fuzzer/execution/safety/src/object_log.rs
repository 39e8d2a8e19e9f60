//! Records the objects that a campaign has created and not yet deleted, in `objects/` of its out folder.
//!
//! Each client locks a file of its own and appends lines of JSON to it. An object is written before anything else is
//! done with it, so `kill -9` loses none. A truncated line is skipped.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use spanfuzz_files::{create_private, create_private_folder, write_atomically};
use spanfuzz_ir::Operation;
use spanfuzz_ir::stored::{self, Stored};
use xxhash_rust::xxh3::xxh3_64;

use crate::object::TrackedObject;
use crate::permissions::SeedPermissions;
use crate::pin::Pin;
use crate::pinned_path;
use crate::reader::Reader;

const FORMAT: u32 = 1;
const FOLDER: &str = "objects";
const PERMISSIONS_FILE: &str = "seeded";

/// Once a file has this many objects, further ones are only counted.
const MAX_OBJECTS: usize = 100_000;
const MAX_FILES: usize = 4096;
const MAX_BYTES: u64 = 1 << 30;
/// A file is rewritten once it has this many lines more than twice the number of its objects.
const MAX_SURPLUS_LINES: usize = 50_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("cannot use {}: {cause}", path.display())]
    Permissions { path: PathBuf, cause: stored::Error },
    #[error("{} has format {found}, and this spanfuzz reads format {FORMAT}\nUse a later spanfuzz.", path.display())]
    UnknownFormat { path: PathBuf, found: u32 },
    #[error("{} is in use\nEnd the run first.", .0.display())]
    InUse(PathBuf),
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    /// The host, port and base path where the file's objects were created. An older file has no path.
    #[serde(default)]
    target: String,
}

#[derive(Serialize, Deserialize)]
enum Line<O> {
    #[serde(rename = "made")]
    Added(u64, O),
    #[serde(rename = "gone")]
    Removed(u64),
    /// How many objects an operation has created that cannot be deleted.
    #[serde(rename = "lasting")]
    Undeletable(Operation, u64),
    /// A way to read the objects that an operation deletes.
    #[serde(rename = "reader")]
    Reader(Operation, Reader),
}

#[derive(Default)]
pub struct ObjectLog {
    path: PathBuf,
    _lock: Option<File>,
    /// This is `None` until the first write, which rewrites the file.
    file: Option<File>,
    target: String,
    /// The file has their names in place of their values.
    pins: Vec<Pin>,
    objects: BTreeMap<u64, TrackedObject>,
    /// The hash of each object's ID, with its number.
    by_id: BTreeSet<(u64, u64)>,
    readers: Vec<(Operation, Reader)>,
    undeletable: BTreeMap<Operation, u64>,
    has_unsaved_counts: bool,
    next_number: u64,
    lines: usize,
    buffer: Vec<u8>,
}

impl ObjectLog {
    /// Takes over a file that no other client is using, including the objects that earlier runs left in it.
    pub fn take(out: &Path, target: &str, permissions: &SeedPermissions) -> Result<Self, Error> {
        let folder = out.join(FOLDER);
        create_private_folder(&folder).map_err(io_error(&folder))?;
        for path in log_paths(out) {
            let mut log = match Self::open(path) {
                Err(Error::InUse(_)) => continue,
                log => log?,
            };
            if log.objects.is_empty() {
                log.target = target.into();
                log.readers.clear();
            }
            if log.is_for(target) {
                let permissions_path = folder.join(PERMISSIONS_FILE);
                write_atomically(&permissions_path, permissions.seal())
                    .map_err(io_error(&permissions_path))?;
                log.rewrite()?;
                return Ok(log);
            }
        }
        Err(Error::InUse(folder))
    }

    /// Opens every file of a campaign. It fails if the campaign is running.
    pub fn all(out: &Path) -> Result<Vec<Self>, Error> {
        log_paths(out).filter(|path| path.is_file()).map(Self::open).collect()
    }

    /// Reads what the seeds of the last run allowed.
    pub fn stored_permissions(out: &Path) -> Result<Option<SeedPermissions>, Error> {
        let path = out.join(FOLDER).join(PERMISSIONS_FILE);
        match fs::read(&path) {
            Ok(bytes) => {
                SeedPermissions::open(&bytes).map(Some).map_err(|cause| Error::Permissions { path, cause })
            }
            Err(_) if !path.exists() => Ok(None),
            Err(cause) => Err(Error::Io { path, cause }),
        }
    }

    fn open(path: PathBuf) -> Result<Self, Error> {
        let lock = create_private(&path.with_extension("lock")).map_err(io_error(&path))?;
        lock.try_lock().map_err(|_| Error::InUse(path.clone()))?;
        let mut log = Self { path, _lock: Some(lock), ..Self::default() };
        if log.path.exists() {
            log.read(File::open(&log.path).map_err(io_error(&log.path))?)?;
        }
        Ok(log)
    }

    fn read(&mut self, file: File) -> Result<(), Error> {
        for line in BufReader::new(file.take(MAX_BYTES)).split(b'\n') {
            let line = line.map_err(io_error(&self.path))?;
            match serde_json::from_slice(&line) {
                Ok(Line::Added(number, object)) => drop(self.objects.insert(number, object)),
                Ok(Line::Removed(number)) => drop(self.objects.remove(&number)),
                Ok(Line::Undeletable(operation, count)) => drop(self.undeletable.insert(operation, count)),
                Ok(Line::Reader(operation, reader)) => self.readers.push((operation, reader)),
                Err(_) => match serde_json::from_slice(&line) {
                    Ok(Header { format: FORMAT, target }) => self.target = target,
                    Ok(Header { format, .. }) => {
                        return Err(Error::UnknownFormat { path: self.path.clone(), found: format });
                    }
                    Err(_) => {}
                },
            }
        }
        // The objects are renumbered, so that no number in a file can make the next one overflow.
        self.objects = (0..).zip(std::mem::take(&mut self.objects).into_values()).collect();
        self.next_number = self.objects.len() as u64;
        self.by_id = self.objects.iter().map(|(&number, object)| index_entry(object, number)).collect();
        Ok(())
    }

    /// Puts the values of these pins back into the objects' paths, and keeps them out of the file from now on.
    pub fn set_pins(&mut self, pins: &[Pin]) {
        self.pins = pins.into();
        for object in self.objects.values_mut() {
            pinned_path::restore(object, pins);
        }
    }

    pub fn target(&self) -> &str {
        &self.target
    }

    /// Whether its objects were created at this host, port and base path.
    pub fn is_for(&self, target: &str) -> bool {
        self.target == target || target.split_once('/').is_some_and(|(authority, _)| self.target == authority)
    }

    /// The objects that have this ID, with their numbers, the newest first.
    pub fn with_id<'a>(&'a self, id: &'a [u8]) -> impl Iterator<Item = (u64, &'a TrackedObject)> {
        let hash = xxh3_64(id);
        let numbers = self.by_id.range((hash, 0)..=(hash, u64::MAX)).rev();
        numbers
            .map(|(_, number)| (*number, &self.objects[number]))
            .filter(move |(_, it)| it.id.as_bytes() == id)
    }

    /// The ways to read objects, each with the operation that deletes them.
    pub fn readers(&self) -> &[(Operation, Reader)] {
        &self.readers
    }

    pub fn add_reader(&mut self, delete: Operation, reader: Reader) {
        append(&mut self.buffer, &Line::<TrackedObject>::Reader(delete.clone(), reader.clone()));
        self.readers.push((delete, reader));
    }

    /// The objects by their numbers, the oldest first.
    pub fn objects(&self) -> &BTreeMap<u64, TrackedObject> {
        &self.objects
    }

    /// How many objects each operation has created that cannot be deleted.
    pub fn undeletable(&self) -> &BTreeMap<Operation, u64> {
        &self.undeletable
    }

    /// Returns the object's number, or `None` if the log is full. It is on disk after the next [`ObjectLog::flush`].
    pub fn add(&mut self, object: TrackedObject) -> Option<u64> {
        if self.objects.len() >= MAX_OBJECTS {
            return None;
        }
        let number = self.next_number;
        self.next_number += 1;
        self.insert(number, object);
        Some(number)
    }

    /// Changes an object that is still in the log. It keeps its place in the order.
    pub fn replace(&mut self, number: u64, object: TrackedObject) {
        if let Some(old) = self.objects.get(&number)
            && *old != object
        {
            self.by_id.remove(&index_entry(old, number));
            self.insert(number, object);
        }
    }

    fn insert(&mut self, number: u64, object: TrackedObject) {
        append(&mut self.buffer, &Line::Added(number, pinned_path::masked(&object, &self.pins)));
        self.lines += 1;
        self.by_id.insert(index_entry(&object, number));
        self.objects.insert(number, object);
    }

    pub fn remove(&mut self, number: u64) {
        if let Some(object) = self.objects.remove(&number) {
            self.by_id.remove(&index_entry(&object, number));
            append(&mut self.buffer, &Line::<TrackedObject>::Removed(number));
            self.lines += 1;
        }
    }

    pub fn count_undeletable(&mut self, operation: Operation) {
        let count = self.undeletable.entry(operation).or_default();
        *count = count.saturating_add(1);
        self.has_unsaved_counts = true;
    }

    /// Takes back one count, for an object that can be deleted after all.
    pub fn uncount_undeletable(&mut self, operation: &str) {
        if let Some(count) = self.undeletable.get_mut(operation) {
            *count = count.saturating_sub(1);
            self.has_unsaved_counts = true;
        }
    }

    /// Writes the additions and removals of objects.
    pub fn flush(&mut self) -> Result<(), Error> {
        match &mut self.file {
            Some(file) if self.lines < 2 * self.objects.len() + MAX_SURPLUS_LINES => {
                let written = file.write_all(&self.buffer);
                self.buffer.clear();
                written.map_err(io_error(&self.path))
            }
            _ => self.rewrite(),
        }
    }

    /// Like [`ObjectLog::flush`], and also writes the counts of undeletable objects.
    pub fn save(&mut self) -> Result<(), Error> {
        if self.has_unsaved_counts {
            self.append_counts();
        }
        self.flush()
    }

    fn append_counts(&mut self) {
        self.has_unsaved_counts = false;
        self.lines += self.undeletable.len();
        for (operation, &count) in &self.undeletable {
            append(&mut self.buffer, &Line::<TrackedObject>::Undeletable(operation.clone(), count));
        }
    }

    fn rewrite(&mut self) -> Result<(), Error> {
        self.buffer.clear();
        self.lines = self.objects.len();
        append(&mut self.buffer, &Header { format: FORMAT, target: self.target.clone() });
        for (&number, object) in &self.objects {
            append(&mut self.buffer, &Line::Added(number, pinned_path::masked(object, &self.pins)));
        }
        for (delete, reader) in &self.readers {
            append(&mut self.buffer, &Line::<TrackedObject>::Reader(delete.clone(), reader.clone()));
        }
        self.append_counts();
        write_atomically(&self.path, std::mem::take(&mut self.buffer)).map_err(io_error(&self.path))?;
        // The old handle refers to the file that has just been replaced, so it must go even if the open fails.
        self.file = None;
        self.file = Some(File::options().append(true).open(&self.path).map_err(io_error(&self.path))?);
        Ok(())
    }
}

fn index_entry(object: &TrackedObject, number: u64) -> (u64, u64) {
    (xxh3_64(object.id.as_bytes()), number)
}

fn log_paths(out: &Path) -> impl Iterator<Item = PathBuf> {
    (0..MAX_FILES).map(|number| out.join(FOLDER).join(format!("{number}.jsonl")))
}

fn append(buffer: &mut Vec<u8>, line: &impl Serialize) {
    if serde_json::to_writer(&mut *buffer, line).is_ok() {
        buffer.push(b'\n');
    }
}

fn io_error(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |cause| Error::Io { path: path.into(), cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(id: usize) -> TrackedObject {
        let (path, id) = (format!("/notes/{id}"), id.to_string());
        TrackedObject {
            operation: "DELETE /notes/{id}".into(),
            path,
            id,
            is_guess: false,
            proof: Box::default(),
        }
    }

    fn ids(out: &Path) -> Vec<String> {
        let logs = ObjectLog::all(out).unwrap();
        logs.iter().flat_map(|log| log.objects().values().map(|it| it.id.clone())).collect()
    }

    #[test]
    fn a_file_that_is_truncated_anywhere_keeps_its_complete_lines() {
        let out = tempfile::tempdir().unwrap();
        let mut log = ObjectLog::take(out.path(), "here:1", &SeedPermissions::default()).unwrap();
        for id in 0..3 {
            log.add(object(id));
        }
        log.flush().unwrap();
        let path = log.path.clone();
        drop(log);
        let whole = fs::read(&path).unwrap();
        for end in 0..=whole.len() {
            fs::write(&path, &whole[..end]).unwrap();
            assert_eq!(ids(out.path()).len(), whole[..end].windows(3).filter(|it| it == b"}]}").count());
        }
        fs::write(&path, "{\"format\":2}\n").unwrap();
        assert!(matches!(ObjectLog::all(out.path()), Err(Error::UnknownFormat { found: 2, .. })));
    }

    #[test]
    fn the_file_stays_small_and_each_client_and_target_has_its_own() {
        let out = tempfile::tempdir().unwrap();
        let take = |target| ObjectLog::take(out.path(), target, &SeedPermissions::default()).unwrap();
        let (mut first, second) = (take("here:1"), take("here:1"));
        assert_ne!(first.path, second.path);
        assert!(matches!(ObjectLog::all(out.path()), Err(Error::InUse(_))));
        first.add(object(7));
        for id in 0..MAX_SURPLUS_LINES / 2 + 10 {
            let number = first.add(object(id)).unwrap();
            first.remove(number);
            first.flush().unwrap();
        }
        assert!(fs::metadata(&first.path).unwrap().len() < 4096);
        drop((first, second));
        assert!(take("there:1").objects().is_empty());
        assert_eq!(take("here:1").objects().values().collect::<Vec<_>>(), [&object(7)]);
    }
}
