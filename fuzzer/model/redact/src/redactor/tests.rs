use std::time::Duration;

use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::stored::Stored;
use spanfuzz_ir::{Codec, Part, ProtocolId, Step, StepId};
use spanfuzz_observation::{Comparison, ComparisonKind, EdgeId, Span, Trace};

use super::*;

fn sequence(query: &str, body: &str) -> Sequence {
    let request = Value::map([
        ("method", Value::text("POST")),
        ("path", Codec::Path.wrap(b"/notes").unwrap()),
        ("query", Codec::Form.infer(query.as_bytes()).unwrap_or_default()),
        ("body", Codec::Json.infer(body.as_bytes()).unwrap()),
    ]);
    let operation = "POST /notes".into();
    Sequence {
        steps: vec![Step {
            id: StepId(0),
            protocol: ProtocolId::Http,
            operation,
            request,
            recorded_status: 200,
        }],
    }
}

fn shown(sequence: &Sequence) -> String {
    let request = Request::from_tree(&sequence.steps[0].request);
    format!("{} {}", Text::from(request.query()), Text::from(request.body.unwrap()))
}

fn run(sequence: &Sequence, response: &str) -> Observation {
    let step = sequence.steps[0].clone();
    let exchange = Exchange {
        bound: step.request.clone(),
        request: Request::from_tree(&step.request),
        step,
        response: Ok(Response { status: 200, headers: Vec::new(), body: response.into() }),
        took: Duration::ZERO,
        was_truncated: false,
        is_borrowed: false,
        status_edge: EdgeId(0),
        trace: Trace::default(),
    };
    Observation { exchanges: vec![exchange], ..Observation::default() }
}

fn pin(name: &'static str, value: &str) -> PinnedValue {
    let locate = move |_: &Operation, request: &Value| {
        let mut paths = Vec::new();
        request.walk(|_, place| {
            if place.key.is_none_or(|key| key != name) {
                return Descend::Yes;
            }
            paths.push(place.path.to_vec());
            Descend::No
        });
        paths
    };
    PinnedValue { name: name.into(), value: value.into(), locate: Box::new(locate) }
}

