//! How a run starts, shares, stops and resumes.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use spanfuzz_observation::Entry;
use spanfuzz_store::read_stored;

use crate::harness::{Mock, Running, Service, Signal, Workspace, eventually, is_alive};

/// Counts the System V segments that these processes created and that still exist.
fn segments_of(pids: &[u32]) -> usize {
    let table = std::fs::read_to_string("/proc/sysvipc/shm").unwrap();
    let creators = table.lines().filter_map(|line| line.split_whitespace().nth(4)?.parse().ok());
    creators.filter(|creator| pids.contains(creator)).count()
}

#[test]
fn a_second_client_imports_an_entry_without_sending_a_request() {
    let service = Service::demo();
    let work = Workspace::new();
    work.seeds("one.har", &["GET /books"]);
    // Priming the one seed takes the first client exactly this budget, which leaves the second none.
    work.spanfuzz(&format!("run {} --seeds one.har --cores 2 --requests 4", service.flags())).exits(0);
    let clients = &work.summary()["last_run"]["clients"];
    assert_eq!(clients[0], serde_json::json!({ "requests": 4, "corpus": 1, "imported": 0 }));
    assert_eq!(clients[1], serde_json::json!({ "requests": 0, "corpus": 1, "imported": 1 }));
    assert!(work.summary()["edges"]["library"].as_u64() > Some(0));
}

#[test]
fn no_signal_leaves_a_process_or_shared_memory_behind_and_the_campaign_resumes() {
    let service = Service::demo();
    for by in [Signal::INT, Signal::TERM, Signal::KILL] {
        let work = Workspace::new();
        let running = Running::start(&work, &format!("{} --cores 3", service.demo_run()));
        let pids = [vec![running.pid()], running.clients()].concat();
        assert!(pids.len() == 4 && segments_of(&pids) > 0);
        work.spanfuzz(&service.demo_run()).exits(2).says("another run is using");

        let ran = running.end(by);
        if by == Signal::KILL {
            eventually("the clients died too", || {
                !pids.iter().copied().any(is_alive) && segments_of(&pids) == 0
            });
        } else {
            ran.exits(i32::from(!work.findings().is_empty())).says("the report is");
            assert!(!pids.iter().copied().any(is_alive) && segments_of(&pids) == 0);
            assert_eq!(work.summary()["corpus"], work.stored("corpus").len());
        }

        let (before, corpus, findings) = (work.summary(), work.stored("corpus"), work.stored("findings"));
        let resumed = work.spanfuzz(&format!("run {} --requests 50", service.flags()));
        resumed.exits(i32::from(!work.findings().is_empty())).has_no_notes();
        let after = work.summary();
        assert_eq!(after["requests"], before["requests"].as_u64().unwrap() + 50);
        assert!(after["edges"]["library"].as_u64() >= before["edges"]["library"].as_u64());
        let restored = after["last_run"]["clients"][0]["corpus"].as_u64().unwrap();
        // The budget may end before every entry is restored: one with a masked value must run again first.
        assert!(restored * 10 >= corpus.len() as u64 * 9, "{by:?}: {restored} of {}", corpus.len());
        assert!(corpus.iter().chain(&findings).all(|path| path.exists()));
    }
}

#[test]
fn a_run_ends_at_its_time_even_if_the_service_never_responds_and_keeps_its_rate() {
    let work = Workspace::new();
    work.seeds("one.har", &["GET /a?n=1"]);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    work.spanfuzz(&format!("run --url {url} --seeds one.har --time 300ms --timeout 1h"))
        .exits(2)
        .says("nothing was tested");

    let service = Mock::start(|_| (200, String::new()));
    work.spanfuzz(&format!("run --url {} --seeds one.har --requests 41 --rate 40 --cores 2", service.url()))
        .exits(0);
    assert!(work.summary()["last_run"]["seconds"].as_f64() >= Some(0.9));
    for key in ["format", "sequences", "edges", "corpus", "findings", "incomplete_traces", "cpu_seconds"] {
        assert!(!work.summary()[key].is_null(), "{key}");
    }
}

#[test]
fn an_unreachable_target_ends_the_run_with_code_3_and_an_intact_folder() {
    let service = Service::demo();
    let work = Workspace::new();
    let running = Running::start(&work, &service.demo_run());
    drop(service);
    let seconds = work.summary()["seconds"].as_f64().unwrap();
    eventually("the run saved twice more", || work.summary()["seconds"].as_f64() > Some(seconds + 4.0));
    running.end(Signal::INT).exits(3).says("the target is unreachable");
    assert_eq!(work.summary()["corpus"], work.stored("corpus").len());
}

#[test]
fn new_seeds_are_imported_and_stale_ones_retired() {
    let withdrawn = Arc::new(AtomicBool::new(false));
    let is_withdrawn = withdrawn.clone();
    let service = Mock::start(move |seen| match seen.line.split('?').next().unwrap() {
        "GET /old" if !is_withdrawn.load(Relaxed) => (200, String::new()),
        "GET /new" => (200, String::new()),
        _ => (404, "no such route".into()),
    });
    let work = Workspace::new();
    work.seeds("old.har", &["GET /old?n=1", "GET /never"]);
    work.write("incoming/broken.har", "{\"log\":");
    let running = Running::start(
        &work,
        &format!("run --url {} --seeds old.har --watch incoming --rate 3000", service.url()),
    );

    work.seeds("incoming/new.har", &["GET /new?n=1"]);
    eventually("the new seed ran", || {
        work.summary()["operations"]["GET /new"]["statuses"]["200"].as_u64() > Some(50)
    });
    withdrawn.store(true, Relaxed);
    // A mutant that has been minimised is retired too.
    let is_seed = |path: &PathBuf| read_stored::<Entry>(path).is_ok_and(|entry| entry.origin.is_seed);
    let retired = || Vec::from_iter(work.stored("retired").into_iter().filter(is_seed));
    eventually("the old seed was retired", || !retired().is_empty());
    running
        .end(Signal::TERM)
        .exits(0)
        .says("broken.har")
        .says("retired a seed")
        .says("GET /never: 404 no such route");
    let [retired] = &retired()[..] else { panic!("{:?}", retired()) };
    work.spanfuzz(&format!("show {}", retired.display())).exits(0).says("GET /old?n=1");
}
