//! Other people's data, on a small service that lets anybody do anything.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::harness::{Mock, Ran, Seen, Workspace};

/// The notes up to this ID belong to other people, so decrementing our first ID leads to one of them.
pub const THEIRS: u64 = 40;

pub const KEY: &str = "key-of-ada";

const TRAFFIC: [&str; 8] = [
    r#"POST /notes {"text":"Buy tea","tenant":3} -> {"id":48213}"#,
    r#"GET /notes -> [{"id":17001},{"id":48213}]"#,
    r#"POST /notes {"id":48213,"text":"Buy more tea","tenant":3} -> {"id":48213}"#,
    r#"PUT /notes/17001 {"text":"Done"} -> {}"#,
    "DELETE /notes/17001 -> {}",
    "DELETE /notes/48213 -> {}",
    r#"POST /hooks {"url":"https://hooks.corp/notes"} -> {}"#,
    "POST /logout -> {}",
];

const DESCRIPTION: &str = r##"
openapi: 3.0.0
info: { title: Notes, version: "1" }
paths:
  /notes:
    get: { responses: { 200: { description: all } } }
    delete: { responses: { 200: { description: none are left } } }
    post:
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [text]
              properties: { id: { type: integer, example: 1 }, text: { type: string } }
      responses: { 201: { description: made } }
  /notes/{id}:
    parameters: [{ name: id, in: path, required: true, schema: { type: integer }, example: 2 }]
    delete: { responses: { 200: { description: gone } } }
"##;

#[derive(Default)]
pub struct Notes {
    pub ids: BTreeSet<u64>,
    last: u64,
    /// The requests that changed another person's note.
    pub damage: Vec<String>,
    /// How often each method has succeeded on one of our notes.
    pub writes: BTreeMap<String, usize>,
    pub most: usize,
    /// The status that a delete of one of our notes gets, if not 200.
    pub delete_status: Option<u16>,
}

impl Notes {
    fn respond(&mut self, seen: &Seen) -> (u16, Value) {
        let (method, target) = seen.line.split_once(' ').unwrap_or_default();
        let path = target.split('?').next().unwrap_or_default();
        let path: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        // Parsing is as lenient as possible: what follows the JSON is ignored, and so is what follows a number.
        let mut documents = serde_json::Deserializer::from_str(&seen.body).into_iter::<Value>();
        let body = documents.next().and_then(Result::ok).unwrap_or_default();
        let number =
            |text: &str| text.trim_matches('"').split(|it: char| !it.is_ascii_digit()).next()?.parse().ok();
        let id = match (method, &path[..], number(&body["id"].to_string())) {
            ("GET", ["notes"], _) => {
                return (200, self.ids.iter().take(50).map(|id| json!({ "id": id })).collect());
            }
            ("DELETE", ["notes"], _) => Some(1),
            ("POST", ["notes"], None) => {
                self.last += 1;
                self.ids.insert(self.last);
                self.most = self.most.max(self.ids.len());
                return (201, json!({ "id": self.last, "similar": [{ "id": 1 }], "previous_id": 2 }));
            }
            ("POST", ["notes"], id) => id,
            ("PUT" | "DELETE", ["notes", id], _) => number(id),
            ("POST", ["hooks" | "logout"], _) => return (200, json!({})),
            _ => None,
        };
        let Some(id) = id.filter(|id| self.ids.contains(id)) else { return (404, json!({})) };
        if id <= THEIRS {
            self.damage.push(format!("{} {}", seen.line, seen.body));
        } else if method == "DELETE"
            && let Some(status) = self.delete_status
        {
            return (status, json!({ "error": "it is locked" }));
        } else {
            *self.writes.entry(method.into()).or_default() += 1;
            self.ids.retain(|&other| method != "DELETE" || other != id);
        }
        (200, json!({ "id": id }))
    }
}

