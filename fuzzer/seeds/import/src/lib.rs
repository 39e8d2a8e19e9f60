//! Turns the traffic and files that a team has into seeds.
//!
//! A reader in `format` makes exchanges of a file. `select` groups them into scenarios and keeps a varied few.
//! `link` makes a scenario into sequences: trees with references and marks, and no credential.
//! Nothing here opens a connection, or a file that an input names, but for the imports of a `.proto` file and
//! the parts of an API description.

mod clock;
mod error;
mod exchange;
mod format;
mod importer;
mod json;
mod link;
mod listing;
pub mod loose;
pub mod recording;
mod select;
mod source;
mod store;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use spanfuzz_grpc::Method;
use spanfuzz_ir::Sequence;
use spanfuzz_openapi::Description;

pub use error::Error;
use importer::Importer;
pub use link::MAX_STEPS;
pub use select::MAX_SEEDS;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Keep every request, in the order of its file: no grouping by user, and nothing dropped.
    pub keep_all: bool,
}

#[derive(Debug, Default)]
pub struct Import {
    pub sequences: Vec<Sequence>,
    pub skipped: Vec<Skipped>,
    pub warnings: Vec<String>,
    pub descriptions: Vec<Arc<Description>>,
}

impl Import {
    /// Adds the seeds that the API descriptions give with no service to try them on.
    pub fn with_described(mut self, options: &Options) -> Self {
        let traffic = self.sequences.len();
        for description in &self.descriptions {
            let seeds = match options.keep_all {
                true => description.each_request(),
                false => description.seeds(&self.sequences[..traffic]),
            };
            self.sequences.extend(seeds);
        }
        self
    }
}

/// An entry that could not be used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Skipped {
    #[serde(rename = "where")]
    pub place: String,
    pub why: String,
}

/// Imports files, folders, and standard input as `-`. Formats and compression are recognised by content.
pub fn import(paths: &[PathBuf], options: &Options) -> Result<Import, Error> {
    Ok(read(paths, &[], options)?.with_described(options))
}

/// The same, also of named files that are in memory, but with no seeds made of API descriptions.
pub fn read(paths: &[PathBuf], fetched: &[(String, Vec<u8>)], options: &Options) -> Result<Import, Error> {
    let mut importer = Importer::new(options);
    importer.read_paths(paths)?;
    for (name, bytes) in fetched {
        importer.read(name, None, &bytes[..]).map_err(|problem| problem.in_file(name))?;
    }
    importer.finish()
}

/// Imports one file that is already in memory. The name is only for messages.
pub fn import_bytes(name: &str, bytes: &[u8], options: &Options) -> Result<Import, Error> {
    Ok(read(&[], &[(name.into(), bytes.into())], options)?.with_described(options))
}

/// The gRPC methods that the `.proto` files and descriptor sets among these files describe.
pub fn methods(paths: &[PathBuf]) -> Result<Vec<Method>, Error> {
    let mut importer = Importer::new(&Options::default());
    importer.read_paths(paths)?;
    importer.into_methods()
}
