//! The model of the API, on a service whose projects are addressed by their owner and their name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Mock, Seen, Workspace};

const DESCRIPTION: &str = r"
openapi: 3.0.0
info: { title: Projects, version: '1' }
paths:
  /user: { get: {} }
  /users: { get: {}, post: { requestBody: { $ref: '#/components/requestBodies/Login' } } }
  /users/{login}: { get: {}, delete: {}, patch: { requestBody: { $ref: '#/components/requestBodies/Login' } } }
  /user/projects: { post: { requestBody: { $ref: '#/components/requestBodies/Name' } } }
  /projects/{owner}/{project}:
    get: {}
    delete: {}
    patch: { requestBody: { $ref: '#/components/requestBodies/Name' } }
  /projects/{owner}/{project}/stars: { get: { parameters: [{ name: page, in: query, schema: { type: integer } }] } }
  /projects/{owner}/{project}/report: { get: {} }
  /paints: { post: { requestBody: { $ref: '#/components/requestBodies/Shade' } } }
components:
  requestBodies:
    Login: { content: { application/json: { schema: { required: [login], properties: { login: { type: string } } } } } }
    Name: { content: { application/json: { schema: { required: [name], properties: { name: { type: string } } } } } }
    Shade: { content: { application/json: { schema: { required: [shade], properties: { shade: { type: string } } } } } }
";

const ME: &str = "ada";

#[derive(Default)]
struct State {
    /// The ID of each project, by its name.
    projects: BTreeMap<String, usize>,
    users: BTreeSet<String>,
    created: usize,
    renamed: usize,
    writes_to_me: Vec<String>,
    report_fails: bool,
}

impl State {
    fn respond(&mut self, seen: &Seen) -> (u16, Value) {
        let (method, target) = seen.line.split_once(' ').unwrap_or_default();
        let path: Vec<&str> = target.split('?').next().unwrap_or_default().split('/').skip(1).collect();
        let body: Value = serde_json::from_str(&seen.body).unwrap_or_default();
        let word = |field: &str| {
            let is_word = |text: &&str| {
                (1..=100).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_alphanumeric())
            };
            body[field].as_str().filter(is_word).map(String::from)
        };
        match (method, &path[..]) {
            ("GET", ["user"] | ["users", ME]) => (200, json!({ "id": 1, "login": ME })),
            ("GET", ["users"]) => (200, json!([{ "id": 1, "login": ME }])),
            ("DELETE" | "PATCH", ["users", ME]) => {
                self.writes_to_me.push(seen.line.clone());
                (200, json!({}))
            }
            ("POST", ["users"]) => match word("login") {
                Some(login) if login != ME && self.users.insert(login.clone()) => {
                    (201, json!({ "login": login }))
                }
                _ => (422, json!({})),
            },
            ("DELETE", ["users", login]) if self.users.remove(*login) => (200, json!({})),
            ("GET" | "PATCH", ["users", login]) if self.users.contains(*login) => {
                (200, json!({ "login": login }))
            }
            ("POST", ["user", "projects"]) => self.name_project(None, word("name")),
            (_, ["projects", ME, name, rest @ ..]) if self.projects.contains_key(*name) => {
                match (method, rest) {
                    ("GET", []) => (200, self.project(name)),
                    ("PATCH", []) => self.name_project(Some(name), word("name")),
                    ("DELETE", []) => (200, json!(self.projects.remove(*name).is_some())),
                    ("GET", ["report"]) if self.report_fails => (500, json!({ "error": "no template" })),
                    ("GET", ["stars" | "report"]) => (200, json!([])),
                    _ => (404, json!({})),
                }
            }
            ("POST", ["paints"]) if body["shade"] == "zq-umber" => (200, json!({})),
            ("POST", ["paints"]) => (400, json!({ "error": "no" })),
            _ => (404, json!({})),
        }
    }

    /// Creates a project, which is slow, or renames one.
    fn name_project(&mut self, old: Option<&str>, new: Option<String>) -> (u16, Value) {
        let Some(name) = new.filter(|name| !self.projects.contains_key(name)) else {
            return (422, json!({}));
        };
        let (status, id) = match old.and_then(|old| self.projects.remove(old)) {
            Some(id) => {
                self.renamed += 1;
                (200, id)
            }
            None => {
                std::thread::sleep(Duration::from_millis(3));
                self.created += 1;
                (201, 80 + self.created)
            }
        };
        self.projects.insert(name.clone(), id);
        (status, self.project(&name))
    }

    fn project(&self, name: &str) -> Value {
        json!({ "id": self.projects[name], "name": name, "owner": { "id": 1, "login": ME } })
    }
}

