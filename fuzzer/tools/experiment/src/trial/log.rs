//! The output of a trial's commands. A fuzzed service can write gigabytes, so this keeps only the end of the output
//! and the faults that were matched anywhere in it.

use std::collections::BTreeMap;
use std::io::{self, PipeWriter, Read, Write};
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use spanfuzz_observation::text::{one_line, truncate};

use crate::pattern::{Match, Pattern};

const TAIL_SIZE: usize = 64 << 10;

/// The longest match that is found even if it spans several reads.
const MAX_MATCH: usize = 16 << 10;
const MAX_FAULTS: usize = 200;
const MAX_TITLE: usize = 200;

/// This is written into the pipe to find out when everything before it has been read.
const MARK: &[u8] = b"\0spanfuzz-mark\0";

pub struct Log {
    pipe: PipeWriter,
    output: Arc<Mutex<Output>>,
    marks: Receiver<()>,
}

#[derive(Default)]
struct Output {
    tail: Vec<u8>,
    /// Each pattern comes with the number of bytes at the end of `tail` in which a match may still begin.
    patterns: Vec<(Pattern, usize)>,
    faults: BTreeMap<String, Instant>,
}

impl Log {
    pub fn new(patterns: &[Pattern]) -> io::Result<Self> {
        let (mut reader, pipe) = io::pipe()?;
        let (marked, marks) = channel();
        let patterns = patterns.iter().map(|pattern| (pattern.clone(), 0)).collect();
        let output = Arc::new(Mutex::new(Output { patterns, ..Output::default() }));
        let shared = output.clone();
        std::thread::spawn(move || {
            // The buffer is as large as the pipe, so a mark is never split between two reads.
            let mut buffer = vec![0; 1 << 20];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                let read = &buffer[..length];
                let mut output = shared.lock().unwrap_or_else(PoisonError::into_inner);
                match memchr::memmem::find(read, MARK) {
                    Some(at) => {
                        output.add(&[&read[..at], &read[at + MARK.len()..]].concat());
                        let _ = marked.send(());
                    }
                    None => output.add(read),
                }
            }
        });
        Ok(Self { pipe, output, marks })
    }

    pub fn pipe(&self) -> io::Result<PipeWriter> {
        self.pipe.try_clone()
    }

    /// Waits until the reader thread has processed everything that was written so far.
    fn output(&self) -> MutexGuard<'_, Output> {
        if (&self.pipe).write_all(MARK).is_ok() {
            let _ = self.marks.recv();
        }
        self.output.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add_fault(&self, title: &str) {
        self.output().faults.entry(title.into()).or_insert_with(Instant::now);
    }

    pub fn faults(&self) -> BTreeMap<String, Instant> {
        self.output().faults.clone()
    }

    pub fn tail(&self) -> Vec<u8> {
        let tail = &self.output().tail;
        tail[tail.len().saturating_sub(TAIL_SIZE)..].into()
    }

    /// Returns a suffix for an error message, which quotes the last error line or else the last line of the output.
    pub fn excerpt(&self) -> String {
        let tail = self.tail();
        let text = String::from_utf8_lossy(&tail);
        let lines = || text.lines().rev().map(str::trim).filter(|line| !line.is_empty());
        let line = lines().take(10).find(|line| line.starts_with("error")).or_else(|| lines().next());
        line.map(|line| format!("; last output: {}", one_line(&truncate(line, MAX_TITLE))))
            .unwrap_or_default()
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        std::fs::write(path, self.tail())
    }
}

impl Output {
    fn add(&mut self, bytes: &[u8]) {
        if self.tail.len() > 2 * TAIL_SIZE {
            self.tail.drain(..self.tail.len() - TAIL_SIZE);
        }
        self.tail.extend(bytes);
        for (pattern, unmatched) in &mut self.patterns {
            let text = &self.tail[self.tail.len() - bytes.len() - *unmatched..];
            // Only complete lines are matched, since a partial line would give a truncated title.
            let lines = &text[..text.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1)];
            let mut used = 0;
            for Match { text: name, end } in pattern.matches(lines) {
                used = end;
                if self.faults.len() < MAX_FAULTS {
                    let title = format!("log: {}", one_line(&truncate(name.trim(), MAX_TITLE)));
                    self.faults.entry(title).or_insert_with(Instant::now);
                }
            }
            *unmatched = (text.len() - used).min(MAX_MATCH);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_are_found_however_the_log_is_split() {
        let pattern = Pattern::try_from(r"panic\n\s+at (\S+:\d+)".to_string()).unwrap();
        let text = format!(
            "panic\n  at a.go:123\n{}panic\n  at b.go:45\npanic\n  at a.go:123\n",
            "noise\n".repeat(50)
        );
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..100 {
            let mut output = Output { patterns: vec![(pattern.clone(), 0)], ..Output::default() };
            for chunk in text.as_bytes().chunks(rng.usize(1..60)) {
                output.add(chunk);
            }
            assert_eq!(output.faults.keys().collect::<Vec<_>>(), ["log: a.go:123", "log: b.go:45"]);
        }
    }

    #[test]
    fn only_the_end_of_a_flood_is_kept() {
        let log = Log::new(&[]).unwrap();
        log.pipe()
            .unwrap()
            .write_all(("noise\n".repeat(TAIL_SIZE) + "error: full\nbye\n").as_bytes())
            .unwrap();
        assert_eq!((log.tail().len(), log.excerpt().as_str()), (TAIL_SIZE, "; last output: error: full"));
    }
}
