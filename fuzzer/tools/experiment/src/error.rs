use std::io;
use std::path::{Path, PathBuf};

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
    #[error("{} was written by a later spanfuzz\nUse that version, or give another --out.", .0.display())]
    Later(PathBuf),
    #[error("the build of {0} failed: {1}")]
    Build(String, String),
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::File(path.into(), error)
    }
}

/// Why one trial failed. This goes into the trial's record as text, and the experiment continues.
pub type TrialError = Box<dyn std::error::Error>;

/// Returns an [`Error::Plan`] with the formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::Error::Plan(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
