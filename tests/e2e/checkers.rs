//! The checks, against a small service that has one fault at a time, or none.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::harness::{Mock, Ran, Seen, Workspace};

const FIRST: &str = "[auth]\nheaders = { Authorization = 'Bearer key-of-ada' }\n";
const SECOND: &str =
    "[auth.second.login]\nurl = '/login'\njson = { user = 'bob', password = 'word-of-bob' }\n";
const CHECKS: &str = "--check use-after-delete,refused-write,wrong-parent";

const TRAFFIC: [&str; 9] = [
    r#"POST /boards {"title":"Garden","size":3} -> {"id":"b-48213","title":"Garden","size":3}"#,
    r#"GET /boards/b-48213 -> {"id":"b-48213","title":"Garden","size":3}"#,
    r#"PATCH /boards/b-48213 {"title":"Orchard","size":4} -> {"id":"b-48213","title":"Orchard","size":4}"#,
    r#"POST /boards/b-48213/cards {"title":"Prune","size":2} -> {"id":"c-90577","title":"Prune","size":2}"#,
    r#"GET /boards/b-48213/cards -> [{"id":"c-90577","title":"Prune","size":2}]"#,
    r#"GET /boards/b-48213/cards/c-90577 -> {"id":"c-90577","title":"Prune","size":2}"#,
    "DELETE /boards/b-48213/cards/c-90577 -> {}",
    "DELETE /boards/b-48213 -> {}",
    "GET /health -> {}",
];

#[derive(Clone, Copy, Default, PartialEq)]
enum Flaw {
    #[default]
    None,
    /// This is not a fault: a deleted object is still returned, with a field that marks it as deleted.
    SoftDelete,
    StaleRead,
    HalfUpdate,
    HalfCreate,
    AnyParent,
    AnyReader,
    AnyDeleter,
    SizeAsText,
}

struct Object {
    owner: &'static str,
    parent: Option<String>,
    is_deleted: bool,
    fields: Value,
}

/// Boards, and cards on them. Like many correct services, it confirms a delete that finds nothing, and lists
/// nothing under a board that is not there.
#[derive(Default)]
struct Boards {
    flaw: Flaw,
    objects: BTreeMap<String, Object>,
}

impl Boards {
    fn respond(&mut self, seen: &Seen) -> (u16, Value) {
        let (method, target) = seen.line.split_once(' ').unwrap_or_default();
        let path: Vec<&str> = target.split('?').next().unwrap_or_default().split('/').skip(1).collect();
        let body = serde_json::from_str(&seen.body).unwrap_or_default();
        let user = match seen.header("authorization") {
            "Bearer key-of-ada" => "ada",
            "Bearer token-of-bob" => "bob",
            _ if seen.body.contains("word-of-bob") => return (200, json!({ "token": "token-of-bob" })),
            _ => return (401, json!({})),
        };
        let may = |object: &Object| match (self.flaw, method) {
            (Flaw::AnyReader, "GET") | (Flaw::AnyDeleter, "DELETE") => true,
            _ => object.owner == user,
        };
        let is_kept = |object: &Object| {
            !object.is_deleted || method == "GET" && matches!(self.flaw, Flaw::StaleRead | Flaw::SoftDelete)
        };
        let find = |id: &str, parent: Option<&str>| {
            let object = self.objects.get(id).filter(|object| may(object) && is_kept(object))?;
            let ignores_parent = self.flaw == Flaw::AnyParent && parent.is_some() && object.parent.is_some();
            (object.parent.as_deref() == parent || ignores_parent).then(|| id.to_string())
        };
        let board = path.get(1).and_then(|id| find(id, None));
        let id = match (method, &path[..]) {
            ("GET", ["health"]) => return (200, json!({})),
            ("POST", ["boards"]) => return self.create(user, None, &body),
            ("POST", ["boards", _, "cards"]) if board.is_some() => return self.create(user, board, &body),
            ("GET", ["boards", _, "cards"]) => {
                let cards = self
                    .objects
                    .values()
                    .filter(|it| board.is_some() && it.parent == board && !it.is_deleted);
                let is_open = board.as_ref().is_some_and(|id| !self.objects[id].is_deleted);
                if !is_open {
                    return (200, json!([]));
                }
                return (200, cards.map(|card| card.fields.clone()).collect());
            }
            (_, ["boards", _]) => board,
            (_, ["boards", _, "cards", card]) => board
                .filter(|board| !self.objects[board].is_deleted)
                .and_then(|board| find(card, Some(&board))),
            _ => None,
        };
        match (method, id.and_then(|id| self.objects.get_mut(&id))) {
            ("GET", Some(_)) if self.flaw == Flaw::SizeAsText => (200, json!({ "size": "3" })),
            ("GET", Some(object)) => (200, object.fields.clone()),
            ("PATCH", Some(object)) => {
                let mut fields = object.fields.clone();
                let is_valid = fill(&mut fields, &body);
                if is_valid || self.flaw == Flaw::HalfUpdate {
                    object.fields = fields.clone();
                }
                if is_valid { (200, fields) } else { (422, json!({ "rejected": body })) }
            }
            ("DELETE", Some(object)) => {
                object.is_deleted = true;
                if self.flaw == Flaw::SoftDelete {
                    object.fields["deleted_at"] = "2026-01-05T09:00:00Z".into();
                }
                (200, json!({}))
            }
            ("DELETE", None) => (200, json!({})),
            _ => (404, json!({})),
        }
    }