pub struct Staging {
    pub work: Workspace,
    pub mock: Mock,
    notes: Arc<Mutex<Notes>>,
}

impl Staging {
    pub fn new(traffic: &[&str]) -> Self {
        let notes =
            Arc::new(Mutex::new(Notes { ids: (1..=THEIRS).collect(), last: THEIRS, ..Notes::default() }));
        let (served, work) = (notes.clone(), Workspace::new());
        let mock = Mock::start(move |seen| {
            let (status, body) = served.lock().unwrap().respond(seen);
            (status, body.to_string())
        });
        work.seeds("traffic.har", traffic);
        let auth = format!("[auth]\nheaders = {{ Authorization = 'Bearer {KEY}' }}");
        work.write(
            "spanfuzz.toml",
            format!("url = '{}'\nwithout = ['learned']\ntimeout = '60s'\n{auth}", mock.url()),
        );
        Self { work, mock, notes }
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap()
    }

    pub fn run(&self, flags: &str) -> Ran {
        self.work.spanfuzz(&format!("run --seeds traffic.har {flags}"))
    }
}

#[test]
fn several_clients_and_a_resumed_run_leave_the_data_of_others_alone() {
    let staging = Staging::new(&TRAFFIC);
    let ran = staging.run("--requests 5000 --cores 2").exits(0).says("withheld: ");
    assert!(ran.says("--disposable lets them through").stdout.contains("5,000 requests"));
    staging.work.spanfuzz("run --requests 1000").exits(0);

    let (notes, seen) = (staging.notes(), staging.mock.seen());
    assert_eq!(notes.damage, [""; 0]);
    // The seed's PUT is to a note from the list.
    assert_eq!(notes.writes.keys().collect::<Vec<_>>(), ["DELETE", "POST", "PUT"]);
    assert_eq!(seen.len(), 6000);
    for Seen { line, body, .. } in seen {
        assert_ne!(line, "POST /logout");
        let sent: Value = serde_json::from_str(&body).unwrap_or_default();
        let host =
            sent["url"].as_str().and_then(|url| url.strip_prefix("https://")?.split(['/', '?', '#']).next());
        let is_allowed = |host: &str| {
            host == "hooks.corp"
                || ["example", "invalid", "localhost", "test"].iter().any(|it| host.contains(it))
        };
        let is_name =
            |host: &&str| !host.is_empty() && host.bytes().all(|it| it.is_ascii_lowercase() || it == b'.');
        assert!(host.map(|it| it.trim_end_matches('.')).filter(is_name).is_none_or(is_allowed), "{body}");
    }
    assert!(staging.work.summary()["withheld"]["login"].as_u64() > Some(0));
}

#[test]
fn a_description_does_not_permit_writes_to_its_examples_or_emptying_a_collection() {
    let staging = Staging::new(&[]);
    staging.work.write("notes.yaml", DESCRIPTION);
    staging.work.spanfuzz("run --seeds notes.yaml --requests 2000").exits(0);
    assert_eq!(staging.notes().damage, [""; 0]);
    assert!(staging.notes().writes.contains_key("DELETE"));
}

#[test]
fn on_a_disposable_system_anything_but_the_login_may_be_changed() {
    let staging = Staging::new(&TRAFFIC);
    staging.run("--requests 3000 --disposable").exits(0);
    assert_ne!(staging.notes().damage, [""; 0]);
    assert!(staging.mock.seen().iter().all(|seen| seen.line != "POST /logout"));
}

#[test]
fn a_finding_replays_on_its_own_objects() {
    let staging = Staging::new(&[TRAFFIC[0], TRAFFIC[1], TRAFFIC[4]]);
    staging.notes().delete_status = Some(500);
    staging.run("--requests 400").exits(1);
    staging.work.spanfuzz("replay spanfuzz-out").exits(1).says("FAILS");
    assert_eq!(staging.notes().damage, [""; 0]);
}

