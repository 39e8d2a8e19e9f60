//! A rustc command line that can be read and edited.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

/// One run of rustc. An option and its value are always two arguments, however they were spelled.
#[derive(Clone, Debug)]
pub struct Invocation {
    program: String,
    arguments: Vec<String>,
    has_unstable_options: bool,
}

impl Invocation {
    /// Reads a command line, and the `@file` that cargo uses for a very long one.
    pub fn new(program: String, words: impl IntoIterator<Item = String>) -> io::Result<Self> {
        let mut rustc = Self { program, arguments: Vec::new(), has_unstable_options: false };
        for word in words {
            match word.strip_prefix('@') {
                Some(file) => fs::read_to_string(file)?.lines().for_each(|line| rustc.push(line)),
                None => rustc.push(&word),
            }
        }
        Ok(rustc)
    }

    fn push(&mut self, word: &str) {
        let is_value = self.arguments.last().is_some_and(|last| last == "-C");
        let pair = match word {
            _ if is_value => None,
            "-O" => Some(("-C", "opt-level=3")),
            "-g" => Some(("-C", "debuginfo=2")),
            _ if word.starts_with("--") => word.split_once('='),
            _ => word.strip_prefix("-C").filter(|value| !value.is_empty()).map(|value| ("-C", value)),
        };
        match pair {
            Some((option, value)) => self.add(option, value),
            None => self.arguments.push(word.to_owned()),
        }
    }

    /// Returns whether this produces machine code for a service, as opposed to a query, a check or a build tool.
    pub fn builds_service_code(&self) -> bool {
        self.values("--emit").any(|kinds| kinds.split(',').any(|kind| kind == "link"))
            && self.values("--crate-type").all(|kind| kind != "proc-macro")
            && self.values("--print").next().is_none()
            && self.values("--target").all(|target| target.contains("linux"))
            && !self.crate_name().starts_with("build_script_")
            // A build script that probes the compiler passes no metadata.
            && self.codegen("metadata").is_some()
    }

    pub fn crate_name(&self) -> &str {
        self.values("--crate-name").last().unwrap_or_default()
    }

    /// Returns whether this links a program, which may be a test.
    pub fn links_program(&self) -> bool {
        self.values("--crate-type").all(|kind| kind == "bin")
    }

    pub(crate) fn has_feature(&self, feature: &str) -> bool {
        self.values("--cfg").any(|value| value == format!("feature=\"{feature}\""))
    }

    /// Returns the files of the crate's direct dependencies.
    pub(crate) fn dependencies(&self) -> impl Iterator<Item = &Path> {
        self.values("--extern").filter_map(|value| Some(Path::new(value.split_once('=')?.1)))
    }

    /// Returns the file that this writes if it compiles a library.
    pub(crate) fn rlib(&self) -> io::Result<PathBuf> {
        let name =
            format!("lib{}{}.rlib", self.crate_name(), self.codegen("extra-filename").unwrap_or_default());
        std::path::absolute(self.out_dir().join(name))
    }

    /// Returns a name for this compilation that is unique within the binary.
    pub(crate) fn unit(&self) -> String {
        let mut digest = DefaultHasher::new();
        for m in self.values("-C").filter(|value| value.starts_with("metadata=")) {
            m.hash(&mut digest);
        }
        format!("{}_{:016x}", self.crate_name(), digest.finish())
    }

    fn out_dir(&self) -> PathBuf {
        self.values("--out-dir").last().unwrap_or(".").into()
    }

    /// Edits the dependency list that rustc has written and cargo will read.
    pub(crate) fn edit_dep_info(&self, edit: impl FnOnce(String) -> String) -> io::Result<()> {
        let name = format!("{}{}.d", self.crate_name(), self.codegen("extra-filename").unwrap_or_default());
        let file = self.out_dir().join(name);
        // The file does not exist if the compilation failed.
        fs::read_to_string(&file).map_or(Ok(()), |text| fs::write(&file, edit(text)))
    }