#[test]
fn a_pin_of_any_length_is_masked_by_position_and_comes_back_with_its_type() {
    let redactor = Redactor::new(Rc::default(), vec![pin("tenant", "7")]);
    let sent = sequence("tenant=7&n=7", r#"{"tenant":7,"n":7}"#);
    let stored = redactor.sequence(&sent);
    assert_eq!(shown(&stored).replace("%2A", "*"), r#"tenant=***&n=7 {"tenant":***,"n":7}"#);
    assert_eq!(shown(&redactor.restore(&stored)), shown(&sent));
    assert_eq!(redactor.masked_values(&sent).pins, ["tenant"]);
    assert_eq!(
        redactor.redact("tenant 7 has 7 in /tenants/7", &run(&sent, "")),
        "tenant *** has 7 in /tenants/***"
    );
}

#[test]
fn a_credential_is_masked_where_it_is_written_and_replaced_elsewhere() {
    let secrets = Rc::new(Secrets::default());
    secrets.add_position(Part::Query, b"k", b"ab");
    secrets.add(b"made-up,4471");
    let redactor = Redactor::new(secrets, Vec::new());
    let sent = sequence("k=ab&q=ab", r#"{"note":"made-up,4471"}"#);
    let stored = redactor.sequence(&sent);
    assert!(shown(&stored).replace("%2A", "*").starts_with("k=***&q=ab "), "{}", shown(&stored));
    assert!(memmem::find(&stored.seal(), b"4471").is_none() && placeholder::is_in(&stored));
    assert!(shown(&redactor.restore(&stored)).ends_with(r#"{"note":"made-up,4471"}"#));

    let run = run(&sent, "");
    let wire = redactor.for_run(&run).wire(&run.exchanges[0]);
    assert!(!wire.contains("k=ab") && !wire.contains("4471") && wire.contains("q=ab"), "{wire}");
}

#[test]
fn an_operand_is_withheld_even_when_mutated_unless_it_is_public() {
    let redactor = Redactor::default();
    redactor.learn_seed(&sequence("", r#"{"a":"guest"}"#));
    for operand in ["made-up-admin-key", "guest", "express"] {
        redactor.learn_operand(operand.as_bytes());
    }
    redactor.learn_constant(b"EXPRESS");
    let public = sequence("", r#"{"a":"guest","b":"express"}"#);
    assert_eq!(redactor.sequence(&public), public);
    for mutant in ["made-up-admin-key", "MADE-UP-ADMIN-KEYx", "made-up-admi", "de-up-admin-key'"] {
        let mutant = sequence("", &format!(r#"{{"a":"{mutant}"}}"#));
        assert!(!shown(&redactor.sequence(&mutant)).to_lowercase().contains("up-"));
        assert!(redactor.masked_values(&mutant).has_operands);
    }
}

#[test]
fn a_part_of_a_route_is_not_masked_because_a_router_compared_it() {
    let (redactor, mut seed) = (Redactor::default(), sequence("", "{}"));
    seed.steps[0].operation = "POST /api/v1/notes/{id}".into();
    redactor.learn_seed(&seed);
    for operand in ["/api/v1/notes/", "/api/v1/notes/made-up-key"] {
        redactor.learn_operand(operand.as_bytes());
    }
    let redacted = |text: &str| redactor.redact(text, &run(&seed, ""));
    assert_eq!(redacted("at routers/api/v1/notes/list.go:7"), "at routers/api/v1/notes/list.go:7");
    assert!(!redacted("no /api/v1/notes/made-up-key").contains("made-up"));
}

#[test]
fn an_operand_is_read_back_from_the_comparisons_of_another_run() {
    let (first, later) = (Redactor::default(), Redactor::default());
    first.learn_operand(b"made-up-key");
    let sent = sequence("", r#"{"a":"made-up-key"}"#);
    let stored = first.sequence(&sent);
    let mut run = run(&stored, "");
    assert_eq!(later.restore_operands(&stored, &run), None);

    let left = [b"key:", &*placeholder::of(b"made-up-key")].concat();
    let comparison = |right: &str| Comparison {
        site: 1,
        test: ComparisonKind::Strings,
        left: left.clone(),
        right: right.into(),
    };
    let comparisons = vec![comparison("key:made-up-key"), comparison("key:anonymous")];
    run.exchanges[0].trace.spans.push(Span { comparisons, ..Span::default() });
    assert_eq!(shown(&later.restore_operands(&stored, &run).unwrap()), shown(&sent));
    assert_eq!(later.redact("got made-up-key", &run), "got ***");
}

#[test]
fn values_from_a_response_are_recognised_in_mutants_and_secrets_are_not_learned() {
    let redactor = Redactor::default();
    let listed = r#"[{"nom":"Grace Madeup","mail":"grace@customer.invented","tier":"gold","title":"mine",
        "dsn":"db://app:made-up@db","token":"abc"}]"#;
    let run = run(&sequence("", r#"{"title":"mine"}"#), listed);
    let body = redactor.learn_response(&run.exchanges[0]).unwrap();
    let mut secret = Vec::new();
    body.walk(|node, place| {
        secret.extend(place.key.filter(|_| node.has_mark(&Mark::Secret)).map(Text::to_string));
        Descend::Yes
    });
    assert_eq!(secret, ["dsn", "token"]);

    let mutant = sequence("", r#"{"a":"xGrace Madeu","b":"grace@customer.invented'","title":"mine"}"#);
    let values = redactor.live_values(&mutant);
    let anonymous = shown(&redactor.with_stand_ins(&mutant, &values));
    assert_eq!(
        (values.len(), &anonymous),
        (2, &shown(&redactor.for_finding(FindingStatus::Seen).sequence(&mutant)))
    );
    assert!(anonymous.ends_with(r#"@example.com'","title":"mine"}"#), "{anonymous}");
    assert!(!anonymous.contains("race") && !anonymous.contains("Made"), "{anonymous}");

    let may_share = |value: &str| redactor.may_share(b"a", &Value::text(value));
    assert_eq!(
        ["gold", "Grace", "Grace Madeup", "grace@customer.invented"].map(may_share),
        [true, false, false, false]
    );
}
