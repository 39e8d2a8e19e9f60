//! Links the agent into each program, so that a service needs no dependency on it.
//!
//! The agent can do with the standard library alone, so plain rustc compiles it. But a service may also
//! depend on the crate through cargo, for TLS or for the tower layers, and a program must have exactly one agent. So
//! each library that depends on cargo's copy, directly or not, has a note beside its rlib that names that copy.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io, process};

use crate::Invocation;

const CRATE: &str = "spanfuzz_agent";
const NOTE: &str = "spanfuzz-agent";

pub struct Agent {
    /// The folder of the agent's crate.
    sources: PathBuf,
}

impl Agent {
    /// `spanfuzz build` sets this variable to the folder of the agent's crate.
    pub const VARIABLE: &str = "SPANFUZZ_AGENT_SOURCES";

    pub fn new(sources: PathBuf) -> Self {
        Self { sources }
    }

    /// Gives the agent to a program or a member of the workspace. Returns whether the crate's output depends on the agent.
    pub fn provide(&self, rustc: &mut Invocation, is_member: bool) -> io::Result<bool> {
        let rlib = rustc.rlib()?;
        let note = rlib.with_extension(NOTE);
        if rustc.crate_name() == CRATE {
            // The manifest may point at the agent of an earlier spanfuzz, which would not fit this one's hooks.
            *rustc.root_file().ok_or(io::ErrorKind::NotFound)? = self.root().display().to_string();
            rustc.remove("--cap-lints");
            configure(rustc);
            fs::write(note, rlib.display().to_string())?;
            return Ok(true);
        }

        let from_cargo =
            rustc.dependencies().find_map(|file| fs::read_to_string(file.with_extension(NOTE)).ok());
        let links = rustc.links_program();
        match &from_cargo {
            Some(agent) if !links => fs::write(note, agent)?,
            _ => _ = fs::remove_file(note),
        }
        if !links && !is_member {
            return Ok(false);
        }
        let agent = match from_cargo {
            // Cargo starts a library as soon as the metadata of its dependencies is there.
            Some(agent) => Path::new(&agent).with_extension(if links { "rlib" } else { "rmeta" }),
            None => self.copy_beside(rustc, &rlib)?,
        };
        let modifiers = if links { "force,nounused" } else { "nounused" };
        rustc.add_unstable("unstable-options");
        rustc.add("--extern", format!("{modifiers}:{CRATE}={}", agent.display()));
        rustc.add("--cfg", "spanfuzz");
        Ok(true)
    }

    fn root(&self) -> PathBuf {
        self.sources.join("src/lib.rs")
    }

    /// Puts the agent where rustc and rustdoc look for indirect dependencies.
    fn copy_beside(&self, rustc: &Invocation, output: &Path) -> io::Result<PathBuf> {
        let compiled = self.compile(rustc)?;
        let copy = output.with_file_name(compiled.file_name().unwrap_or_default());
        if !copy.exists() {
            let draft = copy.with_extension(process::id().to_string());
            fs::copy(compiled, &draft)?;
            fs::rename(draft, &copy)?;
        }
        Ok(copy)
    }

    /// Returns the agent's rlib. It is kept beside this wrapper, and compiled once for each compiler, target and panic strategy.
    fn compile(&self, service: &Invocation) -> io::Result<PathBuf> {
        let mut rustc = service.bare();
        rustc.set_codegen("panic", service.codegen("panic").unwrap_or("unwind"));
        let mut digest = DefaultHasher::new();
        let version = service.bare().command().arg("-vV").output()?.stdout;
        (&self.sources, version, rustc.command().get_args().collect::<Vec<_>>()).hash(&mut digest);
        let digest = format!("{:016x}", digest.finish());
        let rlib = env::current_exe()?.with_file_name(format!("lib{CRATE}-{digest}.rlib"));

        let lock = fs::File::create(rlib.with_extension("lock"))?;
        lock.lock()?;
        if !rlib.exists() {
            configure(&mut rustc);
            rustc.add("--cfg", "standalone");
            rustc.set_codegen("metadata", digest);
            let draft = rlib.with_extension("draft");
            let mut command = rustc.command();
            command.args(["--edition=2024", "--crate-type=rlib", "--crate-name", CRATE, "-o"]);
            let output = command.arg(&draft).arg(self.root()).output()?;
            if !output.status.success() {
                return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
            }
            fs::rename(draft, &rlib)?;
        }
        Ok(rlib)
    }
}

fn configure(agent: &mut Invocation) {
    // With this, the agent starts before `main`.
    agent.add("--cfg", "spanfuzz");
    agent.add("--cap-lints", "allow");
    agent.set_codegen("opt-level", 3);
    // A linker that has seen a weak stub will not load an object just to replace it. So the agent is compiled to a
    // single object, which is linked as a whole.
    agent.remove_codegen("incremental");
    agent.set_codegen("codegen-units", 1);
}
