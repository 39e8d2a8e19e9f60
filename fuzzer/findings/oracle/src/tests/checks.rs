//! Tests each checker on a real fault, and on the correct behaviour that resembles it.

use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Codec, Hop, Mark, Reference, StepFlag, StepId, Value};
use spanfuzz_observation::Exchange;

use super::{Fixture, exchange};
use crate::{Activation, Oracles};

/// Parses `[second] METHOD PATH [BODY] -> RESPONSE`. A segment such as `7@0` refers to the `id` in the response to
/// step 0, and the value of `nonce` is marked as fresh.
fn step(line: &str) -> Exchange {
    let (request, response) = line.split_once(" -> ").unwrap();
    let words: Vec<&str> = request.trim_start_matches("second ").splitn(3, ' ').collect();
    let segments = || words[1].split('/').skip(1);
    let tree = |is_stored: bool| {
        let segment = |text: &str| match text.split_once('@') {
            Some((id, step)) if is_stored => {
                let hops = vec![Hop::Field("body".into()), Hop::Decode(Codec::Json), Hop::Field("id".into())];
                Value::text(id)
                    .marked(Mark::Reference(Reference { step: StepId(step.parse().unwrap()), hops }))
            }
            other => Value::text(other.map_or(text, |(id, _)| id)),
        };
        let path = Value::encoded(Codec::Path, Value::list(segments().map(segment)), None);
        let mut parts = vec![("method", Value::text(words[0])), ("path", path)];
        parts.extend(words.get(2).map(|json| {
            let mut body = Codec::Json.wrap(json.as_bytes()).unwrap();
            if is_stored && json.starts_with(r#"{"nonce""#) {
                body.mark(&[0, 0], Mark::Fresh);
            }
            ("body", body)
        }));
        if request.starts_with("second ") {
            parts.push((StepFlag::SecondUser.key(), Value::Bool(true)));
        }
        Value::map(parts)
    };
    let route: String = segments().flat_map(|it| ["/", if it.contains('@') { "{id}" } else { it }]).collect();
    let mut made = exchange(&format!("{} {route}", words[0]), response, []);
    made.step.request = tree(true);
    made.bound = tree(false);
    made.request = Request::from_tree(&made.bound);
    made
}

fn fixture() -> Fixture {
    let mut oracles = Oracles::default();
    oracles.enable_checks(&[oracles.names(Activation::OnRequest).join(",")], true).unwrap();
    Fixture { oracles, ..Fixture::default() }
}

fn kinds(start: &[&str], end: &[&str]) -> Vec<String> {
    fixture()
        .faults([start, end].concat().into_iter().map(step))
        .iter()
        .map(|fault| fault.kind.to_string())
        .collect()
}

#[track_caller]
fn assert_no_faults(start: &[&str], ends: &[&[&str]]) {
    for end in ends {
        assert_eq!(kinds(start, end), [""; 0], "{end:#?}");
    }
}

const CREATE: &str = r#"POST /notes {"text":"milk","colour":"red"} -> 201 {"id":7}"#;
const READ: &str = r#"GET /notes/7@0 -> 200 {"id":7,"text":"milk","colour":"red"}"#;
const DELETE: &str = "DELETE /notes/7@0 -> 204";

