//! Adds hooks to libraries that offer none, by compiling an edited copy of their source.
//!
//! A graft is one extra module from `grafts/`, plus a few small edits that call it. The library's own files are never
//! modified.

mod recipes;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use recipes::{RECIPES, Recipe};

use crate::{Invocation, attachment};

impl Recipe {
    fn is_for(&self, library: &str) -> bool {
        let part = |name| env::var(name).ok().and_then(|digits| digits.parse().ok()).unwrap_or(0);
        self.library == library
            && ["CARGO_PKG_VERSION_MAJOR", "CARGO_PKG_VERSION_MINOR"].map(part) >= self.oldest
    }

    /// Returns the new text of each changed file, or `None` if any edit does not apply.
    fn edit(&self, package: &Path) -> Option<HashMap<&'static str, String>> {
        let mut edited = HashMap::new();
        for (file, choices) in self.edits {
            let text = edited.remove(file).or_else(|| fs::read_to_string(package.join(file)).ok())?;
            let (old, new) = choices.iter().find(|(old, _)| text.contains(old))?;
            edited.insert(*file, text.replace(old, &new.replace('…', old)));
        }
        Some(edited)
    }

    fn warn_of_misfit(&self) {
        let [package, version] = ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(env::var);
        let package = package.unwrap_or_default();
        let version = version.unwrap_or_default();
        eprintln!("warning: spanfuzz cannot hook {package} {version}, and will miss its {}", self.purpose);
    }
}

/// An edited copy of a library, which exists only while it is compiled.
pub struct Graft {
    recipe: &'static Recipe,
    original: PathBuf,
    copy: PathBuf,
}

impl Graft {
    /// Points `rustc` at an edited copy of `package`, if that is a library to hook.
    pub fn apply(rustc: &mut Invocation, package: &Path) -> io::Result<Option<Self>> {
        let Some(recipe) = RECIPES.iter().find(|recipe| recipe.is_for(rustc.crate_name())) else {
            return Ok(None);
        };
        let Some(edited) = recipe.edit(package) else {
            recipe.warn_of_misfit();
            return Ok(None);
        };

        let copy = rustc.scratch("graft")?;
        copy_folder(package, &copy)?;
        for (file, text) in edited.iter() {
            fs::write(copy.join(file), text)?;
        }
        fs::write(copy.join("src/spanfuzz.rs"), recipe.module)?;
        let root = copy.join("src/lib.rs");
        fs::write(&root, fs::read_to_string(&root)? + "\nmod spanfuzz;\n")?;

        *rustc.root_file().ok_or(io::ErrorKind::NotFound)? = root.display().to_string();
        rustc.add("--remap-path-prefix", format!("{}={}", copy.display(), package.display()));
        rustc.remove("--cap-lints");
        rustc.add("--cap-lints", "allow");
        attachment::attach(rustc, &copy, "", &[])?;
        Ok(Some(Self { recipe, original: package.to_owned(), copy }))
    }

    /// Removes a copy that fails to compile although the original library compiles.
    pub fn give_up(self) -> io::Result<()> {
        self.recipe.warn_of_misfit();
        eprintln!("  The errors above came from the hook. The library is built without it.");
        fs::remove_dir_all(self.copy)
    }

    /// Removes the copy, and makes cargo watch the original files instead.
    pub fn finish(self, rustc: &Invocation) -> io::Result<()> {
        let [copy, original] =
            [&self.copy, &self.original].map(|path| path.display().to_string().replace(' ', "\\ "));
        rustc.edit_dep_info(|text| {
            text.replace(&copy, &original).replace("/src/spanfuzz.rs", "/src/lib.rs")
        })?;
        fs::remove_dir_all(self.copy)
    }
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
