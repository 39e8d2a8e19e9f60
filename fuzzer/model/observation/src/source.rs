//! Where in the source each edge is, reached or not.

use std::collections::BTreeMap;

use crate::Fingerprint;
use serde::{Deserialize, Serialize};
use spanfuzz_ir::stored::Stored;

/// By function, each edge with its line.
pub type Functions = BTreeMap<String, BTreeMap<Fingerprint, u64>>;

/// By service, then by file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceMap(pub BTreeMap<String, BTreeMap<String, Functions>>);

impl Stored for SourceMap {
    const MAGIC: [u8; 8] = *b"SPFZ-SRC";
    const VERSION: u8 = 1;
}
