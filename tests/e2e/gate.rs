//! A run as a gate: baselines, severities, the share of operations that succeed, and the logins that CI needs.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{BINARY, CLOSED, Mock, Ran, Service, Workspace, repository};

const BASELINE: &str = "spanfuzz-baseline.toml";

fn read(work: &Workspace, name: &str) -> String {
    std::fs::read_to_string(work.path(name)).unwrap()
}

fn copy(from: &str, work: &Workspace, to: &str) {
    assert!(
        Command::new("cp").arg("-R").arg(repository(from)).arg(work.path(to)).status().unwrap().success()
    );
}

/// Runs a campaign with an empty out folder, as CI does.
fn run_afresh(work: &Workspace, flags: &str) -> Ran {
    let _ = std::fs::remove_dir_all(work.path("spanfuzz-out"));
    work.spanfuzz(&format!("run --timeout 60s --trace-timeout 60s {flags}"))
}

/// Returns the lines under the verdict.
fn verdict_details(ran: &Ran) -> Vec<&str> {
    let lines = ran.stdout.lines().skip_while(|line| !line.starts_with("FAILED")).skip(1);
    lines.take_while(|line| line.starts_with(' ')).collect()
}

/// Only the seeds' own requests fail, so a run finds these faults and no other.
fn shelves(has_second: Arc<AtomicBool>) -> (Mock, Workspace) {
    let mock = Mock::start(move |seen| match &*seen.line {
        "GET /shelves?at=1" => (500, "{\n  \"error\": \"the shelf fell\"\n}".into()),
        "GET /shelves?at=2&by=3" if has_second.load(Relaxed) => {
            (500, "{\n  \"error\": \"no ladder\"\n}".into())
        }
        _ => (200, String::new()),
    });
    let work = Workspace::new();
    work.seeds("one.har", &["GET /shelves?at=1"]);
    work.seeds("two.har", &["GET /shelves?at=2&by=3"]);
    work.write(
        "spanfuzz.toml",
        format!("url = '{}'\nseeds = ['one.har', 'two.har']\nrequests = 60", mock.url()),
    );
    (mock, work)
}

