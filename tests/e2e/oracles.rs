//! What counts as a finding, how findings are grouped, and their replay.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use spanfuzz_observation::Location;
use spanfuzz_oracle::{Fault, Oracles};

use crate::harness::{Language, Mock, Probe, Workspace, get};

fn faults(probe: &Probe, target: &str) -> Vec<Fault> {
    let run = probe.run(&get(target));
    Oracles::default().faults(&run, &probe.executor.agents().edges().borrow())
}

#[track_caller]
fn fault(probe: &Probe, target: &str) -> Fault {
    let [fault] = faults(probe, target).try_into().unwrap_or_else(|faults| panic!("{target}: {faults:?}"));
    fault
}

fn calling(url: &str) -> String {
    format!(
        "/call?url={}",
        url.replace(':', "%3A").replace('/', "%2F").replace('?', "%3F").replace('=', "%3D")
    )
}

fn faults_are_placed_in_the_code(language: Language) {
    let (service, broken) = (language.start(), Mock::start(|_| (500, String::new())));
    let probe = Probe::new(&[&service]);
    assert_eq!(faults(&probe, "/status?n=501"), []);
    for (target, kind) in [("/panic", "panic"), ("/log", "error-log"), ("/status?n=500", "server-error")] {
        let direct = fault(&probe, target);
        assert_eq!((direct.kind.name(), direct.service.as_deref()), (kind, Some(language.name())));
        let Location { file, line, .. } = direct.location.expect(target);
        let keys = probe.keys(&probe.get(target).trace);
        assert!(
            line > 0 && keys.iter().any(|key| key.contains(&format!(" {file}:"))),
            "{file}:{line} {keys:?}"
        );
        // Behind a caller that responds with 200, it is the same fault.
        assert_eq!(
            fault(&probe, &calling(&(service.url() + target))).signature.id,
            direct.signature.id,
            "{target}"
        );
    }
    assert_eq!(fault(&probe, &calling(&(broken.url() + "/stock"))).kind.name(), "failed-call");
}

#[test]
fn faults_are_placed_in_go_code() {
    faults_are_placed_in_the_code(Language::Go);
}

#[test]
fn faults_are_placed_in_java_code() {
    faults_are_placed_in_the_code(Language::Java);
}

#[test]
fn faults_are_placed_in_rust_code() {
    faults_are_placed_in_the_code(Language::Rust);
}

#[test]
fn without_its_agent_a_go_panic_is_a_dropped_connection() {
    let service = Language::Go.start();
    let mut setup = Probe::setup(&[&service]);
    setup.agents.addresses.clear();
    assert_eq!(fault(&Probe::with(&setup), "/panic").kind.name(), "dropped");
}

const RULES: &str = r#"
[[error-codes]]
path = "$.error"

[[consistency]]
name = "stock-is-not-negative"
each.shelf = "GET /shelf"
check = "shelf.response.stock >= 0"

[[silence]]
kind = "server-error"
message = "not deployed"
"#;

#[test]
fn rules_find_faults_behind_successful_responses_and_a_folder_replays_as_a_suite() {
    let fixed = Arc::new(AtomicBool::new(false));
    let is_fixed = fixed.clone();
    let service = Mock::start(move |seen| match &*seen.line {
        "GET /shelf" if !is_fixed.load(Relaxed) => (200, r#"{"stock":-1}"#.into()),
        "GET /rate" => (200, r#"{"error":"NO_RATE"}"#.into()),
        "GET /known" => (500, "the cache is not deployed".into()),
        _ => (200, "{}".into()),
    });
    let work = Workspace::new();
    work.seeds("seeds.har", &["GET /shelf", "GET /rate", "GET /known"]);
    work.write("rules.toml", RULES);
    let flags = format!("--url {} --config rules.toml", service.url());
    work.spanfuzz(&format!("run --seeds seeds.har --requests 1000 {flags}")).exits(1);
    let kinds: BTreeSet<String> = work.findings().iter().map(|finding| finding["kind"].to_string()).collect();
    assert_eq!(Vec::from_iter(kinds), [r#""error-code""#, r#""inconsistency""#]);

    let replay = format!("replay spanfuzz-out {flags}");
    work.spanfuzz(&replay).exits(1).says("2 findings: 2 still failing, 0 ok");
    fixed.store(true, Relaxed);
    work.spanfuzz(&format!("replay spanfuzz-out/findings {flags}")).exits(1).says("1 still failing, 1 ok");
    work.spanfuzz(&format!("replay spanfuzz-out --url {}", service.url()))
        .exits(2)
        .says("rule that found it");
    work.write("rules.toml", format!("{RULES}\n[[silence]]\nmessage = 'NO_RATE'"));
    work.spanfuzz(&replay).exits(0).says("(silenced)");

    work.write("rules.toml", RULES.replace(">=", "=>"));
    work.spanfuzz(&replay).exits(2).says("the consistency rule `stock-is-not-negative`: expected ==");
}

#[test]
fn a_fault_that_only_an_agent_sees_is_not_called_fixed_without_one() {
    let (service, work) = (Language::Go.start(), Workspace::new());
    work.seeds("log.har", &["GET /log"]);
    // Priming alone uses up this budget, so no mutant makes the specimen call another address.
    work.spanfuzz(&format!("run --seeds log.har --requests 5 {}", service.flags())).exits(1);
    work.spanfuzz(&format!("replay spanfuzz-out {}", service.flags()))
        .exits(1)
        .says("error-log in go, GET /log");
    work.spanfuzz(&format!("replay spanfuzz-out --url {}", service.url()))
        .exits(2)
        .says("Give it with --agent");
}

#[test]
fn a_rule_reads_the_payload_of_a_call_between_services() {
    let (front, back) = (Language::Go.start(), Mock::start(|_| (200, r#"{"total":41}"#.into())));
    let work = Workspace::new();
    work.seeds(
        "relay.har",
        &[&format!("GET {}", calling(&(back.url() + "/bill")).replace("/call", "/relay"))],
    );
    let proposed = work.spanfuzz(&format!("rules --seeds relay.har {}", front.flags())).exits(0);
    let rule = proposed.says("bill.response.total >= 0").stdout;

    work.write("spanfuzz.toml", rule.replace(">= 0", "== bill.request.amount"));
    work.spanfuzz(&format!("run --seeds relay.har --requests 5 {}", front.flags())).exits(1);
    let message = work.findings()[0]["message"].to_string();
    assert!(message.contains("bill.response.total is 41 and bill.request.amount is 42"), "{message}");
}
