//! Runs sequences against scripted responses, to test what the guard allows and which objects it counts as ours.

use spanfuzz_api::OperationInfo;
use spanfuzz_api::guess::Created;
use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::codec::infer;
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Codec, Descend, Hop, Mark, ProtocolId, Reference, Sequence, Step, StepId, Value};

use super::*;
use crate::deleter::Deleters;
use crate::scan::IdFields;

mod reach;

const THEIRS: &str = "3f2504e0-4f89-41d3-9a0c-0305e82c3301";

/// A line is `METHOD TARGET [BODY] [-> STATUS [LOCATION] [RESPONSE]]`. A segment is variable if it holds a digit or starts
/// with `=`. A value `$0.id.17` refers to `id` in the response to step 0, and was recorded as 17.
fn sequence(lines: &[&str]) -> (Sequence, Vec<Response>) {
    let (mut steps, mut responses) = (Vec::new(), Vec::new());
    for (id, line) in (0..).zip(lines) {
        let (request, response) = line.split_once(" -> ").unwrap_or((line, "200"));
        let words: Vec<&str> = request.splitn(3, ' ').collect();
        let (path, query) = words[1].split_once('?').unwrap_or((words[1], ""));
        let name = |segment| match segment {
            it if str::contains(it, |it: char| it.is_numeric() || it == '=') => "{id}",
            fixed => fixed,
        };
        let operation = format!("{} {}", words[0], path.split('/').map(name).collect::<Vec<_>>().join("/"));
        let parts = [
            ("method", Value::text(words[0])),
            ("path", Codec::Path.wrap(path.replace('=', "").as_bytes()).unwrap()),
            ("query", Codec::Form.wrap(query.as_bytes()).unwrap()),
        ];
        let body = words.get(2).map(|body| {
            let bytes = body.as_bytes();
            ("body", if body.contains('$') { Codec::Json.wrap(bytes).unwrap() } else { infer(bytes) })
        });
        let request = with_references(Value::map(parts.into_iter().chain(body)));
        let protocol = if words[0] == "GRPC" { ProtocolId::Grpc } else { ProtocolId::Http };
        steps.push(Step {
            id: StepId(id),
            protocol,
            operation: operation.into(),
            request,
            recorded_status: response[..3].parse().unwrap(),
        });
        let (status, rest) = response.split_once(' ').unwrap_or((response, ""));
        let (headers, body) =
            if rest.starts_with('/') { (vec![("location".into(), rest.into())], "") } else { (vec![], rest) };
        responses.push(Response { status: status.parse().unwrap(), headers, body: body.into() });
    }
    (Sequence { steps }, responses)
}

fn with_references(mut tree: Value) -> Value {
    tree.clone().walk(|node, place| {
        if let Value::Text(text) = node
            && let Some(reference) = text.to_string().strip_prefix('$')
            && let [step, keys @ .., recorded] = &reference.split('.').collect::<Vec<_>>()[..]
        {
            let hop = |key: &&str| key.parse().map_or(Hop::Field((*key).into()), Hop::Index);
            let hops =
                [Hop::Field("body".into()), Hop::Decode(Codec::Json)].into_iter().chain(keys.iter().map(hop));
            let reference = Reference { step: StepId(step.parse().unwrap()), hops: hops.collect() };
            *tree.edit(place.path).unwrap() =
                Value::scalar(recorded.as_bytes()).marked(Mark::Reference(reference));
        }
        Descend::Yes
    });
    tree
}

struct Responses<'a>(&'a [Response]);

impl Run for Responses<'_> {
    fn look_up(&self, reference: &Reference) -> Option<Value> {
        self.0.get(reference.step.0 as usize)?.follow(&reference.hops)
    }

    fn nonce(&self) -> u64 {
        7
    }

    fn now_ms(&self) -> i64 {
        0
    }
}

struct Campaign(Guard);

