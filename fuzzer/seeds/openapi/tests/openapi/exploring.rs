//! Exploration against fake services with rules that their descriptions omit.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::{Value as Json, json};
use spanfuzz_api::{Evidence, Model};
use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::http::{Request, Response, succeeded};
use spanfuzz_ir::{Reference, Sequence, StepId, Value};
use spanfuzz_openapi::{Description, Reply, RunOptions, Service, explore};

use crate::{described, posting};

/// Children are listed before their parents, and no response is described.
pub const LIBRARY: &str = "
  /shelves/{shelf}/books/{id}/return: {post: {}}
  /shelves/{shelf}/books/{id}/lend: {post: {}}
  /shelves/{shelf}/books/{id}: {delete: {}, get: {}}
  /shelves/{shelfId}/books: {get: {}, post: {}}
  /shelves: {post: {}}
";

/// The status of a request that is withheld, or that hangs.
const NO_RESPONSE: u16 = 0;

/// A fake service. Its handler receives the method and path segments, the JSON body and the whole request.
struct FakeService<F> {
    handler: RefCell<F>,
    requests: Cell<u64>,
    limit: u64,
    seeds: RefCell<Vec<Sequence>>,
    /// The body of a `POST` that a mutator has got accepted.
    accepted: Option<Value>,
}

struct Responses(Vec<(StepId, Response)>, u64);

impl Run for Responses {
    fn look_up(&self, reference: &Reference) -> Option<Value> {
        self.0.iter().find(|(step, _)| *step == reference.step)?.1.follow(&reference.hops)
    }

    fn nonce(&self) -> u64 {
        self.1
    }

    fn now_ms(&self) -> i64 {
        1_800_000_000_000
    }
}

impl<F: FnMut(&[&str], &Json, &Request) -> (u16, Json)> FakeService<F> {
    fn send(&self, sequence: &Sequence) -> Vec<Reply> {
        let mut run = Responses(Vec::new(), self.requests.get());
        let mut replies = Vec::new();
        for step in &sequence.steps {
            let sent = bind(&step.request, &run);
            let request = Request::from_tree(&sent);
            let line = format!("{}{}", request.method, String::from_utf8_lossy(request.path()));
            let body =
                serde_json::from_slice(request.body.as_deref().unwrap_or_default()).unwrap_or(Json::Null);
            let (status, body) =
                self.handler.borrow_mut()(&line.split('/').collect::<Vec<_>>(), &body, &request);
            let headers = Vec::from_iter(body["@location"].as_str().map(|it| ("Location".into(), it.into())));
            let response =
                (status != NO_RESPONSE).then(|| Response { status, headers, body: body.to_string().into() });
            run.0.extend(response.clone().map(|response| (step.id, response)));
            replies.push(Reply { step: step.id, sent, response, is_amended: false });
            self.requests.update(|requests| requests + 1);
        }
        replies
    }
}

impl<F: FnMut(&[&str], &Json, &Request) -> (u16, Json)> Service for FakeService<F> {
    type Record = ();

    async fn run(&self, sequence: &Sequence, _: RunOptions) -> Option<spanfuzz_openapi::Run<()>> {
        (self.requests.get() + sequence.steps.len() as u64 <= self.limit).then(|| spanfuzz_openapi::Run {
            replies: self.send(sequence),
            took: Duration::from_millis(1),
            record: (),
        })
    }

    fn keep(&self, seed: Sequence, _: Option<()>) {
        self.seeds.borrow_mut().push(seed);
    }

    fn accepted_request(&self, operation: &str) -> Option<Value> {
        Some(Value::map([("body", self.accepted.clone().filter(|_| operation.starts_with("POST"))?)]))
    }

    async fn pause(&self, _: Duration) -> bool {
        false
    }
}

struct Explored {
    seeds: Vec<Sequence>,
    model: Model,
    /// The operations for which no seed succeeds when it is run again.
    failing: BTreeSet<String>,
    requests: u64,
}

fn explored(
    description: &Description,
    traffic: &[Sequence],
    limit: u64,
    handler: impl FnMut(&[&str], &Json, &Request) -> (u16, Json),
) -> Explored {
    let service = FakeService {
        handler: RefCell::new(handler),
        requests: Cell::new(0),
        limit,
        seeds: RefCell::default(),
        accepted: None,
    };
    let model = RefCell::default();
    explore(description, traffic, &model, &service).now_or_never().unwrap();
    let (seeds, requests) = (service.seeds.take(), service.requests.get());
    let mut failing: BTreeSet<String> = description.operations().map(String::from).collect();
    for seed in &seeds {
        let last = service.send(seed).pop().unwrap().response;
        if last.is_some_and(|response| succeeded(response.status)) {
            failing.remove(&*seed.steps.last().unwrap().operation);
        }
    }
    Explored { seeds, model: model.into_inner(), failing, requests }
}

