//! Turns recorded traffic, collections and API descriptions into seeds.
//!
//! A reader in `format` parses a file into exchanges. `select` groups the exchanges into scenarios and keeps a varied
//! subset. `link` turns each scenario into sequences, adding references and marks and masking credentials.
//!
//! This crate never opens a connection. It also never opens a file that an input mentions, except for the imports of
//! a `.proto` file and the `$ref` targets of an API description.

mod clock;
mod error;
mod exchange;
mod format;
mod importer;
mod json;
mod link;
mod listing;
pub mod recording;
mod select;
mod source;
mod store;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use spanfuzz_ir::Sequence;
use spanfuzz_openapi::Description;
use spanfuzz_proto::Method;

pub use error::Error;
use importer::Importer;
pub use link::cut::MAX_STEPS;
pub use select::MAX_SEEDS;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Keeps every request in file order, without grouping by user or filtering.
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
    /// Adds the seeds that can be generated from the API descriptions without a running service.
    pub fn with_description_seeds(mut self, options: &Options) -> Self {
        let traffic = self.sequences.len();
        for description in &self.descriptions {
            let seeds = if options.keep_all {
                description.each_request()
            } else {
                description.seeds(&self.sequences[..traffic])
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
    Ok(read(paths, &[], options)?.with_description_seeds(options))
}

/// Like [`import`], but also reads the named in-memory files in `fetched`, and generates no seeds from API
/// descriptions.
pub fn read(paths: &[PathBuf], fetched: &[(String, Vec<u8>)], options: &Options) -> Result<Import, Error> {
    let mut importer = Importer::new(options);
    importer.read_paths(paths)?;
    for (name, bytes) in fetched {
        importer.read(name, None, &bytes[..]).map_err(|problem| problem.in_file(name))?;
    }
    importer.finish()
}

/// Imports one in-memory file. The name is only used in messages.
pub fn import_bytes(name: &str, bytes: &[u8], options: &Options) -> Result<Import, Error> {
    Ok(read(&[], &[(name.into(), bytes.into())], options)?.with_description_seeds(options))
}

/// Returns the gRPC methods described by the `.proto` files and descriptor sets among these files.
pub fn methods(paths: &[PathBuf]) -> Result<Vec<Method>, Error> {
    let mut importer = Importer::new(&Options::default());
    importer.read_paths(paths)?;
    importer.into_methods()
}
