//! The out folder of an experiment. A trial is done once it has its record, which is written by rename.
//!
//! ```text
//! trials/<target>/<arm>/<number>/trial.json     a Record, beside the logs
//! replaced/<count>/                             an arm's trials that --redo set aside
//! ```

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, Record};

const RECORD: &str = "trial.json";

pub struct Folder(pub PathBuf);

impl Folder {
    pub fn trial(&self, target: &str, arm: &str, number: u32) -> PathBuf {
        self.arm(target, arm).join(number.to_string())
    }

    fn arm(&self, target: &str, arm: &str) -> PathBuf {
        self.0.join("trials").join(target).join(arm)
    }

    /// Takes the folder for as long as the two files are open. A trial's process holds the second too, so that an
    /// experiment which follows a killed one waits for the last services of that.
    pub fn lock(&self) -> Result<[File; 2], Error> {
        let open = |name| fs::create_dir_all(&self.0).and_then(|()| File::create(self.0.join(name)));
        let experiment = open(".lock").map_err(Error::at(&self.0))?;
        experiment.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Busy(self.0.clone()),
            TryLockError::Error(error) => Error::File(self.0.clone(), error),
        })?;
        let trial = open(".trial-lock").and_then(|file| file.lock().map(|()| file));
        Ok([experiment, trial.map_err(Error::at(&self.0))?])
    }

    pub fn records(&self) -> Result<Vec<Record>, Error> {
        let trials = children(self.0.join("trials")).flat_map(children).flat_map(children);
        let done = trials.filter(|trial| trial.join(RECORD).exists());
        let mut records = done.map(|trial| read_record(&trial)).collect::<Result<Vec<_>, _>>()?;
        records.sort_by(|a, b| (&a.target, &a.arm, a.number).cmp(&(&b.target, &b.arm, b.number)));
        Ok(records)
    }

    pub fn set_aside(&self, target: &str, arm: &str) -> Result<(), Error> {
        let (old, shelf) = (self.arm(target, arm), self.0.join("replaced"));
        let free = (1..).map(|count| shelf.join(format!("{count}-{target}-{arm}"))).find(|new| !new.exists());
        match free.filter(|_| old.exists()) {
            Some(new) => {
                fs::create_dir_all(&shelf).and_then(|()| fs::rename(&old, new)).map_err(Error::at(&old))
            }
            None => Ok(()),
        }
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
    let draft = path.with_extension(format!("{}.draft", std::process::id()));
    fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, path)).map_err(Error::at(path))
}
