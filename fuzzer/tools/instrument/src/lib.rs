//! Adds an agent to a service. This implements `spanfuzz build` and `spanfuzz agent`.

mod bundle;
pub mod go;
pub mod java;
pub mod rust;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

/// Why a service could not be given its agent.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot write the agent to {path}: {source}\nSet SPANFUZZ_CACHE to a writable folder.")]
    Cache { path: PathBuf, source: io::Error },
    #[error("there is no folder to unpack the agent in\nSet HOME or SPANFUZZ_CACHE.")]
    NoCache,
    #[error("cannot run `{program}`: {source}\nInstall it, or put it on PATH.")]
    Start { program: String, source: io::Error },
    /// The toolchain or the command is not one that the agent can work with.
    #[error("{problem}\n{fix}")]
    Unsupported { problem: String, fix: String },
}

/// Runs the user's own build command, instrumented.
pub fn build(program: &Path, arguments: &[OsString]) -> Result<ExitStatus, Error> {
    match program.file_name().and_then(|name| name.to_str()) {
        Some(name) if name == "go" || name.starts_with("go1.") => go::build(program, arguments),
        Some("cargo") => rust::build(program, arguments),
        _ => Err(Error::Unsupported {
            problem: format!("cannot instrument a build that uses `{}`", program.display()),
            fix: "Give a `go` or a `cargo` command. Java needs no build: see `spanfuzz agent java`.".into(),
        }),
    }
}

fn cannot_start(program: impl AsRef<OsStr>) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Start { program: program.as_ref().display().to_string(), source }
}
