//! Replay, trace, doctor and the generated scripts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::harness::{BINARY, Mock, Ran, Seen, Workspace};

const CREATE: &str = r#"POST /notes {"title":"milk"} -> {"id":57,"title":"milk"}"#;
const READ: &str = "GET /notes/57?width=40";
const DELETE: &str = "DELETE /notes/57";
const LIST: &str = r#"GET /notes -> [{"id":57}]"#;

/// A colleague owns the notes up to this ID, which include the one in the recording.
const LAST_FOREIGN_ID: u64 = 100;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// A read with a width that is not a number gets this response.
    BadWidth(u16, &'static str),
    /// A delete works, and then fails.
    BadDelete,
    /// A delete of one of the colleague's notes fails, and leaves the note there.
    Stuck,
    /// Like `Stuck`, except for the note in the recording.
    StuckElsewhere,
    /// Creates are rejected.
    Full,
    /// Creates work, and every read gets this status.
    Reads(u16),
    Everything(u16),
    Login,
}

const FAULTY: Mode = Mode::BadWidth(500, "invalid literal for int");

struct State {
    mode: Mode,
    ids: BTreeSet<u64>,
    last_id: u64,
}

impl State {
    fn respond(&mut self, seen: &Seen) -> (u16, &'static str, String) {
        let (route, query) = seen.line.split_once('?').unwrap_or((&seen.line, ""));
        let (method, path) = route.split_once(' ').unwrap_or_default();
        let id =
            path.strip_prefix("/notes/").and_then(|id| id.parse().ok()).filter(|id| self.ids.contains(id));
        let has_bad_width = query.strip_prefix("width=").is_some_and(|width| width.parse::<u32>().is_err());
        let (status, body) = match (self.mode, method, id) {
            (Mode::Login, ..) => return (302, "Location: /login\r\n", String::new()),
            (Mode::Everything(status), ..) | (Mode::Reads(status), "GET", _) => (status, json!({})),
            (Mode::Full, "POST", _) => (403, json!({ "error": "quota exceeded" })),
            (_, "POST", _) if path == "/notes" => {
                self.last_id += 1;
                self.ids.insert(self.last_id);
                let note: Value = serde_json::from_str(&seen.body).unwrap_or_default();
                (201, json!({ "id": self.last_id, "title": note.get("title") }))
            }
            (_, "GET", _) if path == "/notes" => (200, json!([{ "id": 57 }])),
            (Mode::BadWidth(status, error), "GET", Some(_)) if has_bad_width => {
                (status, json!({ "error": error }))
            }
            (_, "GET", Some(id)) => (200, json!({ "id": id })),
            (Mode::StuckElsewhere, "DELETE", Some(57)) => (200, json!({})),
            (Mode::Stuck | Mode::StuckElsewhere, "DELETE", Some(_)) => {
                (500, json!({ "error": "it is locked" }))
            }
            (mode, "DELETE", Some(id)) => {
                self.ids.remove(&id);
                if mode == Mode::BadDelete {
                    (500, json!({ "error": "index is stale" }))
                } else {
                    (200, json!({}))
                }
            }
            _ => (404, json!({})),
        };
        (status, "", body.to_string())
    }
}

struct Notes {
    mock: Mock,
    state: Arc<Mutex<State>>,
    work: Workspace,
}

impl Notes {
    fn start(mode: Mode, seeds: &[&str]) -> Self {
        let state = Arc::new(Mutex::new(State { mode, ids: BTreeSet::new(), last_id: 0 }));
        let shared = state.clone();
        let mock = Mock::with_headers(move |seen| shared.lock().unwrap().respond(seen));
        let notes = Self { mock, state, work: Workspace::new() };
        notes.work.seeds("seeds.har", seeds);
        notes.reset(mode);
        notes
    }

    /// Leaves only the colleague's notes.
    fn reset(&self, mode: Mode) {
        *self.state.lock().unwrap() = State { mode, ids: (1..=LAST_FOREIGN_ID).collect(), last_id: 1000 };
    }

    fn is_unchanged(&self) -> bool {
        self.state.lock().unwrap().ids.iter().copied().eq(1..=LAST_FOREIGN_ID)
    }

