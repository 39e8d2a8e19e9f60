//! From traffic to a campaign: `record`, `import`, and the rules that change outgoing requests.

use std::collections::HashSet;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::harness::{Mock, Ran, Running, Signal, Workspace, plain_get, repository};

#[test]
fn recorded_traffic_is_imported_and_fuzzed_without_its_credentials() {
    let service = Mock::start(|_| (200, r#"{"email":"ada@example.test"}"#.into()));
    let work = Workspace::new();
    let flags = format!("--url {} --out traffic.jsonl --drop email", service.url());
    let (recorder, address) = Running::recorder(&work, &flags);
    let response = plain_get(&address, "/users/7?page=2", "Authorization: Bearer 0f3a9c1e77b2\r\n");
    recorder.end(Signal::TERM).exits(0).says("wrote 1 request");
    assert!(response.contains("ada@example.test"));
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
    let summary = work.summary();
    let signed = [&summary["operations"]["POST /pay"]["statuses"], &summary["unmatched"]];
    assert_eq!(signed.iter().filter_map(|statuses| statuses["200"].as_u64()).sum::<u64>(), 1000);

    work.write("spanfuzz.toml", config("sign(request)"));
    work.spanfuzz("doctor").exits(3).says("FAIL  POST /pay was not sent");
}

#[test]
fn a_name_that_is_made_unique_is_used_by_the_later_reads_and_writes() {
    // The repository of the recording is still there, and is not ours.
    let repositories = Mutex::new(HashSet::from(["demo".to_owned()]));
    let service = Mock::start(move |seen| {
        let mut repositories = repositories.lock().unwrap();
        let body: Value = serde_json::from_str(&seen.body).unwrap_or_default();
        let path = seen.line.split([' ', '?']).nth(1).unwrap_or_default();
        let name = match path.split('/').collect::<Vec<_>>()[..] {
            ["", "user", "repos"] => {
                let Some(name) = body["name"].as_str() else { return (422, String::new()) };
                if !repositories.insert(name.into()) {
                    return (409, String::new());
                }
                return (201, json!({ "name": name, "owner": { "login": "alice" } }).to_string());
            }
            ["", "repos", "alice", name] | ["", "repos", "alice", name, "issues"] => Some(name),
            ["", "git", "alice", file] => file.strip_suffix(".git"),
            ["", "stars"] => body["repository"].as_str().and_then(|name| name.strip_prefix("alice/")),
            _ => None,
        };
        let is_ours = name.is_some_and(|name| name != "demo" && repositories.contains(name));
        (if is_ours { 200 } else { 404 }, "{}".into())
    });
    let work = Workspace::new();
    work.seeds(
        "repos.har",
        &[
            r#"POST /user/repos {"name":"demo"} -> {"name":"demo","owner":{"login":"alice"}}"#,
            "GET /repos/alice/demo/issues",
            r#"POST /repos/alice/demo/issues {"title":"first"}"#,
            r#"PATCH /repos/alice/demo {"description":"new"}"#,
            "GET /git/alice/demo.git",
            r#"POST /stars {"repository":"alice/demo"}"#,
        ],
    );
    work.spanfuzz(&format!("run --url {} --seeds repos.har --requests 1500", service.url())).completes();

    let operations = &work.summary()["operations"];
    for operation in [
        "GET /repos/{id}/{id}/issues",
        "POST /repos/{id}/{id}/issues",
        "PATCH /repos/{id}/{id}",
        "GET /git/alice/{id}.git",
        "POST /stars",
    ] {
        let successes = operations[operation]["statuses"]["200"].as_u64().unwrap_or_default();
        assert!(successes >= 10, "{operation}: {operations:#}");
    }
}