#[test]
fn a_known_500_passes_is_marked_everywhere_and_hides_no_other() {
    let has_second = Arc::new(AtomicBool::new(false));
    let (_mock, work) = shelves(has_second.clone());
    let gated = format!("--baseline {BASELINE}");
    run_afresh(&work, &gated).exits(2).says("spanfuzz baseline create");
    run_afresh(&work, "").exits(1);
    work.spanfuzz("baseline create --reason SHOP-12").exits(0).says("1 added");
    work.spanfuzz("baseline create").exits(2).says("already exists");
    run_afresh(&work, &gated).exits(0).says("(known)").says("PASSED: 0 new findings, 1 known");

    has_second.store(true, Relaxed);
    let ran = run_afresh(&work, &gated).exits(1).says("FAILED: 1 new finding, 1 known");
    assert!(matches!(verdict_details(&ran)[..], [line] if line.contains("no ladder")), "{}", ran.stdout);
    assert!(read(&work, "spanfuzz-out/report.html").contains("1 new finding, 1 known"));
    let junit = read(&work, "spanfuzz-out/junit.xml");
    assert!(
        junit.contains(r#"failures="1""#) && junit.contains(r#"<skipped message="known: SHOP-12""#),
        "{junit}"
    );
    let sarif: Value = serde_json::from_str(&read(&work, "spanfuzz-out/findings.sarif")).unwrap();
    let reasons = [0, 1].map(|at| &sarif["runs"][0]["results"][at]["suppressions"][0]["justification"]);
    assert_eq!(reasons, [&Value::Null, &json!("SHOP-12")]);

    work.spanfuzz("baseline update --expires 2020-01-31").exits(0).says("1 added");
    run_afresh(&work, &gated).exits(1).says("expired after 2020-01-31");
    run_afresh(&work, "--fail-on high").exits(0).says("2 below high");
    assert!(read(&work, "spanfuzz-out/junit.xml").contains(r#"failures="0""#));
    run_afresh(&work, "--fail-on medium").exits(1);
}

#[test]
fn prune_keeps_what_a_run_only_missed_and_drops_what_is_fixed() {
    let has_second = Arc::new(AtomicBool::new(true));
    let (_mock, work) = shelves(has_second.clone());
    run_afresh(&work, "").exits(1);
    work.spanfuzz("baseline create").exits(0).says("2 added");
    work.write(BASELINE, read(&work, BASELINE).replace("format = 1", "format = 1 # Ours."));
    let before = read(&work, BASELINE);

    has_second.store(false, Relaxed);
    run_afresh(&work, "").exits(1);
    work.spanfuzz("baseline prune").exits(0).says("0 dropped, 1 kept");
    assert_eq!(read(&work, BASELINE), before);
    work.spanfuzz("baseline prune --unseen").exits(0).says("1 dropped");
    let after = read(&work, BASELINE);
    assert!(
        after.contains("# Ours.") && after.contains("shelf fell") && !after.contains("ladder"),
        "{after}"
    );

    let file = work.stored("findings")[0].join("finding.json");
    let fixed = std::fs::read_to_string(&file).unwrap().replace(r#""fixed": false"#, r#""fixed": true"#);
    std::fs::write(file, fixed).unwrap();
    work.spanfuzz("baseline prune").exits(0).says("(fixed)").says("has 0 known findings");
    work.spanfuzz("report").exits(0);
    assert!(read(&work, "spanfuzz-out/report.html").contains("<span class=\"badge\">fixed</span>"));
    assert!(read(&work, "spanfuzz-out/junit.xml").contains(r#"failures="0""#));
    assert!(!read(&work, "spanfuzz-out/findings.sarif").contains("shelf fell"));
}

#[test]
fn a_stored_baseline_and_the_findings_of_the_first_release_still_match() {
    let work = Workspace::new();
    copy("tests/stored/1/out", &work, "spanfuzz-out");
    copy("tests/stored/1/baseline.toml", &work, BASELINE);
    work.spanfuzz("baseline update").exits(0).says("0 added, 0 moved");
    let stored = read(&work, BASELINE);
    assert_eq!(stored, std::fs::read_to_string(repository("tests/stored/1/baseline.toml")).unwrap());
    work.write(BASELINE, stored.replace("format = 1", "format = 2"));
    work.spanfuzz("baseline update").exits(2).says("a later spanfuzz");
}

/// The shop's gateway is built twice, in a copy. The catalog needs no other service.
#[test]
fn after_a_rebuild_of_the_shop_only_its_new_fault_fails() {
    let work = Workspace::new();
    for part in ["go.mod", "go.sum", "gateway", "schema"] {
        copy(&format!("targets/shop/{part}"), &work, part);
    }
    // Each seed triggers a fault of the catalog, and the last one will trigger the new fault.
    let views = ["eyJvZmZzZXQiOi0xfQ", "eyJzb3J0IjoibmV3ZXN0In0"].map(|view| format!("view={view}"));
    let filters = ["categories^1|2|3|4|5", "channel^outlet%23seller^shopB", "channel^attic"];
    let queries = views.into_iter().chain(filters.map(|filter| format!("filter={filter}")));
    for (number, query) in queries.enumerate() {
        work.seeds(&format!("seeds/{number}.har"), &[&format!("GET /products?{query}")]);
    }
    let others = "exclude = ['/orders*', '/parcels*', '/login*']";
    let login = "[auth.login]\nurl = '/login'\njson = { user = 'ada', password = 'open-sesame' }";
    work.write("spanfuzz.toml", format!("seeds = 'seeds'\nrequests = 300\n{others}\n{login}"));
    let build = || {
        let mut command = Command::new(BINARY);
        command.args("build -- go build -o built ./gateway".split(' ')).current_dir(work.path(""));
        Ran::from(command.output().unwrap()).exits(0);
        let nowhere = format!("http://{CLOSED}");
        let behind = [("ORDERS_URL", &*nowhere), ("PAYMENTS_URL", &nowhere), ("SHIPPING_ADDRESS", CLOSED)];
        Service::start("gateway", Command::new(work.path("built")).env("SHOP_FAULTS", "on").envs(behind))
    };
    let gated = |gateway: &Service| run_afresh(&work, &format!("{} --baseline {BASELINE}", gateway.flags()));

    let gateway = build();
    run_afresh(&work, &gateway.flags()).exits(1);
    work.spanfuzz("baseline create").exits(0).says("4 added");
    gated(&gateway).exits(0).says("PASSED: 0 new findings, 4 known");
    drop(gateway);

    // The new log statement takes the exact place of the known one in their function, and everything below it moves.
    let known = "\tif faulty && wanted.channel";
    let new =
        format!("\tif wanted.channel == \"attic\" {{\n\t\tlime(\"the attic is locked\")\n\t}}\n{known}");
    let catalog = read(&work, "gateway/catalog.go").replace(known, &new);
    work.write("gateway/catalog.go", format!("{}{catalog}", "// More lines.\n".repeat(17)));
    let ran = gated(&build()).exits(1).says("FAILED: 1 new finding, 4 known");
    assert!(
        matches!(verdict_details(&ran)[..], [line] if line.contains("the attic is locked")),
        "{}",
        ran.stdout
    );
    work.spanfuzz("baseline update").exits(0).says("1 added, 3 moved");
}

#[test]
fn a_shallow_run_fails_and_says_which_operations_never_succeeded() {
    let mock = Mock::start(|seen| match &seen.line {
        line if line.starts_with("GET /open") => (200, String::new()),
        line if line.starts_with("POST /shut") => (403, r#"{"error":"members only"}"#.into()),
        _ => (404, String::new()),
    });
    let work = Workspace::new();
    let plain = json!({ "responses": { "200": { "description": "" } } });
    let paths = json!({ "/open": { "get": plain }, "/shut": { "post": plain }, "/left": { "get": plain } });
    work.write("api.json", json!({ "openapi": "3.0.0", "info": {}, "paths": paths }).to_string());
    let flags = format!(
        "--url {} --seeds api.json --exclude /left --disposable --requests 200 --require-success",
        mock.url()
    );

    let ran =
        run_afresh(&work, &flags).exits(1).says("1 of 2 operations succeeded (50%), but 80% is required");
    assert!(
        matches!(verdict_details(&ran)[..], [_, line] if line.contains("POST /shut") && line.contains("members only"))
    );
    assert!(read(&work, "spanfuzz-out/junit.xml").contains(r#"<failure type="require-success""#));
    run_afresh(&work, &format!("{flags} 0.5")).exits(0).says("PASSED");
    run_afresh(&work, &format!("{flags} 80")).exits(2).says("80% or 0.8");

    // A rule keeps a described operation from being sent.
    work.write("spanfuzz.toml", "[[rules]]\noperation = 'POST /shut'\nskip = true");
    run_afresh(&work, &flags).exits(1).says("POST /shut: never sent");
}

#[test]
fn tokens_from_a_command_and_an_auth_file_reach_the_service_and_no_file() {
    const TOKEN: &str = "a-token-for-tests";
    let mock = Mock::start(|seen| match seen.header("authorization").strip_prefix("Bearer ") {
        _ if seen.line == "POST /in" => (200, json!({ "key": TOKEN }).to_string()),
        Some(TOKEN) => (500, format!("no shelf for {TOKEN}")),
        _ => (401, String::new()),
    });
    let work = Workspace::new();
    work.seeds("seeds.har", &["GET /shelves"]);
    work.write("ci/token", TOKEN);
    let token = "{extractFrom: body, extractSelector: /key, sendIn: header, sendName: Authorization, \
                 sendTemplate: 'Bearer {token}'}";
    work.write(
        "ci/auth.yaml",
        format!("auth:\n- name: ada\n  loginEndpointAuth: {{endpoint: /in, token: {token}}}"),
    );
    for auth in ["command.run = 'cat token; cat token >&2'", "file = 'auth.yaml'"] {
        work.write("ci/spanfuzz.toml", format!("[auth]\n{auth}"));
        let flags = format!("--config ci/spanfuzz.toml --url {} --seeds seeds.har --requests 30", mock.url());
        let ran = run_afresh(&work, &flags).exits(1).says("no shelf for ***");
        assert!(!ran.stdout.contains(TOKEN) && !ran.stderr.contains(TOKEN));
        let search = Command::new("grep").args(["-r", TOKEN]).arg(work.path("spanfuzz-out")).output();
        Ran::from(search.unwrap()).exits(1);
    }
}

/// Makes a finding on a mock that delays every response to one seed. Also returns the switch that removes the delay.
fn find_delay(kind: &str, delay: Duration, limit: &str) -> (Mock, Workspace, Arc<AtomicBool>) {
    let is_fixed = Arc::new(AtomicBool::new(false));
    let fixed = is_fixed.clone();
    let mock = Mock::start(move |seen| {
        if seen.line == "GET /late" && !fixed.load(Relaxed) {
            std::thread::sleep(delay);
        }
        (200, String::new())
    });
    let work = Workspace::new();
    work.seeds("late.har", &["GET /late"]);
    work.seeds("prompt.har", &["GET /prompt"]);
    work.spanfuzz(&format!("run --url {} --seeds late.har prompt.har --requests 12 {limit}", mock.url()))
        .exits(1);
    let findings = work.findings();
    let finding =
        findings.iter().find(|it| it["kind"] == kind && it["operation"] == "GET /late").expect(kind);
    let folder = work.path("spanfuzz-out/findings").join(finding["id"].as_str().unwrap());
    std::fs::rename(folder, work.path("finding")).unwrap();
    (mock, work, is_fixed)
}

/// The limit is raised first, so that no load on the machine can make the fixed mock look slow.
fn passes_when_fixed(mock: &Mock, work: &Workspace, is_fixed: &AtomicBool) {
    let mut finding: Value = serde_json::from_str(&read(work, "finding/finding.json")).unwrap();
    finding["time_limit_ms"] = 60_000.into();
    work.write("finding/finding.json", finding.to_string());
    is_fixed.store(true, Relaxed);
    work.spanfuzz(&format!("replay finding --url {} --timeout 60s", mock.url()))
        .exits(0)
        .says("no longer fails");
}

#[test]
fn a_hang_replays_under_the_limit_that_found_it() {
    let (mock, work, is_fixed) = find_delay("hang", Duration::from_secs(3), "--timeout 1s");
    for timeout in ["1s", "60s"] {
        work.spanfuzz(&format!("replay finding --url {} --timeout {timeout}", mock.url()))
            .exits(1)
            .says("still fails");
    }
    passes_when_fixed(&mock, &work, &is_fixed);
}

#[test]
fn a_slow_response_replays_without_its_flag() {
    let limits = "--timeout 60s --max-response-time 100ms";
    let (mock, work, is_fixed) = find_delay("slow", Duration::from_millis(200), limits);
    work.spanfuzz(&format!("replay finding --url {} --timeout 60s", mock.url()))
        .exits(1)
        .says("the response took");
    passes_when_fixed(&mock, &work, &is_fixed);
}