    fn create(&mut self, owner: &'static str, parent: Option<String>, body: &Value) -> (u16, Value) {
        let id = format!("x-{}", 10_000 + self.objects.len());
        let mut fields = json!({ "id": id });
        let is_valid = fill(&mut fields, body);
        if is_valid || self.flaw == Flaw::HalfCreate {
            self.objects.insert(id, Object { owner, parent, is_deleted: false, fields: fields.clone() });
        }
        if is_valid { (201, fields) } else { (400, json!({})) }
    }
}

/// Copies the fields up to the first invalid one, and returns whether all were valid.
fn fill(fields: &mut Value, body: &Value) -> bool {
    let Some(title) = body["title"].as_str().filter(|title| (1..50).contains(&title.len())) else {
        return false;
    };
    fields["title"] = title.into();
    let Some(size) = body["size"].as_u64().filter(|size| (1..100).contains(size)) else { return false };
    fields["size"] = size.into();
    true
}

struct Trial {
    boards: Arc<Mutex<Boards>>,
    service: Mock,
    work: Workspace,
}

impl Trial {
    fn of(flaw: Flaw) -> Self {
        let boards = Arc::new(Mutex::new(Boards { flaw, ..Boards::default() }));
        let shared = boards.clone();
        let service = Mock::start(move |seen| {
            let (status, body) = shared.lock().unwrap().respond(seen);
            (status, body.to_string())
        });
        let work = Workspace::new();
        work.seeds("seeds.har", &TRAFFIC);
        work.write("spanfuzz.toml", format!("{FIRST}{SECOND}"));
        Self { boards, service, work }
    }

    fn spanfuzz(&self, line: &str) -> Ran {
        self.work.spanfuzz(&self.with_target(line))
    }

    fn with_target(&self, line: &str) -> String {
        format!("{line} --url {} --timeout 60s", self.service.url())
    }

    fn fuzz(&self, flags: &str) -> Ran {
        self.spanfuzz(&format!("run --seeds seeds.har --seed 1 --requests 8000 {flags}"))
    }

    /// Asserts that the flaw gives exactly the findings with these first lines, and that they replay on a new instance
    /// until it is fixed.
    fn finds(flaw: Flaw, kind: &str, headlines: &[&str]) -> Self {
        let trial = Self::of(flaw);
        let run = trial.with_target(&format!("run --seeds seeds.har --requests 8000 {CHECKS}"));
        trial.work.fuzz_for(headlines.len(), &run);
        let findings = trial.work.findings();
        let found = findings.iter().map(|it| it["message"].as_str().unwrap().lines().next().unwrap());
        assert_eq!(
            BTreeSet::from_iter(found),
            BTreeSet::from_iter(headlines.iter().copied()),
            "{findings:#?}"
        );
        assert!(findings.iter().all(|it| it["kind"] == kind && it["reproduced"] == true), "{findings:#?}");

        *trial.boards.lock().unwrap() = Boards { flaw, ..Boards::default() };
        trial
            .spanfuzz("replay spanfuzz-out")
            .exits(1)
            .says(&format!("{} still failing, 0 ok", headlines.len()));
        trial.boards.lock().unwrap().flaw = Flaw::None;
        trial
            .spanfuzz("replay spanfuzz-out")
            .exits(0)
            .says(&format!("0 still failing, {} ok", headlines.len()));
        trial
    }
}

#[test]
fn a_correct_service_passes_every_check() {
    for flaw in [Flaw::None, Flaw::SoftDelete] {
        let trial = Trial::of(flaw);
        trial.fuzz(CHECKS).exits(0);
        assert!(
            trial.service.seen().iter().any(|seen| seen.header("authorization") == "Bearer token-of-bob")
        );
    }
}

#[test]
fn what_the_second_user_created_in_the_recording_does_not_belong_to_the_first() {
    let trial = Trial::of(Flaw::None);
    let authorised = "Authorization: Bearer {{login.response.body.$.token}}\nContent-Type: application/json";
    let seed = format!(
        "# @name login\nPOST /login\nContent-Type: application/json\n\n{{\"password\":\"recorded\"}}\n###\n\
         # @name board\nPOST /boards\n{authorised}\n\n{{\"title\":\"Garden\",\"size\":3}}\n###\n\
         GET /boards/{{{{board.response.body.$.id}}}}\n{authorised}\n"
    );
    trial.work.write("bob.http", seed);
    trial.work.write("spanfuzz.toml", format!("{FIRST}fields = {{ password = 'word-of-bob' }}\n{SECOND}"));
    let fuzz =
        |out: &str| trial.spanfuzz(&format!("run --seeds bob.http --seed 1 --requests 2000 --out {out}"));
    fuzz("correct").exits(0);
    trial.boards.lock().unwrap().flaw = Flaw::AnyReader;
    fuzz("faulty").exits(1).says("the second user can read");
}

