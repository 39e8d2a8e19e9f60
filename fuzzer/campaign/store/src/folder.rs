//! Writes the out folder. Every file and every new finding appears atomically, by a rename.

use std::cell::Cell;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use spanfuzz_api::Knowledge;
use spanfuzz_files::{create_private, create_private_folder, write_atomically};
use spanfuzz_ir::Sequence;
use spanfuzz_ir::stored::Stored;
use spanfuzz_observation::text::json;
use spanfuzz_observation::{BuildRecord, Entry, Finding, ReachedEdges, Severity, SourceMap, Summary};
use spanfuzz_report::{Checkout, har, html, junit, lcov, sarif, script};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Saved, access, read};

/// `report.html` grows with the findings. After writing it, a run waits this many times as long before the next
/// write.
const PAGE_PAUSE_FACTOR: u32 = 30;

/// When a run is killed, its clients hold the lock until they have died too.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// The file that holds what the campaign has learned about the API.
pub const API_MODEL: &str = "api";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot write {path}: {source}{}", hint(source))]
    Write { path: PathBuf, source: io::Error },
    #[error("cannot read {path}: {source}")]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot use {path}: {why}")]
    Damaged { path: PathBuf, why: String },
    #[error("{path} was written by a later spanfuzz\nUpgrade, or give another --out.")]
    NewerFormat { path: PathBuf },
    #[error("another run is using {path}\nWait for it, or give another --out.")]
    Busy { path: PathBuf },
}

fn hint(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "\nWhat was saved is intact. Free some disk space, then run the same command to resume."
        }
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            "\nGive an --out that this user can write to."
        }
        _ => "",
    }
}

/// An out folder that is locked against other runs until this is dropped.
pub struct OutFolder {
    root: PathBuf,
    checkout: Checkout,
    page_due: Cell<Instant>,
    _lock: File,
}

impl OutFolder {
    pub fn open(root: &Path) -> Result<Self, Error> {
        let failed = |source| Error::Write { path: root.into(), source };
        create_private_folder(root).map_err(failed)?;
        access::restrict(root);
        for name in ["corpus", "findings"] {
            create_private_folder(&root.join(name)).map_err(failed)?;
        }
        let lock = File::open(root).map_err(failed)?;
        match acquire(&lock) {
            Ok(()) => remove_drafts(root),
            Err(TryLockError::WouldBlock) => return Err(Error::Busy { path: root.into() }),
            // Some network file systems have no locks.
            Err(TryLockError::Error(_)) => {}
        }
        let checkout = Checkout::new(Path::new("."));
        Ok(Self { root: root.into(), checkout, page_due: Instant::now().into(), _lock: lock })
    }

    /// Sets where reports look for source files. The default is the working folder.
    pub fn with_source(self, source: &Path) -> Self {
        Self { checkout: Checkout::new(source), ..self }
    }

    /// Reads the folder, and moves damaged files to `damaged/` so that they are neither read again nor overwritten.
    pub fn load(&self) -> Result<Saved, Error> {
        let mut saved = Saved::read(&self.root)?;
        for error in &mut saved.unusable {
            if let Error::Damaged { path, why } = error
                && let Some(place) = self.quarantine(path)
            {
                *why += &format!(" (moved to {})", place.display());
            }
        }
        Ok(saved)
    }

    /// Returns the file's new path. A damaged file of a finding takes the finding's whole folder along.
    fn quarantine(&self, file: &Path) -> Option<PathBuf> {
        let whole: PathBuf = file.strip_prefix(&self.root).ok()?.iter().take(2).collect();
        let first = self.root.join("damaged").join(&whole);
        let further = (2..).map(|number| PathBuf::from(format!("{}-{number}", first.display())));
        let place = [first.clone()].into_iter().chain(further).find(|place| !place.exists())?;
        create_private_folder(&self.root.join("damaged")).ok()?;
        create_private_folder(place.parent()?).ok()?;
        fs::rename(self.root.join(whole), &place).ok()?;
        Some(place)
    }

    /// Returns whether the sequence is new to the corpus.
    pub fn add_entry(&self, entry: &Entry) -> Result<bool, Error> {
        let name = name(&entry.sequence);
        let path = self.root.join("corpus").join(&name);
        let new = !path.exists();
        write(&path, entry.seal())?;
        // If the marker cannot be removed, the entry is only run once more.
        let _ = fs::remove_file(self.root.join("outdated").join(name));
        Ok(new)
    }