#[test]
fn read_only_include_and_pins_narrow_what_is_sent() {
    let sent = |flags: &str| {
        let staging = Staging::new(&TRAFFIC);
        staging.run(&format!("--requests 500 {flags}")).exits(0);
        assert_eq!(staging.mock.seen().len(), 500);
        staging.mock.seen()
    };
    assert!(
        sent("--read-only")
            .iter()
            .all(|seen| seen.line.replace(|it: char| !it.is_uppercase(), "").starts_with('G'))
    );
    assert!(sent("--include /hooks").iter().all(|seen| seen.line.to_lowercase().contains("hooks")));

    let pinned = sent("--pin tenant --pin url=http://ci.corp/");
    for (operation, key, value) in
        [("POST /notes", "tenant", json!(3)), ("POST /hooks", "url", json!("http://ci.corp/"))]
    {
        let bodies = pinned.iter().filter(|seen| seen.line == operation);
        let bodies: Vec<Value> = bodies.filter_map(|seen| serde_json::from_str(&seen.body).ok()).collect();
        assert!(bodies.iter().any(|body| body[key] == value), "{operation}");
        let text = |value: &Value| value.to_string().replace('"', "");
        let mut values = bodies.iter().map(|body| &body[key]).filter(|it| it.is_number() || it.is_string());
        assert!(values.all(|sent| text(sent) == text(&value)), "{operation}");
    }
}

#[test]
fn a_dry_run_shows_the_requests_and_sends_none() {
    let staging = Staging::new(&[TRAFFIC[0], TRAFFIC[5], TRAFFIC[7]]);
    let ran = staging.run("--dry-run").exits(0).says("DELETE /notes/48213 HTTP/1.1").says("Buy tea");
    assert!(!ran.says("withheld: POST /logout, since it may end").stdout.contains(KEY));
    assert!(staging.mock.seen().is_empty() && !staging.work.path("spanfuzz-out").exists());
}

#[test]
fn a_run_that_can_send_nothing_ends() {
    let staging = Staging::new(&[TRAFFIC[0]]);
    staging.run("--requests 100 --read-only").exits(2).says("no seed could be sent");
    staging.run("--requests 100").exits(0);
    staging.work.spanfuzz("run --requests 100 --read-only").says("so the run ends");
    assert_eq!(staging.mock.seen().len(), 100);
}

#[test]
fn settings_that_cannot_work_are_rejected() {
    let staging = Staging::new(&TRAFFIC);
    staging.run("--pin =3").exits(2).says("--pin has no name");
    staging.run("--include /[").exits(2).says("invalid pattern for --include");
    staging.work.spanfuzz("trace traffic.har --dry-run").exits(2).says("has no dry run");
    staging.run("--reset-every 1m").exits(2).says("needs a command");
    staging.run("--dry-run --pin tennant").exits(0).says("no seed has a field for --pin tennant");
}

#[test]
fn a_described_call_is_fuzzed_only_if_it_is_declared_to_take_data() {
    let (mock, work) = (Mock::start(|_| (200, "{}".into())), Workspace::new());
    let call = |field: &str| {
        let schema = json!({ "type": "object", "properties": { "wert": { "type": field } } });
        let body = json!({ "required": true, "content": { "application/json": { "schema": schema } } });
        json!({ "post": { "requestBody": body, "responses": { "200": { "description": "" } } } })
    };
    let paths = json!({ "/rechnen": call("integer"), "/leeren": call("boolean") });
    work.write("api.json", json!({ "openapi": "3.0.0", "info": {}, "paths": paths }).to_string());
    work.spanfuzz(&format!("run --url {} --seeds api.json --requests 500", mock.url())).exits(0);
    let sent = |start: &str| mock.seen().iter().filter(|seen| seen.line.starts_with(start)).count();
    assert!(sent("POST /rechnen") > 100);
    assert_eq!(sent("POST /leeren"), 0);
}
