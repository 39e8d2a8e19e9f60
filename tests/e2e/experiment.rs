//! `spanfuzz experiment`, on the demo's service. Budgets are in requests, or so long that only a signal ends them.

use std::fs;
use std::process::{Child, Command};

use serde_json::Value;

use crate::harness::{Ran, Signal, Workspace, eventually, is_alive, repository, signal};

/// Each start of the service appends its process ID and its network namespace to files.
const TARGET: &str = r#"
[[target]]
name = "demo"
start = '''
echo $$ >> services; readlink /proc/self/ns/net >> networks
LISTEN=127.0.0.1:$TRIAL_PORT1 SPANFUZZ_LISTEN=127.0.0.1:$TRIAL_PORT2 exec "$SPANFUZZ" demo-service
'''
reset = "echo reset >> steps"
stop = "echo stop >> steps"
health = "http://127.0.0.1:$TRIAL_PORT1/books"
settings.url = "http://127.0.0.1:$TRIAL_PORT1"
settings.agent = "127.0.0.1:$TRIAL_PORT2"
settings.seeds = "seeds.har"
settings.trace-timeout = "2m"
"#;

/// A request that runs code which the health check does not. It is sent twice, so that the first is certain to have
/// been counted when the command ends.
const VISIT: &str = r#"curl -s --noproxy '*' -d title=a "$TRIAL_URL/books" "$TRIAL_URL/books""#;