impl Campaign {
    fn new(seed: &[&str], safety: Safety) -> Self {
        let described = ["DELETE /notes/{id}", "DELETE /users/{id}", "DELETE /topics/{slug}"];
        let permissions = SeedPermissions::new(&[sequence(seed).0], described, &safety.pins, &safety.model);
        Self(Guard::new(&Safety { permissions: Some(permissions.into()), ..safety }))
    }

    fn seeded(seed: &[&str]) -> Self {
        Self::new(seed, Safety::default())
    }

    /// Returns the last request or why it was withheld, and the deletes for the objects that the run has created.
    fn run(&self, lines: &[&str]) -> (String, Vec<String>) {
        let (sequence, responses) = sequence(lines);
        self.run_steps(sequence, &responses)
    }

    fn run_steps(&self, sequence: Sequence, responses: &[Response]) -> (String, Vec<String>) {
        let (mut run, mut last, mut deletes) = (RunOwnership::new(7), String::new(), Vec::new());
        for (mut step, response) in sequence.steps.into_iter().zip(responses) {
            let mut bound = bind(&step.request, &Responses(responses));
            match self.0.admit(&mut run, &step, &bound) {
                Verdict::Send => {}
                Verdict::Amend(amended) => {
                    step = amended;
                    bound = bind(&step.request, &Responses(responses));
                    self.0.accept(&mut run, &step, &bound);
                }
                Verdict::Withhold(reason) => {
                    last = reason.name().into();
                    continue;
                }
            }
            let request = Request::from_tree(&bound);
            last = shown(&request);
            if let Some(Change::ProbablyCreated(object)) =
                self.0.learn(&mut run, &step, &bound, &request, response)
            {
                deletes.push(shown(&Request::from_tree(
                    &self.0.permissions().unwrap().deletion(&object).request,
                )));
            }
        }
        (last, deletes)
    }

    fn last(&self, lines: &[&str]) -> String {
        self.run(lines).0
    }
}

fn shown(request: &Request) -> String {
    let [target, body] =
        [&request.target, request.body.as_deref().unwrap_or_default()].map(String::from_utf8_lossy);
    format!("{} {target} {body}", request.method).trim_end().into()
}

const CREATE: &str = r#"POST /notes {"text":"a"} -> 201 {"id":42,"owner":{"id":7},"related":[{"id":41}]}"#;
const LIST: &str = r#"GET /notes -> 200 [{"id":41}]"#;
const FOREIGN: &str = "foreign_data";