    fn deletes(&self) -> usize {
        self.mock.seen().iter().filter(|seen| seen.line.starts_with("DELETE")).count()
    }

    fn spanfuzz(&self, line: &str) -> Ran {
        self.work.spanfuzz(&format!("{line} --url {} --timeout 60s", self.mock.url()))
    }

    /// Returns the folder of the only finding.
    fn find(&self, flags: &str) -> PathBuf {
        self.spanfuzz(&format!("run --seeds seeds.har --seed 1 --requests 1000 {flags}")).exits(1);
        let [folder] = &self.work.stored("findings")[..] else { panic!("{:?}", self.work.findings()) };
        folder.clone()
    }

    fn script(&self, folder: &Path, flags: &[&str]) -> Ran {
        let mut script = Command::new("sh");
        script.arg(folder.join("replay.sh")).arg(self.mock.url()).args(flags).env("TIMEOUT", "60");
        script.output().unwrap().into()
    }
}

#[test]
fn a_replay_fails_passes_or_is_inconclusive() {
    let notes = Notes::start(FAULTY, &[CREATE, READ, DELETE]);
    let folder = notes.find("");
    for (mode, code, text) in [
        (FAULTY, 1, "it still fails"),
        (Mode::BadWidth(500, "nil pointer"), 1, "a different fault"),
        (Mode::BadWidth(200, ""), 0, "no longer fails"),
        (Mode::BadWidth(400, "bad width"), 0, "no longer fails"),
        (Mode::BadWidth(422, "bad width"), 0, "no longer fails"),
        (Mode::BadWidth(429, ""), 2, "inconclusive"),
        (Mode::BadWidth(503, ""), 2, "inconclusive"),
        (Mode::Full, 2, "inconclusive"),
        (Mode::Reads(401), 2, "inconclusive"),
        (Mode::Reads(403), 2, "inconclusive"),
        (Mode::Reads(404), 2, "inconclusive"),
        (Mode::Everything(400), 2, "inconclusive"),
        (Mode::Everything(500), 2, "inconclusive"),
        (Mode::Login, 2, "inconclusive"),
    ] {
        notes.reset(mode);
        notes.spanfuzz(&format!("replay {}", folder.display())).exits(code).says(text);
        notes.spanfuzz("replay spanfuzz-out").exits(code);
        notes.script(&folder, &[]).exits(code).says(text);
    }

    // Only a control shows whether these rejections are about the input.
    notes.reset(Mode::BadWidth(404, "no such layout"));
    notes.spanfuzz("replay spanfuzz-out").exits(0);
    notes.reset(Mode::Reads(400));
    notes.spanfuzz("replay spanfuzz-out").exits(2).says("known to succeed fails too");

    let url = format!("http://{}", crate::harness::CLOSED);
    notes.work.spanfuzz(&format!("replay spanfuzz-out --url {url}")).exits(2).says("inconclusive");
}

#[test]
fn replay_trace_and_rules_delete_what_they_create() {
    let notes = Notes::start(FAULTY, &[CREATE, READ, DELETE]);
    let folder = notes.find("");
    assert_eq!(notes.work.findings()[0]["needs_disposable"], false);
    notes.work.seeds("create.har", &[CREATE, READ]);
    let leaves_nothing = |line: &str, code| {
        notes.reset(FAULTY);
        notes.spanfuzz(line).exits(code);
        assert!(notes.is_unchanged() && notes.state.lock().unwrap().last_id > 1000, "{line}");
    };
    leaves_nothing("replay spanfuzz-out", 1);
    leaves_nothing("trace create.har", 0);
    leaves_nothing("rules --seeds create.har", 0);
    std::fs::rename(folder, notes.work.path("lone")).unwrap();
    leaves_nothing("replay lone", 1);
}

