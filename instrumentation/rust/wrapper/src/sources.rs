//! Decides which source files are the user's, and reads them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The crates that `SPANFUZZ_INCLUDE` and `SPANFUZZ_EXCLUDE` choose.
#[derive(Default)]
pub struct Selection {
    include: Vec<String>,
    exclude: Vec<String>,
}

impl Selection {
    pub fn new(include: &str, exclude: &str) -> Self {
        let patterns = |list: &str| {
            list.split(',')
                .map(|item| item.trim().replace('-', "_"))
                .filter(|item| !item.is_empty())
                .collect()
        };
        Self { include: patterns(include), exclude: patterns(exclude) }
    }

    /// Returns whether a crate gets probes. `names` holds the name of its package and its own name.
    fn chooses(&self, names: &[&str], in_workspace: bool) -> bool {
        self.includes(names, in_workspace) && !self.excludes(names)
    }

    pub fn includes(&self, names: &[&str], in_workspace: bool) -> bool {
        if self.include.is_empty() { in_workspace } else { any_matches(&self.include, names) }
    }

    /// The agent is always excluded, because its probes would call themselves.
    pub fn excludes(&self, names: &[&str]) -> bool {
        names.contains(&"spanfuzz-agent") || any_matches(&self.exclude, names)
    }
}

fn any_matches(patterns: &[String], names: &[&str]) -> bool {
    names.iter().any(|name| patterns.iter().any(|pattern| matches(pattern, &name.replace('-', "_"))))
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let Some(tail) = name.strip_prefix(head) else { return false };
    (0..=tail.len()).filter_map(|at| tail.get(at..)).any(|tail| matches(rest, tail))
}

/// A file whose edges count.
pub(crate) struct Source {
    /// The name used in edge keys, which is relative to the workspace, or to the folder above a dependency.
    pub name: String,
    lines: Vec<String>,
}

impl Source {
    pub fn text(&self) -> String {
        self.lines.join("\n")
    }

    /// Returns the rest of a line, starting at a column. Both are numbered from 1.
    pub fn text_at(&self, line: u32, column: u32) -> &str {
        let text = self.lines.get((line as usize).wrapping_sub(1)).map_or("", String::as_str);
        text.char_indices().nth(column.saturating_sub(1) as usize).map_or("", |(at, _)| &text[at..])
    }
}

/// The files of the chosen packages.
pub struct Sources {
    workspace: PathBuf,
    selection: Selection,
    /// For each package's folder, the base of its file names, or `None` if the package is not chosen.
    packages: HashMap<PathBuf, Option<PathBuf>>,
}

impl Sources {
    pub fn new(workspace: PathBuf, selection: Selection) -> Self {
        Self { workspace, selection, packages: HashMap::new() }
    }

    /// Records what cargo says about the package being compiled. Other packages are identified by their folder.
    pub fn add_package(&mut self, folder: &Path, package: &str, crate_name: &str, is_member: bool) {
        let base = self.base(folder, &[package, crate_name], is_member);
        self.packages.insert(folder.to_owned(), base);
    }

    fn base(&self, folder: &Path, names: &[&str], is_member: bool) -> Option<PathBuf> {
        let inside = is_member && folder.starts_with(&self.workspace);
        let base = if inside { &self.workspace } else { folder.parent()? };
        self.selection.chooses(names, is_member).then(|| base.to_owned())
    }

    /// Opens the file at `path`, if it belongs to a chosen package.
    pub(crate) fn open(&mut self, path: &Path) -> Option<Source> {
        let path = self.workspace.join(path);
        // Generated code lies in a build folder, which cargo tags, and belongs to no package.
        let ends_search = |folder: &&Path| {
            self.packages.contains_key(*folder)
                || ["Cargo.toml", "CACHEDIR.TAG"].iter().any(|name| folder.join(name).exists())
        };
        let folder = path.ancestors().skip(1).find(ends_search)?;
        if !self.packages.contains_key(folder) {
            let fetched = [".cargo-ok", ".cargo-checksum.json"].iter().any(|name| folder.join(name).exists());
            let is_member = folder.starts_with(&self.workspace) && !fetched;
            let base = package_name(folder).and_then(|name| self.base(folder, &[&name], is_member));
            self.packages.insert(folder.to_owned(), base);
        }
        let name = path.strip_prefix(self.packages[folder].as_ref()?).ok()?;
        let lines = fs::read_to_string(&path).ok()?.lines().map(String::from).collect();
        Some(Source { name: name.to_string_lossy().into_owned(), lines })
    }
}

fn package_name(folder: &Path) -> Option<String> {
    let manifest = fs::read_to_string(folder.join("Cargo.toml")).ok()?;
    let mut table = manifest.lines().map(str::trim).skip_while(|line| !line.starts_with("[package]"));
    let value = table.find_map(|line| line.strip_prefix("name")?.trim_start().strip_prefix('='))?;
    value.split(['"', '\'']).nth(1).map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn include_replaces_the_workspace_and_exclude_wins() {
        assert!(Selection::default().chooses(&["shop"], true));
        assert!(!Selection::default().chooses(&["serde"], false));
        let selection = Selection::new("shop-*, serde_json", "*-test*");
        assert!(selection.chooses(&["shop_cart"], true));
        assert!(selection.chooses(&["serde-json"], false));
        assert!(!selection.chooses(&["shop"], true));
        assert!(!selection.chooses(&["shop-tests"], true));
        assert!(!Selection::new("*", "").chooses(&["spanfuzz-agent"], true));
    }

    #[test]
    fn a_star_stands_for_any_part_of_a_name() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let name: String = (0..random.usize(..9)).map(|_| random.char('a'..='c')).collect();
            let from = random.usize(..=name.len());
            let pattern = format!("{}*{}", &name[..from], &name[random.usize(from..=name.len())..]);
            assert!(matches(&pattern, &name), "{pattern} {name}");
            assert!(!matches(&format!("{pattern}é"), &name), "{pattern} {name}");
        }
    }
}
