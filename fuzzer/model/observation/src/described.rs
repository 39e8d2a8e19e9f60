//! What agents tell of their programs, when they are asked.

use crate::{EdgeId, ServiceId};

/// What to ask for. An agent tells each thing once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Topics {
    /// Constants and enum sets.
    pub words: bool,
    /// The keys of all edges, also of those that nothing has run. They go into the edge table.
    pub keys: bool,
    pub total: bool,
}

#[derive(Debug, Default)]
pub struct Described {
    pub constants: Vec<(ServiceId, Constants)>,
    pub enums: Vec<EnumSet>,
    pub records: Vec<Record>,
    /// The edges that any request has run, from agents that count a total.
    pub total: Vec<EdgeId>,
}

/// The literals of one source file.
#[derive(Debug, PartialEq, Eq)]
pub struct Constants {
    /// As in edge keys, or empty.
    pub file: String,
    pub strings: Vec<Vec<u8>>,
    /// In decimal.
    pub integers: Vec<Vec<u8>>,
}

/// Values that the code holds together.
#[derive(Debug, PartialEq, Eq)]
pub struct EnumSet {
    pub name: String,
    pub members: Vec<Vec<u8>>,
}

/// A type that a request may be decoded into.
#[derive(Debug, PartialEq, Eq)]
pub struct Record {
    pub name: String,
    /// Each name on the wire, and its type as the protocol writes it.
    pub fields: Vec<(String, String)>,
}

impl Described {
    /// How many files, sets or records may wait to be taken. An agent that tells of more is not believed.
    pub const MAX_ITEMS: usize = 1 << 18;
}
