//! The source location of every edge, whether or not it was reached.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spanfuzz_ir::stored::Stored;

use crate::Fingerprint;

/// The edges of each function, with their lines.
pub type Functions = BTreeMap<String, BTreeMap<Fingerprint, u64>>;

/// The functions by service and then by file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceMap(pub BTreeMap<String, BTreeMap<String, Functions>>);

impl Stored for SourceMap {
    const MAGIC: [u8; 8] = *b"SPFZ-SRC";
    const VERSION: u8 = 1;
}
