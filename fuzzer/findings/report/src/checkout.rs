//! Finds the services' source files in a folder.
//!
//! A service names a file as its build saw it: by a path on another machine, by module or by package. That name is
//! never opened. It only selects among the source files found by walking the folder, and the walk follows no symbolic
//! link, so a service cannot make a report quote any other file.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use spanfuzz_observation::Location;
use spanfuzz_observation::text::truncate;

const EXTENSIONS: [&str; 7] = ["rs", "go", "java", "kt", "scala", "groovy", "clj"];

/// Folders of build output and third-party code. Hidden folders are skipped too.
const SKIPPED: [&str; 2] = ["target", "node_modules"];

/// The working folder may be a home directory or `/`, so the breadth-first walk stops after this many names.
const MAX_NAMES: usize = 100_000;
const MAX_FILE_BYTES: u64 = 4 << 20;

/// How many lines are shown on each side of the failing line.
const CONTEXT: u64 = 3;

pub struct Checkout {
    root: PathBuf,
    /// Paths relative to the root, by file name. The folder is walked on first use.
    files: OnceLock<HashMap<String, Vec<String>>>,
}

#[derive(Debug, PartialEq)]
pub struct SourceLine {
    pub number: u64,
    pub text: String,
}

impl Checkout {
    pub fn new(root: &Path) -> Self {
        Self { root: root.canonicalize().unwrap_or_else(|_| root.into()), files: OnceLock::new() }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Returns the relative path of the file whose path ends most like this name, unless there is a tie.
    pub(crate) fn find(&self, name: &str) -> Option<&str> {
        let wanted: Vec<&str> = name.rsplit(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
        let candidates = self.files.get_or_init(|| walk(&self.root)).get(*wanted.first()?)?;
        // A path that exists on this machine needs no guessing. It may well be in a library outside the folder.
        if Path::new(name).is_absolute()
            && let Ok(real) = fs::canonicalize(name)
        {
            return candidates.iter().find(|path| self.root.join(path) == real).map(String::as_str);
        }
        let similarity = |path: &str| {
            let shared = path.rsplit('/').zip(&wanted).take_while(|(ours, theirs)| ours == *theirs).count();
            let whole = usize::from(shared == wanted.len()) + usize::from(shared == path.split('/').count());
            (shared > 1 || whole > 0).then_some((shared, whole))
        };
        let best = candidates.iter().filter_map(|path| similarity(path)).max()?;
        let mut matches = candidates.iter().filter(|path| similarity(path) == Some(best));
        let first = matches.next()?;
        if matches.next().is_none() { Some(first) } else { None }
    }

    /// Returns the failing line and the lines around it, or nothing if the file or the line does not exist.
    pub fn lines_around(&self, Location { file, line, .. }: &Location) -> Vec<SourceLine> {
        let is_plain = |path: &PathBuf| {
            path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)
        };
        let path = self.find(file).map(|path| self.root.join(path)).filter(is_plain);
        let bytes = path.and_then(|path| fs::read(path).ok()).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let near = (1_u64..).zip(text.lines()).filter(|(number, _)| number.abs_diff(*line) <= CONTEXT);
        let near: Vec<_> =
            near.map(|(number, text)| SourceLine { number, text: truncate(text, 240) }).collect();
        if near.iter().any(|near| near.number == *line) { near } else { Vec::new() }
    }
}

fn walk(root: &Path) -> HashMap<String, Vec<String>> {
    let mut files: HashMap<String, Vec<String>> = HashMap::new();
    let mut folders = VecDeque::from([String::new()]);
    let mut names = 0;
    while let Some(folder) = folders.pop_front() {
        for entry in fs::read_dir(root.join(&folder)).into_iter().flatten().flatten().take(MAX_NAMES - names)
        {
            names += 1;
            let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type()) else { continue };
            let is_source =
                name.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension));
            if kind.is_dir() && !name.starts_with('.') && !SKIPPED.contains(&name.as_str()) {
                folders.push_back(format!("{folder}{name}/"));
            } else if kind.is_file() && is_source {
                files.entry(name.clone()).or_default().push(format!("{folder}{name}"));
            }
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder(paths: &[&str]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for path in paths.iter().map(|path| root.path().join(path)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "one\ntwo\nthree\nfour\nfive\n").unwrap();
        }
        root
    }

    #[test]
    fn a_file_is_found_by_the_end_of_its_path_unless_that_is_ambiguous() {
        let root = folder(&["a/main.go", "b/main.go", "b/src/main/java/pay/Card.java", "x/server.go"]);
        let checkout = Checkout::new(root.path());
        assert_eq!(checkout.find("example.test/repo/b/main.go"), Some("b/main.go"));
        assert_eq!(checkout.find("pay/Card.java"), Some("b/src/main/java/pay/Card.java"));
        assert_eq!(checkout.find(root.path().join("a/main.go").to_str().unwrap()), Some("a/main.go"));
        assert_eq!(["main.go", "net/http/server.go", ""].map(|name| checkout.find(name)), [None; 3]);

        let excerpt =
            |line| checkout.lines_around(&Location { file: "a/main.go".into(), line, is_guess: false });
        assert_eq!(excerpt(1).last(), Some(&SourceLine { number: 4, text: "four".into() }));
        assert!(excerpt(0).is_empty() && excerpt(6).is_empty() && excerpt(u64::MAX).is_empty());
    }

    #[test]
    fn only_source_files_inside_the_folder_are_quoted() {
        let outer = folder(&["in/notes.txt", "in/.hidden/a.go", "in/own.go", "out/b.go", "out/own.go"]);
        let at = |path: &str| outer.path().join(path);
        std::os::unix::fs::symlink(at("out"), at("in/link")).unwrap();
        std::os::unix::fs::symlink(at("out/b.go"), at("in/c.go")).unwrap();
        let checkout = Checkout::new(&at("in"));
        let [outside, same_name] = ["out/b.go", "out/own.go"].map(|path| at(path).display().to_string());
        for file in ["notes.txt", ".hidden/a.go", "../out/b.go", "link/b.go", "c.go", &outside, &same_name] {
            assert_eq!(
                checkout.lines_around(&Location { file: file.into(), line: 1, is_guess: false }),
                [],
                "{file}"
            );
        }
    }
}
