//! Deletes all the objects of a log, the newest first, and counts what became of them.
//!
//! An object leaves the log only when it is known to be gone.

use std::collections::BTreeMap;
use std::time::Duration;

use spanfuzz_safety::{ObjectLog, SeedPermissions, TrackedObject};
use tokio::time::sleep;

use crate::cleanup::Cleanup;
use crate::deletion::{Deletion, LeftBecause};
use crate::error::Error;
use crate::inspect::Reading;

/// A service may carry out a delete after it has responded. It gets this long, up to this many times.
const SETTLE_TIME: Duration = Duration::from_millis(700);
const MAX_WAITS: usize = 3;

#[derive(Default)]
pub struct Tally {
    pub deleted: usize,
    /// Those of the deleted objects that can still be read, in a changed state.
    pub marked: usize,
    /// Those of the deleted objects that no request could show to be gone.
    pub unverified: usize,
    /// The objects that were already gone, with their parent or through another request.
    pub not_found: usize,
    /// A line for each object that remains, with the reason.
    pub remaining: Vec<String>,
    /// How many of the remaining objects lack a proof.
    pub unproven: usize,
    /// How many of them were not found or differ, as after a wipe or at a wrong URL.
    pub displaced: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum SweepError {
    #[error(transparent)]
    Target(#[from] Error),
    #[error(transparent)]
    Log(#[from] spanfuzz_safety::Error),
}

/// An object's log, and its number there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    log: usize,
    number: u64,
}

pub struct Sweep<'a> {
    cleanup: &'a Cleanup,
    permissions: &'a SeedPermissions,
    logs: &'a mut [ObjectLog],
    accepts_unproven: bool,
    /// The objects that are still to be deleted, with the reason why the last attempt failed.
    pending: BTreeMap<Entry, Option<LeftBecause>>,
    /// The objects that were not found. They are gone if one of ours is reached afterwards.
    absent: Vec<Entry>,
    /// The paths of the objects that have been deleted, which take their children with them.
    deleted_paths: Vec<String>,
    tally: Tally,
}

impl<'a> Sweep<'a> {
    pub fn new(
        cleanup: &'a Cleanup,
        permissions: &'a SeedPermissions,
        logs: &'a mut [ObjectLog],
        accepts_unproven: bool,
    ) -> Self {
        Self {
            cleanup,
            permissions,
            logs,
            accepts_unproven,
            pending: BTreeMap::new(),
            absent: Vec::new(),
            deleted_paths: Vec::new(),
            tally: Tally::default(),
        }
    }

    pub async fn run(mut self, is_wanted: impl Fn(&TrackedObject) -> bool) -> Result<Tally, SweepError> {
        for (index, log) in self.logs.iter().enumerate() {
            let objects = log.objects().iter().filter(|(_, object)| is_wanted(object));
            if log.is_for(&self.cleanup.target) {
                self.cleanup.inspector.add_readers(log.readers());
                self.pending.extend(objects.map(|(&number, _)| (Entry { log: index, number }, None)));
            } else {
                let why =
                    format!("it was created at {}; give that as --url", log.target().trim_end_matches('/'));
                self.tally.remaining.extend(objects.map(|(_, object)| format!("{object}: {why}")));
            }
        }
        self.survey().await?;

        // A parent may be deletable only after its children, and a list may show only its first page.
        let mut waits = 0;
        while !self.pending.is_empty() {
            let count = self.pending.len();
            self.delete_pending().await?;
            if self.pending.len() < count {
                continue;
            }
            if waits == MAX_WAITS
                || !self.pending.values().any(|why| matches!(why, Some(LeftBecause::Ignored)))
            {
                break;
            }
            waits += 1;
            sleep(SETTLE_TIME).await;
        }
        self.finish()
    }

    /// Reads every object before any is deleted, since each is a witness for those around it.
    async fn survey(&mut self) -> Result<(), SweepError> {
        for entry in self.pending.keys().copied().collect::<Vec<_>>() {
            let mut object = self.object(entry).clone();
            if self.cleanup.obstacle(&object, self.permissions).is_some() {
                continue;
            }
            if let (Reading::Absent, _) = self.cleanup.examine(&mut object, self.permissions).await {
                self.pending.remove(&entry);
                self.absent.push(entry);
            }
            self.check_reachable().await?;
        }
        self.cleanup.witnesses.borrow_mut().end_survey();
        Ok(())
    }

    async fn delete_pending(&mut self) -> Result<(), SweepError> {
        for (entry, earlier) in std::mem::take(&mut self.pending).into_iter().rev() {
            let object = self.object(entry).clone();
            let mut deletion = self.cleanup.delete(&object, self.permissions, self.accepts_unproven).await;
            self.check_reachable().await?;
            if let (Deletion::NotFound, Some(LeftBecause::Ignored)) = (&deletion, earlier) {
                deletion = Deletion::Done;
            }
            if deletion.has_reached_object() {
                for absent in std::mem::take(&mut self.absent) {
                    self.tally.not_found += 1;
                    self.forget(absent)?;
                }
            }
            match deletion {
                Deletion::Left(why) => _ = self.pending.insert(entry, Some(why)),
                Deletion::NotFound => self.absent.push(entry),
                Deletion::Done | Deletion::Marked | Deletion::Unverified => {
                    self.tally.deleted += 1;
                    self.tally.marked += usize::from(matches!(deletion, Deletion::Marked));
                    self.tally.unverified += usize::from(matches!(deletion, Deletion::Unverified));
                    if !matches!(deletion, Deletion::Marked) {
                        self.deleted_paths.extend(object.address().map(|path| format!("{path}/")));
                    }
                    self.forget(entry)?;
                }
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Tally, SweepError> {
        for (entry, why) in std::mem::take(&mut self.pending).into_iter().rev() {
            let Some(why) = why else { continue };
            if matches!(why, LeftBecause::Unreadable(_)) && self.is_in_deleted(entry) {
                self.tally.not_found += 1;
                self.forget(entry)?;
                continue;
            }
            self.tally.unproven += usize::from(matches!(
                why,
                LeftBecause::Unproven | LeftBecause::Moved(_) | LeftBecause::Unreadable(_)
            ));
            self.tally.displaced += usize::from(matches!(why, LeftBecause::Foreign));
            self.tally.remaining.push(format!("{}: {why}", self.object(entry)));
        }
        for entry in std::mem::take(&mut self.absent) {
            if self.is_in_deleted(entry) {
                self.tally.not_found += 1;
                self.forget(entry)?;
            } else {
                let object = self.object(entry);
                let line =
                    format!("{object}: not found, and no delete has shown that this URL and login reach it");
                self.tally.remaining.push(line);
                self.tally.displaced += 1;
            }
        }
        Ok(self.tally)
    }

    fn is_in_deleted(&self, entry: Entry) -> bool {
        let path = format!("{}/", self.object(entry).path);
        self.deleted_paths.iter().any(|deleted| path.starts_with(deleted))
    }

    fn object(&self, entry: Entry) -> &TrackedObject {
        &self.logs[entry.log].objects()[&entry.number]
    }

    fn forget(&mut self, entry: Entry) -> Result<(), SweepError> {
        self.logs[entry.log].remove(entry.number);
        Ok(self.logs[entry.log].flush()?)
    }

    async fn check_reachable(&self) -> Result<(), Error> {
        let targets = &self.cleanup.sender.targets;
        if targets.needs_probe.get() {
            targets.probe().await?;
        }
        Ok(())
    }
}