    /// Marks the coverage of every entry as coming from an earlier build, until the entry is added again.
    pub fn mark_corpus_outdated(&self) -> Result<(), Error> {
        let markers = self.root.join("outdated");
        let failed = |source| Error::Write { path: markers.clone(), source };
        create_private_folder(&markers).map_err(failed)?;
        for name in read::list(self.root.join("corpus"))?.iter().filter_map(|path| path.file_name()) {
            create_private(&markers.join(name)).map_err(failed)?;
        }
        Ok(())
    }

    pub fn put_builds(&self, builds: &BuildRecord) -> Result<(), Error> {
        write(&self.root.join("builds.json"), json(builds))
    }

    /// Moves an entry to `retired/`. Returns whether the sequence was in the corpus.
    pub fn retire(&self, sequence: &Sequence) -> Result<bool, Error> {
        let (name, retired) = (name(sequence), self.root.join("retired"));
        let moved = create_private_folder(&retired)
            .and_then(|()| fs::rename(self.root.join("corpus").join(&name), retired.join(name)));
        match moved {
            Err(source) if source.kind() != ErrorKind::NotFound => {
                Err(Error::Write { path: retired, source })
            }
            moved => Ok(moved.is_ok()),
        }
    }

    /// Writes a finding, or replaces it, and returns its folder.
    pub fn put_finding(&self, finding: &Finding, sequence: &Sequence) -> Result<PathBuf, Error> {
        let path = self.root.join(finding.folder());
        let folder = if path.exists() { path.clone() } else { self.root.join(".draft-finding") };
        create_private_folder(&folder).map_err(|source| Error::Write { path: folder.clone(), source })?;
        write(&folder.join("sequence"), sequence.seal())?;
        write(&folder.join("finding.json"), json(finding))?;
        self.put_replays(&folder, finding, sequence)?;
        let placed = create_private_folder(&self.root.join(finding.parent_folder()))
            .and_then(|()| fs::rename(folder, &path));
        placed.map_err(|source| Error::Write { path: path.clone(), source })?;
        // If a note has become a finding, or the reverse, remove the old copy.
        let severity = if finding.is_note() { Severity::Low } else { Severity::Note };
        self.remove_finding(&Finding { id: finding.id.clone(), severity, ..Finding::default() })?;
        Ok(path)
    }

    /// Rewrites `finding.json` of a stored finding, and keeps its sequence.
    pub fn update_finding(&self, finding: &Finding) -> Result<(), Error> {
        write(&self.root.join(finding.folder()).join("finding.json"), json(finding))
    }

    /// Rewrites `replay.sh` and `requests.har` of a stored finding.
    pub fn rewrite_replay_files(&self, finding: &Finding) -> Result<(), Error> {
        let folder = self.root.join(finding.folder());
        self.put_replays(&folder, finding, &read::read_stored(&folder.join("sequence"))?)
    }

    fn put_replays(&self, folder: &Path, finding: &Finding, sequence: &Sequence) -> Result<(), Error> {
        let sent = fs::metadata(folder.join("finding.json")).map_or(0, |file| file.mtime());
        write(&folder.join("requests.har"), json(&har::archive(finding, sequence, sent * 1000)))?;
        let path = folder.join("replay.sh");
        write(&path, script::replay_script(finding, sequence))?;
        // Some file systems have no permissions. `sh replay.sh` still works on them.
        let _ = fs::metadata(&path)
            .and_then(|file| fs::set_permissions(&path, Permissions::from_mode(file.mode() | 0o100)));
        Ok(())
    }

    /// Deletes a finding or a note, if it is there.
    pub fn remove_finding(&self, finding: &Finding) -> Result<(), Error> {
        let (path, aside) = (self.root.join(finding.folder()), self.root.join(".draft-removed"));
        let _ = fs::remove_dir_all(&aside);
        match fs::rename(&path, &aside).and_then(|()| fs::remove_dir_all(aside)) {
            Err(source) if source.kind() != ErrorKind::NotFound => Err(Error::Write { path, source }),
            _ => Ok(()),
        }
    }

