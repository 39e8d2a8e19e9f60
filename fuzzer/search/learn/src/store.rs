//! Reads and writes the file `model` in the out folder.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use spanfuzz_files::write_atomically;
use spanfuzz_ir::stored::{self, Stored};

use crate::Error;
use crate::grammar::{Rule, is_terminal};
use crate::model::Model;
use crate::network::{Network, shapes};
use crate::preset::Sizes;
use crate::vocabulary::{RESERVED, Vocabulary};

/// A model of the paper's size takes under 4 MiB.
const MAX_BYTES: u64 = 32 << 20;

#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub sizes: Sizes,
    pub steps: u64,
    pub rules: Vec<Rule>,
    pub matrices: Vec<Vec<f32>>,
}

impl Stored for Contents {
    const MAGIC: [u8; 8] = *b"SPFZ-GRU";
    const VERSION: u8 = 1;
}

impl Contents {
    fn is_valid(&self) -> bool {
        let lengths = shapes(&self.sizes).map(|(rows, columns)| rows * columns);
        self.sizes.are_valid()
            && self.steps < u64::MAX / 2
            && RESERVED + self.rules.len() <= self.sizes.rules
            && self.rules.iter().filter_map(Rule::value).all(is_terminal)
            && self.matrices.iter().map(Vec::len).eq(lengths)
            && self.matrices.iter().flatten().all(|weight| weight.is_finite())
    }
}

pub fn path(out: &Path) -> PathBuf {
    out.join("model")
}

/// Returns `None` if there is no file.
pub fn load(out: &Path) -> Result<Option<Model>, Error> {
    let damaged = |why: &dyn ToString| Error::Damaged { path: path(out), why: why.to_string() };
    let mut bytes = Vec::new();
    match File::open(path(out)).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|error| damaged(&error))?,
    };
    let Contents { sizes, steps, rules, matrices } = match Contents::open(&bytes) {
        Ok(contents) if contents.is_valid() => contents,
        Ok(_) => return Err(damaged(&stored::Error::Damaged)),
        Err(stored::Error::Version { found, known }) if found > known => {
            return Err(Error::Later { path: path(out) });
        }
        Err(error) => return Err(damaged(&error)),
    };
    Ok(Some(Model::new(sizes, Vocabulary::of(rules), Network::of(&sizes, matrices)?, steps)?))
}

pub fn save(model: &Model, out: &Path) -> Result<(), Error> {
    let rules = model.vocabulary.rules().to_vec();
    let matrices = model.network.matrices()?;
    let bytes = Contents { sizes: model.sizes, steps: model.steps, rules, matrices }.seal();
    write_atomically(&path(out), bytes).map_err(|source| Error::Write { path: path(out), source })
}
