//! The objects that a campaign has made and not yet deleted, in `objects/` of its out folder.
//!
//! Each client appends lines of JSON to a file of its own, which it locks. An object is written before anything else is
//! done with it, so `kill -9` loses none. A line that was cut short is passed over.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use spanfuzz_ir::Operation;
use spanfuzz_ir::stored::{self, Stored};

use crate::{Object, Seeded};

const FORMAT: u32 = 1;
const FOLDER: &str = "objects";
const SEEDED: &str = "seeded";

/// Past this many objects in one file, more are only counted.
const MAX_OBJECTS: usize = 100_000;
const MAX_FILES: usize = 4096;
const MAX_BYTES: u64 = 1 << 30;

/// A file is written anew once it has this many lines beyond twice its objects.
const SLACK: usize = 50_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("cannot use {}: {cause}", path.display())]
    Seeded { path: PathBuf, cause: stored::Error },
    #[error("{} has format {found}, and this spanfuzz reads format {FORMAT}\nUse a later spanfuzz.", path.display())]
    Later { path: PathBuf, found: u32 },
    #[error("{} is in use\nEnd the run first.", .0.display())]
    InUse(PathBuf),
}

#[derive(Serialize, Deserialize)]
struct Head {
    format: u32,
    /// The host and port that its objects are at.
    #[serde(default)]
    target: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line<O> {
    Made(u64, O),
    Gone(u64),
    /// How many things an operation has made that cannot be deleted.
    Lasting(Operation, u64),
}

pub struct ObjectLog {
    path: PathBuf,
    _lock: File,
    file: Option<File>,
    target: String,
    /// By their numbers, which rise.
    objects: BTreeMap<u64, Object>,
    lasting: BTreeMap<Operation, u64>,
    is_lasting_written: bool,
    next: u64,
    lines: usize,
    unwritten: Vec<u8>,
}

impl ObjectLog {
    /// Takes over a file that no other client has, with the objects of earlier runs in it.
    pub fn take(out: &Path, target: &str, seeded: &Seeded) -> Result<Self, Error> {
        let folder = out.join(FOLDER);
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        for number in 0..MAX_FILES {
            let mut ledger = match Self::open(folder.join(format!("{number}.jsonl"))) {
                Err(Error::InUse(_)) => continue,
                ledger => ledger?,
            };
            if ledger.target == target || ledger.objects.is_empty() {
                ledger.target = target.into();
                ledger.replace(&folder.join(SEEDED), &seeded.seal())?;
                ledger.rewrite()?;
                return Ok(ledger);
            }
        }
        Err(Error::InUse(folder))
    }

    /// Every file of a campaign that is not running.
    pub fn all(out: &Path) -> Result<Vec<Self>, Error> {
        let paths = (0..MAX_FILES).map(|number| out.join(FOLDER).join(format!("{number}.jsonl")));
        paths.filter(|path| path.is_file()).map(Self::open).collect()
    }

    /// What the seeds of the last run allowed.
    pub fn seeded(out: &Path) -> Result<Option<Seeded>, Error> {
        let path = out.join(FOLDER).join(SEEDED);
        match fs::read(&path) {
            Ok(bytes) => Seeded::open(&bytes).map(Some).map_err(|cause| Error::Seeded { path, cause }),
            Err(_) if !path.exists() => Ok(None),
            Err(cause) => Err(Error::Io { path, cause }),
        }
    }

    fn open(path: PathBuf) -> Result<Self, Error> {
        let lock = File::create(path.with_extension("lock")).map_err(at(&path))?;
        lock.try_lock().map_err(|_| Error::InUse(path.clone()))?;
        let (file, target, objects, lasting, next, lines, unwritten) = Default::default();
        let mut ledger = Self {
            path,
            _lock: lock,
            file,
            target,
            objects,
            lasting,
            is_lasting_written: true,
            next,
            lines,
            unwritten,
        };
        if ledger.path.exists() {
            ledger.read(File::open(&ledger.path).map_err(at(&ledger.path))?)?;
        }
        Ok(ledger)
    }

    fn read(&mut self, file: File) -> Result<(), Error> {
        for line in BufReader::new(file.take(MAX_BYTES)).split(b'\n') {
            let line = line.map_err(at(&self.path))?;
            match serde_json::from_slice(&line) {
                Ok(Line::Made(number, object)) => drop(self.objects.insert(number, object)),
                Ok(Line::Gone(number)) => drop(self.objects.remove(&number)),
                Ok(Line::Lasting(operation, count)) => drop(self.lasting.insert(operation, count)),
                Err(_) => match serde_json::from_slice(&line) {
                    Ok(Head { format: FORMAT, target }) => self.target = target,
                    Ok(Head { format, .. }) => {
                        return Err(Error::Later { path: self.path.clone(), found: format });
                    }
                    Err(_) => {}
                },
            }
        }
        // Numbered anew, so that no number in a file can make them overflow.
        self.objects = (0..).zip(std::mem::take(&mut self.objects).into_values()).collect();
        self.next = self.objects.len() as u64;
        Ok(())
    }

    pub fn target(&self) -> &str {
        &self.target
    }

    /// The oldest first.
    pub fn objects(&self) -> &BTreeMap<u64, Object> {
        &self.objects
    }

    pub fn lasting(&self) -> &BTreeMap<Operation, u64> {
        &self.lasting
    }