    /// Makes cargo build the crate again when this variable changes.
    pub fn depend_on_variable(&self, name: &str) -> io::Result<()> {
        let escaped = |value: String| value.replace('\\', "\\\\").replace('\n', "\\n");
        let value = std::env::var(name).map(|value| format!("={}", escaped(value))).unwrap_or_default();
        self.edit_dep_info(|text| format!("{text}\n# env-dep:{name}{value}\n"))
    }

    /// Creates an empty folder beside the output.
    pub(crate) fn scratch(&self, purpose: &str) -> io::Result<PathBuf> {
        let folder = std::path::absolute(self.out_dir())?.join(format!("{}.{purpose}", self.unit()));
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// Returns the argument that names the crate's root file.
    pub(crate) fn root_file(&mut self) -> Option<&mut String> {
        self.arguments.iter_mut().find(|word| word.ends_with(".rs") && Path::new(word).is_file())
    }

    fn values(&self, option: &'static str) -> impl Iterator<Item = &str> {
        self.arguments.windows(2).filter(move |pair| pair[0] == option).map(|pair| pair[1].as_str())
    }

    /// Returns the value of `-C name=…` that rustc would use.
    pub fn codegen(&self, name: &str) -> Option<&str> {
        self.values("-C").filter_map(|value| value.strip_prefix(name)?.strip_prefix('=')).last()
    }

    pub fn add(&mut self, option: &str, value: impl Into<String>) {
        self.arguments.extend([option.to_owned(), value.into()]);
    }

    /// Adds a `-Z` option, which a stable rustc then accepts for this crate alone.
    pub(crate) fn add_unstable(&mut self, option: &str) {
        self.add("-Z", option);
        self.has_unstable_options = true;
    }

    pub fn set_codegen(&mut self, name: &str, value: impl std::fmt::Display) {
        self.remove_codegen(name);
        self.add("-C", format!("{name}={value}"));
    }

    pub fn remove_codegen(&mut self, name: &str) {
        self.remove_where("-C", |value| value.split('=').next() == Some(name));
    }

    pub(crate) fn remove(&mut self, option: &str) {
        self.remove_where(option, |_| true);
    }

    fn remove_where(&mut self, option: &str, unwanted: impl Fn(&str) -> bool) {
        while let Some(at) =
            self.arguments.windows(2).position(|pair| pair[0] == option && unwanted(&pair[1]))
        {
            self.arguments.drain(at..at + 2);
        }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        if self.has_unstable_options {
            command.env("RUSTC_BOOTSTRAP", self.crate_name());
        }
        command
    }

    /// Returns a run of the same compiler for the same target, with no other arguments.
    pub(crate) fn bare(&self) -> Self {
        let arguments =
            self.values("--target").flat_map(|target| ["--target".into(), target.into()]).collect();
        Self { program: self.program.clone(), arguments, has_unstable_options: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Invocation {
        Invocation::new("rustc".into(), line.split(' ').map(String::from)).unwrap()
    }

    #[test]
    fn every_spelling_of_an_option_is_read_and_removed() {
        let mut rustc = read("-Clto -C lto=thin -C opt-level=1 -O --emit=link -C link-arg=--x=y a.rs");
        assert_eq!(rustc.codegen("opt-level"), Some("3"));
        rustc.remove_codegen("lto");
        rustc.remove_codegen("opt-level");
        assert_eq!(rustc.arguments, ["--emit", "link", "-C", "link-arg=--x=y", "a.rs"]);
    }

    #[test]
    fn only_service_code_is_touched() {
        let builds = |line: &str| read(&format!("{line} -C metadata=1")).builds_service_code();
        assert!(builds("--crate-name a --crate-type bin --emit=dep-info,link"));
        assert!(!builds("--crate-name a --crate-type lib --emit=dep-info,metadata"));
        assert!(!builds("--crate-name a --crate-type proc-macro --emit=link"));
        assert!(!builds("--crate-name build_script_build --crate-type bin --emit=link"));
        assert!(!builds("--crate-name a --emit=link --target wasm32-unknown-unknown"));
        assert!(!builds("-vV"));
    }
}
