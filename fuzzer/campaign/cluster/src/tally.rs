//! A tally holds the counts of one run of one node. Each is stored as `fleet/<run>.json` in the out folder.
//!
//! A tally leaves out what earlier runs did, so an out folder can be copied to many nodes without counting twice.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use spanfuzz_observation::{FORMAT, Summary, WorkStats};
use spanfuzz_store::Error;

const MAX_RUNS: usize = 100_000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub format: u32,
    pub run: u64,
    /// When the run started, in seconds since 1970.
    pub started: f64,
    /// Only the counts are set.
    pub done: Summary,
}

impl Tally {
    /// Subtracts `before` from `now`. The seconds are rounded, so that a round trip through JSON preserves them.
    pub fn between(run: u64, started: f64, before: &Summary, now: &Summary) -> Self {
        let mut done =
            Summary { seconds: (now.last_run.seconds * 1000.0).round() / 1000.0, ..Summary::default() };
        add(&mut done, now, Sign::Plus);
        add(&mut done, before, Sign::Minus);
        done.operations.retain(|_, operation| operation.statuses.values().any(|&count| count > 0));
        Self { format: FORMAT, run, started, done }
    }
}

pub struct Tallies {
    folder: PathBuf,
    stored: BTreeMap<u64, Stored>,
}

struct Stored {
    seconds: f64,
    is_newer_than_stream: bool,
}

impl Tallies {
    pub fn open(out: &Path) -> Self {
        let mut tallies = Self { folder: out.join("fleet"), stored: BTreeMap::new() };
        tallies.stored = tallies
            .all()
            .map(|tally| (tally.run, Stored { seconds: tally.done.seconds, is_newer_than_stream: true }))
            .collect();
        tallies
    }

    /// Reads all stored tallies. A damaged file is skipped, since the broker has a copy.
    pub fn all(&self) -> impl Iterator<Item = Tally> + use<> {
        let paths = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|file| file.path());
        let files = paths.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
        files.filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok())
    }

    /// Returns whether the stored tally of a run is newer than any that the stream has delivered.
    pub fn is_newer_than_stream(&self, run: u64) -> bool {
        self.stored.get(&run).is_some_and(|stored| stored.is_newer_than_stream)
    }

    /// Stores a tally that is in the stream or on its way there, unless a newer one is stored. Returns its size.
    pub fn put(&mut self, tally: &Tally) -> Result<usize, Error> {
        let seconds = tally.done.seconds;
        let json = serde_json::to_vec(tally).expect("a tally is plain data");
        let is_wanted = match self.stored.get(&tally.run) {
            Some(stored) => stored.seconds <= seconds,
            None => self.stored.len() < MAX_RUNS,
        };
        if is_wanted {
            let path = self.folder.join(format!("{:016x}.json", tally.run));
            spanfuzz_files::create_private_folder(&self.folder)
                .and_then(|()| spanfuzz_files::write_atomically(&path, &json))
                .map_err(|source| Error::Write { path, source })?;
            self.stored.insert(tally.run, Stored { seconds, is_newer_than_stream: false });
        }
        Ok(json.len())
    }

    /// Returns `own` with the counts of all nodes. If this folder alone has sent more requests, `own` is unchanged.
    pub fn total(&self, own: &Summary) -> Summary {
        let mut total = own.clone();
        let mut spans = Vec::new();
        add(&mut total, own, Sign::Minus);
        for tally in self.all() {
            add(&mut total, &tally.done, Sign::Plus);
            spans.push(tally.started..tally.started + tally.done.seconds.clamp(0.0, 1e9));
        }
        total.seconds = own.seconds.max(union_length(spans));
        if total.requests > own.requests { total } else { own.clone() }
    }
}

/// Returns the time during which at least one node was running.
fn union_length(mut spans: Vec<Range<f64>>) -> f64 {
    spans.sort_by(|one, other| one.start.total_cmp(&other.start));
    let mut length = 0.0;
    let mut reached = f64::MIN;
    for Range { start, end } in spans {
        length += (end - start.max(reached)).max(0.0);
        reached = reached.max(end);
    }
    length
}

