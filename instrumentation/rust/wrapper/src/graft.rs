//! Hooks the libraries that have no hook of their own, by compiling an edited copy of their source.
//!
//! A graft is one more module, from `grafts/`, and a change of one expression that calls it. The
//! library's own files are never written to.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::{Invocation, attachment};

struct Recipe {
    library: &'static str,
    module: &'static str,
    file: &'static str,
    /// Texts to replace. Versions differ, so one of them is enough.
    edits: &'static [(&'static str, &'static str)],
    /// What is lost if none is found.
    purpose: &'static str,
}

impl Recipe {
    fn warn_of_misfit(&self) {
        let [package, version] = ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(env::var);
        let (package, version) = (package.unwrap_or_default(), version.unwrap_or_default());
        eprintln!("warning: spanfuzz cannot hook {package} {version}, and will miss its {}", self.purpose);
    }
}

const RECIPES: [Recipe; 4] = [
    Recipe {
        library: "tokio",
        module: include_str!("../grafts/tokio.rs"),
        file: "src/runtime/task/mod.rs",
        edits: &[
            ("RawTask::new::<T, S>(task,", "RawTask::new::<_, S>(crate::spanfuzz::follow(task),"),
            (
                "RawTask::new::<T, S>(\n            task,",
                "RawTask::new::<_, S>(\ncrate::spanfuzz::follow(task),",
            ),
        ],
        purpose: "spawned tasks",
    },
    Recipe {
        library: "hyper_util",
        module: include_str!("../grafts/hyper_util.rs"),
        file: "src/client/legacy/client.rs",
        edits: &[(
            "self.clone().send_request(req, pool_key)",
            "crate::spanfuzz::call(req, |req| self.clone().send_request(req, pool_key))",
        )],
        purpose: "outgoing calls",
    },
    Recipe {
        library: "tracing_core",
        module: include_str!("../grafts/tracing_core.rs"),
        file: "src/event.rs",
        edits: &[("current.event(&event);", "crate::spanfuzz::see(&event); current.event(&event);")],
        purpose: "error logs",
    },
    Recipe {
        library: "log",
        module: include_str!("../grafts/log.rs"),
        file: "src/__private_api.rs",
        edits: &[(".log(&builder.build());", ".log(crate::spanfuzz::see(&builder.build()));")],
        purpose: "error logs",
    },
];

/// An edited copy of a library, which lasts for its compilation.
pub struct Graft {
    recipe: &'static Recipe,
    original: PathBuf,
    copy: PathBuf,
}

impl Graft {
    /// Points `rustc` at an edited copy of `package`, if that is a library to hook.
    pub fn apply(rustc: &mut Invocation, package: &Path) -> io::Result<Option<Self>> {
        let Some(recipe) = RECIPES.iter().find(|recipe| recipe.library == rustc.crate_name()) else {
            return Ok(None);
        };
        let text = fs::read_to_string(package.join(recipe.file)).unwrap_or_default();
        let Some((old, new)) = recipe.edits.iter().find(|(old, _)| text.contains(old)) else {
            recipe.warn_of_misfit();
            return Ok(None);
        };

        let copy = rustc.scratch("graft")?;
        copy_folder(package, &copy)?;
        fs::write(copy.join(recipe.file), text.replace(old, new))?;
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

    /// Removes a copy that does not compile, where the library itself does.
    pub fn give_up(self) -> io::Result<()> {
        self.recipe.warn_of_misfit();
        eprintln!("  The errors above came from the hook. The library is built without it.");
        fs::remove_dir_all(self.copy)
    }

    /// Removes the copy, and has cargo watch the original files in its place.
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
        let (from, to) = (from.join(&name), to.join(&name));
        if from.is_file() {
            // Not `fs::copy`, which would keep a vendored file read-only.
            fs::write(to, fs::read(from)?)?;
        } else if from.is_dir() && name != "target" && name != ".git" {
            copy_folder(&from, &to)?;
        }
    }
    Ok(())
}