#[test]
fn an_object_that_outlives_its_deletion_is_found_if_that_is_asked_for() {
    let headlines = [
        "an object of /boards/{} outlives its deletion",
        "an object of /boards/{}/cards/{} outlives its deletion",
    ];
    Trial::finds(Flaw::StaleRead, "use-after-delete", &headlines);
    Trial::of(Flaw::StaleRead).fuzz("").exits(0);
}

#[test]
fn a_rejected_update_that_changed_a_field_is_found() {
    Trial::finds(Flaw::HalfUpdate, "refused-write", &["a refused write to /boards/{} took effect"]);
}

#[test]
fn a_rejected_create_that_left_an_object_is_found() {
    Trial::finds(Flaw::HalfCreate, "refused-write", &["a refused write to /boards/{}/cards took effect"]);
}

#[test]
fn a_child_under_the_wrong_parent_is_found() {
    let headline = "an object of /boards/{}/cards/{} is reached through the wrong parent";
    Trial::finds(Flaw::AnyParent, "wrong-parent", &[headline]);
}

#[test]
fn a_second_user_who_can_read_is_found() {
    let headlines = ["/boards/{}", "/boards/{}/cards/{}"]
        .map(|resource| format!("the second user can read the first one's object of {resource}"));
    Trial::finds(Flaw::AnyReader, "second-user", &headlines.each_ref().map(String::as_str));
}

#[test]
fn a_second_users_step_is_never_sent_as_the_first_and_its_credentials_are_not_stored() {
    let headlines = ["/boards/{}", "/boards/{}/cards/{}"]
        .map(|resource| format!("the second user can change the first one's object of {resource}"));
    let trial = Trial::finds(Flaw::AnyDeleter, "second-user", &headlines.each_ref().map(String::as_str));
    let folder = &trial.work.stored("findings")[0];
    for file in std::fs::read_dir(folder).unwrap() {
        let text = String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).into_owned();
        assert!(!text.contains("-of-bob") && !text.contains("-of-ada"), "{text}");
    }

    let sent = trial.service.seen().len();
    let deleters = || {
        let deletes =
            trial.service.seen().into_iter().skip(sent).filter(|seen| seen.line.starts_with("DELETE"));
        deletes.map(|seen| seen.header("authorization").to_string()).collect::<Vec<_>>()
    };
    trial.work.write("spanfuzz.toml", FIRST);
    trial.spanfuzz(&format!("replay {}", folder.display())).exits(2).says("[auth.second]");
    let mut script = Command::new("sh");
    script.arg(folder.join("replay.sh")).arg(trial.service.url()).env("TIMEOUT", "60");
    script.env("SPANFUZZ_HEADERS", "Authorization: Bearer key-of-ada");
    Ran::from(script.output().unwrap()).exits(2).says("SPANFUZZ_SECOND_HEADERS");
    assert_eq!(deleters(), [""; 0]);
    Ran::from(script.env("SPANFUZZ_SECOND_HEADERS", "Authorization: Bearer token-of-bob").output().unwrap())
        .exits(2)
        .says("does not show in a response");
    assert_eq!(deleters(), ["Bearer token-of-bob"]);
}

const DESCRIPTION: &str = "
openapi: 3.0.3
paths:
  /boards/{id}:
    get:
      parameters: [{ name: id, in: path, required: true, schema: { type: string } }]
      responses:
        '200':
          content: { application/json: { schema: { type: object, properties: { size: { type: integer } } } } }
        4XX: { description: rejected }
";

#[test]
fn a_response_that_differs_from_the_description_is_found() {
    let trial = Trial::of(Flaw::None);
    trial.work.write("api.yaml", DESCRIPTION);
    let fuzz = || trial.spanfuzz("run --seeds seeds.har api.yaml --check schema --seed 1 --requests 2000");
    fuzz().exits(0);
    trial.boards.lock().unwrap().flaw = Flaw::SizeAsText;
    fuzz().exits(1).says("the response's body.size is string");
    assert_eq!(trial.work.findings().len(), 1);

    trial.spanfuzz("replay spanfuzz-out --seeds api.yaml").exits(1);
    trial.spanfuzz("replay spanfuzz-out").exits(2).says("API description is not given");
    trial.boards.lock().unwrap().flaw = Flaw::None;
    trial.spanfuzz("replay spanfuzz-out --seeds api.yaml").exits(0);
}

#[test]
fn a_check_that_cannot_run_is_rejected() {
    let trial = Trial::of(Flaw::None);
    trial.fuzz("--check leaks").exits(2).says("unknown check `leaks`").says("wrong-parent");
    trial.fuzz("--check schema").exits(2).says("needs an API description");
    trial.work.write("spanfuzz.toml", format!("check = 'second-user'\n{FIRST}"));
    trial.fuzz("").exits(2).says("[auth.second]");
    trial.work.write("spanfuzz.toml", format!("{FIRST}{}", SECOND.replace("word-of", "guess-of")));
    assert_ne!(trial.fuzz("").says("Check the credentials in [auth.second.login]").code, Some(0));
}