#[test]
fn a_write_to_a_foreign_object_is_redirected_or_withheld() {
    let campaign = Campaign::seeded(&[LIST, "DELETE /notes/$0.0.id.41"]);
    for foreign in
        ["41", "$0.0.id.41", "$1.related.0.id.41", "$1.owner.id.7", "$9.id.41", "=", "=..", "41x", "=*"]
    {
        let delete = format!("DELETE /notes/{foreign}");
        assert_eq!(campaign.last(&[LIST, CREATE, &delete]), "DELETE /notes/42", "{foreign}");
        assert_eq!(campaign.last(&[LIST, "POST /notes {} -> 400", &delete]), FOREIGN, "{foreign}");
    }
    assert_eq!(campaign.last(&[CREATE, "DELETE /users/$0.id.42"]), FOREIGN);
    let ship = format!(r#"POST /notes/$0.id.1/ship -> 200 {{"id":"{THEIRS}"}}"#);
    assert_eq!(campaign.last(&[CREATE, &ship, "DELETE /users/$1.id.1"]), FOREIGN);
    assert_eq!(campaign.last(&[LIST, "GET /notes/$0.0.id.1"]), "GET /notes/41");
    let disposable = Campaign::new(&[], Safety { disposable: true, ..Safety::default() });
    assert_eq!(disposable.last(&["DELETE /notes/41"]), "DELETE /notes/41");
    // Even on a disposable system, no write takes its ID from a list.
    assert_eq!(disposable.last(&[LIST, "DELETE /notes/$0.0.id.1"]), "DELETE /notes/1");
    assert_eq!(disposable.last(&[LIST, CREATE, "DELETE /notes/$0.0.id.1"]), "DELETE /notes/42");
}

#[test]
fn an_id_is_found_in_any_part() {
    let campaign = Campaign::seeded(&[CREATE, r#"POST /shares {"what":"$0.id.1"}"#]);
    let uuid = [
        format!(r#"{{"to":"{THEIRS}"}}"#),
        format!(r#"{{"{THEIRS}":1}}"#),
        format!(r#"{{"id":"{THEIRS}"}}x"#),
    ];
    let plain =
        [r#"{"iD":41}"#, r#"{"note_ids":[41]}"#, r#"{"note":"41"}"#, r#"{"what":41}"#, r#"{"id": 41}]"#];
    for body in
        plain.into_iter().chain(uuid.iter().map(String::as_str)).chain(["a=1&noteId=41", "eyJpZCI6NDF9"])
    {
        let line = format!("POST /shares {body}");
        assert_ne!(campaign.last(&[&line]), line);
    }
    assert_eq!(campaign.last(&[CREATE, "POST /notes?id=41"]), "POST /notes?id=42");
    for harmless in [r#"{"id":-1}"#, r#"{"id":""}"#, r#"{"id":null}"#, r#"{"id":"a'b"}"#, r#"{"size":41}"#] {
        let line = format!("POST /shares {harmless}");
        assert_eq!(campaign.last(&[&line]), line);
    }
}

#[test]
fn no_id_that_is_sent_starts_with_a_foreign_number() {
    let sent_id = |campaign: &Campaign, id: Value| {
        let (mut mutant, responses) = sequence(&[r#"POST /notes {"id":1}"#]);
        *mutant.steps[0].request.edit(&[3, 0, 0]).unwrap() = id;
        campaign
            .run_steps(mutant, &responses)
            .0
            .split_once(':')
            .unwrap()
            .1
            .trim_matches(['"', '}'])
            .to_owned()
    };
    let numbered = Campaign::seeded(&[CREATE]);
    numbered.run(&[CREATE]);
    for text in ["9\x10", " 9abc", "+9.", "9-1", THEIRS] {
        for id in [Value::text(text), Value::text(text).marked(Mark::Fresh)] {
            let sent = sent_id(&numbered, id);
            assert!(sent.starts_with('f') || sent.parse::<u64>().unwrap() >= 2_000_000_000, "{sent}");
        }
    }

    let named = Campaign::seeded(&[CREATE]);
    named.run(&[r#"POST /notes {} -> 201 {"id":"n-7"}"#]);
    assert!(sent_id(&named, Value::text(THEIRS).marked(Mark::Fresh)).starts_with(&THEIRS[..19]));
}

#[test]
fn seeds_allow_what_they_write_to_and_no_more() {
    let order = r#"POST /orders {"product_id":"$0.0.id.5"}"#;
    let campaign = Campaign::seeded(&[LIST, order, "GET /users/1", "PUT /users/2", "DELETE /notes?tag=test"]);
    assert_eq!(campaign.last(&["PUT /users/2"]), "PUT /users/2");
    assert_eq!(campaign.last(&["DELETE /notes?tag=test"]), "DELETE /notes?tag=test");
    assert_eq!(campaign.last(&[LIST, order]), r#"POST /orders {"product_id":5}"#);
    for line in ["PATCH /users/2", "DELETE /users/2", "PATCH /notes/2", "DELETE /notes", "POST /admin/reset"]
    {
        assert_eq!(campaign.last(&[line]), FOREIGN, "{line}");
    }
    assert!(campaign.last(&["PUT /users/1"]).starts_with("PUT /users/2"));
    assert_ne!(campaign.last(&["PUT /users/1"]), "PUT /users/2");
}

#[test]
fn a_mutant_cannot_become_another_operation() {
    let campaign = Campaign::seeded(&[CREATE, "DELETE /notes/$0.id.1"]);
    for (line, part, text) in [
        ("DELETE /notes/$0.id.1", 1, "/notes"),
        ("DELETE /notes/$0.id.1", 1, "/users/42"),
        ("DELETE /notes/$0.id.1", 1, "/notes/42/.."),
        ("GET /notes/41", 0, "DELETE"),
        ("GET /notes/41", 1, "/notes/41/delete"),
        ("GET /notes/41", 2, "_method=DELETE"),
    ] {
        let (mut mutant, responses) = sequence(&[CREATE, line]);
        *mutant.steps[1].request.edit(&[part]).unwrap() = Value::text(text);
        assert_eq!(campaign.run_steps(mutant, &responses).0, FOREIGN, "{text}");
    }
}

#[test]
fn only_what_a_write_created_is_deleted() {
    let campaign = Campaign::new(
        &[r#"GRPC /a.Shelf/CreateBook {} -> 200 {"id":1}"#, r#"GRPC /a.Shelf/DeleteBook {"id":"$0.id.1"}"#],
        Safety { disposable: true, ..Safety::default() },
    );
    for (line, delete) in [
        (CREATE, Some("DELETE /notes/42")),
        (r#"POST /notes {"text":"a"} -> 200 {"id":41}"#, None),
        (r#"POST /users {"id":41} -> 200 {"id":41}"#, None),
        (r#"POST /users/lookup {} -> 200 {"id":41}"#, None),
        (r#"POST /users {} -> 200 [{"id":41}]"#, None),
        (r#"POST /users {} -> 200 {"data":{"user":{"id":43}}}"#, Some("DELETE /users/43")),
        (r#"POST /topics {} -> 201 {"id":3,"slug":"tea"}"#, Some("DELETE /topics/tea")),
        (r#"POST /boards/5/cards {} -> 201 {"id":"c9"}"#, Some("DELETE /boards/5/cards/c9")),
        ("POST /upload {} -> 201 /files/77", Some("DELETE /files/77")),
        (r#"POST /teams {"name":"41"} -> 201"#, None),
        (r#"POST /teams {"name":"red"} -> 201"#, Some("DELETE /teams/red")),
        (r#"POST /sessions {} -> 201 {"id":"abc"}"#, None),
        (r#"POST /tags {} -> 201 {"id":"../users"}"#, None),
        (r#"GRPC /a.Shelf/CreateBook {} -> 200 {"id":8}"#, Some(r#"GRPC /a.Shelf/DeleteBook {"id":8}"#)),
    ] {
        assert_eq!(campaign.run(&[line]).1, Vec::from_iter(delete), "{line}");
    }
}

#[test]
fn a_create_gives_its_object_only_one_key() {
    let campaign = Campaign::seeded(&[r#"POST /teams {"name":"red","motto":"go"} -> 201"#]);
    let sent = campaign
        .last(&[r#"POST /teams {"name":"red","motto":"go","Name":"b","name":"c","motto":"go"} -> 201"#]);
    assert_eq!(sent.to_lowercase().matches("name").count(), 1, "{sent}");
    assert_eq!(sent.matches("motto").count(), 2, "{sent}");
}

#[test]
fn the_delete_of_an_object_has_every_slot_of_its_parents_key() {
    let operation = OperationInfo::parse("DELETE /shelves/{room}/{shelf}/books/{id}");
    let mut deleters = Deleters::default();
    deleters.add_described(&operation);
    let creator = OperationInfo::parse("POST /shelves/{room}/{shelf}/books");
    let route = deleters.route(&creator, operation.kind, &IdFields::default()).unwrap();
    let parents: Vec<_> = creator.variables().zip(["attic".into(), "top".into()]).collect();
    let object = route.object(&"7".into(), &Created::default(), &parents).unwrap();
    assert_eq!(object.path, "/shelves/attic/top/books/7");
}

#[test]
fn an_object_that_is_created_again_after_its_delete_is_tracked_again() {
    let campaign = Campaign::new(&[], Safety::default());
    let deletes = campaign.run(&[CREATE, "DELETE /notes/$0.id.1", CREATE]).1;
    assert_eq!(deletes, ["DELETE /notes/42", "DELETE /notes/42"]);
}

#[test]
fn an_item_of_a_list_is_not_written_to_on_a_disposable_system_either() {
    let campaign = Campaign::new(&[], Safety { disposable: true, ..Safety::default() });
    assert_eq!(campaign.last(&[LIST, "DELETE /notes/$0.0.id.900"]), "DELETE /notes/900");
    assert_eq!(campaign.last(&[LIST, CREATE, "DELETE /notes/$0.0.id.900"]), "DELETE /notes/42");
}

#[test]
fn hosts_and_the_login_are_guarded_on_a_disposable_system_too() {
    let safety = Safety { disposable: true, has_login: true, ..Safety::default() };
    let campaign = Campaign::new(&[r#"POST /hooks {"url":"https://hooks.corp/a"}"#], safety);
    for line in [r#"POST /hooks {"url":"http://hooks.corp:1/b"}"#, r#"POST /users {"password":"a"}"#] {
        assert_eq!(campaign.last(&[line]), line);
    }
    for line in
        [r#"POST /hooks {"url":"db.corp"}"#, "GET /a?to=http%3A%2F%2Fdb", "POST /a eyJ1IjoiaHR0cDovL2RiIn0="]
    {
        assert_eq!(campaign.last(&[line]), "foreign_host", "{line}");
    }
    for line in ["GET /log-out", "DELETE /session", "PUT /me/password", r#"PATCH /users/1 {"password":"a"}"#]
    {
        assert_eq!(campaign.last(&[line]), "login", "{line}");
    }
    let own = [r#"POST /users {} -> 201 {"id":9}"#, "PUT /users/$0.id.1/password"];
    assert_eq!(campaign.last(&own), "PUT /users/9/password");
}

#[test]
fn pinned_fields_keep_their_values() {
    let pins = ["tenant_id", "callback=http://ci.corp/"].map(|pin| pin.parse().unwrap()).into();
    let campaign = Campaign::new(&[r#"POST /jobs {"tenantId":4}"#], Safety { pins, ..Safety::default() });
    assert_eq!(
        campaign.last(&[r#"POST /jobs {"tenantId":5,"callback":"x"}"#]),
        r#"POST /jobs {"tenantId":4,"callback":"http://ci.corp/"}"#
    );
    assert_eq!(campaign.last(&["POST /jobs {}"]), "pin");
    assert_eq!(campaign.last(&["GET /tenants/9/jobs"]), "GET /tenants/4/jobs");
}

#[test]
fn read_only_goes_by_the_method_or_its_name() {
    let safety = Safety { read_only: true, ..Safety::default() };
    for read in ["GET /a", "GRPC /a.B/BatchGetBooks", "BOLT /com.shop.PriceQueryRequest"] {
        assert!(!safety.forbids(read), "{read}");
    }
    for write in
        ["POST /search", "GET /a/{id}/delete", "GRPC /a.B/GetOrCreate", "GRPC /a.B/MarkRead", "PUBLISH /get"]
    {
        assert!(safety.forbids(write), "{write}");
    }
}

#[test]
fn random_bodies_and_responses_let_no_foreign_id_through() {
    let pieces = ["{", "}", "[", "]", "\"id\"", "\"", ":", ",", "41", "-", THEIRS, "=", "&", "é", "\"data\""];
    let (campaign, mut rng) = (Campaign::seeded(&[CREATE]), fastrand::Rng::with_seed(1));
    let mut text = || (0..rng.usize(..10)).map(|_| pieces[rng.usize(..pieces.len())]).collect::<String>();
    for _ in 0..3000 {
        let sent = campaign.last(&[&format!("POST /notes {} -> 201 {}", text(), text())]);
        assert!(!sent.contains("\"id\":41}"), "{sent}");
    }
}
