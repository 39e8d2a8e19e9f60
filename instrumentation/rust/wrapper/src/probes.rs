//! The two compilations of a crate: the survey, and the real one with probes.

use std::fmt::Write as _;
use std::path::Path;
use std::process::ExitStatus;
use std::{fs, io};

use crate::attachment::{self, Sections};
use crate::edges::{Edge, Picker};
use crate::ir::{Function, Module};
use crate::{Invocation, Sources, compare, constants, preload};

const COVERAGE: [&str; 4] = [
    "-sanitizer-coverage-level=3",
    "-sanitizer-coverage-trace-pc-guard",
    "-sanitizer-coverage-pc-table",
    "-sanitizer-coverage-prune-blocks=0",
];

/// What the survey decided.
#[derive(Default)]
struct Plan {
    /// The functions that get no probes, in the format of LLVM's `forceattrs` pass.
    exempt: String,
    /// One line for each edge, in the format that the agent reads.
    keys: String,
    comparisons: String,
}

/// Runs `rustc`, with probes on the edges of `sources`.
pub fn compile(mut rustc: Invocation, sources: &mut Sources) -> io::Result<ExitStatus> {
    let scratch = rustc.scratch("probes")?;
    let unprobed = rustc.clone();
    prepare(&mut rustc, &scratch);
    let status = match survey(rustc.clone(), &scratch)? {
        Ok(text) => {
            let plan = plan(&Module::parse(&text), sources);
            drop(text);
            follow(&plan, &mut rustc, &scratch)?;
            let constants = read_constants(&scratch, sources);
            let sections = Sections { keys: &plan.keys, constants: &constants, health: "" };
            attachment::attach(&mut rustc, &scratch, &sections)?;
            run_with_comparisons(&rustc, &plan.comparisons, &scratch)?
        }
        // Most likely the code does not compile, and the user should see rustc's own message.
        Err(complaint) => {
            let status = unprobed.command().status()?;
            if status.success() {
                return Err(io::Error::other(format!("rustc rejected the coverage passes: {complaint}")));
            }
            status
        }
    };
    fs::remove_dir_all(scratch)?;
    Ok(status)
}

/// Sets what both compilations share, so that they see the same functions and blocks.
fn prepare(rustc: &mut Invocation, scratch: &Path) {
    if matches!(rustc.codegen("debuginfo"), None | Some("0" | "none")) {
        rustc.set_codegen("debuginfo", "line-tables-only");
    }
    // rustc's own optimiser runs before the probes are placed, and would turn a `match` with tiny arms
    // into arithmetic. This is the level of a debug build; LLVM still optimises afterwards.
    if !matches!(rustc.codegen("opt-level"), None | Some("0")) {
        rustc.add_unstable("mir-opt-level=1");
    }
    // A string comparison is recognised by its definition, so this crate needs its own instance of each.
    rustc.add_unstable("share-generics=no");
    // An incremental compilation does not inline MIR, which would blend library branches with the
    // user's. Its cache starts empty, because rustc does not know that the plan is an input.
    rustc.set_codegen("incremental", scratch.join("incremental").display());
    rustc.set_codegen("codegen-units", 1);
    rustc.add("-C", "no-prepopulate-passes");
    for option in COVERAGE {
        rustc.add("-C", format!("llvm-args={option}"));
    }
}

/// Returns the crate's unoptimised IR with a guard in every block, or rustc's error output.
fn survey(mut rustc: Invocation, scratch: &Path) -> io::Result<Result<String, String>> {
    for option in ["--emit", "--out-dir", "--json", "--error-format", "--remap-path-prefix"] {
        rustc.remove(option);
    }
    rustc.add("--emit", "llvm-ir,dep-info");
    rustc.add("--out-dir", scratch.display().to_string());
    rustc.add("-C", "passes=sancov-module");
    let output = rustc.command().output()?;
    if !output.status.success() {
        return Ok(Err(String::from_utf8_lossy(&output.stderr).into_owned()));
    }
    read_output(scratch, "ll").map(Ok)
}

fn read_output(scratch: &Path, extension: &str) -> io::Result<String> {
    let mut written = fs::read_dir(scratch)?.flatten().map(|entry| entry.path());
    let file = written.find(|path| path.extension().is_some_and(|found| found == extension));
    fs::read_to_string(file.ok_or(io::ErrorKind::NotFound)?)
}

