use spanfuzz_ir::{Codec, Mark, ProtocolId, StepId};

use super::*;

/// 2027-01-15T08:00:00Z
const NOW_MS: i64 = 1_800_000_000_000;
const LATER_MS: i64 = NOW_MS + 60_000;

struct Sent {
    step: Step,
    bound: Value,
    response: Response,
}

impl Sent {
    fn new(body: &str, response: &str) -> Self {
        let request = Value::map([("body", Codec::Json.wrap(body.as_bytes()).unwrap())]);
        let step = Step {
            id: StepId(0),
            protocol: ProtocolId::Http,
            operation: "POST /notes".into(),
            request: request.clone(),
            recorded_status: 0,
        };
        Self { step, bound: request, response: Response { body: response.into(), ..Response::default() } }
    }

    fn with_fresh_first_field(mut self) -> Self {
        self.step.request.mark(&[0, 0, 0], Mark::Fresh);
        self
    }

    fn write(&self) -> Write<'_> {
        Write::new(&self.step, &self.bound, Some(&self.response))
    }

    fn proof(&self, id: &str) -> Proof {
        Prover::default().prove(id, self.write(), 1, NOW_MS)
    }
}

fn compare(proof: &Proof, read: &str) -> Likeness {
    let response = Response { body: read.into(), ..Response::default() };
    proof.compare("5", &Document::new(&response).object("5"), LATER_MS)
}