    /// Returns its number, unless the ledger is full. It is safe once [`ObjectLog::flush`] has returned.
    pub fn add(&mut self, object: Object) -> Option<u64> {
        if self.objects.len() >= MAX_OBJECTS {
            return None;
        }
        let number = self.next;
        self.next += 1;
        self.append(&Line::Made(number, &object));
        self.objects.insert(number, object);
        Some(number)
    }

    pub fn strike(&mut self, number: u64) {
        if self.objects.remove(&number).is_some() {
            self.append(&Line::Gone(number));
        }
    }

    pub fn count_lasting(&mut self, operation: Operation) {
        let count = self.lasting.entry(operation).or_default();
        (*count, self.is_lasting_written) = (count.saturating_add(1), false);
    }

    /// Takes back one count of [`ObjectLog::count_lasting`], for an object that can be deleted after all.
    pub fn uncount_lasting(&mut self, operation: &str) {
        if let Some(count) = self.lasting.get_mut(operation) {
            (*count, self.is_lasting_written) = (count.saturating_sub(1), false);
        }
    }

    fn append(&mut self, line: &Line<&Object>) {
        if serde_json::to_writer(&mut self.unwritten, line).is_ok() {
            self.unwritten.push(b'\n');
            self.lines += 1;
        }
    }

    /// Writes the objects that have come and gone.
    pub fn flush(&mut self) -> Result<(), Error> {
        match &mut self.file {
            Some(file) if self.lines < 2 * self.objects.len() + SLACK => {
                let written = file.write_all(&self.unwritten);
                self.unwritten.clear();
                written.map_err(at(&self.path))
            }
            _ => self.rewrite(),
        }
    }

    /// The same, and the counts too.
    pub fn save(&mut self) -> Result<(), Error> {
        self.append_counts();
        self.flush()
    }

    fn append_counts(&mut self) {
        if !std::mem::replace(&mut self.is_lasting_written, true) {
            self.lasting
                .clone()
                .into_iter()
                .for_each(|(name, count)| self.append(&Line::Lasting(name, count)));
        }
    }

    fn rewrite(&mut self) -> Result<(), Error> {
        let head = serde_json::to_string(&Head { format: FORMAT, target: self.target.clone() });
        (self.unwritten, self.lines) = ((head.unwrap_or_default() + "\n").into(), 0);
        let objects = std::mem::take(&mut self.objects);
        objects.iter().for_each(|(&number, object)| self.append(&Line::Made(number, object)));
        (self.objects, self.is_lasting_written) = (objects, false);
        self.append_counts();
        let content = std::mem::take(&mut self.unwritten);
        self.file = Some(self.replace(&self.path, &content)?);
        Ok(())
    }

    /// Writes a file by rename, and returns it open at its end.
    fn replace(&self, path: &Path, content: &[u8]) -> Result<File, Error> {
        let draft = self.path.with_extension("new");
        let mut file = File::create(&draft).map_err(at(&draft))?;
        file.write_all(content).and_then(|()| fs::rename(&draft, path)).map_err(at(path))?;
        Ok(file)
    }
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |cause| Error::Io { path: path.into(), cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(id: usize) -> Object {
        let (path, id) = (format!("/notes/{id}"), id.to_string());
        Object { operation: "DELETE /notes/{id}".into(), path, id, is_guess: false }
    }

    fn ids(out: &Path) -> Vec<String> {
        let ledgers = ObjectLog::all(out).unwrap();
        ledgers.iter().flat_map(|ledger| ledger.objects().values().map(|it| it.id.clone())).collect()
    }

    #[test]
    fn a_file_that_is_cut_anywhere_keeps_its_whole_lines() {
        let out = tempfile::tempdir().unwrap();
        let mut ledger = ObjectLog::take(out.path(), "here:1", &Seeded::default()).unwrap();
        (0..3).for_each(|id| _ = ledger.add(object(id)));
        ledger.flush().unwrap();
        let path = ledger.path.clone();
        drop(ledger);
        let whole = fs::read(&path).unwrap();
        for end in 0..=whole.len() {
            fs::write(&path, &whole[..end]).unwrap();
            assert_eq!(ids(out.path()).len(), whole[..end].windows(3).filter(|it| it == b"}]}").count());
        }
        fs::write(&path, "{\"format\":2}\n").unwrap();
        assert!(matches!(ObjectLog::all(out.path()), Err(Error::Later { found: 2, .. })));
    }

    #[test]
    fn it_stays_small_and_each_client_and_target_has_its_own() {
        let out = tempfile::tempdir().unwrap();
        let take = |target| ObjectLog::take(out.path(), target, &Seeded::default()).unwrap();
        let (mut first, second) = (take("here:1"), take("here:1"));
        assert_ne!(first.path, second.path);
        assert!(matches!(ObjectLog::all(out.path()), Err(Error::InUse(_))));
        first.add(object(7));
        for id in 0..SLACK / 2 + 10 {
            let number = first.add(object(id)).unwrap();
            first.strike(number);
            first.flush().unwrap();
        }
        assert!(fs::metadata(&first.path).unwrap().len() < 4096);
        drop((first, second));
        assert!(take("there:1").objects().is_empty());
        assert_eq!(take("here:1").objects().values().collect::<Vec<_>>(), [&object(7)]);
    }
}
