//! The debug log of `--verbose` and `SPANFUZZ_LOG`.

use std::collections::BTreeSet;

use serde_json::json;

use crate::harness::{Mock, Ran, Workspace};
use crate::safety::{KEY, Staging};

const TRAFFIC: [&str; 3] = [
    r#"POST /notes {"text":"Buy tea"} -> {"id":48213}"#,
    r#"PUT /notes/48213 {"text":"Done"} -> {}"#,
    "POST /logout -> {}",
];

struct Event<'a> {
    process: &'a str,
    target: &'a str,
}

/// Parses the log lines, which look like `0.012s [4711] DEBUG spanfuzz_safety::guard: withheld a step`.
fn events(ran: &Ran) -> Vec<Event<'_>> {
    let mut events = Vec::new();
    for line in ran.stderr.lines() {
        if let [_, process, "TRACE" | "DEBUG" | "INFO" | "WARN" | "ERROR", target, ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        {
            events.push(Event { process, target });
        }
    }
    events
}

fn with_log(work: &Workspace, directives: &str, line: &str) -> Ran {
    work.command(line).env("SPANFUZZ_LOG", directives).output().unwrap().into()
}

#[test]
fn verbose_explains_the_decisions_of_every_client() {
    let staging = Staging::new(&TRAFFIC);
    assert!(events(&staging.run("--requests 100").exits(0)).is_empty());

    let ran = staging.run("--requests 3000 --cores 2 --out other --verbose").exits(0);
    let ran = ran.says("withheld a step operation=POST /logout").says("input kept");
    let events = events(&ran);
    assert!(events.iter().map(|event| event.process).collect::<BTreeSet<_>>().len() >= 2, "{}", ran.stderr);
    assert!(events.iter().all(|event| event.target.starts_with("spanfuzz")), "{}", ran.stderr);
    assert!(!ran.stderr.contains(KEY) && !ran.stdout.contains("DEBUG"));
}

#[test]
fn the_variable_selects_crates_and_a_bad_value_is_an_error() {
    let staging = Staging::new(&TRAFFIC);
    let run = "run --seeds traffic.har --requests 100";
    with_log(&staging.work, "spanfuzz=loud", run).exits(2).says("invalid SPANFUZZ_LOG `spanfuzz=loud`");
    assert!(staging.mock.seen().is_empty());

    let ran = with_log(&staging.work, "spanfuzz_safety=debug", run).exits(0);
    let events = events(&ran);
    assert!(!events.is_empty() && events.iter().all(|event| event.target.starts_with("spanfuzz_safety")));
}

/// Events hold no request values, so the test puts the secrets and a direction override in operation names.
#[test]
fn no_secret_or_control_character_reaches_the_log() {
    let (service, work) = (Mock::start(|_| (200, "{}".into())), Workspace::new());
    let paths = ["/a/configured-secret", "/b/issued-8b3e6d20aa41", "/c/\u{202e}"];
    let paths: serde_json::Map<_, _> =
        paths.map(|path| (path.into(), json!({ "get": {} }))).into_iter().collect();
    work.write("api.json", json!({ "openapi": "3.0.0", "paths": paths }).to_string());
    work.write("spanfuzz.toml", "[auth.headers]\nX-Api-Key = 'configured-secret'");

    let run = format!("run --url {} --seeds api.json --requests 300 --time 20s", service.url());
    let ran = with_log(&work, "trace", &run)
        .exits(0)
        .says("GET /a/***")
        .says("GET /b/***")
        .says(r"GET /c/\u{202e}");
    for hidden in ["configured-secret", "8b3e6d20aa41", "\u{202e}"] {
        assert!(!ran.stderr.contains(hidden), "{hidden:?} is in {}", ran.stderr);
    }
}
