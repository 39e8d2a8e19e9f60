//! Imports the files that appear in the folder of `--watch`, on a thread of its own.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;
use std::{fs, thread};

use ahash::AHashMap;
use spanfuzz_engine::ClientId;
use spanfuzz_import::{Import, Options};

const POLL_INTERVAL: Duration = Duration::from_millis(300);

pub struct WatchedFile {
    pub path: PathBuf,
    pub import: Result<Import, spanfuzz_import::Error>,
}

/// The clients divide the files among themselves.
pub fn start(folder: PathBuf, client: ClientId) -> Receiver<WatchedFile> {
    let (sender, receiver) = sync_channel(1);
    thread::spawn(move || watch(&folder, client, &sender));
    receiver
}

/// A file is imported once it has not changed between two polls, and again whenever it changes.
fn watch(folder: &Path, client: ClientId, sender: &SyncSender<WatchedFile>) {
    let mut seen = AHashMap::new();
    let mut imported = AHashMap::new();
    loop {
        let seen_before = std::mem::take(&mut seen);
        for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let Ok(file) = path.metadata() else { continue };
            let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            if !file.is_file() || is_hidden || !client.owns(path.as_os_str().as_encoded_bytes()) {
                continue;
            }
            let version = (file.len(), file.modified().ok());
            if seen_before.get(&path) == Some(&version)
                && imported.insert(path.clone(), version) != Some(version)
            {
                let import = spanfuzz_import::import(std::slice::from_ref(&path), &Options::default());
                if sender.send(WatchedFile { path: path.clone(), import }).is_err() {
                    return;
                }
            }
            seen.insert(path, version);
        }
        imported.retain(|path, _| seen.contains_key(path));
        thread::sleep(POLL_INTERVAL);
    }
}
