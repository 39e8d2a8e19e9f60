//! Runs the built command in a folder of its own.

use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_spanfuzz");

const MAX_RUNS: usize = 8;

pub struct Workspace(TempDir);

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Workspace {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Writes a HAR file. See [`har`].
    pub fn seeds(&self, name: &str, lines: &[&str]) {
        self.write(name, har(lines));
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(line.split_whitespace()).current_dir(self.0.path()).env_remove("SPANFUZZ_TOKEN");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spanfuzz(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    /// Resumes a run until it has got somewhere. Once is mostly enough, and the limit only keeps out bad luck.
    pub fn fuzz_until(&self, line: &str, has_arrived: impl Fn() -> bool) -> Ran {
        for _ in 1..MAX_RUNS {
            let ran = self.spanfuzz(line);
            if !matches!(ran.code, Some(0 | 1)) || has_arrived() {
                return ran;
            }
        }
        self.spanfuzz(line)
    }

    /// The same, until so many findings have been reproduced.
    #[track_caller]
    pub fn fuzz_for(&self, findings: usize, line: &str) -> Ran {
        let reproduced = || self.findings().iter().filter(|finding| finding["reproduced"] == true).count();
        self.fuzz_until(line, || reproduced() >= findings).exits(1)
    }

    /// `summary.json` of the default out folder, or null.
    pub fn summary(&self) -> Value {
        let bytes = std::fs::read(self.path("spanfuzz-out/summary.json"));
        bytes.map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap())
    }

    /// Returns once the run in the default out folder has counted as many more.
    #[track_caller]
    pub fn await_requests(&self, more: u64) {
        let sent = || self.summary()["requests"].as_u64().unwrap_or_default();
        let wanted = sent() + more;
        super::eventually("the run went on", || sent() >= wanted);
    }

    /// Returns once it has sent requests since the call. The next two summaries may still tell of earlier ones.
    #[track_caller]
    pub fn await_fresh_requests(&self) {
        for _ in 0..3 {
            self.await_requests(1);
        }
    }

    /// What a folder of the default out folder holds.
    pub fn stored(&self, folder: &str) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.path("spanfuzz-out").join(folder)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    pub fn findings(&self) -> Vec<Value> {
        let read = |folder: PathBuf| std::fs::read(folder.join("finding.json")).unwrap();
        self.stored("findings")
            .into_iter()
            .map(|folder| serde_json::from_slice(&read(folder)).unwrap())
            .collect()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// For a short run on a service with faults, which may or may not find one.
    #[track_caller]
    pub fn completes(self) -> Self {
        let code = i32::from(self.code == Some(1));
        self.exits(code)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "{text}\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Any run may note that it withholds a mutant.
    #[track_caller]
    pub fn notes_no_trouble(&self) {
        let mut notes = self.stderr.lines().filter(|line| line.contains("note:"));
        assert!(notes.all(|note| note.contains("are withheld")), "{}", self.stderr);
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// Each line is `METHOD TARGET [JSON BODY] [-> JSON ANSWER]`, recorded as a success.
pub fn har(lines: &[&str]) -> String {
    let entries = lines.iter().map(|line| {
        let (request, answer) = line.split_once(" -> ").unwrap_or((line, ""));
        let words: Vec<&str> = request.splitn(3, ' ').collect();
        let mut request = json!({ "method": words[0], "url": format!("http://recorded.test{}", words[1]) });
        if let Some(body) = words.get(2) {
            request["postData"] = json!({ "mimeType": "application/json", "text": body });
        }
        let response =
            json!({ "status": 200, "content": { "mimeType": "application/json", "text": answer } });
        json!({ "startedDateTime": "2026-01-05T09:00:00Z", "request": request, "response": response })
    });
    json!({ "log": { "entries": entries.collect::<Value>() } }).to_string()
}