#[test]
fn shared_values_do_not_make_up_for_a_different_text() {
    let note = r#"{"id":5,"title":"Tea","state":"open","owner":"3f2504e0-4f89-41d3-9a0c-0305e82c3301"}"#;
    let proof = Sent::new(r#"{"title":"Tea","state":"open"}"#, note).proof("5");
    assert!(matches!(compare(&proof, note), Likeness::Matches(_)));
    assert!(matches!(compare(&proof, &format!(r#"{{"data":{note}}}"#)), Likeness::Matches(_)));
    assert_eq!(compare(&proof, &note.replace("Tea", "Rent")), Likeness::Differs);
    assert_eq!(compare(&proof, r#"{"id":5}"#), Likeness::Inconclusive);
}

#[test]
fn the_time_of_creation_tells_equal_objects_apart_in_any_format() {
    let created = r#"{"id":5,"title":"Tea","at":"2027-01-15T08:00:01.700123Z"}"#;
    let proof = Sent::new(r#"{"title":"Tea"}"#, created).proof("5");
    let read_at = |time: &str| compare(&proof, &format!(r#"{{"id":5,"title":"Tea","at":"{time}"}}"#));
    assert_eq!(read_at("2027-01-15T09:00:01+01:00"), Likeness::Proved);
    assert_eq!(read_at("2027-01-15 08:00:02"), Likeness::Proved);
    assert_eq!(read_at("2027-01-15T08:00:20Z"), Likeness::Differs);
    assert_eq!(compare(&proof, &created.replace("Tea", "Rent")), Likeness::Differs);
}

#[test]
fn a_service_may_have_stored_any_value_of_a_repeated_field() {
    let proof = Sent::new(r#"{"title":7,"title":"Tea"}"#, r#"{"id":5}"#).proof("5");
    for title in [r#""Tea""#, "7"] {
        assert!(matches!(compare(&proof, &format!(r#"{{"id":5,"title":{title}}}"#)), Likeness::Matches(_)));
    }
    assert_eq!(compare(&proof, r#"{"id":5,"title":"Rent"}"#), Likeness::Differs);
}

#[test]
fn a_service_may_have_ignored_a_field_that_a_mutator_added() {
    let mut sent = Sent::new(r#"{"title":"Buy some tea","done":false}"#, r#"{"id":5}"#);
    sent.step.request.replace_at(&[0, 0, 1], Value::Bool(true));
    sent.bound = sent.step.request.clone();
    let proof = sent.proof("5");
    assert_eq!(compare(&proof, r#"{"id":5,"title":"Buy some tea","done":false}"#), Likeness::Inconclusive);
    assert_eq!(compare(&proof, r#"{"id":5,"title":"Rent","done":true}"#), Likeness::Differs);
}

#[test]
fn a_fresh_value_is_proof_wherever_it_is() {
    let proof = Sent::new(r#"{"name":"qzkvhwpd"}"#, r#"{"id":5}"#).with_fresh_first_field().proof("5");
    assert_eq!(compare(&proof, r#"{"id":5,"profile":{"handle":"QZKVHWPD"}}"#), Likeness::Proved);
    assert_eq!(compare(&proof, r#"{"id":5,"name":"ada"}"#), Likeness::Differs);
}

#[test]
fn a_proof_survives_our_own_writes() {
    let mut proof = Sent::new(r#"{"title":"Buy green tea","state":"open"}"#, r#"{"id":5}"#).proof("5");
    proof.touch();
    assert_eq!(
        compare(&proof, r#"{"id":5,"title":"Buy green tea","state":"closed"}"#),
        Likeness::Inconclusive
    );
    for round in 0..200 {
        proof.add_write("5", Sent::new(&format!(r#"{{"title":"Draft {round}"}}"#), "").write());
    }
    proof.add_write("5", Sent::new(r#"[{"op":"replace","path":"/title","value":"Milk"}]"#, "").write());
    for title in ["Draft 199", "milk "] {
        assert!(matches!(compare(&proof, &format!(r#"{{"id":5,"title":"{title}"}}"#)), Likeness::Matches(_)));
    }
    assert_eq!(compare(&proof, r#"{"id":5,"title":"Pay the rent","state":"open"}"#), Likeness::Differs);
}

#[test]
fn only_a_random_key_is_proof_by_itself() {
    let uuid = "3f2504e0-4f89-41d3-9a0c-0305e82c3301";
    for (id, expected) in [
        (uuid, true),
        ("cus_9fK2mQ7xLp04ZtRb", true),
        ("507f1f77bcf86cd799439011", true),
        ("00000000-0000-4000-8000-000000000017", false),
        ("INV-2027-A-00042-B", false),
        ("17", false),
    ] {
        assert_eq!(Proof::default().is_key_unguessable(id), expected, "{id}");
    }
    assert!(!Sent::new(&format!(r#"{{"id":"{uuid}"}}"#), "").proof(uuid).is_key_unguessable(uuid));

    let mut proof = Sent::new(r#"{"name":"qzkvhwpd"}"#, "").with_fresh_first_field().proof("qzkvhwpd");
    assert!(proof.is_key_unguessable("qzkvhwpd"));
    proof.rename("docs", Sent::new(r#"{"name":"docs"}"#, "").write());
    assert!(!proof.is_key_unguessable("docs"));
}

#[test]
fn a_credential_leaves_no_trace_in_the_proof() {
    let proof = |password: &str| {
        let body = format!(r#"{{"password":"{password}","id":5,"name":"ada"}}"#);
        Sent::new(&body, &body).with_fresh_first_field().proof("5")
    };
    assert_eq!(proof("one"), proof("other"));
}

#[test]
fn an_object_never_differs_from_its_own_creation() {
    let values = ["null", "true", "5", "1.50", "\"\"", "\" é \"", "[1,\"a\"]", "{\"b\":\"x\"}", "1800000003"];
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..2000 {
        let mut fields = || {
            let field = |_| format!("\"{}\":{}", rng.char('a'..='d'), values[rng.usize(..values.len())]);
            (0..3).map(field).collect::<Vec<_>>().join(",")
        };
        let sent = fields();
        let stored = format!("{{\"id\":5,{sent},{}}}", fields().replace("\":", "2\":"));
        let proof = Sent::new(&format!("{{{sent}}}"), &stored).proof("5");
        assert_ne!(compare(&proof, &stored), Likeness::Differs, "{stored}");
    }
}
