//! Runs cargo with the rustc wrapper from `instrumentation/rust/wrapper`.
//!
//! Cargo's cache does not account for what a wrapper does. So an instrumented build keeps its intermediate files in a
//! folder named after everything that affects them, and only the final artifacts go to the usual place. Plain and
//! instrumented builds then neither reuse nor invalidate each other's work.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs, io};

use crate::{Error, cannot_start};

/// Rust 1.91 is the first release with `build.build-dir`.
const OLDEST_MINOR: u32 = 91;

/// Unpacks and returns the folder of the `spanfuzz-agent` crate.
pub fn unpack() -> Result<PathBuf, Error> {
    crate::bundle::RUST.unpack()
}

/// Runs the user's cargo command, instrumented.
pub fn build(program: &Path, arguments: &[OsString]) -> Result<ExitStatus, Error> {
    command(program, arguments, |name| env::var_os(name))?.status().map_err(cannot_start(program))
}

/// Returns the command that [`build`] runs. `variable` reads the environment in which it will run.
pub fn command(
    program: &Path,
    arguments: &[OsString],
    variable: impl Fn(&str) -> Option<OsString>,
) -> Result<Command, Error> {
    let toolchain = arguments.first().filter(|word| word.as_encoded_bytes().starts_with(b"+"));
    check_version(program, toolchain)?;
    let agent = unpack()?;
    let sources = agent.join("wrapper");
    let mut digest = DefaultHasher::new();
    hash_folder(&sources, &mut digest).map_err(|source| Error::Cache { path: sources.clone(), source })?;
    let wrapper = sources.with_file_name(format!("../rustc-{:016x}/spanfuzz-rustc", digest.finish()));
    if !wrapper.exists() {
        compile_wrapper(&sources, &wrapper, toolchain)?;
    }
    let wrapper = wrapper.canonicalize().map_err(|source| Error::Cache { path: wrapper, source })?;

    // The wrapper itself tells cargo about SPANFUZZ_EXCLUDE and the agent's sources, which only affect crates that it has seen.
    variable("SPANFUZZ_INCLUDE").unwrap_or_default().hash(&mut digest);
    let base = variable("CARGO_BUILD_BUILD_DIR")
        .or_else(|| target_dir(arguments))
        .or_else(|| variable("CARGO_TARGET_DIR"))
        .unwrap_or_else(|| "{workspace-root}/target".into());
    let mut cargo = Command::new(program);
    cargo.args(arguments).env("RUSTC_WRAPPER", &wrapper).env("RUSTC_WORKSPACE_WRAPPER", &wrapper);
    cargo.env("SPANFUZZ_AGENT_SOURCES", agent);
    cargo.env("CARGO_BUILD_BUILD_DIR", Path::new(&base).join(format!("spanfuzz/{:016x}", digest.finish())));
    Ok(cargo)
}

fn check_version(cargo: &Path, toolchain: Option<&OsString>) -> Result<(), Error> {
    let output =
        Command::new(cargo).args(toolchain).arg("--version").output().map_err(cannot_start(cargo))?;
    let version =
        String::from_utf8_lossy(if output.status.success() { &output.stdout } else { &output.stderr });
    let minor = version.strip_prefix("cargo 1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    if cfg!(target_os = "linux") && minor.is_some_and(|minor| minor >= OLDEST_MINOR) {
        return Ok(());
    }
    Err(Error::Unsupported {
        problem: format!(
            "the Rust agent needs Rust 1.{OLDEST_MINOR} or later on Linux, and found: {}",
            version.trim()
        ),
        fix: "Run `rustup update`, or name a newer toolchain, as in `cargo +stable build`.".into(),
    })
}

fn target_dir(arguments: &[OsString]) -> Option<OsString> {
    let mut words = arguments.iter().take_while(|word| *word != "--");
    loop {
        match words.next()?.to_str().and_then(|word| word.strip_prefix("--target-dir")) {
            Some("") => return words.next().cloned(),
            Some(rest) => return rest.strip_prefix('=').map(OsString::from),
            None => {}
        }
    }
}

fn hash_folder(folder: &Path, digest: &mut DefaultHasher) -> io::Result<()> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            hash_folder(&path, digest)?;
        } else {
            fs::read(path)?.hash(digest);
        }
    }
    Ok(())
}

/// This calls rustc directly, so that the user's cargo configuration cannot affect the wrapper.
fn compile_wrapper(sources: &Path, wrapper: &Path, toolchain: Option<&OsString>) -> Result<(), Error> {
    let folder = wrapper.parent().unwrap_or(sources);
    let cannot_write = |source| Error::Cache { path: folder.to_owned(), source };
    fs::create_dir_all(folder).map_err(cannot_write)?;
    let draft = tempfile::tempdir_in(folder).map_err(cannot_write)?;
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let steps = [
        ("src/lib.rs", ["--crate-type=rlib", "--crate-name=spanfuzz_rustc"]),
        ("src/main.rs", ["--extern=spanfuzz_rustc", "--crate-name=wrapper"]),
    ];
    for (root, options) in steps {
        let mut command = Command::new(&rustc);
        command
            .args(toolchain)
            .args(["--edition=2024", "-Copt-level=1"])
            .args(options)
            .arg(sources.join(root));
        command.arg("-L").arg(draft.path()).arg("--out-dir").arg(draft.path());
        let output = command.output().map_err(cannot_start(&rustc))?;
        if !output.status.success() {
            return Err(Error::Unsupported {
                problem: format!(
                    "cannot compile the rustc wrapper:\n{}",
                    String::from_utf8_lossy(&output.stderr)
                ),
                fix: "Check that rustc and its linker can build a program for this machine.".into(),
            });
        }
    }
    fs::rename(draft.path().join("wrapper"), wrapper).map_err(cannot_write)
}
