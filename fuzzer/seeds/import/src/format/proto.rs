//! Reads gRPC schemas: `.proto` files with their imports, and descriptor sets.
//!
//! All schema files of one import are merged, because a service's types may be defined in any of them.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use spanfuzz_proto::{Method, Methods, Schema, SyntaxError};

use super::Notes;
use crate::error::{Error, Problem};
use crate::source::Source;

/// The maximum number of files opened through `import` statements.
const MAX_IMPORTS: usize = 4096;

/// The maximum number of components in an import's path. Each suffix of the path is searched for in every ancestor
/// folder, so the cost grows with its length.
const MAX_IMPORT_PARTS: usize = 32;

/// The maximum number of missing types or imports named in a warning.
const SHOWN: usize = 5;

#[derive(Default)]
pub struct Schemas {
    schema: Schema,
    first_file: Option<String>,
    imported: HashSet<PathBuf>,
    not_found: BTreeSet<String>,
}

pub fn recognises(head: &[u8]) -> bool {
    Schema::is_descriptor_set(head) || is_source(&String::from_utf8_lossy(head))
}

/// Returns whether the first statement looks like protobuf source.
fn is_source(mut text: &str) -> bool {
    loop {
        text = text.trim_start();
        let after_line = text.strip_prefix("//").and_then(|rest| rest.split_once(['\n', '\r']));
        match after_line.or_else(|| text.strip_prefix("/*")?.split_once("*/")) {
            Some((_, rest)) => text = rest,
            None => break,
        }
    }
    let (keyword, rest) = text.split_at(text.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(text.len()));
    let is_name = |c: char| c.is_ascii_alphanumeric() || "_.()".contains(c);
    let after_name = rest.trim_start().trim_start_matches(is_name).trim_start();
    match keyword {
        "syntax" | "edition" | "option" => after_name.starts_with('='),
        "package" => after_name.starts_with(';'),
        "import" => after_name.lines().next().is_some_and(|line| line.contains(".proto")),
        "enum" | "message" | "service" => after_name.starts_with('{'),
        _ => false,
    }
}

impl Schemas {
    /// Reads a file that [`recognises`] accepted. Its imports are followed only if it has a `path`.
    pub fn read(
        &mut self,
        name: &str,
        path: Option<&Path>,
        head: &[u8],
        source: &mut Source,
    ) -> Result<(), Problem> {
        if Schema::is_descriptor_set(head) {
            let damaged = |why| Problem::new(format!("the descriptor set is damaged or truncated: {why}"));
            self.schema.add_set(&source.whole()?).map_err(damaged)?;
        } else {
            let imports = self.add_source(source, false)?;
            match path.and_then(|path| path.canonicalize().ok()) {
                Some(path) => self.import(imports, &path)?,
                None => self.not_found.extend(imports),
            }
        }
        self.first_file.get_or_insert_with(|| name.into());
        Ok(())
    }

    fn import(&mut self, imports: Vec<String>, importer: &Path) -> Result<(), Problem> {
        let mut wanted: Vec<_> = imports.into_iter().map(|name| (name, importer.to_owned())).collect();
        while let Some((name, importer)) = wanted.pop() {
            let path = if self.imported.len() < MAX_IMPORTS { locate(&name, &importer) } else { None };
            let Some(path) = path else {
                self.not_found.insert(name);
                continue;
            };
            if self.imported.insert(path.clone()) {
                let mut read = || self.add_source(&mut Source::open(File::open(&path)?)?.0, true);
                let imports = read().map_err(|problem| {
                    let place = problem.place_in(&format!("in its import {}", path.display()));
                    Problem { place: Some(place), ..problem }
                })?;
                wanted.extend(imports.into_iter().map(|name| (name, path.clone())));
            }
        }
        Ok(())
    }

    /// Returns the names of the files that the source imports.
    fn add_source(&mut self, source: &mut Source, is_import: bool) -> Result<Vec<String>, Problem> {
        let added = self.schema.add_source(&source.text()?, is_import);
        added.map_err(|SyntaxError { line, why }| Problem::new(why).at_line(line))
    }

    /// Returns the callable methods. It is an error if there are none, unless the import has `other_seeds`.
    pub fn finish(self, other_seeds: bool, notes: &mut Notes) -> Result<Vec<Method>, Error> {
        let Some(file) = self.first_file else { return Ok(Vec::new()) };
        let Methods { usable, skipped, missing } = self.schema.methods();
        if usable.is_empty() && !other_seeds {
            let problem = match skipped.into_iter().next() {
                Some((path, why)) => Problem { place: Some(path), ..Problem::new(why) },
                None => Problem::new("it describes no service")
                    .fix("Also pass the file that declares the `service`."),
            };
            return Err(problem.in_file(&file));
        }
        for (path, why) in skipped {
            notes.skip(format!("{file}, {path}"), why);
        }
        if !missing.is_empty() {
            let types = list_names(missing.iter());
            notes.warn(format!("{file}: left out the fields whose types are not defined: {types}"));
            let imports = list_names(self.not_found.iter().filter(|it| !it.starts_with("google/protobuf/")));
            if !imports.is_empty() {
                notes.warn(format!("{file}: these imports were not found, so pass them too: {imports}"));
            }
        }
        Ok(usable)
    }
}

fn list_names<'a>(mut names: impl Iterator<Item = &'a String>) -> String {
    let shown: Vec<&str> = names.by_ref().take(SHOWN).map(String::as_str).collect();
    shown.join(", ") + if names.next().is_some() { " and more" } else { "" }
}

/// Finds an imported `.proto` file in the importer's folder or an ancestor folder. Leading folders of `name` are
/// dropped if necessary, because schemas are often copied without them.
fn locate(name: &str, importer: &Path) -> Option<PathBuf> {
    let path = Path::new(name);
    let is_plain = name.split('/').all(|part| !matches!(part, "" | "." | ".."));
    if !is_plain
        || name.split('/').count() > MAX_IMPORT_PARTS
        || !name.ends_with(".proto")
        || name.starts_with("google/protobuf/")
    {
        return None;
    }
    let tails = name.match_indices('/').map(|(at, _)| &name[at + 1..]).filter(|tail| tail.contains('/'));
    let folders = || importer.ancestors().skip(1);
    let above =
        [name].into_iter().chain(tails).flat_map(|tail| folders().map(move |folder| folder.join(tail)));
    above.chain([importer.with_file_name(path.file_name()?)]).find(|path| path.is_file())
}
