//! `spanfuzz build -- go …`: builds the Go agent's front end once, and passes the command to it.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use crate::{Error, bundle, cannot_start};

/// Runs `go` with these arguments, instrumented.
pub fn build(go: &Path, arguments: &[OsString]) -> Result<ExitStatus, Error> {
    let program = front_end(go)?;
    Command::new(&program).arg("go").arg(go).args(arguments).status().map_err(cannot_start(&program))
}

/// Each version of Go gets its own front end, so that the parser knows that version's syntax.
fn front_end(go: &Path) -> Result<PathBuf, Error> {
    let sources = bundle::GO.unpack()?;
    let environment = run(Command::new(go).args(["env", "GOROOT", "GOHOSTOS", "GOHOSTARCH", "GOVERSION"]))?;
    let mut environment = environment.lines();
    let [root, os, architecture, version] = [(); 4].map(|()| environment.next().unwrap_or_default());
    let version = version.split([' ', ':']).next().unwrap_or_default();
    let path = sources.join(format!("spanfuzz-{version}-{os}-{architecture}{EXE_SUFFIX}"));
    if path.is_file() {
        return Ok(path);
    }

    // The user's go.mod may have switched to a different toolchain from the one on PATH.
    let switched = Path::new(root).join(format!("bin/go{EXE_SUFFIX}"));
    let mut command = Command::new(if switched.is_file() { &switched } else { go });
    // The settings for the user's build must not affect the build of the front end.
    command.env_remove("GOAMD64").env_remove("GOARM64").env_remove("GOEXPERIMENT").envs([
        ("GOOS", os),
        ("GOARCH", architecture),
        ("GOFLAGS", "-buildvcs=false"),
        ("GOWORK", "off"),
        ("GO111MODULE", "on"),
        ("CGO_ENABLED", "0"),
    ]);
    // The program is renamed into place, so a concurrent build never runs a half-written file.
    let unwritable = |source| Error::Cache { path: sources.clone(), source };
    let folder = tempfile::tempdir_in(&sources).map_err(unwritable)?;
    let draft = folder.path().join("draft");
    run(command.current_dir(&sources).args(["build", "-o"]).arg(&draft))?;
    fs::rename(&draft, &path).map_err(unwritable)?;
    Ok(path)
}

fn run(command: &mut Command) -> Result<String, Error> {
    let output = command.output().map_err(cannot_start(command.get_program()))?;
    if !output.status.success() {
        return Err(Error::Unsupported {
            problem: format!(
                "go cannot build the agent:\n{}",
                String::from_utf8_lossy(&output.stderr).trim_end()
            ),
            fix: "Check that `go build` works here, with Go 1.23 to 1.27.".into(),
        });
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
