//! Adds an object file to a crate, so that the object is linked wherever the crate is.
//!
//! It holds the crate's [`Sections`], and an empty weak definition of each of the agent's entry points, so
//! that a program without the agent still links.

use std::path::Path;
use std::{fs, io};

use crate::Invocation;

const SOURCE: &str = include_str!("../grafts/attachment.rs");

/// What the agent reads from the program's own file. Each is a list of lines.
#[derive(Default)]
pub struct Sections<'a> {
    pub keys: &'a str,
    pub constants: &'a [u8],
    pub health: &'a str,
}

pub fn attach(rustc: &mut Invocation, scratch: &Path, sections: &Sections) -> io::Result<()> {
    let Sections { keys, constants, health } = sections;
    let name = format!("spanfuzz_{}_{}", rustc.unit(), keys.len());
    fs::write(scratch.join("keys"), keys)?;
    fs::write(scratch.join("constants"), constants)?;
    fs::write(scratch.join("health"), health)?;
    fs::write(scratch.join("attachment.rs"), SOURCE)?;
    let mut assemble = rustc.bare().command();
    assemble.args(["--edition=2021", "--crate-type=lib", "--emit=obj", "--crate-name", &name, "--out-dir"]);
    assemble.arg(scratch).arg(scratch.join("attachment.rs")).env("SPANFUZZ_SCRATCH", scratch);
    let output = assemble.output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
    }
    let object = fs::read(scratch.join(format!("{name}.o")))?;
    fs::write(scratch.join(format!("lib{name}.a")), archive(&object))?;
    rustc.add("-L", format!("native={}", scratch.display()));
    rustc.add("-l", format!("static:+whole-archive={name}"));
    Ok(())
}

/// Builds an `ar` archive with one member. The whole archive is linked, so it needs no index.
fn archive(object: &[u8]) -> Vec<u8> {
    let head =
        format!("!<arch>\n{:16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", "spanfuzz.o/", 0, 0, 0, 644, object.len());
    [head.as_bytes(), object, &b"\n"[..object.len() % 2]].concat()
}
