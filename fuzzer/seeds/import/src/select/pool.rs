//! Keeps a bounded number of seeds, preferring those that add something new.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{Hash, Hasher};

use spanfuzz_ir::{Descend, Sequence, Value};
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_64_with_seed};

use super::routes::Routes;
use crate::exchange::Exchange;
use crate::format::Notes;

/// The maximum number of sequences that an import keeps, unless `keep_all` is set.
pub const MAX_SEEDS: usize = 1000;
const MAX_BYTES: usize = 64 << 20;

/// The maximum number of kept sequences that differ only in their values.
const MAX_SIMILAR: u8 = 3;

/// The maximum number of remembered hashes. After that, nothing counts as new.
const MAX_SEEN: usize = 400_000;

/// Hashes that identify an exchange, from coarse to fine.
#[derive(Clone, Copy)]
pub struct Signature {
    /// The operation and its status.
    outcome: u64,
    /// The outcome, and the field names in the query and the body.
    shape: u64,
    /// The whole target and body.
    content: u64,
}

impl Signature {
    pub fn of(exchange: &Exchange, routes: &Routes) -> Self {
        let request = &exchange.request;
        let (path, body) = (request.path(), request.body.as_deref().unwrap_or_default());
        let route = if exchange.grpc.is_some() { xxh3_64(path) } else { routes.template(path) };
        let outcome = hash((&request.method, route, exchange.response.status));
        let is_json = matches!(body.trim_ascii_start(), [b'{' | b'[', ..]);
        let mut names: Vec<u64> = form_names(&request.target[path.len()..]).map(xxh3_64).collect();
        if is_json {
            let before_colons = memchr::memmem::find_iter(body, b"\":").map(|end| &body[..end]);
            let keys = before_colons.filter_map(|text| text.rsplit(|&byte| byte == b'"').next());
            names.extend(keys.map(xxh3_64));
        } else if body.iter().all(u8::is_ascii_graphic) && body.contains(&b'=') {
            names.extend(form_names(body).map(xxh3_64));
        }
        names.sort_unstable();
        names.dedup();
        let content = xxh3_64_with_seed(body, xxh3_64_with_seed(&request.target, outcome));
        let shape = hash((outcome, names));
        // All 404s count as one outcome, so that a log's many unknown paths do not displace real operations.
        Self { outcome: if exchange.response.status == 404 { 0 } else { outcome }, shape, content }
    }
}

fn form_names(form: &[u8]) -> impl Iterator<Item = &[u8]> {
    form.split(|byte| b"?&".contains(byte)).filter_map(|pair| pair.split(|&byte| byte == b'=').next())
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = Xxh3::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What a sequence adds to the earlier ones, from most to least valuable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Novelty {
    Outcome,
    Shape,
    Neighbours,
    Order,
    Values,
}

struct Seed {
    sequence: Sequence,
    bytes: usize,
    /// This is kept until the end of the file, when it is known whether the site is a third party.
    site: Option<String>,
}

#[derive(Default)]
pub struct SeedPool {
    seen: HashSet<u64>,
    /// The number of sequences seen for each order of shapes.
    similar: HashMap<u64, u8>,
    kept: BTreeMap<(Novelty, usize), Seed>,
    bytes: usize,
    offered: usize,
    /// The novelty of the last seed that was evicted for lack of space.
    evicted_at: Option<Novelty>,
    duplicates: usize,
}

impl SeedPool {
    fn novelty(&self, steps: &[Signature]) -> Option<Novelty> {
        let is_new = |hash: u64| self.seen.len() < MAX_SEEN && !self.seen.contains(&hash);
        let similar = self.similar.get(&order(steps)).copied().unwrap_or(0);
        if steps.iter().any(|step| is_new(step.outcome)) {
            Some(Novelty::Outcome)
        } else if steps.iter().any(|step| is_new(step.shape)) {
            Some(Novelty::Shape)
        } else if neighbours(steps).any(is_new) {
            Some(Novelty::Neighbours)
        } else if similar < MAX_SIMILAR && is_new(content(steps)) {
            Some(if similar == 0 { Novelty::Order } else { Novelty::Values })
        } else {
            None
        }
    }

    /// Returns whether a scenario is new enough to be turned into sequences.
    pub fn wants(&mut self, steps: &[Signature]) -> bool {
        let novelty = self.novelty(steps);
        self.duplicates += usize::from(novelty.is_none());
        novelty.is_some_and(|novelty| self.evicted_at.is_none_or(|crowded| novelty < crowded))
    }

    pub fn add(&mut self, sequence: Sequence, steps: &[Signature], site: Option<String>) {
        let Some(novelty) = self.novelty(steps) else { return };
        let own = steps.iter().flat_map(|step| [step.outcome, step.shape]);
        self.seen.extend(own.chain(neighbours(steps)).chain([content(steps)]));
        let similar = self.similar.entry(order(steps)).or_default();
        *similar = similar.saturating_add(1);

        let bytes = sequence.steps.iter().map(|step| weight(&step.request)).sum();
        self.offered += 1;
        self.bytes += bytes;
        self.kept.insert((novelty, self.offered), Seed { sequence, bytes, site });
        while (self.kept.len() > MAX_SEEDS || self.bytes > MAX_BYTES)
            && self.kept.len() > 1
            && let Some(((novelty, _), seed)) = self.kept.pop_last()
        {
            self.bytes -= seed.bytes;
            self.evicted_at = Some(novelty);
        }
    }

    pub fn drop_sites(&mut self, sites: &[String]) {
        self.kept.retain(|_, seed| seed.site.take().is_none_or(|site| !sites.contains(&site)));
        self.bytes = self.kept.values().map(|seed| seed.bytes).sum();
    }

    /// Returns the kept seeds in input order.
    pub fn finish(self, notes: &mut Notes) -> Vec<Sequence> {
        if self.duplicates > 0 {
            notes.warn(format!("dropped scenarios that duplicate ones already kept ({})", self.duplicates));
        }
        if self.evicted_at.is_some() {
            let (count, mebibytes) = (self.kept.len(), MAX_BYTES >> 20);
            notes.warn(format!(
                "kept the {count} most varied sequences; an import keeps at most {MAX_SEEDS}, in {mebibytes} MiB"
            ));
        }
        let mut seeds: Vec<_> = self.kept.into_iter().collect();
        seeds.sort_unstable_by_key(|((_, position), _)| *position);
        seeds.into_iter().map(|(_, seed)| seed.sequence).collect()
    }
}

fn neighbours(steps: &[Signature]) -> impl Iterator<Item = u64> {
    steps.windows(2).map(|pair| xxh3_64_with_seed(&pair[0].outcome.to_le_bytes(), pair[1].outcome))
}

fn order(steps: &[Signature]) -> u64 {
    hash(steps.iter().map(|step| step.shape).collect::<Vec<_>>())
}

fn content(steps: &[Signature]) -> u64 {
    hash(steps.iter().map(|step| step.content).collect::<Vec<_>>())
}

/// Estimates the memory that a tree uses, in bytes.
fn weight(tree: &Value) -> usize {
    let mut bytes = 0;
    tree.walk(|node, _| {
        bytes += 112;
        if matches!(node, Value::Text(_) | Value::Bytes(_) | Value::Encoded(_)) {
            bytes += node.bytes().len();
        }
        Descend::Yes
    });
    bytes
}
