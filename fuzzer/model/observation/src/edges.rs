//! The growing table of edges. An edge has a dense ID in this process, and a fingerprint everywhere.

use std::fmt;
use std::rc::Rc;

use ahash::AHashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EdgeId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct ServiceId(pub u32);

/// Stands for a service and a key between processes and in files. It is no index into a map of fixed size:
/// among a million edges, the odds that any two share one are 1 in 36 million.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(service: &str, key: &str) -> Self {
        Self(xxh3_64_with_seed(key.as_bytes(), xxh3_64(service.as_bytes())))
    }
}

/// Names an edge in every process of one build.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EdgeKey {
    pub file: String,
    pub function: String,
    pub line: u64,
    pub column: u64,
    pub ordinal: u64,
}

impl fmt::Display for EdgeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}:{}#{}", self.file, self.line, self.column, self.function, self.ordinal)
    }
}

#[derive(Default)]
pub struct EdgeTable {
    services: Vec<Rc<str>>,
    edges: Vec<Edge>,
    ids: AHashMap<Fingerprint, EdgeId>,
}

struct Edge {
    service: ServiceId,
    fingerprint: Fingerprint,
    /// Unknown while the edge has only been heard of from another client or a file.
    key: Option<Box<EdgeKey>>,
    implicit: bool,
}

impl EdgeTable {
    /// Replicas have one name, and so are one service.
    pub fn service(&mut self, name: &str) -> ServiceId {
        let known = self.services.iter().position(|other| **other == *name);
        ServiceId(known.unwrap_or_else(|| {
            self.services.push(name.into());
            self.services.len() - 1
        }) as u32)
    }

    pub fn name(&self, service: ServiceId) -> &Rc<str> {
        &self.services[service.0 as usize]
    }

    pub fn intern(&mut self, service: ServiceId, fingerprint: Fingerprint) -> EdgeId {
        *self.ids.entry(fingerprint).or_insert_with(|| {
            self.edges.push(Edge { service, fingerprint, key: None, implicit: false });
            EdgeId(self.edges.len() as u32 - 1)
        })
    }

    pub fn define(&mut self, service: ServiceId, key: EdgeKey) -> EdgeId {
        let id = self.intern(service, Fingerprint::of(self.name(service), &key.to_string()));
        self.edges[id.0 as usize].key = Some(Box::new(key));
        id
    }

    /// Notes that an edge has no block of its own.
    pub fn set_implicit(&mut self, edge: EdgeId) {
        self.edges[edge.0 as usize].implicit = true;
    }

    pub fn is_implicit(&self, edge: EdgeId) -> bool {
        self.edges[edge.0 as usize].implicit
    }

    /// Every edge that has been heard of, in the order of their IDs.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = EdgeId> + use<> {
        (0..self.edges.len() as u32).map(EdgeId)
    }

    pub fn identity(&self, edge: EdgeId) -> (ServiceId, Fingerprint) {
        let edge = &self.edges[edge.0 as usize];
        (edge.service, edge.fingerprint)
    }

    pub fn key(&self, edge: EdgeId) -> Option<&EdgeKey> {
        self.edges[edge.0 as usize].key.as_deref()
    }
}