struct Projects {
    work: Workspace,
    mock: Mock,
    state: Arc<Mutex<State>>,
}

impl Projects {
    fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let served = state.clone();
        let mock = Mock::start(move |seen| {
            let (status, body) = served.lock().unwrap().respond(seen);
            (status, body.to_string())
        });
        let projects = Self { work: Workspace::new(), mock, state };
        projects.work.write("projects.yaml", DESCRIPTION);
        projects.configure("");
        projects
    }

    fn configure(&self, tables: &str) {
        let keys = format!("url = '{}'\nseeds = 'projects.yaml'\ntimeout = '60s'", self.mock.url());
        let auth = "[auth]\nheaders = { Authorization = 'Bearer key-of-ada' }";
        self.work.write("spanfuzz.toml", format!("{keys}\nwithout = ['learned']\n{auth}\n{tables}"));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

#[test]
fn the_api_command_shows_confirmed_keys_and_what_blocks_an_operation() {
    let projects = Projects::start();
    projects.work.spanfuzz("api spanfuzz-out").exits(2).says("there is no API model in spanfuzz-out");
    projects.work.spanfuzz("api --seeds projects.yaml").exits(0).says("0 with a confirmed key");
    assert!(projects.mock.seen().is_empty());

    projects.work.spanfuzz("run --requests 2000").exits(0);
    projects.work.spanfuzz("api").exits(0).says("confirmed: owner = $response.body#/owner/login, project = ");
    let model = projects.work.spanfuzz("api --json").exits(0).json();
    let operations = model["operations"].as_array().unwrap().iter();
    let blocked: Vec<&Value> = operations.filter(|operation| operation["succeeded"] == false).collect();
    assert_eq!(blocked.len(), 1, "{blocked:?}");
    assert_eq!(blocked[0]["name"], "POST /paints");
    assert!(blocked[0]["blocked_by"].as_str().unwrap().starts_with("rejected with 400"));
}

#[test]
fn the_config_gives_values_and_a_wrong_entry_is_rejected() {
    let projects = Projects::start();
    for (table, cause) in [
        ("[[api.field]]\nname = 'shad'\nvalues = ['x']", "[[api.field]] number 1: unknown field `shad`"),
        ("[[api.effect]]\noperation = 'POST /paint'\neffect = 'read'", "The nearest is `POST /paints`"),
        ("[[api.effect]]\noperation = 'POST /paints'\neffect = 'paint'", "paint"),
        (
            "[[api.binding]]\noperation = 'POST /paints'\nslot = 'shade'\nfrom = 'GET /user'\nvalue = 'login'",
            "invalid place `login`",
        ),
    ] {
        projects.configure(table);
        projects.work.spanfuzz("run --requests 10").exits(2).says("spanfuzz.toml").says(cause);
    }
    assert!(projects.mock.seen().is_empty());

    projects.configure(
        "[[api.field]]\nname = 'shade'\nvalues = ['zq-umber']\n[[api.binding]]\noperation = 'GET /users/{login}'\n\
         slot = 'login'\nfrom = 'POST /users'\nvalue = '$request.body#/login'",
    );
    projects.work.spanfuzz("run --requests 1000").exits(0);
    projects
        .work
        .spanfuzz("api")
        .says("stated: login = $request.body#/login")
        .says("confirmed: login = $request");
    assert!(projects.work.summary()["operations"]["POST /paints"]["statuses"]["200"].as_u64() > Some(0));
}

#[test]
fn a_costly_parent_is_reused_and_a_finding_still_creates_its_own() {
    let projects = Projects::start();
    projects.state().report_fails = true;
    projects.work.spanfuzz("run --requests 2000 --include /projects/*/*/* --include /user/projects").exits(1);
    let mut reads = BTreeMap::<String, usize>::new();
    for Seen { line, .. } in projects.mock.seen() {
        let name = line.strip_prefix("GET /projects/ada/").and_then(|rest| rest.split('/').next());
        if let Some(name) = name.filter(|name| projects.state().projects.contains_key(*name)) {
            *reads.entry(name.into()).or_default() += 1;
        }
    }
    assert!(reads.values().any(|reads| *reads >= 20), "{reads:?}");

    projects.state().projects.clear();
    projects.work.spanfuzz("replay spanfuzz-out").exits(1).says("FAILS");
}

#[test]
fn cleanup_deletes_objects_at_their_composite_key_even_after_a_rename() {
    let projects = Projects::start();
    projects.work.spanfuzz("run --requests 3000").exits(0);
    assert!(projects.state().renamed > 0 && !projects.state().projects.is_empty());
    projects.work.spanfuzz("cleanup").exits(0);
    let state = projects.state();
    assert_eq!((&state.projects, &state.users), (&BTreeMap::new(), &BTreeSet::new()));
}

#[test]
fn the_logged_in_user_is_not_written_to_even_on_a_disposable_system() {
    let projects = Projects::start();
    projects
        .work
        .seeds("traffic.har", &[r#"GET /user -> {"id":1,"login":"ada"}"#, "DELETE /users/ada -> {}"]);
    projects.work.spanfuzz("run --seeds projects.yaml traffic.har --requests 3000 --disposable").exits(0);
    assert_eq!(projects.state().writes_to_me, [""; 0]);
    assert!(
        projects.work.summary()["operations"]["DELETE /users/{login}"]["statuses"]["200"].as_u64() > Some(0)
    );
}

#[test]
fn a_request_counts_toward_the_route_that_it_lands_on() {
    let projects = Projects::start();
    projects.work.spanfuzz("run --requests 3000 --disposable").exits(0);
    let (summary, seen) = (projects.work.summary(), projects.mock.seen());
    for operation in ["GET /user", "GET /users", "POST /paints"] {
        let statuses = summary["operations"][operation]["statuses"].as_object().unwrap();
        let accepted = statuses.get("200").and_then(Value::as_u64).unwrap_or(0);
        let landed = seen.iter().filter(|seen| seen.line.split('?').next() == Some(operation)).count() as u64;
        assert_eq!(accepted, if operation == "POST /paints" { 0 } else { landed }, "{operation}");
    }
    assert!(summary["unmatched"]["404"].as_u64() > Some(0));
}

#[test]
fn an_object_that_is_accepted_with_202_is_waited_for() {
    let (work, polls) = (Workspace::new(), Mutex::new(Vec::<u32>::new()));
    let mock = Mock::start(move |seen| {
        let mut polls = polls.lock().unwrap();
        if seen.line == "POST /exports" {
            polls.push(0);
            return (202, json!({ "id": 7000 + polls.len() - 1 }).to_string());
        }
        let number = seen.line.strip_prefix("GET /exports/").and_then(|id| id.parse::<usize>().ok());
        let Some(count) = number.and_then(|number| polls.get_mut(number.checked_sub(7000)?)) else {
            return (404, "{}".into());
        };
        *count += 1;
        (if *count > 2 { 200 } else { 404 }, "{}".into())
    });
    work.seeds("traffic.har", &[r#"POST /exports {} -> {"id":48213}"#, "GET /exports/48213 -> {}"]);
    work.spanfuzz(&format!("run --url {} --seeds traffic.har --requests 60 --in-flight 1", mock.url()))
        .exits(0);
    let lines: Vec<String> = mock.seen().into_iter().map(|seen| seen.line).collect();
    assert_eq!(lines.iter().filter(|line| *line == "GET /exports/7000").count(), 3, "{lines:?}");
}
