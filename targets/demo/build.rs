//! Compiles `library/` with probes, as `spanfuzz build` would, so that a plain build has real edges.

use std::env;
use std::error::Error;

use spanfuzz_rustc::{Invocation, Selection, Sources};

fn main() -> Result<(), Box<dyn Error>> {
    let package = env::current_dir()?;
    let workspace = package.ancestors().nth(2).ok_or("the demo is not in its workspace")?;
    let out = env::var("OUT_DIR")?;
    // From here, panics name their files as the keys do.
    env::set_current_dir(workspace)?;
    let root = package.strip_prefix(workspace)?.join("library/lib.rs");

    let mut rustc = Invocation::new(env::var("RUSTC")?, [root.display().to_string()])?;
    rustc.add("--crate-name", "library");
    rustc.add("--crate-type", "rlib");
    rustc.add("--edition", "2024");
    rustc.add("--target", env::var("TARGET")?);
    rustc.add("--out-dir", &out);
    rustc.set_codegen("opt-level", env::var("OPT_LEVEL")?);
    // The faults are the same in every profile.
    rustc.set_codegen("overflow-checks", "on");

    let mut sources = Sources::new(workspace.to_owned(), Selection::default());
    sources.add_package(&package, "spanfuzz-demo", "library", true);
    if !spanfuzz_rustc::compile(rustc, &mut sources)?.success() {
        return Err("library/ does not compile".into());
    }
    println!("cargo::rustc-link-search={out}");
    println!("cargo::rerun-if-changed=library");
    Ok(())
}