#[test]
fn a_finding_that_changes_other_data_says_that_it_needs_disposable() {
    let notes = Notes::start(Mode::StuckElsewhere, &[DELETE]);
    let ran = notes.spanfuzz("run --seeds seeds.har --seed 1 --requests 1000 --disposable").exits(1);
    assert!(ran.stdout.trim_end().ends_with("--disposable"), "{}", ran.stdout);
    let folder = notes.work.stored("findings").remove(0);
    assert_eq!(notes.work.findings()[0]["needs_disposable"], true);
    notes.work.spanfuzz(&format!("show {}", folder.display())).says("only with --disposable");

    let before = notes.mock.seen().len();
    notes.spanfuzz("replay spanfuzz-out").exits(2).says("found with --disposable");
    notes.script(&folder, &[]).exits(2).says("give --disposable");
    assert!(notes.mock.seen()[before..].iter().all(|seen| seen.line == DELETE));
    notes.spanfuzz("replay spanfuzz-out --disposable").exits(1);
    notes.script(&folder, &["--disposable"]).exits(1);
}

#[test]
fn a_disposable_run_does_not_mark_a_finding_on_its_own_objects() {
    let notes = Notes::start(Mode::BadDelete, &[CREATE, DELETE]);
    notes.find("--disposable");
    assert_eq!(notes.work.findings()[0]["needs_disposable"], false);
    notes.spanfuzz("replay spanfuzz-out").exits(1);
}

#[test]
fn a_lone_finding_may_not_write_where_only_the_seeds_did() {
    let notes = Notes::start(Mode::Stuck, &[DELETE]);
    notes.work.seeds("list.har", &[LIST]);
    let folder = notes.find("--seeds list.har");
    notes.spanfuzz("replay spanfuzz-out").exits(1);

    let before = notes.deletes();
    std::fs::rename(folder, notes.work.path("lone")).unwrap();
    notes.spanfuzz("replay lone").exits(2).says("--seeds");
    assert_eq!(notes.deletes(), before);
    notes.spanfuzz("replay lone --seeds seeds.har").exits(1);
}

#[test]
fn doctor_passes_and_leaves_nothing_behind() {
    let notes = Notes::start(FAULTY, &[CREATE, READ]);
    notes.work.seeds(
        "foreign.har",
        &[LIST, DELETE, r#"PUT /settings {"theme":"dark"}"#, r#"POST /mails {"text":"hi"}"#],
    );
    notes.spanfuzz("doctor --seeds seeds.har foreign.har").exits(0).says("left out 3 requests");
    let writes: Vec<_> =
        notes.mock.seen().into_iter().map(|it| it.line).filter(|it| !it.starts_with("GET")).collect();
    assert_eq!(writes, ["POST /notes", "DELETE /notes/1001"]);

    notes.reset(Mode::Login);
    notes.spanfuzz("doctor --seeds foreign.har").exits(3).says("the credentials are not accepted");
}

#[test]
fn the_printed_command_works_when_pasted_and_holds_no_credential() {
    let mock = Mock::start(|seen| match seen.header("authorization") {
        "Bearer sesame-123" if seen.line == "GET /broken" => (500, "it is broken".into()),
        "Bearer sesame-123" => (200, String::new()),
        _ => (401, String::new()),
    });
    let work = Workspace::new();
    work.seeds("seeds.har", &["GET /fine", "GET /broken"]);
    work.write("my $config.toml", "timeout = '60s'");
    let mut run = work.command(&format!("run --seeds seeds.har --requests 100 --url {}", mock.url()));
    run.args(["--out", "it's out", "--config", "my $config.toml", "-H", "Authorization: Bearer sesame-123"]);
    let ran = Ran::from(run.env("API_TOKEN", "sesame-123").output().unwrap()).exits(1);
    let arguments = ran.stdout.lines().find_map(|line| line.strip_prefix("Next: spanfuzz ")).unwrap();
    assert!(!arguments.contains("sesame"), "{arguments}");

    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("\"$0\" {arguments}"), BINARY]).current_dir(work.path(""));
    Ran::from(shell.env("API_TOKEN", "sesame-123").output().unwrap()).exits(1).says("it is broken");
}

#[test]
fn a_trace_that_cannot_be_written_is_an_error() {
    let notes = Notes::start(FAULTY, &[LIST]);
    let mut trace = notes.work.command(&format!("trace seeds.har --json --url {}", notes.mock.url()));
    trace.stdout(std::fs::File::options().write(true).open("/dev/full").unwrap());
    Ran::from(trace.output().unwrap()).exits(2).says("standard output");
}