fn workspace(head: &str, arms: &str) -> Workspace {
    let work = Workspace::new();
    work.seeds(
        "seeds.har",
        &[r#"POST /books {"title":"a","barcode":"ABC-123456","copies":1}"#, "GET /books"],
    );
    work.write("plan.toml", format!("requests = 100\n{head}\n{TARGET}\n{arms}"));
    work
}

/// Returns an arm that runs an external tool.
fn external_arm(name: &str, script: &str) -> String {
    format!("[[arm]]\nname = '{name}'\ncommand = '''\n{script}\n'''\n")
}

fn experiment(work: &Workspace, flags: &str) -> Ran {
    work.spanfuzz(&format!("experiment plan.toml --out out {flags}"))
}

fn text(work: &Workspace, name: &str) -> String {
    fs::read_to_string(work.path(name)).unwrap_or_default()
}

fn edit(work: &Workspace, old: &str, new: &str) {
    assert!(text(work, "plan.toml").contains(old));
    work.write("plan.toml", text(work, "plan.toml").replace(old, new));
}

fn record(work: &Workspace, arm: &str, number: u32) -> Value {
    serde_json::from_str(&text(work, &format!("out/trials/demo/{arm}/{number}/trial.json"))).unwrap()
}

fn pids(work: &Workspace, name: &str) -> Vec<u32> {
    text(work, name).lines().map(|pid| pid.parse().unwrap()).collect()
}

fn edges(record: &Value) -> Vec<u64> {
    record["coverage"].as_array().unwrap().iter().map(|moment| moment[1].as_u64().unwrap()).collect()
}

#[test]
fn every_kind_of_arm_is_counted_by_the_agents_on_fresh_services() {
    let ours = "[[arm]]\nname = 'guided'\nsettings = { without = 'learned' }\n\
                [[arm]]\nname = 'blind'\nsettings = { without = 'learned', black-box = true }\n";
    let peer = external_arm("peer", &format!("{VISIT}; echo \"seed $TRIAL_SEED, sent 1,234\""));
    let work = workspace("trials = 2", &format!("{ours}{peer}count-requests = 'sent ([\\d,]+)'"));
    experiment(&work, "").exits(0).says("[6/6]").says("| guided | peer ");

    let records = ["guided", "blind", "peer"].map(|arm| [1, 2].map(|number| record(&work, arm, number)));
    for [first, second] in &records {
        assert_eq!(first["seed"], records[0][0]["seed"]);
        assert_ne!(first["seed"], second["seed"]);
        // On a service that an earlier trial had used, the peer would find nothing new.
        assert!([edges(first), edges(second)].iter().all(|edges| edges.len() > 1 && edges.is_sorted()));
    }
    let [[guided, _], _, [peer, _]] = &records;
    assert!(guided["corpus"].is_u64() && guided["tool_cpu_seconds"].as_f64() > Some(0.0));
    assert_eq!(peer["requests"], 1234);
    assert!(text(&work, "out/trials/demo/peer/1/tool.log").contains(&format!("seed {},", peer["seed"])));
    let summary = |arm| text(&work, &format!("out/trials/demo/{arm}/1/campaign/summary.json"));
    assert!(summary("guided").contains(&format!("\"seed\": {}", guided["seed"])));
    assert!(summary("guided").contains("\"spanfuzz\":") && !summary("blind").contains("\"spanfuzz\":"));

    assert_eq!(text(&work, "steps"), "reset\nstop\n".repeat(6));
    assert!(pids(&work, "services").len() == 6 && !pids(&work, "services").into_iter().any(is_alive));
    assert_eq!(text(&work, "out/trials.csv").lines().count(), 7);
    let page = text(&work, "out/results.html");
    assert_eq!(page.matches("<polygon").count(), 3);
    fs::remove_file(work.path("out/results.html")).unwrap();
    experiment(&work, "--results").exits(0);
    assert_eq!((text(&work, "out/results.html"), pids(&work, "services").len()), (page, 6));
}

#[test]
fn trials_and_arms_can_be_added_but_nothing_changed_is_mixed_in() {
    let work = workspace(
        "trials = 1",
        &[external_arm("a", VISIT), external_arm("b", &format!("{VISIT} # old"))].concat(),
    );
    experiment(&work, "--arm a").exits(0);
    experiment(&work, "--trials 2").exits(0).says("[2/4] b on demo, trial 1");
    experiment(&work, "--trials 2").exits(0);
    assert_eq!(pids(&work, "services").len(), 4);

    experiment(&work, "--arm a --requests 7 --redo").exits(2).says("the budget").says("--target demo --redo");
    edit(&work, "# old", "# new");
    experiment(&work, "").exits(2).says("arm b has changed").says("--arm b --redo");
    experiment(&work, "--arm b --redo").exits(0).says("set aside 2 earlier trials");
    assert_eq!((pids(&work, "services").len(), text(&work, "out/trials.csv").lines().count()), (5, 4));
    work.seeds("seeds.har", &["GET /loans"]);
    experiment(&work, "").exits(2).says("target demo has changed");
}

#[test]
fn failed_trials_are_shown_with_their_cause() {
    let broken = "[[target]]\nname = 'broken'\nstart = 'echo no database; exit 7'\n\
                  settings = { url = 'http://127.0.0.1:$TRIAL_PORT1', agent = '127.0.0.1:$TRIAL_PORT2' }\n";
    let crashing = external_arm("crashing", &format!("{VISIT}; echo; echo out of memory; exit 9"));
    let work = workspace(
        "trials = 1",
        &format!("{broken}{crashing}{}targets = ['demo']", external_arm("idle", "true")),
    );
    experiment(&work, "").exits(1).says("FAILED").says("3 trials failed");
    for file in ["results.md", "results.html", "trials.csv"] {
        let shown = text(&work, &format!("out/{file}"));
        for cause in ["7; last output: no database", "9; last output: out of memory", "reached no code"] {
            assert!(shown.contains(cause), "{cause} in {shown}");
        }
    }
    assert!(edges(&record(&work, "crashing", 1)).len() > 1);
}

#[test]
fn a_dead_service_is_started_again_and_its_log_names_faults() {
    let script =
        format!("kill -9 $(cat services); until [ $(wc -l < services) = 2 ] && {VISIT}; do sleep 0.1; done");
    let arm = external_arm("killer", &script);
    let work = workspace("trials = 1", &format!("faults = ['agent of (\\w+) listens']\n{arm}"));
    experiment(&work, "");
    let record = record(&work, "killer", 1);
    assert_eq!(record["restarts"], 1);
    assert_eq!(
        Vec::from_iter(record["faults"].as_object().unwrap().keys()),
        ["log: spanfuzz", "the service died"]
    );
}

#[test]
fn a_tool_is_stopped_when_its_time_is_up() {
    let work = workspace(
        "trials = 1",
        &(external_arm("endless", "echo $$ > tools; exec sleep 1000") + "overtime = 1"),
    );
    experiment(&work, "--time 0.2").exits(1).says("reached no code");
    assert_eq!(record(&work, "endless", 1)["budget_seconds"], 0.2);
    assert!(!pids(&work, "tools").into_iter().any(is_alive));
}

/// Starts two trials, and returns when the second hangs, with a daemon beside it.
fn hanging() -> (Workspace, Child) {
    let hang = "setsid sleep 1000 & echo $! > daemons; echo $PPID > trial; echo $$ > tools; exec sleep 1000";
    let script = format!("if [ $(wc -l < services) = 2 ]; then {hang}; fi; {VISIT}");
    let work = workspace("trials = 2", &external_arm("a", &script));
    let child = work.command("experiment plan.toml --out out").spawn().unwrap();
    eventually("the second trial began", || text(&work, "tools").ends_with('\n'));
    (work, child)
}

#[test]
fn an_ended_experiment_leaves_nothing_running_and_resumes() {
    for (ending, code) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
        let (work, mut child) = hanging();
        experiment(&work, "").exits(2).says("another experiment is running");
        let first = record(&work, "a", 1);
        signal(child.id(), ending);
        assert_eq!(child.wait().unwrap().code(), code);
        experiment(&work, "").exits(0).says("[2/2] a on demo, trial 2");
        let started = ["services", "tools", "daemons"].map(|name| pids(&work, name)).concat();
        assert!(started.len() == 5 && !started.into_iter().any(is_alive));
        assert_eq!((record(&work, "a", 1), text(&work, "steps")), (first, "reset\nstop\n".repeat(3)));
    }
}

