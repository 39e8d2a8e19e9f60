//! The Cargo examples, which add a scheduler and an oracle through the public API.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::harness::{BINARY, Mock, Ran, Workspace, repository};

/// Cargo builds the examples only when it runs all tests, so this builds them if they are not up to date.
fn example(name: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--locked", "--example", name]).current_dir(repository(""));
    if !cfg!(debug_assertions) {
        cargo.arg("--release");
    }
    Ran::from(cargo.output().unwrap()).exits(0);
    Path::new(BINARY).with_file_name("examples").join(name)
}

fn run(program: &Path, work: &Workspace, line: &str) -> Ran {
    Command::new(program).args(line.split_whitespace()).current_dir(work.path("")).output().unwrap().into()
}

#[test]
fn a_custom_oracle_gives_a_finding_that_only_its_program_can_replay() {
    let (program, work) = (example("custom_oracle"), Workspace::new());
    let mock = Mock::start(|seen| {
        let leaks = seen.line.starts_with("GET /config?") && !seen.line.ends_with("level=1");
        (200, if leaks { "-----BEGIN PRIVATE KEY-----".into() } else { "{}".into() })
    });
    work.seeds("seeds.har", &["GET /config?level=1"]);
    let url = mock.url();
    run(&program, &work, &format!("run --url {url} --seeds seeds.har --requests 1500")).exits(1);
    let findings = work.findings();
    assert!(findings.len() == 1 && findings[0]["kind"] == "leaked-key" && findings[0]["reproduced"] == true);

    let replay = format!("replay {} --url {url}", work.stored("findings")[0].display());
    run(&program, &work, &replay).exits(1);
    let stock = work.spanfuzz(&replay).says("leaked-key");
    assert!(stock.code != Some(0) && stock.code != Some(1), "{}", stock.stdout);
}

#[test]
fn a_custom_scheduler_is_compared_with_ours_in_an_experiment() {
    let (program, work) = (example("custom_scheduler"), Workspace::new());
    run(&program, &work, "run --help").exits(0).says("edges-per-second");
    work.seeds(
        "seeds.har",
        &[r#"POST /books {"title":"a","barcode":"ABC-123456","copies":1}"#, "GET /books"],
    );
    work.write(
        "plan.toml",
        r#"
requests = 600
trials = 1

[[target]]
name = "demo"
start = 'LISTEN=127.0.0.1:$TRIAL_PORT1 SPANFUZZ_LISTEN=127.0.0.1:$TRIAL_PORT2 exec "$SPANFUZZ" demo-service'
health = "http://127.0.0.1:$TRIAL_PORT1/books"
settings = { url = "http://127.0.0.1:$TRIAL_PORT1", agent = "127.0.0.1:$TRIAL_PORT2", seeds = "seeds.har" }

[[arm]]
name = "exp3"

[[arm]]
name = "edges-per-second"
settings = { scheduler = "edges-per-second" }
"#,
    );
    work.spanfuzz("experiment plan.toml --out stock").exits(2).says("edges-per-second");
    run(&program, &work, "experiment plan.toml --out out").exits(0);
    for arm in ["exp3", "edges-per-second"] {
        let path = work.path(&format!("out/trials/demo/{arm}/1/campaign/summary.json"));
        let summary: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        assert_eq!(summary["last_run"]["scheduler"], arm);
        let edges = |key: &str| summary[key]["spanfuzz"].as_u64().unwrap();
        assert!(edges("edges") > edges("seed_edges"), "{summary}");
    }
}
