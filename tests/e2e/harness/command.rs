//! Runs the built command in a temporary folder, and checks its output.

use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{POLL_INTERVAL, Running, Signal, is_alive};

pub const BINARY: &str = env!("CARGO_BIN_EXE_spanfuzz");

/// A temporary folder, which is the working directory of the commands that a test runs.
pub struct Workspace(TempDir);

/// The exit code and the output of a command that has ended.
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

    /// Prepares a `spanfuzz` command. `line` is split into arguments at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command.env_remove("SPANFUZZ_TOKEN").env_remove("SPANFUZZ_LOG");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spanfuzz(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    /// Runs one campaign, and interrupts it as soon as it reaches the goal. The test fails if the campaign spends its
    /// `--requests` first.
    #[track_caller]
    pub fn fuzz_until(&self, line: &str, goal: impl Fn() -> bool) -> Ran {
        assert!(line.contains("--requests"), "the test must state its budget");
        let running = Running::spawn(self, line);
        while is_alive(running.pid()) && !goal() {
            std::thread::sleep(POLL_INTERVAL);
        }
        let ran = running.end(Signal::INT);
        assert!(
            goal(),
            "the goal was not reached within the budget of `{line}`\n{}\n{}",
            ran.stdout,
            ran.stderr
        );
        ran
    }

    /// Runs one campaign, which must reproduce at least this many findings within its `--requests`. It spends the whole
    /// budget, so that a false or duplicate finding also has the chance to appear.
    #[track_caller]
    pub fn fuzz_for(&self, findings: usize, line: &str) -> Ran {
        assert!(line.contains("--requests"), "the test must state its budget");
        let ran = self.spanfuzz(line).exits(1);
        let reproduced = self.findings().iter().filter(|finding| finding["reproduced"] == true).count();
        assert!(
            reproduced >= findings,
            "{reproduced} of {findings} within the budget of `{line}`\n{}",
            ran.stdout
        );
        ran
    }

    /// Returns the `summary.json` of the default out folder, or null if there is none yet.
    pub fn summary(&self) -> Value {
        let bytes = std::fs::read(self.path("spanfuzz-out/summary.json"));
        bytes.map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap())
    }

    /// Waits until the summary in the default out folder counts this many more requests.
    #[track_caller]
    pub fn await_requests(&self, more: u64) {
        let sent = || self.summary()["requests"].as_u64().unwrap_or_default();
        let wanted = sent() + more;
        super::eventually("the run sent more requests", || sent() >= wanted);
    }

    /// Waits until the run has sent requests after this call. The next two summaries may still count only earlier ones.
    #[track_caller]
    pub fn await_fresh_requests(&self) {
        for _ in 0..3 {
            self.await_requests(1);
        }
    }

    /// Lists a subfolder of the default out folder.
    pub fn stored(&self, folder: &str) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.path("spanfuzz-out").join(folder)).into_iter().flatten();
        // A hidden file is a draft that a run is writing, or was writing when it was killed.
        let entries = entries
            .map(Result::unwrap)
            .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        entries.map(|entry| entry.path()).collect()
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

    /// Accepts exit code 0 or 1, for a short run that may or may not find a fault.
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

    /// Asserts that the run printed no note, except that mutants are withheld, which any run may print.
    #[track_caller]
    pub fn has_no_notes(&self) {
        let mut notes = self.stderr.lines().filter(|line| line.contains("note:"));
        assert!(notes.all(|note| note.contains("are withheld")), "{}", self.stderr);
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// Builds a HAR file. Each line is `METHOD TARGET [JSON BODY] [-> JSON RESPONSE]`, and is recorded with status 200.
pub fn har(lines: &[&str]) -> String {
    let entries = lines.iter().map(|line| {
        let (request, response_body) = line.split_once(" -> ").unwrap_or((line, ""));
        let words: Vec<&str> = request.splitn(3, ' ').collect();
        let mut request = json!({ "method": words[0], "url": format!("http://recorded.test{}", words[1]) });
        if let Some(body) = words.get(2) {
            request["postData"] = json!({ "mimeType": "application/json", "text": body });
        }
        let response =
            json!({ "status": 200, "content": { "mimeType": "application/json", "text": response_body } });
        json!({ "startedDateTime": "2026-01-05T09:00:00Z", "request": request, "response": response })
    });
    json!({ "log": { "entries": entries.collect::<Value>() } }).to_string()
}