#[track_caller]
fn all_succeed(paths: &str, handler: impl FnMut(&[&str], &Json, &Request) -> (u16, Json)) -> Explored {
    let explored = explored(&described(paths), &[], 5000, handler);
    assert_eq!(explored.failing, BTreeSet::new());
    explored
}

/// A shelf is identified in `Location`, and a book by its `slug` and not its `id`. Only a lent book can be returned.
fn library() -> impl FnMut(&[&str], &Json, &Request) -> (u16, Json) {
    let (mut shelves, mut lent, mut count) = (Vec::new(), HashMap::<String, bool>::new(), 7000);
    move |line, _, _| {
        count += 1;
        match *line {
            ["POST", "shelves"] => {
                shelves.push(count.to_string());
                (201, json!({ "@location": format!("/shelves/{count}") }))
            }
            [_, "shelves", shelf, ..] if !shelves.iter().any(|known| known == shelf) => (404, json!({})),
            ["GET", _, _, "books"] => (200, json!([])),
            ["POST", _, shelf, "books"] => {
                lent.insert(format!("{shelf}/b{count}"), false);
                (201, json!({ "data": { "id": count, "slug": format!("b{count}") } }))
            }
            [_, _, shelf, _, book, ref action @ ..] => {
                match (lent.get_mut(&format!("{shelf}/{book}")), action) {
                    (None, _) => (404, json!({})),
                    (Some(false), ["return"]) => (409, json!({})),
                    (Some(lent), _) => {
                        *lent |= action == ["lend"];
                        (200, json!({}))
                    }
                }
            }
            _ => (404, json!({})),
        }
    }
}

#[test]
fn live_responses_correct_dependencies_and_sequences_grow_from_prefixes() {
    let Explored { seeds, requests, .. } = all_succeed(LIBRARY, library());
    let returning =
        seeds.iter().rfind(|seed| seed.steps.last().unwrap().operation.ends_with("return")).unwrap();
    let ends: Vec<_> =
        returning.steps.iter().map(|step| step.operation.rsplit('/').next().unwrap()).collect();
    assert_eq!(ends, ["shelves", "books", "lend", "return"]);
    assert!(requests < 400, "{requests}");
}

#[test]
fn a_limit_holds_and_every_operation_still_has_a_seed() {
    let Explored { seeds, requests, .. } = explored(&described(LIBRARY), &[], 6, library());
    let operations: BTreeSet<_> = seeds.iter().map(|seed| &seed.steps.last().unwrap().operation).collect();
    assert_eq!((requests <= 6, operations.len()), (true, 7));
}

#[test]
fn rejections_guide_the_next_attempt() {
    let schema = "{required: [title, age, pin, contact, tier], properties: {age: {type: integer}, promo: {}, title: {}}}";
    all_succeed(&posting("/members", schema), |_, body, request| {
        let text = |name: &str| body[name].as_str().unwrap_or_default();
        let checks = [
            (request.header("x-branch").is_none(), "missing header X-Branch"),
            (body["age"].as_i64() < Some(18), "age must be at least 18"),
            (text("tier") != "gold", "tier must be one of: gold, silver"),
            (text("pin").len() != 6, "pin must have 6 digits"),
            (!text("contact").contains('@'), "bad contact"),
            (!text("promo").is_empty(), "promo is unknown"),
            (body["referrer"].is_null(), "\"referrer\" is required"),
        ];
        match checks.iter().find(|(fails, _)| *fails) {
            Some((_, message)) => (400, json!({ "title": "Bad Request", "detail": message })),
            None => (201, json!({})),
        }
    });
    let mut titles = vec![json!("title1")];
    all_succeed(&posting("/members", "{required: [title]}"), |_, body, _| {
        let status = if titles.contains(&body["title"]) { 409 } else { 201 };
        titles.push(body["title"].clone());
        (status, json!({}))
    });
}

#[test]
fn the_minimal_body_and_an_unmodified_example_are_tried() {
    let schema = "{required: [name], properties: {name: {example: ada}, note: {}}}";
    let status = |accepts: bool| (if accepts { 200 } else { 400 }, json!({}));
    all_succeed(&posting("/a", schema), |_, body, _| status(body["note"].is_null()));
    all_succeed(&posting("/a", schema), |_, body, _| status(body["name"] == "ada"));
}

