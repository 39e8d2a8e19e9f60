//! Keeps the seeds of a long campaign alive: takes in new files, and picks old seeds to be checked.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use ahash::AHashMap;
use libafl::HasMetadata;
use libafl::corpus::{Corpus, CorpusId};
use libafl::state::HasCorpus;
use spanfuzz_import::{Import, Options};
use spanfuzz_ir::Sequence;
use xxhash_rust::xxh3::xxh3_64;

use crate::wiring::{Provenance, State};

const POLL: Duration = Duration::from_millis(300);

/// One seed is checked after this many rounds, which costs about 1% of the requests.
const ROUNDS_PER_CHECK: u64 = 50;

pub type Arrival = (PathBuf, Result<Import, spanfuzz_import::Error>);

/// Imports, on a thread of its own, the files of a folder that fall to client `number` of `count`.
pub fn watch(folder: PathBuf, number: usize, count: usize) -> Receiver<Arrival> {
    let (sender, receiver) = sync_channel(1);
    let is_ours =
        move |path: &Path| xxh3_64(path.as_os_str().as_encoded_bytes()) % count as u64 == number as u64;
    thread::spawn(move || poll(&folder, is_ours, &sender));
    receiver
}

/// A file is read once it has not changed between two looks, and again whenever it changes.
fn poll(folder: &Path, is_ours: impl Fn(&Path) -> bool, sender: &SyncSender<Arrival>) {
    type Version = (u64, Option<SystemTime>);
    let (mut seen, mut read) = (AHashMap::<PathBuf, Version>::new(), AHashMap::new());
    loop {
        let earlier = std::mem::take(&mut seen);
        for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            let Some(file) = path.metadata().ok().filter(|file| file.is_file() && !hidden && is_ours(&path))
            else {
                continue;
            };
            let version = (file.len(), file.modified().ok());
            if earlier.get(&path) == Some(&version) && read.insert(path.clone(), version) != Some(version) {
                let import = spanfuzz_import::import(std::slice::from_ref(&path), &Options::default());
                if sender.send((path.clone(), import)).is_err() {
                    return;
                }
            }
            seen.insert(path, version);
        }
        read.retain(|path, _| seen.contains_key(path));
        thread::sleep(POLL);
    }
}

/// Goes round the seeds that once succeeded.
#[derive(Default)]
pub struct Patrol {
    rounds: u64,
    /// The next to check comes first.
    seeds: VecDeque<CorpusId>,
    /// The newest entry that has been looked at. A walk of the whole corpus would cost more the larger it is.
    newest: Option<CorpusId>,
}

impl Patrol {
    /// To be called once a round. Now and then it gives a seed to check.
    pub fn next(&mut self, state: &State) -> Option<(CorpusId, Sequence)> {
        self.rounds += 1;
        if !self.rounds.is_multiple_of(ROUNDS_PER_CHECK) {
            return None;
        }
        let corpus = state.corpus();
        let new = corpus.ids().rev().take_while(|&id| Some(id) > self.newest);
        self.seeds.extend(new.filter(|&id| is_sound_seed(state, id)));
        self.newest = self.newest.max(corpus.last());
        // One that has been retired leaves the round.
        let id = self.seeds.pop_front()?;
        let seed = corpus.cloned_input_for_id(id).ok()?.0;
        self.seeds.push_back(id);
        Some((id, seed))
    }
}

/// The user's seeds that once succeeded.
pub fn sound_seeds(state: &State) -> impl Iterator<Item = Sequence> {
    let ids = state.corpus().ids().filter(|&id| is_sound_seed(state, id));
    ids.filter_map(|id| Some(state.corpus().cloned_input_for_id(id).ok()?.0))
}

fn is_sound_seed(state: &State, id: CorpusId) -> bool {
    let is_sound = |Provenance { origin, .. }: &Provenance| origin.is_seed && origin.succeeded;
    state.corpus().get(id).is_ok_and(|entry| entry.borrow().metadata().is_ok_and(is_sound))
}
