//! Comparison experiments: every arm on every target, in many trials, with statistics.
//!
//! A [`Plan`] is cut into cells, one for each target and arm. An [`Experiment`] runs their trials one at a time, each
//! in a [process of its own](trial), which leaves a [`Record`]. The [`Results`] are made from the records alone.

mod cell;
mod conduct;
mod folder;
mod pattern;
mod plan;
mod record;
mod results;
mod stats;
pub mod trial;

use std::io;
use std::path::{Path, PathBuf};

pub use cell::{Cell, Resolve, System};
pub use conduct::{Choice, Event, Experiment};
pub use plan::Plan;
pub use record::Record;
pub use results::Results;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The first line is the cause, and the next is the fix.
    #[error("{0}")]
    Plan(String),
    #[error("cannot use {path}: {1}", path = .0.display())]
    File(PathBuf, #[source] io::Error),
    #[error("another experiment is running in {}\nWait for it, or give another --out.", .0.display())]
    Busy(PathBuf),
    #[error("{what} has changed since the trials in {}\n{fix}", .folder.display())]
    Changed { what: String, folder: PathBuf, fix: String },
    #[error("{} was written by a later spanfuzz\nUse that one, or give another --out.", .0.display())]
    Later(PathBuf),
    #[error("the build of {0} failed: {1}")]
    Build(String, String),
}

impl Error {
    fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::File(path.into(), error)
    }
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Plan(otherwise())) }
}
