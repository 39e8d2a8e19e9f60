//! Faults that kill a service, make it hang, or damage its data.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

use serde_json::Value;

use crate::harness::{BINARY, Mock, PATIENCE, Ran, Service, Signal, Workspace, repository, signal};

fn fragile() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fragile");
        let mut build = Command::new(BINARY);
        build
            .args(["build", "--", "go", "build", "-o"])
            .arg(&out)
            .current_dir(repository("targets/specimen/fragile"));
        Ran::from(build.output().unwrap()).exits(0);
        out
    })
}

/// Ends the service that the restart command last started.
struct Restarted(PathBuf);

impl Drop for Restarted {
    fn drop(&mut self) {
        let pid = std::fs::read_to_string(&self.0).ok().and_then(|pid| pid.trim().parse::<u32>().ok());
        if let Some(pid) = pid.filter(|pid| Path::new(&format!("/proc/{pid}")).exists()) {
            signal(pid, Signal::KILL);
        }
    }
}

fn a_dead_service_is_restarted_and_its_killer_found(flags: impl Fn(&Service) -> String) -> Value {
    let (service, work) = (Service::start("fragile", &mut Command::new(fragile())), Workspace::new());
    let (Service { address, agent, .. }, _restarted) = (&service, Restarted(work.path("pid")));
    let start = format!(
        "LISTEN={address} SPANFUZZ_LISTEN={agent} SPANFUZZ_SERVICE=fragile exec {}",
        fragile().display()
    );
    work.write("spanfuzz.toml", format!("restart = 'echo $$ > pid; {start}'"));
    work.seeds("seeds.har", &["GET /slots?count=3&colour=red"]);
    work.spanfuzz(&format!("run {} --seeds seeds.har --requests 1500", flags(&service)))
        .exits(1)
        .says("is back");

    let [finding] = &work.findings()[..] else { panic!("{:?}", work.findings()) };
    assert!(
        finding["kind"] == "death" && finding["severity"] == "critical" && finding["reproduced"] == true,
        "{finding}"
    );
    assert_eq!(work.summary()["requests"], 1500);
    let fresh = Service::start("fragile", &mut Command::new(fragile()));
    work.spanfuzz(&format!("replay spanfuzz-out {}", flags(&fresh))).exits(1);
    finding.clone()
}

#[test]
fn a_death_is_traced_to_its_panic() {
    let finding = a_dead_service_is_restarted_and_its_killer_found(Service::flags);
    assert!(finding["message"].as_str().unwrap().contains("len out of range"), "{finding}");
}

#[test]
fn a_death_is_found_black_box_by_two_clients() {
    a_dead_service_is_restarted_and_its_killer_found(|service| format!("--url {} --cores 2", service.url()));
}

#[test]
fn a_hang_is_confirmed_while_other_requests_flow() {
    let service = Mock::start(|seen| {
        if seen.line.contains("n=0&") {
            std::thread::sleep(PATIENCE);
        }
        (200, String::new())
    });
    let work = Workspace::new();
    work.seeds("seeds.har", &["GET /wait?n=4&then=go"]);
    // Hangs in a service's only operation can engage the default brake, under which nothing is confirmed.
    let flags = "--disposable --timeout 1s --in-flight 128 --requests 2000";
    let run = format!("run --url {} --seeds seeds.har {flags}", service.url());
    work.fuzz_for(1, &run);
    let [finding] = &work.findings()[..] else { panic!("{:?}", work.findings()) };
    assert!(finding["kind"] == "hang" && finding["reproduced"] == true, "{finding}");
}

#[test]
fn a_finding_is_small_and_a_read_that_fails_on_stored_data_includes_the_write() {
    let start = || {
        let is_poisoned = Mutex::new(false);
        Mock::start(move |seen| {
            let body: Value = serde_json::from_str(&seen.body).unwrap_or_default();
            let mut is_poisoned = is_poisoned.lock().unwrap();
            *is_poisoned |= seen.line == "POST /rows" && body["width"] == 0;
            match &*seen.line {
                "GET /rows" if *is_poisoned => (500, "cannot lay out".into()),
                "POST /jobs" if body["depth"].as_i64() < Some(0) && body["depth"].is_i64() => {
                    (500, "too shallow".into())
                }
                _ => (200, String::new()),
            }
        })
    };
    let (service, work) = (start(), Workspace::new());
    work.seeds("rows.har", &[r#"POST /rows {"width":4}"#, "GET /rows"]);
    work.seeds("jobs.har", &["GET /about", r#"POST /jobs {"name":"wash","tags":["a","b"],"depth":3}"#]);
    work.fuzz_for(1, &format!("run --url {} --seeds rows.har jobs.har --requests 12000", service.url()));

    let job = work.findings().into_iter().find(|finding| finding["operation"] == "POST /jobs").unwrap();
    let [step] = &job["steps"].as_array().unwrap()[..] else { panic!("{job}") };
    assert!(step["wire"].as_str().unwrap().contains("\r\n\r\n{\"depth\":-"), "{step}");
    let fresh = start();
    work.spanfuzz(&format!("replay spanfuzz-out --url {}", fresh.url())).exits(1).says("2 still failing");
}
