//! The rustc wrapper that cargo calls. It decides what happens to each crate.
//!
//! Cargo runs `WRAPPER rustc …` for a dependency and `WRAPPER WRAPPER rustc …` for a member of the
//! workspace, because `spanfuzz build` names this program as both of its wrappers.

use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use std::{env, io};

use spanfuzz_rustc::{Agent, Invocation, Library, Selection, Sources};

fn main() -> ExitCode {
    match run() {
        Ok(status) if status.success() => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: spanfuzz cannot instrument this crate: {error}");
            eprintln!("  Name it in SPANFUZZ_EXCLUDE to build it as it is.");
            ExitCode::FAILURE
        }
    }
}

fn run() -> io::Result<ExitStatus> {
    let mut words = env::args();
    let wrapper = words.next().unwrap_or_default();
    let mut words = words.peekable();
    let is_member = words.next_if_eq(&wrapper).is_some();
    let program = words.next().ok_or_else(|| io::Error::other("cargo did not name a compiler"))?;
    let mut rustc = Invocation::new(program, words)?;

    // Link-time optimisation would run the probing passes again, on every crate.
    rustc.remove_codegen("lto");
    rustc.remove_codegen("linker-plugin-lto");
    if !rustc.builds_service_code() {
        return rustc.command().status();
    }
    // The agent matches keys to functions by symbol.
    if rustc.codegen("strip") == Some("symbols") {
        rustc.set_codegen("strip", "debuginfo");
    }

    let setting = |name| env::var(name).unwrap_or_default();
    let package = setting("CARGO_PKG_NAME");
    let folder = PathBuf::from(setting("CARGO_MANIFEST_DIR"));
    let selection = Selection::new(&setting("SPANFUZZ_INCLUDE"), &setting("SPANFUZZ_EXCLUDE"));
    let name = rustc.crate_name().to_owned();
    // A member that is not included may still instantiate the generics of a crate that is.
    let is_candidate = is_member || selection.includes(&[&package, &name], false);

    let is_probed = is_candidate && !selection.excludes(&[&package, &name]);
    let mut sources = Sources::new(env::current_dir()?, selection);
    sources.add_package(&folder, &package, &name, is_member);
    let uses_agent = Agent::new(setting(Agent::VARIABLE).into()).provide(&mut rustc, is_member)?;
    let mut compile = |rustc: &Invocation| {
        if is_probed {
            spanfuzz_rustc::compile(rustc.clone(), &mut sources)
        } else {
            rustc.command().status()
        }
    };

    let status =
        if is_member { compile(&rustc)? } else { Library::from_environment().compile(&rustc, compile)? };
    if is_candidate {
        rustc.depend_on_variable("SPANFUZZ_EXCLUDE")?;
    }
    if uses_agent {
        rustc.depend_on_variable(Agent::VARIABLE)?;
    }
    Ok(status)
}
