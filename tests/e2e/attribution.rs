//! `doctor` and a run say where an agent loses coverage.

use crate::harness::{Mock, MockAgent, Workspace};

const LOST_WORK: u8 = 1;
const NO_HOOK: u8 = 2;
const FAILED_PATCH: u8 = 3;

/// Starts a service that hands the work of each request to a pool which its agent cannot follow.
fn service_with_a_pool() -> (Mock, MockAgent, Workspace) {
    let agent = MockAgent::start();
    let served = agent.clone();
    let mock = Mock::with_headers(move |seen| {
        served.add_gap(LOST_WORK, "billing-pool");
        (200, served.report(seen, 200, "a", "b"), "{}".into())
    });
    let work = Workspace::new();
    work.seeds("seeds.har", &["GET /bills?month=3"]);
    let (url, address) = (mock.url(), &agent.address);
    work.write(
        "spanfuzz.toml",
        format!("url = '{url}'\nagent = ['{address}']\nseeds = ['seeds.har']\ntrace-timeout = '60s'"),
    );
    (mock, agent, work)
}

#[test]
fn the_pool_and_the_framework_are_named_with_the_fix() {
    let (_mock, agent, work) = service_with_a_pool();
    agent.add_gap(NO_HOOK, "Grizzly");
    agent.add_gap(LOST_WORK, "ran-before-us");
    for command in ["doctor", "run --requests 200"] {
        let ran = work.spanfuzz(command).exits(0);
        let output = [ran.stdout, ran.stderr].concat();
        for expected in ["in `billing-pool`, where its coverage is lost", "reports uses Grizzly", "Fix it."] {
            assert!(output.contains(expected), "{command}: {output}");
        }
        assert!(!output.contains("ran-before-us"), "{command}: {output}");
    }
}

#[test]
fn doctor_fails_on_a_patch_that_does_not_fit() {
    let (_mock, agent, work) = service_with_a_pool();
    agent.add_gap(FAILED_PATCH, "pgx 9.0");
    let ran = work.spanfuzz("doctor").exits(3);
    assert!(ran.stdout.contains("FAIL  the agent of reports could not hook into pgx 9.0"), "{}", ran.stdout);
}