#[test]
fn a_request_without_a_response_is_a_seed_and_the_minimal_one_is_tried_too() {
    let paths = posting("/a", "{required: [name], properties: {name: {}, note: {}}}");
    let Explored { seeds, .. } =
        all_succeed(&paths, |_, body, _| (if body["note"].is_null() { 200 } else { NO_RESPONSE }, json!({})));
    assert!(seeds.iter().any(|seed| seed.steps[0].request.field("body").unwrap().field("note").is_some()));
    let silent = explored(&described(&paths), &[], 500, |_, _, _| (NO_RESPONSE, json!({})));
    assert_eq!((silent.requests, silent.seeds.len()), (2, 1));
}

#[test]
fn two_roles_get_two_objects() {
    let paths = posting("/transfers", "{required: [from_account_id, to_account_id]}")
        + &posting("/accounts", "{required: [name]}");
    let mut names = Vec::new();
    all_succeed(&paths, |line, body, _| {
        let is_account = |id: &Json| id.as_str().is_some_and(|id| id.starts_with("acc-"));
        let (from, to) = (&body["from_account_id"], &body["to_account_id"]);
        match line[1] {
            "accounts" if !names.contains(&body["name"]) => {
                names.push(body["name"].clone());
                (201, json!({ "id": format!("acc-{}", names.len()) }))
            }
            _ => (if is_account(from) && is_account(to) && from != to { 201 } else { 422 }, json!({})),
        }
    });
}

#[test]
fn links_lookups_and_chosen_names_supply_values() {
    let paths = "
  /tickets/{t}: {get: {operationId: wait}}
  /jobs:
    post: {responses: {202: {links: {next: {operationId: wait, parameters: {t: '$response.body#/queue/0'}}}}}}
  /regions/{code}: {get: {}}
  /regions: {get: {}}
  /buckets/{name}: {get: {}, put: {}}
";
    let mut buckets = Vec::new();
    all_succeed(paths, |line, _, _| match *line {
        ["POST", "jobs"] => (202, json!({ "queue": ["q77"] })),
        ["GET", "regions"] => (200, json!({ "items": [{ "code": "north" }] })),
        ["PUT", "buckets", name] if !buckets.contains(&name.to_owned()) => {
            buckets.push(name.to_owned());
            (201, json!({}))
        }
        ["GET", "buckets", name] if buckets.last().is_some_and(|last| last == name) => (200, json!({})),
        ["GET", "tickets", "q77"] | ["GET", "regions", "north"] => (200, json!({})),
        _ => (404, json!({})),
    });
}

#[test]
fn traffic_serves_as_a_prefix_and_is_not_added_again() {
    let traffic = described(&posting("/vaults", "{example: {word: sesame}}")).each_request();
    let description = described(&(posting("/vaults", "{}") + "  /vaults/{id}: {get: {}}"));
    let Explored { seeds, failing, .. } =
        explored(&description, &traffic, 500, |line, body, _| match *line {
            ["POST", "vaults"] if body["word"] == "sesame" => (201, json!({ "id": 4711 })),
            ["GET", "vaults", "4711"] => (200, json!({})),
            _ => (400, json!({})),
        });
    assert_eq!((seeds.len(), failing), (1, ["POST /vaults".to_owned()].into()));
    assert_eq!(seeds[0].steps[0].request, traffic[0].steps[0].request);
}

/// A project is addressed by its team's handle and its own name, though both have an `id`. Responses have an envelope.
#[test]
fn a_composite_key_is_found_in_nested_fields_and_confirmed() {
    let paths = posting("/my/projects", "{required: [name]}")
        + "  /projects/{team}/{project}: {get: {}, delete: {}}\n  /projects/{team}/{project}/stars: {get: {}}";
    let mut names = Vec::new();
    let Explored { model, .. } = all_succeed(&paths, |line, body, _| match *line {
        ["POST", "my", "projects"] => {
            names.push(body["name"].clone());
            let team = json!({ "id": 9, "handle": "blue" });
            (201, json!({ "result": { "id": 80 + names.len(), "name": body["name"], "team": team } }))
        }
        [_, "projects", "blue", name, ..] if names.contains(&json!(name)) => (200, json!({})),
        _ => (404, json!({})),
    });
    let confirmed: Vec<String> = model
        .knowledge()
        .bindings
        .iter()
        .filter(|binding| binding.evidence == Evidence::Confirmed)
        .map(|binding| format!("{:?}", binding.sources))
        .collect();
    assert!(confirmed.iter().any(|source| source.contains("handle")), "{confirmed:?}");
    assert!(confirmed.iter().any(|source| source.contains("name")), "{confirmed:?}");
}

