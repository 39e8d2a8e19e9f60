//! The rustc wrapper that cargo calls. It decides what happens to each crate.
//!
//! Cargo runs `WRAPPER rustc …` for a dependency and `WRAPPER WRAPPER rustc …` for a member of the
//! workspace, because `spanfuzz build` names this program as both of its wrappers.

use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use std::{env, io};

use spanfuzz_rustc::{Graft, Invocation, Selection, Sources};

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

    // A linker that has seen a weak stub will not load an object just to replace it. So the agent is compiled to a
    // single object, which is linked as a whole.
    if rustc.crate_name() == "spanfuzz_agent" {
        rustc.set_codegen("codegen-units", 1);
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
    let mut compile = |rustc: &Invocation| {
        if is_probed {
            spanfuzz_rustc::compile(rustc.clone(), &mut sources)
        } else {
            rustc.command().status()
        }
    };

    let mut grafted = rustc.clone();
    let graft = if !is_member { Graft::apply(&mut grafted, &folder)? } else { None };
    let mut status = compile(&grafted)?;
    match graft {
        Some(graft) if status.success() => graft.finish(&rustc)?,
        Some(graft) => {
            status = compile(&rustc)?;
            if status.success() { graft.give_up()? } else { graft.finish(&rustc)? }
        }
        None => {}
    }
    if is_candidate {
        // This is how cargo learns to build the crate again when the variable changes.
        let escaped = |value: String| value.replace('\\', "\\\\").replace('\n', "\\n");
        let value =
            env::var("SPANFUZZ_EXCLUDE").map(|value| format!("={}", escaped(value))).unwrap_or_default();
        rustc.edit_dep_info(|text| format!("{text}\n# env-dep:SPANFUZZ_EXCLUDE{value}\n"))?;
    }
    Ok(status)
}