#[derive(Clone, Copy)]
enum Sign {
    Plus,
    Minus,
}

impl Sign {
    /// Counts come from other nodes, and reports add them up, so they are capped far below overflow.
    const MAX: u64 = 1 << 48;

    fn count(self, sum: &mut u64, count: u64) {
        *sum = match self {
            Self::Plus => sum.saturating_add(count).min(Self::MAX),
            Self::Minus => sum.saturating_sub(count),
        };
    }

    fn seconds(self, sum: &mut f64, seconds: f64) {
        let seconds = if matches!(self, Self::Plus) { seconds } else { -seconds };
        *sum = (*sum + seconds).clamp(0.0, Self::MAX as f64);
    }

    fn counts<K: Ord + Clone>(self, sums: &mut BTreeMap<K, u64>, counts: &BTreeMap<K, u64>) {
        for (key, &count) in counts {
            self.count(sums.entry(key.clone()).or_default(), count);
        }
        sums.retain(|_, sum| *sum > 0);
    }

    fn efforts(self, sums: &mut BTreeMap<String, WorkStats>, efforts: &BTreeMap<String, WorkStats>) {
        for (name, effort) in efforts {
            let sum = sums.entry(name.clone()).or_default();
            self.seconds(&mut sum.seconds, effort.seconds);
            self.count(&mut sum.runs, effort.runs);
            self.count(&mut sum.requests, effort.requests);
            self.count(&mut sum.accepted, effort.accepted);
            self.count(&mut sum.new_edges, effort.new_edges);
        }
    }
}

fn add(sum: &mut Summary, more: &Summary, sign: Sign) {
    sign.count(&mut sum.sequences, more.sequences);
    sign.count(&mut sum.requests, more.requests);
    sign.count(&mut sum.incomplete_traces, more.incomplete_traces);
    sign.seconds(&mut sum.cpu_seconds, more.cpu_seconds);
    sign.efforts(&mut sum.tasks, &more.tasks);
    sign.efforts(&mut sum.mutators, &more.mutators);
    sign.efforts(&mut sum.drawn, &more.drawn);
    for (caller, calls) in &more.calls {
        sign.counts(sum.calls.entry(caller.clone()).or_default(), calls);
    }
    sign.counts(&mut sum.unmatched, &more.unmatched);
    for (name, operation) in &more.operations {
        let sum = sum.operations.entry(name.clone()).or_default();
        sign.counts(&mut sum.statuses, &operation.statuses);
        if sum.statuses.keys().copied().any(spanfuzz_ir::http::succeeded) {
            sum.first_response = None;
        } else if sum.first_response.is_none() {
            sum.first_response = operation.first_response.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use spanfuzz_observation::{OperationSummary, RunSummary};

    use super::*;

    fn summary(seconds: f64, status: u16, requests: u64) -> Summary {
        let first_response = (status != 200).then(|| "no".into());
        let operations =
            [("GET /".into(), OperationSummary { statuses: [(status, requests)].into(), first_response })];
        let last_run = RunSummary { seconds, ..RunSummary::default() };
        Summary { requests, operations: operations.into(), last_run, ..Summary::default() }
    }

    #[test]
    fn each_run_counts_once_and_overlapping_time_counts_once() {
        let out = tempfile::tempdir().unwrap();
        let mut tallies = Tallies::open(out.path());
        let own = summary(10.0, 403, 150);
        let other =
            |seconds, requests| Tally::between(2, 5.0, &Summary::default(), &summary(seconds, 200, requests));
        for tally in [Tally::between(1, 0.0, &summary(0.0, 403, 100), &own), other(20.0, 700), other(2.0, 70)]
        {
            tallies.put(&tally).unwrap();
        }
        let total = Tallies::open(out.path()).total(&own);
        assert_eq!((total.requests, total.seconds), (750, 25.0));
        assert_eq!(total.operations["GET /"].statuses, [(200, 700), (403, 50)].into());
        assert_eq!(total.never_succeeded().count(), 0);
    }
}
