//! gRPC schemas: `.proto` files with their imports, and descriptor sets.
//!
//! All those of one import make one schema, since a service's types may be in any of them.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use spanfuzz_grpc::{Method, Methods, Schema, SyntaxError};

use super::Notes;
use crate::error::{Error, Problem};
use crate::source::Source;

/// The most files that are opened because others import them.
const MAX_IMPORTS: usize = 4096;

/// Each tail of an import's path is sought in every folder above the importer.
const MAX_IMPORT_PARTS: usize = 32;

/// The names of this many missing things are shown.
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

/// Goes by the first statement.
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
    /// Reads a file that [`recognises`] knows. Its imports are sought only if it has a path.
    pub fn read(
        &mut self,
        name: &str,
        path: Option<&Path>,
        head: &[u8],
        source: &mut Source,
    ) -> Result<(), Problem> {
        if Schema::is_descriptor_set(head) {
            let damaged = |why| Problem::new(format!("the descriptor set is damaged or cut short: {why}"));
            self.schema.add_set(&source.whole()?).map_err(damaged)?;
        } else {
            let added = self.schema.add_source(&source.text()?, false);
            let imports = added.map_err(|SyntaxError { line, why }| Problem::new(why).at_line(line))?;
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
            let Some(path) = locate(&name, &importer).filter(|_| self.imported.len() < MAX_IMPORTS) else {
                self.not_found.insert(name);
                continue;
            };
            if self.imported.insert(path.clone()) {
                let imports = self.read_import(&path).map_err(|Problem { place, cause, fix }| {
                    let place = place.map(|place| format!(", {place}")).unwrap_or_default();
                    Problem { place: Some(format!("in its import {}{place}", path.display())), cause, fix }
                })?;
                wanted.extend(imports.into_iter().map(|name| (name, path.clone())));
            }
        }
        Ok(())
    }

    fn read_import(&mut self, path: &Path) -> Result<Vec<String>, Problem> {
        let added = self.schema.add_source(&Source::open(File::open(path)?)?.0.text()?, true);
        added.map_err(|SyntaxError { line, why }| Problem::new(why).at_line(line))
    }

    /// The methods that can be called. A schema with none is an error, unless there are `other_seeds`.
    pub fn finish(self, other_seeds: bool, notes: &mut Notes) -> Result<Vec<Method>, Error> {
        let Some(file) = self.first_file else { return Ok(Vec::new()) };
        let Methods { usable, skipped, missing } = self.schema.methods();
        if usable.is_empty() && !other_seeds {
            let problem = match skipped.into_iter().next() {
                Some((path, why)) => Problem { place: Some(path), ..Problem::new(why) },
                None => {
                    Problem::new("it describes no service").fix("Name the file that has the `service` too.")
                }
            };
            return Err(problem.in_file(&file));
        }
        skipped.into_iter().for_each(|(path, why)| notes.skip(format!("{file}, {path}"), why));
        if !missing.is_empty() {
            notes.warn(format!(
                "{file}: left out the fields whose types are not defined: {}",
                some(missing.iter())
            ));
            let not_found = self.not_found.iter().filter(|name| !name.starts_with("google/protobuf/"));
            if not_found.clone().next().is_some() {
                notes.warn(format!(
                    "{file}: name these imports too, which were not found: {}",
                    some(not_found)
                ));
            }
        }
        Ok(usable)
    }
}

fn some<'a>(mut names: impl Iterator<Item = &'a String>) -> String {
    let shown: Vec<&str> = names.by_ref().take(SHOWN).map(String::as_str).collect();
    shown.join(", ") + if names.next().is_some() { " and more" } else { "" }
}

/// An import is a `.proto` file in the importer's folder or in one above it. Failing that, it may have been copied
/// without its first folders, or without any.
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