/// Reads every file that the survey read, because a file may have constants but no function.
fn read_constants(scratch: &Path, sources: &mut Sources) -> Vec<u8> {
    let listing = read_output(scratch, "d").unwrap_or_default();
    let files =
        listing.lines().filter_map(|line| line.strip_suffix(':')).filter(|file| file.ends_with(".rs"));
    let chosen = files.filter_map(|file| sources.open(Path::new(&file.replace("\\ ", " "))));
    chosen.flat_map(|source| constants::describe(&source.name, &source.text())).collect()
}

fn plan(module: &Module, sources: &mut Sources) -> Plan {
    let mut plan = Plan::default();
    let mut picker = Picker::new(module, sources);
    let mut own = Vec::new();
    for function in &module.functions {
        let Function { symbol, blocks, .. } = function;
        let name = module.full_name(function);
        let slots = blocks.iter().filter(|block| block.slot.is_some()).count();
        let edges = picker.edges(function);
        if edges.is_empty() && slots > 0 {
            let _ = writeln!(plan.exempt, "{symbol},nosanitize_coverage");
        }
        if !edges.is_empty() {
            let is_edge = |slot| edges.iter().any(|edge| edge.slot as usize == slot);
            own.push((function, (0..slots).map(is_edge).collect()));
        }
        for Edge { slot, file, line, column, ordinal, implicit } in edges {
            let key = format!("{file}\t{name}\t{line}\t{column}\t{ordinal}");
            let _ = writeln!(plan.keys, "{symbol}\t{slots}\t{slot}\t{key}\t{}", u8::from(implicit));
        }
    }
    Plan { comparisons: compare::plan(module, &own), ..plan }
}

/// Makes `rustc` probe what the plan says, and then optimise as it was asked to.
fn follow(plan: &Plan, rustc: &mut Invocation, scratch: &Path) -> io::Result<()> {
    let exempt = scratch.join("exempt.csv");
    fs::write(&exempt, &plan.exempt)?;
    rustc.add("-C", format!("llvm-args=-forceattrs-csv-path={}", without_spaces(&exempt)?));
    // LLVM then keeps a second copy of a loop, without probes, for a thread that is not recording.
    rustc.add("-C", "llvm-args=-enable-nontrivial-unswitch");
    rustc.add("-C", "llvm-args=-unswitch-threshold=600");
    let level = rustc.codegen("opt-level").unwrap_or("0").to_owned();
    rustc.add("-C", format!("passes=forceattrs sancov-module default<O{level}>"));
    Ok(())
}

/// If rustc does not load the preloaded library, the crate gets slower probes, and no comparisons.
fn run_with_comparisons(rustc: &Invocation, plan: &str, scratch: &Path) -> io::Result<ExitStatus> {
    let mut command = rustc.command();
    let file = scratch.join("comparisons");
    if plan.is_empty() {
        return command.status();
    }
    fs::write(&file, plan)?;
    let library = preload::library(rustc, scratch).and_then(|library| without_spaces(&library));
    if let Ok(library) = &library {
        let others = std::env::var("LD_PRELOAD").unwrap_or_default();
        command.env("LD_PRELOAD", format!("{library} {others}")).env("SPANFUZZ_COMPARISONS", &file);
    }
    let status = command.status()?;
    if status.success() && file.exists() {
        let reason =
            library.err().map_or("this rustc has no shared LLVM library".into(), |error| error.to_string());
        eprintln!("warning: spanfuzz will miss the comparisons of {}: {reason}", rustc.crate_name());
    }
    Ok(status)
}

/// Returns a path to `file` without spaces, since LLVM's arguments and `LD_PRELOAD` are split at spaces.
fn without_spaces(file: &Path) -> io::Result<String> {
    use std::os::fd::IntoRawFd;
    match file.to_str() {
        Some(path) if !path.contains(|c: char| c.is_whitespace() || c == ':') => Ok(path.to_owned()),
        _ => Ok(format!("/proc/{}/fd/{}", std::process::id(), fs::File::open(file)?.into_raw_fd())),
    }
}
