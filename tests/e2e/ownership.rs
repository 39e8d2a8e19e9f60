//! Clean-up deletes only what it can prove to be ours.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use spanfuzz_ir::time::rfc3339;

use crate::harness::{Mock, Ran, Seen, Workspace};

const CREATE: &str = r#"POST /cards {"label":"Buy tea"} -> {"id":48213}"#;
const UPDATE: &str = r#"PUT /cards/48213 {"label":"Buy coffee"} -> {}"#;

#[derive(Clone, Copy, Default, PartialEq)]
enum Reads {
    #[default]
    ByKey,
    /// There is only a list, with ten cards on a page.
    ByList,
    /// `POST /cards/get` and `POST /cards/delete` take the key in their bodies.
    ByCall,
    Never,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Deletes {
    #[default]
    Remove,
    Mark,
    DoNothing,
    Fail,
}

struct Card {
    label: String,
    is_ours: bool,
    is_marked: bool,
}

/// Numbered cards. Neither a create nor an update returns what it has stored.
#[derive(Default)]
struct Board {
    cards: BTreeMap<u64, Card>,
    last: u64,
    reads: Reads,
    deletes: Deletes,
    /// If set, every request gets this status.
    failure: Option<u16>,
    /// The board is wiped when it has given out this number.
    wipe_at: Option<u64>,
    deleted_of_others: Vec<u64>,
}

impl Board {
    /// Starts a new database, in which a colleague has made cards. Every other one is like the seed's.
    fn wipe(&mut self) {
        let card = |id| {
            let label = if id % 2 == 0 { "Buy tea".into() } else { format!("Task {id}") };
            (id, Card { label, is_ours: false, is_marked: false })
        };
        self.cards = (1..=self.last).map(card).collect();
    }

    fn ours(&self) -> usize {
        self.cards.values().filter(|card| card.is_ours && !card.is_marked).count()
    }

    fn show(&self, id: u64) -> Value {
        json!({ "id": id, "label": self.cards[&id].label, "removed": self.cards[&id].is_marked })
    }

    fn respond(&mut self, seen: &Seen) -> (u16, Value) {
        if let Some(status) = self.failure {
            return (status, json!({ "error": "no" }));
        }
        let (method, target) = seen.line.split_once(' ').unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let body: Value = serde_json::from_str(&seen.body).unwrap_or_default();
        let label = body["label"].as_str().filter(|label| label.len() <= 32).map(String::from);
        let (method, id) = match (method, path) {
            ("POST", "/cards/get") if self.reads == Reads::ByCall => ("READ", body["id"].as_u64()),
            ("POST", "/cards/delete") if self.reads == Reads::ByCall => ("DELETE", body["id"].as_u64()),
            ("GET", _) if self.reads == Reads::ByKey => ("READ", path.replace("/cards/", "").parse().ok()),
            _ => (method, path.replace("/cards/", "").parse().ok()),
        };
        match (method, id.filter(|id| self.cards.contains_key(id)), label) {
            ("POST", _, Some(label)) if path == "/cards" => {
                if self.wipe_at == Some(self.last) {
                    self.wipe();
                }
                self.last += 1;
                self.cards.insert(self.last, Card { label, is_ours: true, is_marked: false });
                (201, json!({ "id": self.last }))
            }
            ("GET", ..) if path == "/cards" && self.reads == Reads::ByList => {
                let start: usize = query.replace("from=", "").parse().unwrap_or_default();
                let page: Vec<Value> =
                    self.cards.keys().skip(start).take(10).map(|&id| self.show(id)).collect();
                let next = (page.len() == 10).then(|| format!("/cards?from={}", start + 10));
                (200, json!({ "cards": page, "next": next }))
            }
            ("READ", Some(id), _) => (200, self.show(id)),
            ("PUT", Some(id), Some(label)) => {
                self.cards.get_mut(&id).unwrap().label = label;
                (200, json!({}))
            }
            ("DELETE", Some(id), _) => {
                if !self.cards[&id].is_ours {
                    self.deleted_of_others.push(id);
                }
                match self.deletes {
                    Deletes::Remove => _ = self.cards.remove(&id),
                    Deletes::Mark => self.cards.get_mut(&id).unwrap().is_marked = true,
                    Deletes::DoNothing => {}
                    Deletes::Fail => return (500, json!({ "error": "the card is stuck" })),
                }
                (200, json!({}))
            }
            _ => (404, json!({ "error": "not found" })),
        }
    }
}

struct Trial {
    work: Workspace,
    mock: Mock,
    board: Arc<Mutex<Board>>,
}

impl Trial {
    fn new(board: Board, traffic: &[&str]) -> Self {
        let board = Arc::new(Mutex::new(board));
        let (served, work) = (board.clone(), Workspace::new());
        let mock = Mock::start(move |seen| {
            let (status, body) = served.lock().unwrap().respond(seen);
            (status, body.to_string())
        });
        work.seeds("traffic.har", traffic);
        work.write(
            "spanfuzz.toml",
            format!("url = '{}'\nwithout = ['learned']\ntimeout = '60s'", mock.url()),
        );
        Self { work, mock, board }
    }

