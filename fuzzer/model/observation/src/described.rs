//! Static information that agents report about their programs on request.

use crate::{EdgeId, ServiceId};

/// Selects what to ask the agents for. An agent sends each item only once.
#[derive(Clone, Copy, Debug, Default)]
pub struct DescribeRequest {
    /// Constants and enum sets.
    pub words: bool,
    /// The keys of all edges, including those that have never run. They go into the edge table.
    pub keys: bool,
    /// The edges that any request has run.
    pub total: bool,
}

#[derive(Debug, Default)]
pub struct ProgramInfo {
    pub constants: Vec<(ServiceId, Constants)>,
    pub enums: Vec<EnumSet>,
    pub records: Vec<RecordType>,
    pub routes: Vec<Route>,
    /// The edges that any request has run, from the agents that keep a total.
    pub total: Vec<EdgeId>,
}

/// The literals of one source file.
#[derive(Debug, PartialEq, Eq)]
pub struct Constants {
    /// The file as edge keys name it, or empty.
    pub file: String,
    pub strings: Vec<Vec<u8>>,
    /// Integer literals, in decimal.
    pub integers: Vec<Vec<u8>>,
}

/// A group of related constants, such as the members of an enum.
#[derive(Debug, PartialEq, Eq)]
pub struct EnumSet {
    pub name: String,
    pub members: Vec<Vec<u8>>,
}

/// A type that a request may be decoded into.
#[derive(Debug, PartialEq, Eq)]
pub struct RecordType {
    pub name: String,
    /// The wire name of each field, and its type in the agent protocol's notation.
    pub fields: Vec<(String, String)>,
}

/// A route that the code declares.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Route {
    /// The routes of one group are mounted under the same prefix, which the agent does not know.
    pub group: String,
    /// The method and the path, in the router's own notation.
    pub operation: String,
    /// The names of its query parameters.
    pub query: Vec<String>,
    /// The type of its body in the agent protocol's notation, or empty.
    pub body: String,
}

impl ProgramInfo {
    /// The most files, sets or records that are buffered. This bounds the memory that a faulty agent can use.
    pub const MAX_ITEMS: usize = 1 << 18;
}
