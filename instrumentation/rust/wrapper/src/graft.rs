//! Adds hooks to libraries that offer none, by compiling an edited copy of their source.
//!
//! A graft is one extra module from `grafts/`, plus a few small edits that call it. The library's own files are never
//! modified. A hook that does not fit is left out, and the program tells `spanfuzz doctor` about it.

mod recipes;
mod unhooked;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{env, fs, io};

use recipes::{Hook, RECIPES, Recipe, SHARED};

use crate::Invocation;
use crate::attachment::{self, Sections};

/// The kinds of the protocol's Health frame.
const NO_HOOK: u8 = 2;
const MISFIT: u8 = 3;

/// The new text of each changed file.
type Edited = HashMap<&'static str, String>;

/// A dependency that is being compiled.
pub struct Library {
    folder: PathBuf,
    /// The package's name and version.
    title: String,
    /// The major, minor and patch version.
    version: [u32; 3],
}

impl Library {
    /// Reads the variables that cargo sets for rustc.
    pub fn from_environment() -> Self {
        let variable = |name: &str| env::var(name).unwrap_or_default();
        let part = |name| variable(&format!("CARGO_PKG_VERSION_{name}")).parse().unwrap_or(0);
        Self {
            folder: variable("CARGO_MANIFEST_DIR").into(),
            title: format!("{} {}", variable("CARGO_PKG_NAME"), variable("CARGO_PKG_VERSION")),
            version: ["MAJOR", "MINOR", "PATCH"].map(part),
        }
    }

    /// Calls `compile` with `rustc`, pointed at an edited copy if this is a library to hook.
    pub fn compile(
        &self,
        rustc: &Invocation,
        mut compile: impl FnMut(&Invocation) -> io::Result<ExitStatus>,
    ) -> io::Result<ExitStatus> {
        if unhooked::is_server(rustc, self.version) {
            let line = format!("{NO_HOOK}\t{}\t{}\n", self.title, unhooked::ADVICE);
            return with_health(rustc, &line, compile);
        }
        let Some(recipe) = RECIPES.iter().find(|recipe| recipe.library == rustc.crate_name()) else {
            return compile(rustc);
        };
        let hooks: Vec<_> = recipe.hooks.iter().filter(|hook| self.version >= hook.oldest).collect();
        let mut edited = Edited::new();
        let mut misfits = Vec::new();
        for hook in &hooks {
            match self.edit(hook, edited.clone()) {
                Some(more) => edited = more,
                None => misfits.push(*hook),
            }
        }

        if !edited.is_empty() {
            let status = self.compile_copy(rustc, recipe, &edited, &self.health(&misfits), &mut compile)?;
            if status.success() {
                self.warn(&misfits);
                return Ok(status);
            }
        }
        let status = with_health(rustc, &self.health(&hooks), compile)?;
        if status.success() {
            self.warn(&hooks);
            if !edited.is_empty() {
                eprintln!("  The errors above came from the hook. The library is built without it.");
            }
        }
        Ok(status)
    }

    /// Adds the hook's edits, or returns `None` if any of them does not apply.
    fn edit(&self, hook: &Hook, mut edited: Edited) -> Option<Edited> {
        for (file, choices) in hook.edits {
            let text = edited.remove(file).or_else(|| fs::read_to_string(self.folder.join(file)).ok())?;
            let (old, new) = choices.iter().find(|(old, _)| text.contains(old))?;
            edited.insert(*file, text.replace(old, &new.replace('…', old)));
        }
        Some(edited)
    }

    /// The copy exists only while it is compiled.
    fn compile_copy(
        &self,
        original: &Invocation,
        recipe: &Recipe,
        edited: &Edited,
        health: &str,
        compile: impl FnOnce(&Invocation) -> io::Result<ExitStatus>,
    ) -> io::Result<ExitStatus> {
        let copy = original.scratch("graft")?;
        copy_folder(&self.folder, &copy)?;
        for (file, text) in edited {
            fs::write(copy.join(file), text)?;
        }
        let modules = copy.join("src/spanfuzz");
        let added = || SHARED.into_iter().chain([("mod.rs", recipe.module)]);
        fs::create_dir(&modules)?;
        for (name, text) in added() {
            fs::write(modules.join(name), text)?;
        }
        // The module is public, because a library's macros expand in other crates.
        let root = copy.join("src/lib.rs");
        fs::write(&root, fs::read_to_string(&root)? + "\n#[doc(hidden)]\npub mod spanfuzz;\n")?;

        let mut rustc = original.clone();
        *rustc.root_file().ok_or(io::ErrorKind::NotFound)? = root.display().to_string();
        rustc.add("--remap-path-prefix", format!("{}={}", copy.display(), self.folder.display()));
        rustc.remove("--cap-lints");
        rustc.add("--cap-lints", "allow");
        attachment::attach(&mut rustc, &copy, &Sections { health, ..Sections::default() })?;
        let status = compile(&rustc)?;

        // Cargo must watch the original files instead.
        let [from, to] = [&copy, &self.folder].map(|path| path.display().to_string().replace(' ', "\\ "));
        original.edit_dep_info(|text| {
            let without =
                |text: String, (name, _)| text.replace(&format!("/src/spanfuzz/{name}"), "/src/lib.rs");
            added().fold(text.replace(&from, &to), without)
        })?;
        fs::remove_dir_all(copy)?;
        Ok(status)
    }

    fn warn(&self, misfits: &[&Hook]) {
        for hook in misfits {
            eprintln!("warning: spanfuzz cannot hook {}, and will miss its {}", self.title, hook.purpose);
        }
    }

    /// Returns the line that the agent reports about these hooks, if there are any.
    fn health(&self, misfits: &[&Hook]) -> String {
        if misfits.is_empty() {
            return String::new();
        }
        let purposes: Vec<_> = misfits.iter().map(|hook| hook.purpose).collect();
        format!(
            "{MISFIT}\t{}\tThe agent misses this library's {}. Upgrade spanfuzz, or use `cargo update --precise` to \
             choose a version that docs/versions.md lists.\n",
            self.title,
            purposes.join(", and its "),
        )
    }
}

/// Compiles the library as it is, with lines for the agent's Health frame.
fn with_health(
    rustc: &Invocation,
    health: &str,
    compile: impl FnOnce(&Invocation) -> io::Result<ExitStatus>,
) -> io::Result<ExitStatus> {
    if health.is_empty() {
        return compile(rustc);
    }
    let scratch = rustc.scratch("health")?;
    let mut rustc = rustc.clone();
    attachment::attach(&mut rustc, &scratch, &Sections { health, ..Sections::default() })?;
    let status = compile(&rustc)?;
    fs::remove_dir_all(scratch)?;
    Ok(status)
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        let from = from.join(&name);
        let to = to.join(&name);
        if from.is_file() {
            // `fs::copy` would keep a vendored file read-only.
            fs::write(to, fs::read(from)?)?;
        } else if from.is_dir() && name != "target" && name != ".git" {
            copy_folder(&from, &to)?;
        }
    }
    Ok(())
}
