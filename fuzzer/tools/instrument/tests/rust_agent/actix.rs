//! actix-web, and sqlx on a real PostgreSQL.

use std::process::{Command, Stdio};

use crate::on_request::PAYLOADS;
use crate::service::{Service, get, last_word, program};

#[test]
fn actix_opens_spans_and_sqlx_reports_the_statements_that_succeed() {
    let start = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../targets/postgres/start");
    let mut actix = program("actix");
    let mut database = Command::new(start).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut service = Service::run(actix.env("DATABASE", last_word(database.stdout.take().unwrap())));

    let reports = service.post("/items", "a \"pen\"", PAYLOADS);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let payloads: Vec<_> = reports
        .iter()
        .flat_map(|report| &report.payloads)
        .map(|it| format!("{:.13} {} {}", it.operation, text(&it.request.bytes), text(&it.response.bytes)))
        .collect();
    let row = r#"{"id":1,"name":"a \"pen\"","price":2.5,"code":"00112233-4455-6677-8899-aabbccddeeff"}"#;
    assert_eq!(
        payloads,
        [
            r#"INSERT INTO i [1,"a \"pen\"",2.5] []"#,
            &format!("SELECT * FROM [1] [{row}]"),
            "POST /items a \"pen\" added"
        ]
    );

    assert!(service.edges("/blocking").keys().any(|key| key.starts_with("actix::blocking_work ")));
    let failed = service.send("/fail").remove(0);
    assert!(failed.status == 503 && failed.error_site.unwrap().stack.contains("actix::fail"));
    assert!(!get(&service.address, "/blocking", 0).contains("spanfuzz-ack"));
    database.wait().unwrap();
}
