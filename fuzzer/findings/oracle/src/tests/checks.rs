//! The checks on the habits of correct services, each beside the fault that it resembles.

use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Codec, Hop, Mark, Reference, StepFlag, StepId, Value};
use spanfuzz_observation::Exchange;

use super::{System, exchange};
use crate::{Activation, Oracles};

/// `[second] METHOD PATH [BODY] -> ANSWER`. A segment such as `7@0` is the `id` in the answer to step 0, and the
/// value of `nonce` is new in each run.
fn step(line: &str) -> Exchange {
    let (request, answer) = line.split_once(" -> ").unwrap();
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
        parts.extend(
            request.starts_with("second ").then_some((StepFlag::SecondUser.key(), Value::Bool(true))),
        );
        Value::map(parts)
    };
    let route: String = segments().flat_map(|it| ["/", if it.contains('@') { "{id}" } else { it }]).collect();
    let mut made = exchange(&format!("{} {route}", words[0]), answer, []);
    (made.step.request, made.bound, made.request) =
        (tree(true), tree(false), Request::from_tree(&tree(false)));
    made
}

fn system() -> System {
    let mut oracles = Oracles::default();
    oracles.enable_checks(&[oracles.names(Activation::OnRequest).join(",")], true).unwrap();
    System { oracles, ..System::default() }
}

fn kinds(start: &[&str], end: &[&str]) -> Vec<String> {
    system()
        .faults([start, end].concat().into_iter().map(step))
        .iter()
        .map(|fault| fault.finding_kind.to_string())
        .collect()
}

#[track_caller]
fn are_no_faults(start: &[&str], ends: &[&[&str]]) {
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
    are_no_faults(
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
fn a_refused_write_counts_if_nothing_else_explains_what_is_read() {
    let refused = r#"PATCH /notes/7@0 {"text":"eggs","colour":""} -> 422"#;
    let changed = r#"GET /notes/7@0 -> 200 {"id":7,"text":"eggs","colour":"red"}"#;
    let (create, listed) = (r#"POST /notes {"nonce":"k3j9x2"} -> 400"#, r#" -> 200 [{"nonce":"k3j9x2"}]"#);
    let list = format!("GET /notes{listed}");
    assert_eq!(kinds(&[CREATE], &[READ, refused, changed]), ["refused-write"]);
    assert_eq!(kinds(&[], &[create, &list]), ["refused-write"]);
    are_no_faults(
        &[CREATE],
        &[
            &[READ, refused, r#"GET /notes/7@0 -> 200 {"id":7,"text":"milk","colour":"red","views":2}"#],
            &[r#"PATCH /notes/7@0 {"text":"eggs"} -> 202"#, READ, refused, changed],
            &[refused, changed],
            &[create, &format!("GET /audit{listed}")],
            &[&create.replace("400", "201"), &create.replace("400", "409"), &list],
            &[&create.replace("400", "402"), &list],
        ],
    );
}

#[test]
fn a_child_that_the_other_parent_has_too_is_not_astray() {
    let start =
        [CREATE, r#"POST /notes/7@0/tags {"name":"home"} -> 201 {"id":1}"#, &CREATE.replace('7', "8")];
    let astray = r#"GET /notes/8@2/tags/1@1 -> 200 {"id":1,"name":"home"}"#;
    assert_eq!(kinds(&start, &[astray]), ["wrong-parent"]);
    let (there, gone) = (r#"GET /notes/7@0/tags/1@1 -> 200 {"id":1}"#, "GET /notes/7@0/tags/1@1 -> 404");
    assert_eq!(kinds(&start, &[there, "DELETE /notes/8@2/tags/1@1 -> 204", gone]), ["wrong-parent"]);
    are_no_faults(
        &start,
        &[
            &[r#"POST /notes/8@2/tags {"name":"home"} -> 201 {"id":1}"#, astray],
            &["PUT /notes/8@2/tags/1@1 -> 204", astray],
            &[&astray.replace("home", "default")],
            &[there, "DELETE /notes/8@2/tags/1@1 -> 204", there],
        ],
    );
}

#[test]
fn a_second_user_must_get_at_the_first_ones_own_object() {
    let (read, act) = (format!("second {READ}"), "second POST /notes/7@0/pin -> 200");
    let pinned = READ.replace('}', r#","pinned":true}"#);
    assert_eq!(kinds(&[CREATE], &[&read]), ["second-user"]);
    assert_eq!(kinds(&[CREATE], &[READ, READ, act, &pinned]), ["second-user"]);
    let viewed = |count| READ.replace('}', &format!(r#","views":{count}}}"#));
    are_no_faults(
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
fn no_order_of_steps_and_no_answer_upsets_a_check_or_its_probes() {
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
    let (mut rng, system) = (fastrand::Rng::with_seed(8), system());
    for _ in 0..1000 {
        let run = super::run((0..6).map(|_| step(lines[rng.usize(..lines.len())])));
        system.oracles.faults(&run, &system.edges);
        let seed = spanfuzz_ir::Sequence { steps: run.exchanges.iter().map(|it| it.step.clone()).collect() };
        let examples: Vec<_> = (0..6).map(|position| seed.slice(position)).collect();
        let probes = system.oracles.probes(&seed, &run, rng.usize(..7), &Vec::from_iter(&examples));
        for probe in probes.into_iter().flat_map(|probes| probes.sequences) {
            let ids: std::collections::BTreeSet<_> = probe.steps.iter().map(|step| step.id).collect();
            assert_eq!(ids.len(), probe.steps.len(), "{probe:?}");
        }
    }
}
