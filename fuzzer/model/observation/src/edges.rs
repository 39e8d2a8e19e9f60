//! The table of known edges. An edge has a dense ID within this process, and a fingerprint that is valid everywhere.

use std::fmt;
use std::rc::Rc;

use ahash::AHashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EdgeId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct ServiceId(pub u32);

/// A hash of a service and an edge key, for use between processes and in files. It is not an index into a fixed-size
/// map: among a million edges, the chance of any collision is 1 in 36 million.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(service: &str, key: &str) -> Self {
        Self(xxh3_64_with_seed(key.as_bytes(), xxh3_64(service.as_bytes())))
    }
}

/// Identifies an edge in every process of one build.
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
    /// This is `None` while the edge is known only by its fingerprint, from another client or a file.
    key: Option<Box<EdgeKey>>,
    implicit: bool,
}

impl EdgeTable {
    /// Returns the ID for a service name, adding it if it is new. Replicas share a name, and so count as one service.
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

    /// Records that an edge has no block of its own, such as a missing `else`.
    pub fn set_implicit(&mut self, edge: EdgeId) {
        self.edges[edge.0 as usize].implicit = true;
    }

    pub fn is_implicit(&self, edge: EdgeId) -> bool {
        self.edges[edge.0 as usize].implicit
    }

    /// Returns the ID of every known edge, in order.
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
