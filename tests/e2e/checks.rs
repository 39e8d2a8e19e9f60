//! The faults of `targets/checks`, each behind one kind of input check, are found from a description without examples.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::harness::{BINARY, Language, Ran, Service, Workspace, repository};

const FAULTS: [&str; 7] = [
    "a withdrawn series",
    "a leap day",
    "a closed plan",
    "a sold-out size",
    "a closed place",
    "a live channel",
    "a retired style",
];

const BEHIND_SQL: &str = "an item without a picture";

fn build(language: Language) {
    let mut build = Command::new(repository("targets/checks/build"));
    Ran::from(build.arg(language.name()).env("SPANFUZZ", BINARY).output().unwrap()).exits(0);
}

/// Returns the summary of the run.
fn finds(service: &Service, faults: &[&str]) -> serde_json::Value {
    let (work, description) = (Workspace::new(), repository("targets/checks/openapi.yaml"));
    let run = format!("run {} --seeds {} --requests 30000", service.flags(), description.display());
    let ran = work.spanfuzz(&run).exits(1);
    let missed: Vec<_> = faults.iter().filter(|fault| !ran.stdout.contains(**fault)).collect();
    assert!(missed.is_empty(), "{missed:?}\n{}", ran.stdout);

    let summary = work.summary();
    assert_eq!(summary["undocumented_operations"], serde_json::json!(["GET /export"]));
    let unmatched: u64 =
        summary["unmatched"].as_object().unwrap().values().map(|it| it.as_u64().unwrap()).sum();
    assert!(unmatched < 30000 / 20, "{unmatched} requests left their route");
    summary
}

#[test]
fn every_check_is_passed_in_go() {
    build(Language::Go);
    let mut start = Command::new(repository("targets/postgres/start"));
    let mut postgres = start.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(postgres.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let mut command = Command::new(repository("targets/checks/target/go"));
    let service = Service::start("go", command.env("POSTGRES", line.trim_start_matches("listening on ")));
    let summary = finds(&service, &[&FAULTS[..], &[BEHIND_SQL]].concat());
    assert_eq!(
        summary["unsent_hosts"],
        serde_json::json!({"GET /export, style": ["https://archive.test/v1"]})
    );
    // The database ends when its input does.
    postgres.wait().unwrap();
}

#[test]
fn every_check_is_passed_in_java() {
    build(Language::Java);
    let mut command = Command::new("java");
    command.args(["-XX:TieredStopAtLevel=1", "-javaagent:agent.jar", "-jar", "checks.jar"]);
    let service = Service::start("java", command.current_dir(repository("targets/checks/target")));
    finds(&service, &[&FAULTS[..], &[BEHIND_SQL]].concat());
}

#[test]
fn every_check_is_passed_in_rust() {
    build(Language::Rust);
    finds(&Service::start("rust", &mut Command::new(repository("targets/checks/target/rust"))), &FAULTS);
}