#[test]
fn services_do_not_outlive_a_trial_that_is_itself_killed() {
    let (work, child) = hanging();
    signal(pids(&work, "daemons")[0], Signal::KILL);
    signal(pids(&work, "trial")[0], Signal::KILL);
    Ran::from(child.wait_with_output().unwrap()).exits(1).says("the trial's own process ended");
    let started = [pids(&work, "services"), pids(&work, "tools")].concat();
    eventually("all had ended", || !started.iter().copied().any(is_alive));
}

#[test]
fn an_isolated_trial_has_only_loopback_and_its_own_core() {
    let probe = Command::new("unshare").args(["--net", "--map-current-user", "true"]).status();
    if !probe.is_ok_and(|status| status.success()) {
        return eprintln!("skipped: this machine allows no network namespace");
    }
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let core = status.split_once("Cpus_allowed_list:\t").unwrap().1.split(['-', ',', '\n']).next().unwrap();
    let script =
        format!("grep : /proc/net/dev > devices; nproc > cores; cat /proc/net/route > routes; {VISIT}");
    let work = workspace(
        &format!("trials = 1\ntool-cores = [{core}]"),
        &format!("isolate = true\n{}", external_arm("a", &script)),
    );
    experiment(&work, "").exits(0);
    assert_ne!(text(&work, "networks").trim(), fs::read_link("/proc/self/ns/net").unwrap().as_os_str());
    assert!(text(&work, "devices").contains("lo:") && text(&work, "routes").lines().count() <= 1);
    assert_eq!(text(&work, "cores"), "1\n");
}

#[test]
fn a_mistake_in_the_plan_is_named_before_anything_runs() {
    for (arm, flags, message) in [
        ("settings = { scheduler = 'best' }", "", "in the settings of arm a: invalid value 'best'"),
        ("settings = { shceduler = 'ucb' }", "", "--shceduler"),
        ("settings = { config = 'gone.toml' }", "", "cannot read gone.toml"),
        ("setings = {}", "", "plan.toml:20:1: unknown field `setings`"),
        ("build = 'exit 3'", "", "the build of a failed"),
        ("", "--arm b", "unknown arm `b`"),
        ("", "--results", "no trial has ended"),
    ] {
        let work = workspace("", &format!("[[arm]]\nname = 'a'\n{arm}"));
        experiment(&work, flags).exits(2).says(message);
        assert!(!work.path("services").exists());
    }
}

/// The arms are checked before the out folder is created, which fails here because its parent is a file.
#[test]
fn the_plans_of_the_repository_are_valid() {
    let work = Workspace::new();
    work.write("file", "");
    for plan in ["quick", "schedulers", "mutators", "peers"] {
        let mut command = work.command("experiment --out file/out");
        let ran = command.arg(repository(&format!("experiments/{plan}.toml"))).output().unwrap();
        Ran::from(ran).exits(2).says("file/out: Not a directory");
    }
}

#[test]
fn stored_trials_are_read_and_those_of_a_later_release_rejected() {
    let work = workspace("", &external_arm("a", "true"));
    let stored = fs::read_to_string(repository("tests/stored/1/experiment/trial.json")).unwrap();
    work.write("out/trials/demo/default/1/trial.json", &stored);
    let edges = edges(&serde_json::from_str(&stored).unwrap()).pop().unwrap();
    experiment(&work, "--results").exits(0).says(&format!("| default | 1      | {edges} "));
    assert!(text(&work, "out/faults.csv").contains("targets/demo/library/"));
    work.write("out/trials/demo/default/1/trial.json", stored.replace("\"format\":1", "\"format\":2"));
    experiment(&work, "--results").exits(2).says("written by a later spanfuzz");
}
