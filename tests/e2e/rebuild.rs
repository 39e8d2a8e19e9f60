//! A service gets a new build, between two runs or in the middle of one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;
use spanfuzz_store::Saved;

use crate::harness::{BINARY, Ran, Running, Service, Signal, Workspace, eventually, repository};

/// Returns the command of release 1 or 2. The second fixes `/share` but not `/shelf`, and moves every line down by one.
fn release(number: usize) -> Command {
    static BUILT: OnceLock<[PathBuf; 2]> = OnceLock::new();
    let built = BUILT.get_or_init(|| {
        let read =
            |name| std::fs::read_to_string(repository("targets/specimen/releases").join(name)).unwrap();
        let fixed_source = format!("\n{}", read("main.go").replace("12/guests", "12/(guests+1)"));
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("releases");
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("go.mod"), read("go.mod")).unwrap();
        [("first", read("main.go")), ("second", fixed_source)].map(|(name, source)| {
            std::fs::write(folder.join("main.go"), source).unwrap();
            let mut build = Command::new(BINARY);
            build.args(["build", "--", "go", "build", "-buildvcs=false", "-o", name]).current_dir(&folder);
            Ran::from(build.output().unwrap()).exits(0);
            folder.join(name)
        })
    });
    Command::new(&built[number - 1])
}

fn start(number: usize) -> Service {
    Service::start("cellar", &mut release(number))
}

/// A report that came too late would keep a finding from being called fixed.
fn line(service: &Service, flags: &str) -> String {
    format!("run {} --trace-timeout 1m --timeout 1m {flags}", service.flags())
}

fn run(work: &Workspace, service: &Service, flags: &str) -> Ran {
    work.spanfuzz(&line(service, flags))
}

/// Both faults are in the seeds, so no run depends on luck to find them.
fn campaign(service: &Service) -> Workspace {
    let work = Workspace::new();
    for (name, line) in [("size", "GET /size?n=5"), ("share", "GET /share"), ("shelf", "GET /shelf")] {
        work.seeds(&format!("seeds/{name}.har"), &[line]);
    }
    run(&work, service, "--seeds seeds --requests 1500").exits(1);
    assert_eq!(fixed(&work), [false, false]);
    work
}

fn findings(work: &Workspace) -> [Value; 2] {
    let mut findings = work.findings();
    findings.sort_by_key(|finding| finding["operation"].to_string());
    findings.try_into().unwrap()
}

/// Returns whether the findings of `/share` and `/shelf` are marked as fixed. There must be no other finding.
fn fixed(work: &Workspace) -> [bool; 2] {
    findings(work).map(|finding| finding["fixed"] == true)
}

fn saved(work: &Workspace) -> Saved {
    Saved::read(&work.path("spanfuzz-out")).unwrap()
}

/// Asserts that every entry is still there, and that every edge which the campaign knows belongs to the new build.
fn assert_measured_again(before: &Saved, work: &Workspace) {
    let edges = |saved: &Saved| -> BTreeSet<_> {
        let functions = saved.source_map.0["cellar"].values().flat_map(|file| file.values());
        functions.flat_map(|edges| edges.keys().copied()).collect()
    };
    let (after, retired) = (saved(work), work.stored("retired").len());
    assert_eq!(edges(&after).len(), edges(before).len());
    assert!(edges(&after).is_disjoint(&edges(before)));
    assert!(after.reach.all["cellar"].is_subset(&edges(&after)));
    assert!(after.reach.all["cellar"].len() >= before.reach.by_seeds["cellar"].len());
    assert_eq!(work.summary()["edges"]["cellar"], after.reach.all["cellar"].len());

    assert!(after.outdated.is_empty() && after.entries.len() + retired >= before.entries.len());
    let covered = after.entries.iter().flat_map(|entry| entry.coverage.get("cellar")).flatten();
    assert!(covered.map(|(edge, _)| *edge).collect::<BTreeSet<_>>().is_subset(&edges(&after)));
}

