//! `spanfuzz build -- go …`: builds the Go agent's own front end once, and hands it the command.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use crate::{Error, bundle};

/// Runs `go` with these arguments, instrumented.
pub fn build(go: &Path, arguments: &[OsString]) -> Result<ExitStatus, Error> {
    let front_end = front_end(go)?;
    Command::new(&front_end)
        .arg("go")
        .arg(go)
        .args(arguments)
        .status()
        .map_err(|source| cannot_start(&front_end, source))
}

/// Each version of Go gets its own, so that its parser knows that version's syntax.
fn front_end(go: &Path) -> Result<PathBuf, Error> {
    let sources = bundle::GO.unpack()?;
    let host = run(for_host(go, &sources).args(["env", "GOHOSTOS", "GOHOSTARCH", "GOVERSION"]))?;
    let mut facts = host.split_whitespace();
    let [os, architecture, version] = [(); 3].map(|()| facts.next().unwrap_or_default());
    let path =
        sources.join(format!("spanfuzz-{version}-{os}-{architecture}{}", std::env::consts::EXE_SUFFIX));
    if !path.is_file() {
        // It appears by rename, so a build that races this one never runs half a file.
        let unwritable = |source| Error::Cache { path: sources.clone(), source };
        let folder = tempfile::tempdir_in(&sources).map_err(unwritable)?;
        let draft = folder.path().join("draft");
        run(for_host(go, &sources)
            .env("GOOS", os)
            .env("GOARCH", architecture)
            .args(["build", "-o"])
            .arg(&draft))?;
        fs::rename(&draft, &path).map_err(unwritable)?;
    }
    Ok(path)
}

/// A go command that is free of the settings meant for the user's build.
fn for_host(go: &Path, sources: &Path) -> Command {
    let relative = go.components().count() > 1;
    let mut command =
        Command::new(std::path::absolute(go).ok().filter(|_| relative).as_deref().unwrap_or(go));
    command.current_dir(sources).env_remove("GOAMD64").env_remove("GOARM64").env_remove("GOEXPERIMENT").envs(
        [("GOFLAGS", "-buildvcs=false"), ("GOWORK", "off"), ("GO111MODULE", "on"), ("CGO_ENABLED", "0")],
    );
    command
}

fn run(command: &mut Command) -> Result<String, Error> {
    let output = command.output().map_err(|source| cannot_start(command.get_program().as_ref(), source))?;
    if !output.status.success() {
        return Err(Error::Unsupported {
            problem: format!(
                "this go cannot build the agent:\n{}",
                String::from_utf8_lossy(&output.stderr).trim_end()
            ),
            fix: "The Go agent supports Go 1.23 to 1.26. Put one of those on PATH.".into(),
        });
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn cannot_start(program: &Path, source: std::io::Error) -> Error {
    Error::Start { program: program.display().to_string(), source }
}
