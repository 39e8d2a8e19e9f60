//! A launcher's connection to the other nodes, for as long as its builds stay the same. It tracks what the stream
//! already holds, and separates messages about this node's builds from messages about other builds.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use ahash::{AHashMap, AHashSet};
use spanfuzz_cluster::{
    BrokerAccess, BrokerEvent, ClusterMessage, Envelope, MAX_BODY, MAX_SERVICES, NatsClient, Stamped, digest,
    merge_reach,
};
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Builds, Entry, Fingerprint, ReachedEdges, SourceMap};

const EDGES_PER_MESSAGE: usize = 100_000;

/// How many entries from other builds may wait to be run again.
const MAX_UNMEASURED: usize = 100_000;

type EdgesByService = BTreeMap<String, BTreeSet<Fingerprint>>;

pub enum Received {
    SameBuilds(ClusterMessage),
    /// The coverage in this message is not valid for this node's builds.
    OtherBuilds(ClusterMessage),
    /// Anything from the NATS client that is not a message.
    Event(BrokerEvent),
}

pub struct Link {
    pub nats: NatsClient,
    /// This node's builds. For a service whose agent it does not reach, this is the first build that was received.
    builds: Builds,
    /// Whether the stream has been read to its end. Until then, the node does not know what the stream lacks.
    has_caught_up: bool,
    /// The edges that the stream holds.
    published: ReachedEdges,
    /// The digests of the sequences whose coverage is known for these builds, here or in the stream.
    measured: AHashSet<u64>,
    /// The entries that were received with coverage of other builds, by digest.
    unmeasured: AHashMap<u64, Entry>,
    has_oversized: bool,
}

impl Link {
    pub fn new(access: &BrokerAccess, builds: &Builds) -> io::Result<Self> {
        Ok(Self {
            nats: NatsClient::for_node(access)?,
            builds: builds.clone(),
            has_caught_up: false,
            published: ReachedEdges::default(),
            measured: AHashSet::new(),
            unmeasured: AHashMap::new(),
            has_oversized: false,
        })
    }

    /// Sends a message, unless the stream already holds one under its key.
    pub fn publish(&mut self, message: &ClusterMessage) {
        self.send(message, false);
    }

    /// Sends a message that replaces whatever the stream holds under its key.
    pub fn overwrite(&mut self, message: &ClusterMessage) {
        self.send(message, true);
    }

    /// Returns whether the outbox had room for the message.
    pub fn send(&mut self, message: &ClusterMessage, overwrites: bool) -> bool {
        self.mark_sequences_measured(message);
        let encoded = message.encode(&self.builds, overwrites);
        self.has_oversized |= encoded.body.len() > MAX_BODY;
        self.nats.post(encoded)
    }

    /// Returns whether any message since the last call was too large to send.
    pub fn take_oversized(&mut self) -> bool {
        std::mem::take(&mut self.has_oversized)
    }

    /// Sends one message for each file, so that nodes with the same build send identical messages.
    pub fn publish_sources(&mut self, sources: &SourceMap) {
        for (service, files) in &sources.0 {
            for (file, functions) in files {
                let file = [(file.clone(), functions.clone())].into();
                self.publish(&ClusterMessage::Sources(SourceMap([(service.clone(), file)].into())));
            }
        }
    }

    /// Sends the edges that the stream lacks, in separate messages for each service.
    pub fn publish_reach(&mut self, reach: &ReachedEdges) {
        if !self.has_caught_up {
            return;
        }
        for service in reach.all.keys() {
            let mut all = unpublished(service, &reach.all, &self.published.all).into_iter();
            let mut by_seeds = unpublished(service, &reach.by_seeds, &self.published.by_seeds).into_iter();
            while all.len() + by_seeds.len() > 0 {
                let batch = ReachedEdges {
                    all: all.next().unwrap_or_default(),
                    by_seeds: by_seeds.next().unwrap_or_default(),
                };
                if self.send(&ClusterMessage::Reach(batch.clone()), false) {
                    merge_reach(&mut self.published, &batch);
                }
            }
        }
    }

    pub fn receive(&mut self) -> Option<Received> {
        let event = self.nats.take()?;
        if let BrokerEvent::Message(envelope) = &event {
            let skip = |why| Received::Event(BrokerEvent::skipped(&envelope.name, why));
            return Some(self.decode(envelope).unwrap_or_else(skip));
        }
        if let BrokerEvent::ResendNeeded { is_new_stream } = event {
            self.has_caught_up = true;
            if is_new_stream {
                self.published = ReachedEdges::default();
            }
        }
        Some(Received::Event(event))
    }

    fn decode(&mut self, envelope: &Envelope) -> Result<Received, &'static str> {
        let Stamped { builds, message } = ClusterMessage::decode(&envelope.body)?;
        let unknown: BTreeSet<_> = (message.services().into_iter().chain(builds.keys()))
            .filter(|service| {
                !self.published.all.contains_key(*service) && !self.builds.contains_key(*service)
            })
            .collect();
        if !unknown.is_empty()
            && self.published.all.len().max(self.builds.len()) + unknown.len() > MAX_SERVICES
        {
            return Err("the campaign has too many services");
        }
        if !match_builds(&mut self.builds, builds) {
            if let Some(entry) = message.entry()
                && self.unmeasured.len() < MAX_UNMEASURED
            {
                self.unmeasured.insert(digest(&entry.sequence), entry.clone());
            }
            return Ok(Received::OtherBuilds(message));
        }
        self.mark_sequences_measured(&message);
        if let Some(entry) = message.entry() {
            self.published.add(&entry.coverage, entry.origin.is_seed);
        } else if let ClusterMessage::Reach(reach) = &message {
            merge_reach(&mut self.published, reach);
        }
        Ok(Received::SameBuilds(message))
    }

    fn mark_sequences_measured(&mut self, message: &ClusterMessage) {
        if let Some(entry) = message.entry() {
            self.mark_measured(&entry.sequence);
        }
        if let ClusterMessage::Replaced { original, .. } = message {
            self.mark_measured(original);
        }
    }

    pub fn mark_measured(&mut self, sequence: &Sequence) {
        self.measured.insert(digest(sequence));
    }

    /// Returns the entries from other builds that no node has run on this node's builds.
    pub fn take_unmeasured(&mut self) -> Vec<Entry> {
        if !self.has_caught_up {
            return Vec::new();
        }
        let entries = self.unmeasured.drain().filter(|(digest, _)| self.measured.insert(*digest));
        entries.map(|(_, entry)| entry).collect()
    }
}

/// Returns the edges of one service that have not been published, split into batches that each fit in a message.
fn unpublished(service: &str, reached: &EdgesByService, published: &EdgesByService) -> Vec<EdgesByService> {
    let empty = BTreeSet::new();
    let reached = reached.get(service).unwrap_or(&empty);
    let published = published.get(service).unwrap_or(&empty);
    // The published edges are a subset of the reached ones, so equal sizes mean equal sets.
    if reached.len() == published.len() {
        return Vec::new();
    }
    let missing: Vec<_> = reached.difference(published).copied().collect();
    let batches = missing.chunks(EDGES_PER_MESSAGE);
    batches.map(|batch| [(service.into(), batch.iter().copied().collect())].into()).collect()
}

/// Returns whether a message about `theirs` is valid for `ours`. The builds of unknown services are added to `ours`.
pub fn match_builds(ours: &mut Builds, theirs: Builds) -> bool {
    theirs
        .into_iter()
        .all(|(service, builds)| builds.is_subset(ours.entry(service).or_insert(builds.clone())))
}
