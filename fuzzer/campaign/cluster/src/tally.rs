//! What each run of each box has done, as `fleet/<run>.json` in the out folder, and the sum of it all.
//!
//! A run counts only itself. So a folder may be copied to many boxes, and nothing is counted twice.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use spanfuzz_observation::{Effort, FORMAT, Summary};
use spanfuzz_store::Error;

const MAX_RUNS: usize = 100_000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub format: u32,
    pub run: u64,
    /// In seconds since 1970.
    pub started: f64,
    /// Only the counts are set.
    pub done: Summary,
}

impl Tally {
    /// What `now` has over `before`. Its seconds are rounded, so that they are the same after a way through JSON.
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
    is_ahead: bool,
}

impl Tallies {
    pub fn open(out: &Path) -> Self {
        let mut tallies = Self { folder: out.join("fleet"), stored: BTreeMap::new() };
        tallies.stored = tallies
            .all()
            .map(|tally| (tally.run, Stored { seconds: tally.done.seconds, is_ahead: true }))
            .collect();
        tallies
    }

    /// A damaged one is left out. The broker has it.
    pub fn all(&self) -> impl Iterator<Item = Tally> + use<> {
        let paths = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|file| file.path());
        let files = paths.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
        files.filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok())
    }

    /// Whether the stream has not given a tally of the run as late as the one that is stored.
    pub fn is_ahead(&self, run: u64) -> bool {
        self.stored.get(&run).is_some_and(|stored| stored.is_ahead)
    }

    /// Keeps a tally that the stream has or is about to get, unless a later one is stored. Returns its size.
    pub fn put(&mut self, tally: &Tally) -> Result<usize, Error> {
        let (seconds, json) = (tally.done.seconds, serde_json::to_vec(tally).expect("a tally is plain data"));
        if self
            .stored
            .get(&tally.run)
            .map_or(self.stored.len() < MAX_RUNS, |stored| stored.seconds <= seconds)
        {
            let (draft, path) =
                (self.folder.join(".draft"), self.folder.join(format!("{:016x}.json", tally.run)));
            fs::create_dir_all(&self.folder)
                .and_then(|()| fs::write(&draft, &json))
                .and_then(|()| fs::rename(&draft, &path))
                .map_err(|source| Error::Write { path, source })?;
            self.stored.insert(tally.run, Stored { seconds, is_ahead: false });
        }
        Ok(json.len())
    }

    /// A folder's summary with the counts of all boxes, unless it has done more alone.
    pub fn whole(&self, own: &Summary) -> Summary {
        let (mut whole, mut spans) = (own.clone(), Vec::new());
        add(&mut whole, own, Sign::Minus);
        for tally in self.all() {
            add(&mut whole, &tally.done, Sign::Plus);
            spans.push((tally.started, tally.started + tally.done.seconds.clamp(0.0, 1e9)));
        }
        whole.seconds = own.seconds.max(length(spans));
        if whole.requests > own.requests { whole } else { own.clone() }
    }
}

/// The time in which at least one box ran.
fn length(mut spans: Vec<(f64, f64)>) -> f64 {
    spans.sort_by(|one, other| one.0.total_cmp(&other.0));
    let (mut length, mut reached) = (0.0, f64::MIN);
    for (start, end) in spans {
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
    /// Counts come from other boxes, and reports add them up. So they stay far from overflowing.
    const MOST: u64 = 1 << 48;

    fn count(self, sum: &mut u64, count: u64) {
        *sum = match self {
            Self::Plus => sum.saturating_add(count).min(Self::MOST),
            Self::Minus => sum.saturating_sub(count),
        };
    }

    fn seconds(self, sum: &mut f64, seconds: f64) {
        let seconds = if matches!(self, Self::Plus) { seconds } else { -seconds };
        *sum = (*sum + seconds).clamp(0.0, Self::MOST as f64);
    }

    fn counts<K: Ord + Clone>(self, sums: &mut BTreeMap<K, u64>, counts: &BTreeMap<K, u64>) {
        counts.iter().for_each(|(key, &count)| self.count(sums.entry(key.clone()).or_default(), count));
        sums.retain(|_, sum| *sum > 0);
    }

    fn efforts(self, sums: &mut BTreeMap<String, Effort>, efforts: &BTreeMap<String, Effort>) {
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
        let has_succeeded = sum.statuses.keys().copied().any(spanfuzz_ir::http::succeeded);
        sum.refusal = sum.refusal.take().or(operation.refusal.clone()).filter(|_| !has_succeeded);
    }
}

#[cfg(test)]
mod tests {
    use spanfuzz_observation::{OperationSummary, RunSummary};

    use super::*;

    fn summary(seconds: f64, status: u16, requests: u64) -> Summary {
        let refusal = (status != 200).then(|| "no".into());
        let operations =
            [("GET /".into(), OperationSummary { statuses: [(status, requests)].into(), refusal })];
        let last_run = RunSummary { seconds, ..RunSummary::default() };
        Summary { requests, operations: operations.into(), last_run, ..Summary::default() }
    }

    #[test]
    fn each_run_counts_once_and_time_counts_once_for_all() {
        let out = tempfile::tempdir().unwrap();
        let (mut tallies, own) = (Tallies::open(out.path()), summary(10.0, 403, 150));
        let other =
            |seconds, requests| Tally::between(2, 5.0, &Summary::default(), &summary(seconds, 200, requests));
        for tally in [Tally::between(1, 0.0, &summary(0.0, 403, 100), &own), other(20.0, 700), other(2.0, 70)]
        {
            tallies.put(&tally).unwrap();
        }
        let whole = Tallies::open(out.path()).whole(&own);
        assert_eq!((whole.requests, whole.seconds), (750, 25.0));
        assert_eq!(whole.operations["GET /"].statuses, [(200, 700), (403, 50)].into());
        assert_eq!(whole.never_succeeded().count(), 0);
    }
}
