//! Runs one import: lists the input files and passes each to the reader for its format.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use spanfuzz_ir::Sequence;
use spanfuzz_ir::stored::Stored;
use spanfuzz_openapi::Description;
use spanfuzz_proto::Method;

use crate::error::{Error, Problem};
use crate::format::proto::{self, Schemas};
use crate::format::{self, Environment, Notes, Sink, openapi};
use crate::select::Selection;
use crate::source::Source;
use crate::{Import, Options};

/// The maximum depth of the folder search. Symbolic links to folders are not followed.
const MAX_FOLDER_DEPTH: usize = 16;

#[derive(Default)]
pub struct Importer {
    selection: Selection,
    environment: Environment,
    notes: Notes,
    stored: Vec<Sequence>,
    schemas: Schemas,
    descriptions: Vec<Arc<Description>>,
}

impl Importer {
    pub fn new(options: &Options) -> Self {
        Self { selection: Selection::new(options), ..Self::default() }
    }

    pub fn read_paths(&mut self, paths: &[PathBuf]) -> Result<(), Error> {
        // Environment files are read first, whatever their order, because the other files use their values.
        let mut inputs = Vec::new();
        for path in paths {
            let in_path = |problem: Problem| problem.in_file(&name_of(path));
            let mut files = Vec::new();
            list(path, 0, &mut files).map_err(|error| in_path(error.into()))?;
            let mut others = Vec::new();
            for file in files {
                if !self.read_environment(&file).map_err(|problem| problem.in_file(&name_of(&file)))? {
                    others.push(file);
                }
            }
            if !others.is_empty() || path.is_dir() {
                inputs.push((path, others));
            }
        }
        if let ([], [path, ..]) = (&inputs[..], paths) {
            return Err(format::only_variables().in_file(&name_of(path)));
        }
        for (path, files) in inputs {
            let read = if path.is_dir() { self.read_folder(&files) } else { self.read_file(path) };
            read.map_err(|problem| problem.in_file(&name_of(path)))?;
        }
        Ok(())
    }

    /// Reads the file if it is an environment, and returns whether it was. Pipes are not inspected, because they can
    /// be read only once.
    fn read_environment(&mut self, path: &Path) -> Result<bool, Problem> {
        if !path.is_file() {
            return Ok(false);
        }
        let Ok(file) = File::open(path) else { return Ok(false) };
        let Ok((mut source, head)) = Source::open(file) else { return Ok(false) };
        self.environment.read(path, &String::from_utf8_lossy(&head), &mut source, &mut self.notes)
    }

    /// Reads the files of a folder. A folder may contain unrelated files, so it is an error only if none is usable.
    fn read_folder(&mut self, files: &[PathBuf]) -> Result<(), Problem> {
        let (mut any_read, mut first_failure) = (false, None);
        for file in files {
            match self.read_file(file) {
                Ok(()) => any_read = true,
                Err(problem) => {
                    let place = problem.place_in(&name_of(file));
                    let cause = format!("the folder contains no usable file ({place}: {})", problem.cause);
                    first_failure.get_or_insert(Problem { place: None, cause, fix: problem.fix });
                    self.notes.skip(place, problem.cause);
                }
            }
        }
        if any_read {
            Ok(())
        } else {
            Err(first_failure.unwrap_or(Problem::new("the folder contains no seed file")))
        }
    }

    fn read_file(&mut self, path: &Path) -> Result<(), Problem> {
        if path == "-" {
            return self.read(&name_of(path), None, io::stdin().lock());
        }
        self.read(&name_of(path), Some(path), File::open(path)?)
    }

    pub fn read(&mut self, name: &str, path: Option<&Path>, raw: impl Read) -> Result<(), Problem> {
        let (mut source, head) = Source::open(raw)?;
        if head.starts_with(&Sequence::MAGIC) {
            self.stored
                .push(Sequence::open(&source.whole()?).map_err(|error| Problem::new(error.to_string()))?);
            return Ok(());
        }
        if proto::recognises(&head) {
            return self.schemas.read(name, path, &head, &mut source);
        }
        if openapi::recognises(&head) {
            self.descriptions.push(openapi::read(name, path, &mut source, &mut self.notes)?.into());
            return Ok(());
        }
        let format = format::detect(&head)?;
        let mut sink = Sink::new(name, &self.environment, &mut self.selection, &mut self.notes);
        let read = (format.read)(&mut source, &mut sink);
        sink.close(read)
    }

    pub fn finish(mut self) -> Result<Import, Error> {
        let mut sequences = self.selection.finish(&mut self.notes);
        sequences.append(&mut self.stored);
        let other_seeds = !sequences.is_empty() || !self.descriptions.is_empty();
        let methods = self.schemas.finish(other_seeds, &mut self.notes)?;
        sequences.extend(spanfuzz_proto::seeds(&methods));
        Ok(Import { descriptions: self.descriptions, ..self.notes.into_import(sequences) })
    }

    pub fn into_methods(mut self) -> Result<Vec<Method>, Error> {
        self.schemas.finish(false, &mut self.notes)
    }
}

fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

/// Collects the files at or under a path, sorted by name. Hidden files are included only if named explicitly.
fn list(path: &Path, depth: usize, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if !path.is_dir() {
        // Opening a pipe that happens to be in a folder would block forever.
        if depth == 0 || path.is_file() {
            files.push(path.to_owned());
        }
    } else if depth == 0 || (depth < MAX_FOLDER_DEPTH && !path.is_symlink()) {
        let mut names =
            fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.sort();
        for name in names.iter().filter(|name| !name.as_encoded_bytes().starts_with(b".")) {
            list(&path.join(name), depth + 1, files)?;
        }
    }
    Ok(())
}