    /// Runs a campaign that leaves some cards.
    fn after_run(board: Board, traffic: &[&str]) -> Self {
        let trial = Self::new(board, traffic);
        trial.run("--requests 400");
        assert!(trial.board().ours() > 10, "{}", trial.board().ours());
        trial
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap()
    }

    fn run(&self, flags: &str) -> Ran {
        self.work.spanfuzz(&format!("run --seeds traffic.har {flags}")).exits(0)
    }

    fn cleanup(&self) -> Ran {
        self.work.spanfuzz("cleanup")
    }
}

#[test]
fn our_objects_are_deleted_and_those_that_have_their_numbers_elsewhere_are_not() {
    let by_call = [
        CREATE,
        r#"POST /cards/get {"id":48213} -> {"id":48213}"#,
        r#"POST /cards {"label":"Call Bo"} -> {"id":48214}"#,
        r#"POST /cards/delete {"id":48214} -> {}"#,
    ];
    for (reads, traffic) in
        [(Reads::ByKey, &[CREATE, UPDATE][..]), (Reads::ByList, &[CREATE]), (Reads::ByCall, &by_call)]
    {
        let trial = Trial::after_run(Board { reads, ..Board::default() }, traffic);
        let ours = std::mem::take(&mut trial.board().cards);
        trial.board().wipe();
        trial
            .cleanup()
            .exits(1)
            .says("it differs from the object that the campaign created")
            .says("0 objects deleted");
        assert_eq!(trial.board().deleted_of_others, [0; 0]);

        trial.board().cards = ours;
        trial.cleanup().exits(0);
        assert_eq!(trial.board().ours(), 0);
    }
}

#[test]
fn a_resumed_run_after_a_wipe_deletes_only_its_new_objects() {
    let trial = Trial::after_run(Board::default(), &[CREATE]);
    trial.board().wipe();
    trial.run("--requests 2500 --max-objects 10 --in-flight 2");
    let board = trial.board();
    assert_eq!(board.deleted_of_others, [0; 0]);
    assert!(board.ours() <= 20, "{} of {}", board.ours(), board.last);
}

#[test]
fn a_wipe_in_the_middle_of_a_run_is_noticed() {
    let trial = Trial::new(Board { wipe_at: Some(40), ..Board::default() }, &[CREATE]);
    trial.run("--requests 1500 --max-objects 40 --in-flight 1");
    trial.cleanup().exits(1);
    let board = trial.board();
    assert_eq!(board.deleted_of_others, [0; 0]);
    // The first cards after the wipe may be left, if they are like the colleague's.
    assert!(board.last > 100 && board.ours() < board.last as usize / 4, "{} of {}", board.ours(), board.last);
}

#[test]
fn a_wrong_url_or_login_loses_nothing_from_the_log() {
    let trial = Trial::after_run(Board::default(), &[CREATE]);
    let requests = trial.mock.seen().len();
    trial.work.spanfuzz(&format!("cleanup --url {}/v2", trial.mock.url())).exits(1).says("it was created at");
    assert_eq!(trial.mock.seen().len(), requests);
    for status in [404, 401, 200] {
        trial.board().failure = Some(status);
        trial.cleanup().exits(1).says("0 objects deleted");
    }
    trial.board().failure = None;
    trial.cleanup().exits(0);
    assert_eq!(trial.board().ours(), 0);
}

#[test]
fn the_cap_holds_for_many_operations() {
    let kinds: Vec<String> =
        (0..60u8).map(|n| format!("{}{}things", (b'a' + n / 26) as char, (b'a' + n % 26) as char)).collect();
    let body = json!({ "content": { "application/json": { "schema": { "required": ["label"], "properties": { "label": { "type": "string" } } } } } });
    let mut paths = json!({});
    for kind in &kinds {
        paths[format!("/{kind}")] = json!({ "post": { "requestBody": body } });
        paths[format!("/{kind}/{{id}}")] = json!({ "get": {}, "delete": {} });
    }
    let state = Arc::new(Mutex::new((0, BTreeMap::<String, Value>::new())));
    let served = state.clone();
    let mock = Mock::start(move |seen| {
        let (last, objects) = &mut *served.lock().unwrap();
        let (method, path) =
            seen.line.split('?').next().unwrap_or_default().split_once(' ').unwrap_or_default();
        let body: Value = serde_json::from_str(&seen.body).unwrap_or_default();
        match (method, objects.get(path)) {
            ("POST", _) if kinds.iter().any(|kind| path.strip_prefix('/') == Some(kind)) => {
                *last += 1;
                let object = json!({ "id": last, "label": body["label"], "at": rfc3339(now_ms()) });
                objects.insert(format!("{path}/{last}"), object.clone());
                (201, object.to_string())
            }
            ("GET", Some(object)) => (200, object.to_string()),
            ("DELETE", Some(_)) => (200, objects.remove(path).unwrap().to_string()),
            _ => (404, "{}".into()),
        }
    });
    let work = Workspace::new();
    work.write("api.json", json!({ "openapi": "3.0.0", "paths": paths }).to_string());
    let flags = "--requests 4000 --max-objects 10 --in-flight 4 --without learned --timeout 60s";
    work.spanfuzz(&format!("run --url {} --seeds api.json {flags}", mock.url())).exits(0);
    let (created, objects) = &*state.lock().unwrap();
    assert!(*created > 300 && objects.len() < 40, "{} of {created}", objects.len());
}

fn now_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

#[test]
fn a_delete_is_judged_by_what_it_does() {
    let trial = Trial::after_run(Board { deletes: Deletes::DoNothing, ..Board::default() }, &[CREATE]);
    let ours = trial.board().ours();
    trial.cleanup().exits(1).says("the object is still there").says(&format!("{ours} could not be deleted"));
    trial.board().deletes = Deletes::Mark;
    trial.cleanup().exits(0).says(&format!("only marked {ours} objects as deleted"));
    assert_eq!(trial.board().ours(), 0);
}

#[test]
fn an_object_that_cannot_be_read_is_deleted_only_on_a_disposable_system() {
    let trial = Trial::new(Board { reads: Reads::Never, ..Board::default() }, &[CREATE]);
    trial.run("--requests 600 --max-objects 10").says("--max-objects does not hold");
    let ours = trial.board().ours();
    trial.cleanup().exits(1).says("it cannot be read").says("add --disposable");
    assert_eq!(trial.board().ours(), ours);
    trial.work.spanfuzz("cleanup --disposable").exits(0).says("no read can confirm it");
    assert_eq!(trial.board().ours(), 0);
}

#[test]
fn a_fault_in_the_delete_of_a_surplus_object_is_a_finding() {
    let trial = Trial::new(Board { deletes: Deletes::Fail, ..Board::default() }, &[CREATE]);
    trial.work.spanfuzz("run --seeds traffic.har --requests 600 --max-objects 5 --disposable").exits(1);
    let findings = trial.work.findings();
    assert!(matches!(&findings[..], [it] if it["operation"] == "DELETE /cards/{id}"), "{findings:?}");
    let shown = trial.work.spanfuzz(&format!("show {}/sequence", trial.work.stored("findings")[0].display()));
    let creates_its_card = shown.stdout.contains("POST /cards");
    assert_eq!(findings[0]["reproduced"], creates_its_card, "{}", shown.stdout);
}

#[test]
fn an_unreadable_object_is_gone_with_its_parent() {
    let kept = Mutex::new((48_213, BTreeSet::new()));
    let mock = Mock::start(move |seen| {
        let (last, cards) = &mut *kept.lock().unwrap();
        let (method, path) = seen.line.split_once(' ').unwrap();
        let segments: Vec<&str> = path.split('/').collect();
        *last += 1;
        match (method, &segments[1..]) {
            ("POST", ["cards"]) => {
                let id = format!("{:032x}", fastrand::u128(..));
                cards.insert(id.clone());
                (201, json!({ "id": id }).to_string())
            }
            (_, ["cards", id, ..]) if !cards.contains(*id) => (404, "{}".into()),
            ("GET", ["cards", id]) => (200, json!({ "id": id }).to_string()),
            ("DELETE", ["cards", id]) => (200, json!(cards.remove(*id)).to_string()),
            ("POST", ["cards", _, "marks"]) => (201, json!({ "id": last }).to_string()),
            _ => (405, "{}".into()),
        }
    });
    let (work, card) = (Workspace::new(), "9f86d081884c7d659a2feaa0c55ad015");
    let create = format!(r#"POST /cards {{"label":"Tea"}} -> {{"id":"{card}"}}"#);
    let mark = format!(r#"POST /cards/{card}/marks {{"label":"Red"}} -> {{"id":70707}}"#);
    work.seeds("traffic.har", &[&create, &mark]);
    work.spanfuzz(&format!("run --url {} --seeds traffic.har --requests 100", mock.url())).exits(0);
    work.spanfuzz(&format!("cleanup --url {}", mock.url())).exits(0).says("not found");
}

/// Teams whose keys are their names, each with its time of creation. An old name redirects to another.
#[derive(Default)]
struct Teams {
    created_at: BTreeMap<String, Option<String>>,
    redirects: BTreeMap<String, String>,
}

impl Teams {
    fn respond(&mut self, seen: &Seen) -> (u16, &'static str, String) {
        let (method, path) = seen.line.split_once(' ').unwrap();
        let body: Value = serde_json::from_str(&seen.body).unwrap_or_default();
        let name = path.strip_prefix("/teams/").or(body["name"].as_str()).unwrap_or_default();
        let is_valid = name.len() >= 8 && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let status = match (method, self.created_at.contains_key(name)) {
            ("POST", true) => return (409, "", json!({ "error": "the name already exists" }).to_string()),
            ("POST", false) if path == "/teams" && is_valid => {
                let minute = now_ms() / 60_000;
                self.created_at.insert(name.into(), Some(rfc3339(minute * 60_000 - 17_000)));
                201
            }
            ("GET", true) => 200,
            ("DELETE", true) => return (200, "", json!(self.created_at.remove(name)).to_string()),
            _ => {
                let Some(other) = self.redirects.get(name) else { return (404, "", "{}".into()) };
                return (307, format!("Location: /teams/{other}\r\n").leak(), String::new());
            }
        };
        (status, "", json!({ "name": name, "created_at": self.created_at[name] }).to_string())
    }
}

#[test]
fn a_redirect_to_another_key_is_followed_only_to_an_object_that_is_proved_to_be_ours() {
    let teams = Arc::new(Mutex::new(Teams::default()));
    let served = teams.clone();
    let mock = Mock::with_headers(move |seen| served.lock().unwrap().respond(seen));
    let work = Workspace::new();
    let create = r#"POST /teams {"name":"redwings"} -> {"name":"redwings"}"#;
    let read = r#"GET /teams/redwings -> {"name":"redwings"}"#;
    let other = create.replace("redwings", "bluejays");
    work.seeds("traffic.har", &[create, read, &other, "DELETE /teams/bluejays -> {}"]);
    work.spanfuzz(&format!("run --url {} --seeds traffic.har --requests 150", mock.url())).exits(0);
    let cleanup = format!("cleanup --url {}", mock.url());
    let ours = std::mem::take(&mut teams.lock().unwrap().created_at);
    assert!(ours.len() > 3, "{ours:?}");

    *teams.lock().unwrap() = Teams {
        created_at: [("general".into(), None)].into(),
        redirects: ours.keys().map(|name| (name.clone(), "general".into())).collect(),
    };
    work.spanfuzz(&cleanup).exits(1).says("it redirects to /teams/general").says("0 objects deleted");
    assert_eq!(teams.lock().unwrap().created_at.len(), 1);

    let new_name = |number: usize| format!("team-{number}");
    *teams.lock().unwrap() = Teams {
        created_at: ours
            .values()
            .enumerate()
            .map(|(number, time)| (new_name(number), time.clone()))
            .collect(),
        redirects: ours.keys().enumerate().map(|(number, name)| (name.clone(), new_name(number))).collect(),
    };
    // Some mutants give a team a name that cannot be tracked, or leave its old name as the only proof.
    let ran = work.spanfuzz(&cleanup);
    let left = teams.lock().unwrap().created_at.len();
    assert!(left * 2 < ours.len(), "{}", ran.stdout);
    assert!(left == 0 || ran.stdout.contains("left: "), "{}", ran.stdout);
}
