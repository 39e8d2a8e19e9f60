//! The corpus in the out folder, and the coverage that the campaign has reached.

use std::collections::{BTreeMap, BTreeSet};

use ahash::AHashMap;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{BLACK_BOX_SERVICE, Entry, Fingerprint, ReachedEdges, SourceMap, Summary};
use spanfuzz_store::{Error, OutFolder, Saved};

pub struct Corpus {
    /// Every edge that was reached, including the unstable ones that no entry covers.
    pub reach: ReachedEdges,
    pub sources: SourceMap,
    /// The hit-count buckets of each edge that the entries cover.
    covered: AHashMap<Fingerprint, u8>,
    size: usize,
}

impl Corpus {
    pub fn new(saved: &Saved) -> Self {
        let mut corpus = Self {
            reach: saved.reach.clone(),
            sources: saved.source_map.clone(),
            covered: AHashMap::new(),
            size: saved.entries.len() + saved.outdated.len(),
        };
        for entry in &saved.entries {
            corpus.add_coverage(entry);
        }
        corpus
    }

    pub fn is_empty(&self) -> bool {
        self.size == 0
    }

    /// Adds an entry if it is a seed or has new coverage, and returns whether it was added. Two clients often find
    /// the same edge at about the same time.
    pub fn add_if_new(&mut self, entry: &Entry, folder: &OutFolder) -> Result<bool, Error> {
        let is_new = self.add_coverage(entry) || entry.origin.is_seed;
        if is_new {
            self.store(entry, folder)?;
        }
        Ok(is_new)
    }

    pub fn add(&mut self, entry: &Entry, folder: &OutFolder) -> Result<(), Error> {
        self.add_coverage(entry);
        self.store(entry, folder)
    }

    /// Replaces an entry with its minimised form. That is written first, so that a crash in between loses nothing.
    pub fn replace(&mut self, original: &Sequence, by: &Entry, folder: &OutFolder) -> Result<(), Error> {
        self.store(by, folder)?;
        self.retire(original, folder)?;
        Ok(())
    }

    /// Removes an entry, and returns whether it was in the corpus.
    pub fn retire(&mut self, sequence: &Sequence, folder: &OutFolder) -> Result<bool, Error> {
        let was_present = folder.retire(sequence)?;
        if was_present {
            self.size = self.size.saturating_sub(1);
        }
        Ok(was_present)
    }

    /// Forgets the coverage of services that have a new build, and marks every entry to be run again.
    pub fn invalidate(&mut self, rebuilt: &[String], folder: &OutFolder) -> Result<(), Error> {
        for service in rebuilt {
            self.reach.all.remove(service);
            self.reach.by_seeds.remove(service);
            self.sources.0.remove(service);
        }
        self.covered.clear();
        folder.mark_corpus_outdated()?;
        folder.put_reach(&self.reach)?;
        folder.put_source_map(&self.sources)
    }

    /// Sets the fields of a summary that describe the corpus and the coverage.
    pub fn summarize(&self, summary: &mut Summary) {
        summary.corpus = self.size;
        summary.edges = edges_by_service(&self.reach.all);
        summary.seed_edges = edges_by_service(&self.reach.by_seeds);
        let reached: usize = self.reach.all.values().map(BTreeSet::len).sum();
        summary.stability = if reached == 0 { 1.0 } else { self.covered.len() as f64 / reached as f64 };
    }

    fn store(&mut self, entry: &Entry, folder: &OutFolder) -> Result<(), Error> {
        if folder.add_entry(entry)? {
            self.size += 1;
        }
        Ok(())
    }

    /// Returns whether the entry covers a bucket that no other entry does.
    fn add_coverage(&mut self, entry: &Entry) -> bool {
        self.reach.add(&entry.coverage, entry.origin.is_seed);
        let mut is_new = false;
        for &(edge, buckets) in entry.coverage.values().flatten() {
            let covered = self.covered.entry(edge).or_default();
            is_new |= buckets & !*covered != 0;
            *covered |= buckets;
        }
        is_new
    }
}

fn edges_by_service(edges: &BTreeMap<String, BTreeSet<Fingerprint>>) -> BTreeMap<String, usize> {
    let instrumented = edges.iter().filter(|(service, _)| *service != BLACK_BOX_SERVICE);
    instrumented.map(|(service, edges)| (service.clone(), edges.len())).collect()
}
