//! What a trial's commands print. A fuzzed service can write gigabytes, so only the end is kept, and the faults in it.

use std::collections::BTreeMap;
use std::io::{self, PipeWriter, Read, Write};
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use spanfuzz_observation::text::{cut, one_line};

use crate::pattern::Pattern;

const KEPT: usize = 64 << 10;

/// How far back a match may begin.
const REACH: usize = 16 << 10;
const MAX_FAULTS: usize = 200;
const MAX_TITLE: usize = 200;

/// We write this into the pipe, to learn when all before it has been read.
const MARK: &[u8] = b"\0spanfuzz-mark\0";

pub struct Log {
    pipe: PipeWriter,
    seen: Arc<Mutex<Seen>>,
    marks: Receiver<()>,
}

#[derive(Default)]
struct Seen {
    tail: Vec<u8>,
    /// With the bytes at the end of the tail that each may still match.
    patterns: Vec<(Pattern, usize)>,
    faults: BTreeMap<String, Instant>,
}

impl Log {
    pub fn new(patterns: &[Pattern]) -> io::Result<Self> {
        let ((mut reader, pipe), (marked, marks)) = (io::pipe()?, channel());
        let patterns = patterns.iter().map(|pattern| (pattern.clone(), 0)).collect();
        let seen = Arc::new(Mutex::new(Seen { patterns, ..Seen::default() }));
        let shared = seen.clone();
        std::thread::spawn(move || {
            // As large as the pipe, so that one read has all of a mark.
            let mut buffer = vec![0; 1 << 20];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                let read = &buffer[..length];
                let mut seen = shared.lock().unwrap_or_else(PoisonError::into_inner);
                match memchr::memmem::find(read, MARK) {
                    Some(at) => {
                        seen.add(&[&read[..at], &read[at + MARK.len()..]].concat());
                        let _ = marked.send(());
                    }
                    None => seen.add(read),
                }
            }
        });
        Ok(Self { pipe, seen, marks })
    }

    pub fn pipe(&self) -> io::Result<PipeWriter> {
        self.pipe.try_clone()
    }

    /// With all that has been written so far.
    fn seen(&self) -> MutexGuard<'_, Seen> {
        if (&self.pipe).write_all(MARK).is_ok() {
            let _ = self.marks.recv();
        }
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add_fault(&self, title: &str) {
        self.seen().faults.entry(title.into()).or_insert_with(Instant::now);
    }

    pub fn faults(&self) -> BTreeMap<String, Instant> {
        self.seen().faults.clone()
    }

    pub fn tail(&self) -> Vec<u8> {
        let tail = &self.seen().tail;
        tail[tail.len().saturating_sub(KEPT)..].into()
    }

    /// For the end of a message: the last line that tells of an error, or else the last line.
    pub fn last_words(&self) -> String {
        let tail = self.tail();
        let text = String::from_utf8_lossy(&tail);
        let lines = || text.lines().rev().map(str::trim).filter(|line| !line.is_empty());
        let line = lines().take(10).find(|line| line.starts_with("error")).or_else(|| lines().next());
        line.map(|line| format!("; it said: {}", one_line(&cut(line, MAX_TITLE)))).unwrap_or_default()
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        std::fs::write(path, self.tail())
    }
}

impl Seen {
    fn add(&mut self, bytes: &[u8]) {
        if self.tail.len() > 2 * KEPT {
            self.tail.drain(..self.tail.len() - KEPT);
        }
        self.tail.extend(bytes);
        for (pattern, open) in &mut self.patterns {
            let text = &self.tail[self.tail.len() - bytes.len() - *open..];
            // A line that is not yet whole would give a name that is cut short.
            let lines = &text[..text.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1)];
            let mut used = 0;
            for (name, end) in pattern.names(lines) {
                used = end;
                if self.faults.len() < MAX_FAULTS {
                    let title = format!("log: {}", one_line(&cut(name.trim(), MAX_TITLE)));
                    self.faults.entry(title).or_insert_with(Instant::now);
                }
            }
            *open = (text.len() - used).min(REACH);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_are_found_however_the_log_is_cut() {
        let pattern = Pattern::try_from(r"panic\n\s+at (\S+:\d+)".to_string()).unwrap();
        let text = format!(
            "panic\n  at a.go:123\n{}panic\n  at b.go:45\npanic\n  at a.go:123\n",
            "noise\n".repeat(50)
        );
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..100 {
            let mut seen = Seen { patterns: vec![(pattern.clone(), 0)], ..Seen::default() };
            text.as_bytes().chunks(rng.usize(1..60)).for_each(|chunk| seen.add(chunk));
            assert_eq!(seen.faults.keys().collect::<Vec<_>>(), ["log: a.go:123", "log: b.go:45"]);
        }
    }

    #[test]
    fn only_the_end_of_a_flood_is_kept() {
        let log = Log::new(&[]).unwrap();
        log.pipe().unwrap().write_all(("noise\n".repeat(KEPT) + "error: full\nbye\n").as_bytes()).unwrap();
        assert_eq!((log.tail().len(), log.last_words().as_str()), (KEPT, "; it said: error: full"));
    }
}
