//! Embeds the source files of each agent in the binary, apart from tests and build output.

use std::fmt::Write as _;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const EXCLUDED: [&str; 5] = ["target", "test", "tests", "testdata", "Cargo.lock"];

fn main() -> io::Result<()> {
    let agents =
        PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join("../../../instrumentation");
    let mut code = String::new();
    for language in ["go", "java", "rust"] {
        let root = agents.join(language).canonicalize()?;
        println!("cargo::rerun-if-changed={}", root.display());
        let mut files = Vec::new();
        list(&root, &mut files)?;
        files.sort();

        let mut digest = DefaultHasher::new();
        let mut entries = String::new();
        for file in &files {
            let name = file.strip_prefix(&root).map_err(io::Error::other)?;
            (name, fs::read(file)?).hash(&mut digest);
            let _ = write!(entries, "({name:?}, include_bytes!({file:?})),");
        }
        let constant = language.to_uppercase();
        let digest = digest.finish();
        let _ = writeln!(
            code,
            "pub(crate) const {constant}: Bundle = \
             Bundle {{ name: \"{language}-{digest:016x}\", files: &[{entries}] }};"
        );
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("bundles.rs"), code)
}

fn list(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if EXCLUDED.contains(&name.as_str()) || name.ends_with("_test.go") {
            continue;
        }
        if entry.file_type()?.is_dir() {
            list(&entry.path(), files)?;
        } else {
            files.push(entry.path());
        }
    }
    Ok(())
}
