//! Import errors.

use std::{fmt, io};

/// A file could not be imported. The first line of the message names the file, the place and the cause. Any further
/// lines say how to fix it.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    pub(crate) file: String,
    pub(crate) problem: Problem,
}

/// An [`Error`] without its file name, which the caller adds.
#[derive(Debug)]
pub(crate) struct Problem {
    pub place: Option<String>,
    pub cause: String,
    pub fix: Option<&'static str>,
}

impl Problem {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { place: None, cause: cause.into(), fix: None }
    }

    pub fn at_line(self, line: usize) -> Self {
        Self { place: Some(format!("line {line}")), ..self }
    }

    pub fn fix(self, fix: &'static str) -> Self {
        Self { fix: Some(fix), ..self }
    }

    /// Returns the place with its file, as in `a.http, line 3`.
    pub fn place_in(&self, file: &str) -> String {
        self.place.as_ref().map_or(file.into(), |place| format!("{file}, {place}"))
    }

    pub fn in_file(self, file: &str) -> Error {
        Error { file: file.into(), problem: self }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::new("no such file or folder"),
            io::ErrorKind::UnexpectedEof => Self::new("the compressed data is truncated"),
            _ => Self::new(error.to_string()),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot import {}: {}", self.problem.place_in(&self.file), self.problem.cause)?;
        if let Some(fix) = self.problem.fix {
            write!(f, "\n{fix}")?;
        }
        Ok(())
    }
}
