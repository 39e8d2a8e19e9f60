//! The learned mutator: training offline and in the background, and the task that uses the model.

use std::fs;

use crate::harness::{Mock, Running, Service, Signal, Workspace, eventually, repository};

fn learned_requests(work: &Workspace) -> u64 {
    work.summary()["tasks"]["learned"]["requests"].as_u64().unwrap_or(0)
}

/// Fuzzes until the task has sent requests, and returns the run's standard error.
fn run_until_learned(work: &Workspace, line: &str) -> String {
    let running = Running::start(work, line);
    eventually("the learned task runs", || learned_requests(work) > 100);
    running.end(Signal::INT).stderr
}

#[test]
fn a_model_trained_offline_beats_both_baselines_and_is_used_by_the_next_run() {
    let (service, work) = (Service::demo(), Workspace::new());
    work.spanfuzz("train").exits(2).says("holds no corpus");
    let (run, seeds) = (format!("run {}", service.flags()), repository("corpora/demo/traffic.har"));
    work.spanfuzz(&format!("{run} --seeds {} --requests 5000 --without learned", seeds.display()));
    assert!(learned_requests(&work) == 0 && !work.path("spanfuzz-out/model").exists());

    let table = work.spanfuzz("train --steps 200 --seed 1").exits(0).says("100%  step 200").stdout;
    let [model, untrained, baseline] =
        ["the model", "an untrained model", "the most frequent rule"].map(|name| {
            let row = table.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap();
            row.split('%').next().unwrap().trim().parse::<f64>().unwrap()
        });
    assert!(model > untrained + 10.0 && model > baseline + 10.0, "{table}");

    let stored = fs::read(work.path("spanfuzz-out/model")).unwrap();
    run_until_learned(&work, &format!("{run} --train-share 0 --cores 2"));
    assert_eq!(fs::read(work.path("spanfuzz-out/model")).unwrap(), stored);
}

#[test]
fn a_run_trains_its_own_model_and_can_use_only_the_learned_task() {
    let (service, work) = (Mock::start(|_| (200, String::new())), Workspace::new());
    work.seeds("seeds.har", &[r#"POST /notes {"text":"milk"}"#, r#"POST /tags {"name":"urgent"}"#]);
    let run = format!("run --url {} --seeds seeds.har --rate 300 --mutation learned", service.url());
    work.spanfuzz(&format!("{run} --train-share 2")).exits(2).says("--train-share must be");
    work.spanfuzz(&format!("{run} --without learned")).exits(2).says("--without learned");

    fs::create_dir_all(work.path("spanfuzz-out")).unwrap();
    work.write("spanfuzz-out/model", "no model");
    let output = run_until_learned(&work, &format!("{run} --train-share 1"));
    assert!(output.contains("model: it is not a spanfuzz file"), "{output}");
    assert!(fs::read(work.path("spanfuzz-out/model")).unwrap().starts_with(b"SPFZ-GRU"));
    let tasks = &work.summary()["tasks"];
    assert!(["versify", "sweep", "pilot", "smash"].iter().all(|task| tasks[task].is_null()), "{tasks}");
}
