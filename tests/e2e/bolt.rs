//! Calls to the freight service of `targets/bolt`, which is built on SOFA Bolt with either version of Hessian.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::harness::{BINARY, Ran, Running, Service, Signal, Workspace, repository};

/// Where `build` leaves each version of Hessian.
const HESSIAN_3: &str = "lib";
const HESSIAN_4: &str = "hessian4";

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    Ran::from(Command::new(repository("targets/bolt/build")).env("SPANFUZZ", BINARY).output().unwrap())
        .exits(0);
    repository("targets/bolt/target")
});

fn java(hessian: &str) -> Command {
    let mut java = Command::new("java");
    let flags = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 --add-opens java.base/java.lang=ALL-UNNAMED";
    java.args(flags.split(' ')).args(["-Dlogging.path=logs", "-cp", &format!("classes:{hessian}/*:lib/*")]);
    java.current_dir(&*BUILT);
    java
}

fn freight(hessian: &str) -> Service {
    Service::start("freight", java(hessian).args(["-javaagent:agent.jar", "freight.Server"]))
}

fn flags(service: &Service) -> String {
    format!("--url bolt://{} --agent {}", service.address, service.agent)
}

/// The fault needs a live quote, so the reference must be followed through Hessian.
fn finds_the_fault(work: &Workspace, seeds: &str, service: &Service) {
    let run = format!("run --seeds {seeds} --requests 200000 {}", flags(service));
    work.fuzz_until(&run, || !work.stored("findings").is_empty()).exits(1);
    let findings = work.findings();
    assert_eq!(findings.len(), 1, "{findings:#?}");
    assert_eq!(findings[0]["operation"], "BOLT /freight.Messages$Booking");
    assert!(findings[0]["message"].as_str().unwrap().contains("Index 12 out of bounds"), "{findings:#?}");
    assert!(work.summary()["edges"]["freight"].as_u64() > Some(20), "{}", work.summary());
}

#[test]
fn a_fault_is_found_from_seeds_in_json_and_replayed() {
    let work = Workspace::new();
    finds_the_fault(&work, repository("targets/bolt/seeds.http").to_str().unwrap(), &freight(HESSIAN_3));
    let fresh = freight(HESSIAN_3);
    work.spanfuzz(&format!("replay {} {}", work.stored("findings")[0].display(), flags(&fresh))).exits(1);

    work.write(
        "rejected.http",
        "BOLT bolt://a/freight.Messages$Crate\n\n{}\n###\n\
         BOLT bolt://a/freight.Messages$Booking\n\n{\"instalments\": \"many\"}",
    );
    let traced = work.spanfuzz(&format!("trace rejected.http --json {}", flags(&fresh))).exits(0).json();
    let steps = &traced["sequences"][0]["steps"];
    assert_eq!([&steps[0]["status"], &steps[1]["status"]], [404, 400]);
}

/// Records the library's own client, and checks that the service decodes our encoding of the same object alike.
fn records_and_rewrites_every_kind_of_value(hessian: &str) -> (Workspace, Service) {
    let (service, work) = (freight(hessian), Workspace::new());
    let direct = format!("--url bolt://{}", service.address);
    let (first, address) = Running::recorder(&work, &format!("{direct} --out java.jsonl"));
    let printed = java(hessian).args(["freight.Client", &address]).output().unwrap();
    Ran::from(printed).exits(0).says("booked for");
    first.end(Signal::TERM).exits(0).says("wrote 2 ");

    // To mask the token, the recorder had to encode the whole enquiry again.
    let listing = work.spanfuzz("import java.jsonl --json").exits(0).stdout;
    assert!(listing.contains("accessToken") && !listing.contains("correct-horse"), "{listing}");
    let (second, address) = Running::recorder(&work, &format!("{direct} --out ours.jsonl"));
    work.spanfuzz(&format!("trace java.jsonl --url bolt://{address}")).exits(0);
    second.end(Signal::TERM).exits(0);

    let responses = |file| -> Vec<serde_json::Value> {
        let body = |line: serde_json::Value| serde_json::from_str(line["response"]["body"].as_str().unwrap());
        let recording = std::fs::read_to_string(work.path(file)).unwrap();
        recording.lines().map(|line| body(serde_json::from_str(line).unwrap()).unwrap()).collect()
    };
    let (theirs, ours) = (responses("java.jsonl"), responses("ours.jsonl"));
    let summary = theirs[0]["summary"].as_str().unwrap();
    assert!(summary.contains("thé 🍵") && summary.contains("permit=Long:4"), "{summary}");
    assert_eq!((&ours[0]["summary"], &ours[1]), (&theirs[0]["summary"], &theirs[1]));
    (work, service)
}

#[test]
fn hessian_4_is_recorded_and_rewritten() {
    records_and_rewrites_every_kind_of_value(HESSIAN_4);
}

#[test]
fn hessian_3_is_recorded_rewritten_and_fuzzed() {
    let (work, service) = records_and_rewrites_every_kind_of_value(HESSIAN_3);
    finds_the_fault(&work, "java.jsonl", &service);
}
