//! A launcher's way to the other boxes, for as long as its builds stay the same. It knows what the stream has been
//! told, and keeps the coverage of other builds from the ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use ahash::{AHashMap, AHashSet};
use spanfuzz_cluster::{
    Access, Arrival, ClusterMessage, Envelope, MAX_BODY, MAX_SERVICES, NatsClient, digest, join_reach,
};
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Builds, Entry, Fingerprint, Reach, SourceMap};

/// Edges in one message.
const BATCH: usize = 100_000;

/// How many entries of other builds may wait to be run again.
const MAX_FOREIGN: usize = 100_000;

pub enum Heard {
    /// It holds for this box's builds.
    ClusterMessage(ClusterMessage),
    /// Of this, only a finding is of use as it is.
    OfOtherBuilds(ClusterMessage),
    /// Anything but news.
    Other(Arrival),
}

pub struct Link {
    pub courier: NatsClient,
    /// This box's, and those that were first heard of, for services whose agents this box does not reach.
    builds: Builds,
    /// Whether the stream has been read to its end. Until then, it is not known what it lacks.
    pub has_caught_up: bool,
    /// The edges that the stream has.
    told: Reach,
    /// The sequences that have coverage in these builds, here or in the stream.
    measured: AHashSet<u64>,
    foreign: AHashMap<u64, Entry>,
    /// Whether anything has been too large to send.
    has_dropped: bool,
}

impl Link {
    pub fn new(access: &Access, builds: &Builds) -> io::Result<Self> {
        Ok(Self {
            courier: NatsClient::for_box(access)?,
            builds: builds.clone(),
            has_caught_up: false,
            told: Reach::default(),
            measured: AHashSet::new(),
            foreign: AHashMap::new(),
            has_dropped: false,
        })
    }

    /// Sends news unless the stream has it. Returns whether there was room.
    pub fn tell(&mut self, news: &ClusterMessage) -> bool {
        self.post(news, false)
    }

    /// Sends news in the place of what the stream has of the same thing.
    pub fn correct(&mut self, news: &ClusterMessage) -> bool {
        self.post(news, true)
    }

    fn post(&mut self, news: &ClusterMessage, is_change: bool) -> bool {
        self.note_sequences(news);
        let post = news.seal(&self.builds, is_change);
        self.has_dropped |= post.body.len() > MAX_BODY;
        self.courier.post(post)
    }

    pub fn take_dropped(&mut self) -> bool {
        std::mem::take(&mut self.has_dropped)
    }

    /// A message for each file, so that boxes with one build send the same ones.
    pub fn tell_sources(&mut self, sources: &SourceMap) {
        for (service, files) in &sources.0 {
            for (file, functions) in files {
                let file = [(file.clone(), functions.clone())].into();
                self.tell(&ClusterMessage::Sources(SourceMap([(service.clone(), file)].into())));
            }
        }
    }

    /// Sends those of these edges that the stream lacks, a message for each service.
    pub fn tell_reach(&mut self, reach: &Reach) {
        type Edges = BTreeMap<String, BTreeSet<Fingerprint>>;
        let none = BTreeSet::new();
        for service in reach.all.keys().filter(|_| self.has_caught_up).collect::<Vec<_>>() {
            let untold = |edges: &Edges, told: &Edges| -> Vec<Fingerprint> {
                let [edges, told] = [edges, told].map(|edges| edges.get(service).unwrap_or(&none));
                // What was told is part of what was reached.
                if edges.len() == told.len() { Vec::new() } else { edges.difference(told).copied().collect() }
            };
            let (all, by_seeds) =
                (untold(&reach.all, &self.told.all), untold(&reach.by_seeds, &self.told.by_seeds));
            let (mut all, mut by_seeds) = (all.chunks(BATCH), by_seeds.chunks(BATCH));
            while let batches @ ([Some(_), _] | [_, Some(_)]) = [all.next(), by_seeds.next()] {
                let of_service = |batch: &[Fingerprint]| (service.clone(), batch.iter().copied().collect());
                let [all, by_seeds] = batches.map(|batch| batch.into_iter().map(of_service).collect());
                let more = Reach { all, by_seeds };
                if self.tell(&ClusterMessage::Reach(more.clone())) {
                    join_reach(&mut self.told, &more);
                }
            }
        }
    }

    pub fn hear(&mut self) -> Option<Heard> {
        Some(match self.courier.take()? {
            Arrival::ClusterMessage(parcel) => {
                self.open(&parcel).unwrap_or_else(|why| Heard::Other(Arrival::skipped(&parcel.name, why)))
            }
            wanted @ Arrival::Wanted { is_new_stream } => {
                self.has_caught_up = true;
                if is_new_stream {
                    self.told = Reach::default();
                }
                Heard::Other(wanted)
            }
            other => Heard::Other(other),
        })
    }

    fn open(&mut self, parcel: &Envelope) -> Result<Heard, &'static str> {
        let (stamp, news) = ClusterMessage::open(&parcel.body)?;
        let unknown: BTreeSet<_> = (news.services().into_iter().chain(stamp.keys()))
            .filter(|service| !self.told.all.contains_key(*service) && !self.builds.contains_key(*service))
            .collect();
        if !unknown.is_empty() && self.told.all.len().max(self.builds.len()) + unknown.len() > MAX_SERVICES {
            return Err("the campaign has too many services");
        }
        if !agree(&mut self.builds, stamp) {
            if let ClusterMessage::Entry(entry) | ClusterMessage::Replaced { by: entry, .. } = &news
                && self.foreign.len() < MAX_FOREIGN
            {
                self.foreign.insert(digest(&entry.sequence), entry.clone());
            }
            return Ok(Heard::OfOtherBuilds(news));
        }
        self.note_sequences(&news);
        match &news {
            ClusterMessage::Entry(entry) | ClusterMessage::Replaced { by: entry, .. } => {
                self.told.add(&entry.coverage, entry.origin.is_seed);
            }
            ClusterMessage::Reach(reach) => join_reach(&mut self.told, reach),
            _ => {}
        }
        Ok(Heard::ClusterMessage(news))
    }

    fn note_sequences(&mut self, news: &ClusterMessage) {
        match news {
            ClusterMessage::Entry(entry) => self.count_as_measured(&entry.sequence),
            ClusterMessage::Replaced { original, by } => {
                [original, &by.sequence].into_iter().for_each(|it| self.count_as_measured(it))
            }
            _ => {}
        }
    }

    pub fn count_as_measured(&mut self, sequence: &Sequence) {
        self.measured.insert(digest(sequence));
    }

    /// The entries of other builds that nobody has run on these.
    pub fn take_foreign(&mut self) -> Vec<Entry> {
        if !self.has_caught_up {
            return Vec::new();
        }
        self.foreign.drain().filter(|(name, _)| self.measured.insert(*name)).map(|(_, entry)| entry).collect()
    }
}

/// Whether news with this stamp holds for our builds. Those of services that we know nothing of become ours.
pub fn agree(ours: &mut Builds, stamp: Builds) -> bool {
    stamp.into_iter().all(|(service, theirs)| theirs.is_subset(ours.entry(service).or_insert(theirs.clone())))
}