    /// Writes `summary.json`, and `report.html` if it is due. `findings` includes the notes.
    pub fn put_summary<'a>(
        &self,
        summary: &Summary,
        findings: impl Iterator<Item = &'a Finding>,
    ) -> Result<(), Error> {
        write(&self.root.join("summary.json"), json(summary))?;
        let start = Instant::now();
        if start >= self.page_due.get() {
            self.put_page(summary, &Finding::ranked(findings))?;
            self.page_due.set(start + start.elapsed() * PAGE_PAUSE_FACTOR);
        }
        Ok(())
    }

    /// Writes `summary.json` and every report. `findings` includes the notes.
    pub fn put_reports<'a>(
        &self,
        summary: &Summary,
        findings: impl Iterator<Item = &'a Finding>,
        reach: &ReachedEdges,
        source_map: &SourceMap,
    ) -> Result<(), Error> {
        write(&self.root.join("summary.json"), json(summary))?;
        self.rewrite_reports(summary, findings, reach, source_map)
    }

    /// Writes every report, but not `summary.json`. `findings` includes the notes.
    pub fn rewrite_reports<'a>(
        &self,
        summary: &Summary,
        findings: impl Iterator<Item = &'a Finding>,
        reach: &ReachedEdges,
        source_map: &SourceMap,
    ) -> Result<(), Error> {
        let findings = Finding::ranked(findings);
        let put = |name, content| write(&self.root.join(name), content);
        self.put_page(summary, &findings)?;
        put("junit.xml", junit::report(summary, &findings))?;
        put("findings.sarif", json(&sarif::log(&findings, &self.checkout)))?;
        put("coverage.lcov", lcov::report(source_map, reach, &self.checkout))
    }

    fn put_page(&self, summary: &Summary, findings: &[&Finding]) -> Result<(), Error> {
        write(&self.root.join("report.html"), html::report(summary, findings, &self.checkout))
    }

    pub fn put_source_map(&self, source_map: &SourceMap) -> Result<(), Error> {
        write(&self.root.join("sources"), source_map.seal())
    }

    pub fn put_api_model(&self, knowledge: &Knowledge) -> Result<(), Error> {
        write(&self.root.join(API_MODEL), knowledge.seal())
    }

    pub fn put_reach(&self, reach: &ReachedEdges) -> Result<(), Error> {
        write(&self.root.join("campaign"), reach.seal())
    }
}

fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<(), Error> {
    write_atomically(path, content).map_err(|source| Error::Write { path: path.into(), source })
}

/// Deletes the drafts that a killed run left behind.
fn remove_drafts(root: &Path) {
    for folder in [root, &root.join("corpus")] {
        let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        for draft in paths.filter(|path| read::is_draft(path)) {
            let _ = fs::remove_file(&draft).or_else(|_| fs::remove_dir_all(&draft));
        }
    }
}

fn acquire(lock: &File) -> Result<(), TryLockError> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                std::thread::sleep(LOCK_TIMEOUT / 50)
            }
            taken => return taken,
        }
    }
}

fn name(sequence: &Sequence) -> String {
    format!("{:016x}", xxh3_64(&sequence.seal()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use spanfuzz_observation::Origin;

    #[test]
    fn a_damaged_file_is_skipped_and_a_newer_format_stops_the_run() {
        let root = tempfile::tempdir().unwrap();
        let folder = OutFolder::open(root.path()).unwrap();
        assert!(matches!(OutFolder::open(root.path()), Err(Error::Busy { .. })));
        let entry = Entry {
            sequence: Sequence::default(),
            coverage: [].into(),
            origin: Origin { is_seed: false, succeeded: true },
        };
        assert!(folder.add_entry(&entry).unwrap() && !folder.add_entry(&entry).unwrap());

        fs::write(root.path().join("corpus/cut"), &entry.seal()[..12]).unwrap();
        let saved = folder.load().unwrap();
        assert_eq!(saved.entries, [entry]);
        assert!(
            matches!(&saved.unusable[..], [error] if error.to_string().contains("corpus/cut: it is cut short"))
        );

        assert!(
            root.path().join("damaged/corpus/cut").exists() && folder.load().unwrap().unusable.is_empty()
        );

        fs::write(root.path().join("summary.json"), r#"{"format": 2}"#).unwrap();
        assert!(matches!(folder.load(), Err(Error::NewerFormat { .. })));
    }

    #[test]
    fn a_draft_is_ignored_by_readers_and_removed_by_the_next_run() {
        let root = tempfile::tempdir().unwrap();
        let draft = root.path().join("corpus/.draftA1b2C3");
        fs::create_dir(root.path().join("corpus")).unwrap();
        fs::write(&draft, "SPFZ").unwrap();
        assert!(Saved::read(root.path()).unwrap().unusable.is_empty() && draft.exists());
        OutFolder::open(root.path()).unwrap();
        assert!(!draft.exists());
    }
}
