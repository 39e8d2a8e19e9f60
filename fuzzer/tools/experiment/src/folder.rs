//! The out folder of an experiment. A trial is complete once its record exists, which is written atomically.
//!
//! ```text
//! trials/<target>/<arm>/<number>/trial.json     a Record, beside the logs
//! replaced/<count>/                             an arm's trials that --redo set aside
//! ```

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::record::Record;

const RECORD: &str = "trial.json";

pub struct Folder(pub PathBuf);

/// Keeps other experiments out of the folder until it is dropped.
pub struct Locks {
    _experiment: File,
    /// A trial's process inherits this lock. So an experiment that follows a killed one waits until that one's
    /// last trial has stopped its services.
    pub trial: File,
}

impl Folder {
    pub fn trial(&self, target: &str, arm: &str, number: u32) -> PathBuf {
        self.arm(target, arm).join(number.to_string())
    }

    fn arm(&self, target: &str, arm: &str) -> PathBuf {
        self.0.join("trials").join(target).join(arm)
    }

    pub fn lock(&self) -> Result<Locks, Error> {
        let open = |name| fs::create_dir_all(&self.0).and_then(|()| File::create(self.0.join(name)));
        let experiment = open(".lock").map_err(Error::at(&self.0))?;
        experiment.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Busy(self.0.clone()),
            TryLockError::Error(error) => Error::File(self.0.clone(), error),
        })?;
        let trial = open(".trial-lock").and_then(|file| file.lock().map(|()| file));
        Ok(Locks { _experiment: experiment, trial: trial.map_err(Error::at(&self.0))? })
    }

    pub fn records(&self) -> Result<Vec<Record>, Error> {
        let trials = children(self.0.join("trials")).flat_map(children).flat_map(children);
        let done = trials.filter(|trial| trial.join(RECORD).exists());
        let mut records = done.map(|trial| read_record(&trial)).collect::<Result<Vec<_>, _>>()?;
        records.sort_by(|a, b| (&a.target, &a.arm, a.number).cmp(&(&b.target, &b.arm, b.number)));
        Ok(records)
    }

    pub fn set_aside(&self, target: &str, arm: &str) -> Result<(), Error> {
        let old = self.arm(target, arm);
        if !old.exists() {
            return Ok(());
        }
        let replaced = self.0.join("replaced");
        let mut names = (1..).map(|count| replaced.join(format!("{count}-{target}-{arm}")));
        let new = names.find(|name| !name.exists()).unwrap_or_default();
        fs::create_dir_all(&replaced).and_then(|()| fs::rename(&old, new)).map_err(Error::at(&old))
    }

    pub fn replaced_trials(&self) -> usize {
        children(self.0.join("replaced"))
            .flat_map(children)
            .filter(|trial| trial.join(RECORD).exists())
            .count()
    }
}

pub fn children(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn read_record(trial: &Path) -> Result<Record, Error> {
    let path = trial.join(RECORD);
    let record = fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice::<Record>(&bytes)?));
    let record = record.map_err(Error::at(&path))?;
    if record.format > Record::FORMAT { Err(Error::Later(path)) } else { Ok(record) }
}

pub fn write_record(trial: &Path, record: &Record) -> Result<(), Error> {
    let bytes = serde_json::to_vec(record).map_err(io::Error::from).map_err(Error::at(trial))?;
    write(&trial.join(RECORD), &bytes)
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    spanfuzz_files::write_shared(path, bytes).map_err(Error::at(path))
}