#[test]
fn a_new_build_between_runs_measures_coverage_again_and_a_fixed_finding_opens_when_it_returns() {
    let work = campaign(&start(1));
    let (before, [_, shelf]) = (saved(&work), findings(&work));
    assert!(!run(&work, &start(1), "--requests 0").exits(1).stderr.contains("new build"));

    let second = start(2);
    run(&work, &second, "--requests 8").exits(1).says("cellar has a new build").says("fixed: panic");
    let interrupted = saved(&work);
    assert!(!interrupted.outdated.is_empty());
    assert_eq!(interrupted.entries.len() + interrupted.outdated.len(), before.entries.len());
    work.spanfuzz("cmin").exits(2).says("an earlier build");

    run(&work, &second, "--requests 1500").exits(1);
    assert_measured_again(&before, &work);
    assert_eq!((fixed(&work), &work.summary()["findings"]), ([true, false], &1.into()));
    let [_, moved] = findings(&work);
    assert_eq!(moved["id"], shelf["id"]);
    assert_eq!(moved["location"]["line"], shelf["location"]["line"].as_u64().unwrap() + 1);

    run(&work, &start(1), "--requests 500").exits(1).says("open again: panic");
    assert_eq!(fixed(&work), [false, false]);
}

#[test]
fn a_fixed_finding_that_fuzzing_finds_again_is_reopened() {
    let work = campaign(&start(1));
    let named = |number| Service::start("cellar", release(number).env("SPANFUZZ_BUILD", "latest"));
    run(&work, &named(2), "--requests 500").exits(1);
    assert_eq!(fixed(&work), [true, false]);
    run(&work, &named(1), "--seeds seeds/share.har --requests 500").exits(1);
    assert_eq!(fixed(&work), [false, false]);
}

#[test]
fn a_finding_that_is_withheld_rejected_or_was_never_reproduced_is_not_called_fixed() {
    let work = campaign(&start(1));
    run(&work, &start(2), "--requests 20 --exclude /share").exits(1).says("new build");
    assert_eq!(fixed(&work), [false, false]);
    run(&work, &Service::start("cellar", release(2).env("LOCKED", "1")), "--requests 20").exits(1);
    assert_eq!(fixed(&work), [false, false]);
    run(&work, &start(2), "--requests 20").exits(1);
    assert_eq!(fixed(&work), [true, false]);

    let [mut share, _] = findings(&work);
    share["fixed"] = false.into();
    share["reproduced"] = false.into();
    let path = format!("spanfuzz-out/findings/{}/finding.json", share["id"].as_str().unwrap());
    work.write(&path, share.to_string());
    let third = Service::start("cellar", release(2).env("SPANFUZZ_BUILD", "third"));
    run(&work, &third, "--requests 20").exits(1).says("new build");
    assert_eq!(fixed(&work), [false, false]);
}

#[test]
fn a_rolling_deploy_in_mid_run_is_not_a_crash_and_counts_when_it_is_over() {
    let (front, spare) = (start(1), start(1));
    let work = campaign(&front);
    let before = saved(&work);
    let running =
        Running::spawn(&work, &line(&front, &format!("--agent {} --cores 2 --rate 200", spare.agent)));
    work.await_requests(1);

    let _spare = spare.replace("cellar", &mut release(2));
    eventually("both builds were seen", || saved(&work).builds.current["cellar"].len() == 2);
    work.await_fresh_requests();
    assert!(!work.path("spanfuzz-out/outdated").exists());
    assert_eq!(fixed(&work), [false, false]);

    let _front = front.replace("cellar", &mut release(2));
    eventually("the corpus was run again", || fixed(&work)[0] && saved(&work).outdated.is_empty());
    running.end(Signal::INT).exits(1).says("side by side").says("cellar has a new build");
    assert_measured_again(&before, &work);
    assert_eq!(fixed(&work), [true, false]);
}
