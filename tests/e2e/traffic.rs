//! From traffic to a campaign: `record`, `import`, and rules on the way out.

use crate::harness::{Mock, Ran, Running, Workspace, plain_get, repository};

#[test]
fn recorded_traffic_is_imported_and_fuzzed_without_its_credentials() {
    let service = Mock::start(|_| (200, r#"{"email":"ada@example.test"}"#.into()));
    let work = Workspace::new();
    let flags = format!("--url {} --out traffic.jsonl --drop email", service.url());
    let (recorder, address) = Running::recorder(&work, &flags);
    let answer = plain_get(&address, "/users/7?page=2", "Authorization: Bearer 0f3a9c1e77b2\r\n");
    recorder.end(libc::SIGTERM).exits(0).says("wrote 1 request");
    assert!(answer.contains("ada@example.test"));
    let recording = std::fs::read_to_string(work.path("traffic.jsonl")).unwrap();
    assert!(!recording.contains("0f3a9c") && !recording.contains("ada@"), "{recording}");

    let listing = work.spanfuzz("import traffic.jsonl --json --out seeds").exits(0).json();
    let step = &listing["sequences"][0]["steps"][0];
    assert_eq!([&step["protocol"], &step["operation"]], ["http", "GET /users/{id}"]);
    assert!(step["wire"].as_str().unwrap().contains(": Bearer ***"));
    work.spanfuzz(&format!("run --url {} --seeds seeds --requests 100", service.url())).exits(0);
    assert_eq!(service.seen()[1].line, "GET /users/7?page=2");
}

#[test]
fn import_reads_standard_input_and_names_a_file_that_it_cannot_read() {
    let work = Workspace::new();
    let mut import = work.command("import - --json --keep-all");
    import.stdin(std::fs::File::open(repository("tests/cases/log-combined-non-request-lines.log")).unwrap());
    let listing = Ran::from(import.output().unwrap()).exits(0).json();
    assert!(listing["sequences"].to_string().contains("DELETE /books/2 HTTP/1.1"));
    assert!(listing["skipped"][0]["where"].is_string() && listing["skipped"][0]["why"].is_string());

    let dump = repository("tests/cases/proxy-dump-not-har.flows");
    work.spanfuzz(&format!("import {}", dump.display())).exits(2).says("proxy-dump-not-har");
}

#[test]
fn a_rule_signs_every_mutant_and_doctor_finds_a_broken_one() {
    let service = Mock::start(|seen| {
        let is_signed = seen.header("x-size") == seen.header("content-length");
        (if is_signed { 200 } else { 403 }, String::new())
    });
    let work = Workspace::new();
    work.seeds("pay.har", &[r#"POST /pay {"amount":5,"note":"rent"}"#]);
    let config =
        |script| format!("url = '{}'\nseeds = 'pay.har'\n[[rules]]\nbefore = '{script}'", service.url());
    work.write("spanfuzz.toml", config(r#"request.headers["x-size"] = bytes([request.body]).len()"#));
    work.spanfuzz("run --requests 1000").exits(0);
    assert_eq!(work.summary()["operations"]["POST /pay"]["statuses"], serde_json::json!({ "200": 1000 }));

    work.write("spanfuzz.toml", config("sign(request)"));
    work.spanfuzz("doctor").exits(3).says("FAIL  POST /pay was not sent");
}
