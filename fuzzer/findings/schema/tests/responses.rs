//! Compares synthetic responses with a description, through the registry.

use std::time::Duration;

use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Codec, ProtocolId, Step, StepId, Value};
use spanfuzz_observation::{EdgeId, EdgeTable, Exchange, FindingKind, Observation, Trace};
use spanfuzz_oracle::Oracles;
use spanfuzz_schema::SchemaCheck;

const DESCRIPTION: &str = "
openapi: 3.0.3
paths:
  /notes/{id}:
    get:
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                required: [id]
                additionalProperties: false
                properties: { id: { type: integer }, text: { type: string } }
";

/// `response` is `STATUS BODY`.
fn exchange(id: u32, response: &str) -> Exchange {
    let path = Value::encoded(Codec::Path, Value::list(["notes", "7"].map(Value::text)), None);
    let tree = Value::map([("method", Value::text("GET")), ("path", path)]);
    let (status, body) = response.split_once(' ').unwrap();
    let headers = vec![("Content-Type".into(), "application/json".into())];
    Exchange {
        request: Request::from_tree(&tree),
        bound: tree.clone(),
        step: Step {
            id: StepId(id),
            protocol: ProtocolId::Http,
            operation: "GET /notes/{id}".into(),
            request: tree,
            recorded_status: 0,
        },
        response: Ok(Response { status: status.parse().unwrap(), headers, body: body.into() }),
        took: Duration::ZERO,
        was_truncated: false,
        is_borrowed: false,
        status_edge: EdgeId(0),
        trace: Trace::default(),
    }
}

#[test]
fn a_response_that_does_not_match_its_description_is_one_fault_for_each_field() {
    let context =
        spanfuzz_openapi::ReadContext { open: &mut |_| Err(String::new()), is_credential: |_, _| false };
    let description =
        spanfuzz_openapi::read(spanfuzz_ir::yaml::parse(DESCRIPTION).unwrap(), context).unwrap();
    let mut oracles = Oracles::default();
    oracles.register(SchemaCheck::new(vec![description.into()]));
    oracles.enable(&FindingKind::Schema);
    let found = |responses: &[&str]| {
        let exchanges = (0..).zip(responses).map(|(id, response)| exchange(id, response)).collect();
        let mut faults =
            oracles.faults(&Observation { exchanges, ..Observation::default() }, &EdgeTable::default());
        faults.retain(|fault| fault.kind == FindingKind::Schema);
        faults.into_iter().map(|fault| fault.message).collect::<Vec<_>>()
    };
    let cut = format!(r#"200 {{"id":7,"text":"{}"#, "a".repeat(16 << 10));
    assert_eq!(found(&[r#"200 {"id":7,"text":"milk"}"#, "500 {}", &cut]), [""; 0]);
    let typed = found(&[r#"200 {"id":"a"}"#, r#"200 {"id":"b"}"#, r#"200 {"id":7,"text":5}"#]);
    assert!(typed.len() == 2 && typed[0].starts_with("the response's body.id is string"), "{typed:?}");
    assert_eq!(found(&[r#"200 {"id":7,"a":1}"#, r#"200 {"id":7,"b":1}"#]).len(), 1);
    assert_eq!(found(&["404 {}"]).len(), 1);
}