#[test]
fn only_the_deleted_object_itself_counts_as_its_use() {
    assert_eq!(kinds(&[CREATE, DELETE], &[READ]), ["use-after-delete"]);
    assert_eq!(kinds(&[CREATE, DELETE], &["POST /notes/7@0/print -> 200"]), ["use-after-delete"]);
    assert_no_faults(
        &[CREATE],
        &[
            &["DELETE /notes/7@0 -> 202", READ],
            &["DELETE /notes/7@0 -> 409", READ],
            &[DELETE, DELETE],
            &[DELETE, r#"GET /notes/7@0 -> 200 {"id":7,"text":"milk","status":"DELETED"}"#],
            &[DELETE, r#"GET /notes/7@0 -> 200 {"id":7,"error":"no such note"}"#],
            &[DELETE, r#"GET /notes/7@0 -> 200 {"id":7,"text":"another's","colour":"red"}"#],
            &[DELETE, r#"GET /notes/7@0/tags -> 200 {"note":7,"tags":[]}"#],
            &[DELETE, "GET /notes/7@0 -> 302"],
            &[DELETE, "POST /notes/7@0/restore -> 200", READ],
            &[DELETE, r#"PUT /notes/7@0 {"text":"milk"} -> 201"#, READ],
            &["second DELETE /notes/7@0 -> 204", READ],
        ],
    );
}

#[test]
fn a_rejected_write_counts_if_nothing_else_explains_what_is_read() {
    let rejected = r#"PATCH /notes/7@0 {"text":"eggs","colour":""} -> 422"#;
    let changed = r#"GET /notes/7@0 -> 200 {"id":7,"text":"eggs","colour":"red"}"#;
    let (create, listed) = (r#"POST /notes {"nonce":"k3j9x2"} -> 400"#, r#" -> 200 [{"nonce":"k3j9x2"}]"#);
    let list = format!("GET /notes{listed}");
    assert_eq!(kinds(&[CREATE], &[READ, rejected, changed]), ["refused-write"]);
    assert_eq!(kinds(&[], &[create, &list]), ["refused-write"]);
    assert_no_faults(
        &[CREATE],
        &[
            &[READ, rejected, r#"GET /notes/7@0 -> 200 {"id":7,"text":"milk","colour":"red","views":2}"#],
            &[r#"PATCH /notes/7@0 {"text":"eggs"} -> 202"#, READ, rejected, changed],
            &[rejected, changed],
            &[create, &format!("GET /audit{listed}")],
            &[&create.replace("400", "201"), &create.replace("400", "409"), &list],
            &[&create.replace("400", "402"), &list],
        ],
    );
}

#[test]
fn a_child_that_the_other_parent_also_has_is_not_a_fault() {
    let start =
        [CREATE, r#"POST /notes/7@0/tags {"name":"home"} -> 201 {"id":1}"#, &CREATE.replace('7', "8")];
    let misplaced = r#"GET /notes/8@2/tags/1@1 -> 200 {"id":1,"name":"home"}"#;
    assert_eq!(kinds(&start, &[misplaced]), ["wrong-parent"]);
    let (there, gone) = (r#"GET /notes/7@0/tags/1@1 -> 200 {"id":1}"#, "GET /notes/7@0/tags/1@1 -> 404");
    assert_eq!(kinds(&start, &[there, "DELETE /notes/8@2/tags/1@1 -> 204", gone]), ["wrong-parent"]);
    assert_no_faults(
        &start,
        &[
            &[r#"POST /notes/8@2/tags {"name":"home"} -> 201 {"id":1}"#, misplaced],
            &["PUT /notes/8@2/tags/1@1 -> 204", misplaced],
            &[&misplaced.replace("home", "default")],
            &[there, "DELETE /notes/8@2/tags/1@1 -> 204", there],
        ],
    );
}

#[test]
fn only_access_to_the_first_users_private_object_is_a_fault() {
    let (read, act) = (format!("second {READ}"), "second POST /notes/7@0/pin -> 200");
    let pinned = READ.replace('}', r#","pinned":true}"#);
    assert_eq!(kinds(&[CREATE], &[&read]), ["second-user"]);
    assert_eq!(kinds(&[CREATE], &[READ, READ, act, &pinned]), ["second-user"]);
    let viewed = |count| READ.replace('}', &format!(r#","views":{count}}}"#));
    assert_no_faults(
        &[CREATE],
        &[
            &[&read.replace("milk", "my own")],
            &[r#"PATCH /notes/7@0 {"visibility":"PUBLIC"} -> 200"#, &read],
            &["POST /notes/7@0/share -> 200", &read],
            &[r#"second GET /notes/7@0/tags -> 200 []"#],
            &[r#"second PUT /notes/7@0 {"text":"milk","colour":"red"} -> 201"#, &read],
            &[r#"second GET /colours/7@0 -> 200 {"id":7,"colour":"red"}"#],
            &[&viewed(1), &viewed(2), act, &viewed(3)],
        ],
    );
}

#[test]
fn checkers_and_probes_handle_any_steps_and_responses() {
    let lines = [
        CREATE,
        READ,
        DELETE,
        "GET / -> 200 [",
        "DELETE /7@0 -> 200",
        r#"POST /notes/7@0/tags {"nonce":"","n":1.5} -> 201 {"id":7}"#,
        r#"PUT /notes/7@0/tags/7@1 {"nonce":"abcdef"} -> 200 {"id":7}"#,
        r#"second GET /notes/7@2/tags/7@1/ -> 200 {"id":7}"#,
        "POST /notes/..@1/tags/@9 7 -> 400",
        "PATCH /notes/7@1 -> hangs",
    ];
    let (mut rng, fixture) = (fastrand::Rng::with_seed(8), fixture());
    for _ in 0..1000 {
        let run = super::run((0..6).map(|_| step(lines[rng.usize(..lines.len())])));
        fixture.oracles.faults(&run, &fixture.edges);
        let seed = spanfuzz_ir::Sequence { steps: run.exchanges.iter().map(|it| it.step.clone()).collect() };
        let examples: Vec<_> = (0..6).map(|position| seed.slice(position)).collect();
        let probes = fixture.oracles.probes(&seed, &run, rng.usize(..7), &Vec::from_iter(&examples));
        for probe in probes.into_iter().flat_map(|probes| probes.sequences) {
            let ids: std::collections::BTreeSet<_> = probe.steps.iter().map(|step| step.id).collect();
            assert_eq!(ids.len(), probe.steps.len(), "{probe:?}");
        }
    }
}