#[test]
fn debug_events_name_bindings_and_blockers_but_no_values() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber =
        tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_writer(file.reopen().unwrap());
    // The subscriber is global because tracing caches, for all threads, whether an event is enabled.
    subscriber.init();
    let paths =
        posting("/safes", "{example: {word: HUSH-1}}") + "  /safes/{id}: {get: {}}\n  /locked: {get: {}}";
    explored(&described(&paths), &[], 500, |line, _, _| match *line {
        ["POST", "safes"] => (201, json!({ "id": "HUSH-2" })),
        ["GET", "safes", "HUSH-2"] => (200, json!({})),
        _ => (403, json!({ "message": "HUSH-3" })),
    });
    let log = std::fs::read_to_string(file.path()).unwrap();
    for words in [
        ["tried a request", "GET /safes/{id}", "of POST /safes", "status=200"],
        ["tested a binding", "GET /safes/{id}", "of POST /safes", "Confirmed"],
        ["gave up", "GET /locked", "rejected", "403"],
    ] {
        assert!(log.lines().any(|line| words.iter().all(|word| line.contains(word))), "{words:?}");
    }
    assert!(!log.contains("HUSH"));
}

#[test]
fn a_key_may_be_a_number_that_is_not_the_id() {
    let paths = posting("/tickets", "{required: [title]}") + "  /tickets/{index}: {get: {}, delete: {}}";
    let mut count = 40;
    all_succeed(&paths, |line, _, _| match *line {
        ["POST", "tickets"] => {
            count += 1;
            (201, json!({ "id": 7000 + count, "number": count }))
        }
        [_, "tickets", index] if index.parse().is_ok_and(|index| (41..=count).contains(&index)) => {
            (200, json!({}))
        }
        _ => (404, json!({})),
    });
}

#[test]
fn a_key_may_have_slashes() {
    let paths = posting("/shelves", "{required: [title]}") + "  /v1/{name}: {get: {}}";
    all_succeed(&paths.replace("/shelves", "/v1"), |line, _, _| match *line {
        ["POST", "v1"] => (201, json!({ "name": "halls/3/shelves/17" })),
        ["GET", "v1", "halls", "3", "shelves", "17"] => (200, json!({})),
        _ => (404, json!({})),
    });
}

#[test]
fn a_field_takes_a_value_that_another_operation_lists() {
    let paths = posting("/orders", "{required: [currency]}") + "  /currencies: {get: {}}";
    all_succeed(&paths, |line, body, _| match *line {
        ["GET", "currencies"] => (200, json!([{ "code": "QQX" }])),
        _ => (if body["currency"] == "QQX" { 201 } else { 422 }, json!({})),
    });
}

#[test]
fn optional_fields_are_kept_except_the_one_that_is_rejected_without_a_reason() {
    let schema = "{required: [name], properties: {name: {}, colour: {}, poison: {}, size: {}}}";
    let has = |seed: &Sequence, name| seed.steps[0].request.field("body").unwrap().field(name).is_some();
    let Explored { seeds, .. } = all_succeed(&posting("/a", schema), |_, body, _| {
        (if body["poison"].is_null() { 201 } else { 400 }, json!({}))
    });
    assert!(seeds.iter().any(|seed| has(seed, "colour") && has(seed, "size") && !has(seed, "poison")));
}

#[test]
fn a_create_that_only_a_mutator_got_accepted_supplies_objects() {
    let description = described(
        "
  /notes: {post: {requestBody: {content: {application/json: {schema: {properties: {key: {type: string}, at: {type: string}}}}}}}}
  /notes/{id}: {get: {}}
",
    );
    let handler = |path: &[&str], body: &Json, _: &Request| match path {
        ["POST", "notes"] if *body == json!({"key": "open sesame"}) => (201, json!({"id": 7351})),
        ["GET", "notes", "7351"] => (200, json!({})),
        ["POST", ..] => (400, Json::Null),
        _ => (404, Json::Null),
    };
    for accepted in [None, Some(Value::map([("key", Value::text("open sesame"))]))] {
        let is_expected = accepted.is_some();
        let service = FakeService {
            handler: RefCell::new(handler),
            requests: Cell::new(0),
            limit: 500,
            seeds: RefCell::default(),
            accepted,
        };
        explore(&description, &[], &RefCell::default(), &service).now_or_never().unwrap();
        let reads_note = |seed: &Sequence| matches!(&service.send(seed)[..], [_, read] if read.response.as_ref().unwrap().status == 200);
        assert_eq!(service.seeds.take().iter().any(reads_note), is_expected);
    }
}
