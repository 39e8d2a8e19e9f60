//! Shares the API model between clients. Each tells the launcher what it has learned, and reads what the launcher
//! has stored of all of them.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use spanfuzz_api::{Knowledge, Model};
use spanfuzz_store::{API_MODEL, read_stored};

/// A large model takes a while to encode, so it is sent at most this often.
const INTERVAL: Duration = Duration::from_millis(500);

pub struct ModelSync {
    file: PathBuf,
    /// When the file that was last read had been written.
    read: Option<SystemTime>,
    /// The revision that the launcher has, and when it was sent.
    sent: Option<(u64, Instant)>,
}

impl ModelSync {
    pub fn new(out: &Path) -> Self {
        Self { file: out.join(API_MODEL), read: None, sent: None }
    }

    pub fn merge_stored(&mut self, model: &RefCell<Model>) {
        let written = self.file.metadata().and_then(|file| file.modified()).ok();
        if written != self.read
            && let Ok(stored) = read_stored::<Knowledge>(&self.file)
        {
            self.read = written;
            model.borrow_mut().merge(&stored);
        }
    }

    /// What to send to the launcher now, if anything. `is_last` is set for the client's last report.
    pub fn update(&mut self, model: &Model, is_last: bool) -> Option<Knowledge> {
        if self.sent.is_some_and(|(revision, at)| {
            revision == model.revision() || (!is_last && at.elapsed() < INTERVAL)
        }) {
            return None;
        }
        self.sent = Some((model.revision(), Instant::now()));
        Some(model.knowledge().clone())
    }
}
