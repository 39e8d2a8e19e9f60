//! Tests the guard's debug events. This needs a process of its own, since it installs the global subscriber.

use std::sync::Arc;

use spanfuzz_api::Model;
use spanfuzz_ir::{Codec, Operation, ProtocolId, Step, StepId, Value};
use spanfuzz_safety::{Guard, Reason, RunOwnership, Safety, SeedPermissions, Verdict};

fn step(method: &str, template: &str, path: &str, body: &str) -> Step {
    let request = Value::map([
        ("method", Value::text(method)),
        ("path", Codec::Path.wrap(path.as_bytes()).unwrap()),
        ("body", Codec::Json.wrap(body.as_bytes()).unwrap()),
    ]);
    let operation = Operation::new(method, template);
    Step { id: StepId(0), protocol: ProtocolId::Http, operation, request, recorded_status: 0 }
}

#[test]
fn the_log_gives_the_operation_and_the_reason_but_no_value() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).without_time();
    subscriber.with_writer(file.reopen().unwrap()).init();

    let permissions = SeedPermissions::new(&[], ["GET /shares/{id}"], &[], &Model::default());
    let guard = Guard::new(&Safety { permissions: Some(Arc::new(permissions)), ..Safety::default() });
    let admit = |step: Step| guard.admit(&mut RunOwnership::new(1), &step, &step.request);
    let delete = admit(step("DELETE", "/notes/{id}", "/notes/4171", "{}"));
    let hook = admit(step("POST", "/hooks", "/hooks", r#"{"url":"http://private.corp/"}"#));
    let share = admit(step("POST", "/shares", "/shares", r#"{"note_id":4171}"#));
    assert_eq!([delete, hook], [Reason::ForeignData, Reason::ForeignHost].map(Verdict::Withhold));
    assert!(matches!(share, Verdict::Amend(_)));

    let log = std::fs::read_to_string(file.path()).unwrap();
    for expected in [
        r#"withheld a step operation=DELETE /notes/{id} reason="foreign_data""#,
        r#"withheld a step operation=POST /hooks reason="foreign_host""#,
        r#"amended a step operation=POST /shares detail="replaced a foreign ID by an unused one""#,
    ] {
        assert!(log.contains(expected), "{log}");
    }
    assert!(!log.contains("4171") && !log.contains("private.corp"), "{log}");
}
