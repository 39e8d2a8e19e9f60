//! Several nodes in one campaign, with a real broker.

mod access;
mod broker;
mod network;
mod process;
mod traffic;

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use broker::Broker;
use network::Hub;
use process::Process;
use spanfuzz_observation::ReachedEdges;
use spanfuzz_store::read_stored;

use crate::harness::{BINARY, CLOSED, Mock, Ran, Service, Signal, Workspace, eventually, repository};

/// The flags of a node that runs until it is stopped, and leaves CPU time for other tests.
const LOW_LOAD: &str = "--rate 100 --without learned";

fn ids(work: &Workspace) -> BTreeSet<String> {
    work.stored("findings").iter().map(|folder| folder.file_name().unwrap().display().to_string()).collect()
}

fn reach(work: &Workspace) -> ReachedEdges {
    read_stored(&work.path("spanfuzz-out/campaign")).unwrap()
}

/// Returns whether a file in this subfolder of the out folder holds the text. A run may be writing meanwhile.
fn holds(work: &Workspace, folder: &str, text: &str) -> bool {
    let files = work.stored(folder).into_iter().flat_map(|path| [path.join("finding.json"), path]);
    files.flat_map(fs::read).any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
}

fn joined(command: &mut Command) -> Process {
    Process::spawn(command).says("joined the campaign test")
}

#[test]
fn three_nodes_converge_after_a_partition_and_a_kill() {
    const DIVISION: &str = "divide by zero";
    let hub = Hub::start();
    let [one, two, three] = [1, 2, 3].map(|number| hub.site(number));
    let locate = r#"POST /stacks/locate {"place":[1,2,3,4,0]}"#;
    [&one, &two].iter().for_each(|site| site.work.seeds("seeds.har", &[locate]));
    // The first node can learn the faults of the others only through the broker.
    let first = joined(&mut one.run(&format!("{LOW_LOAD} --seeds seeds.har --exclude /books*")));
    let second = joined(&mut two.run(&format!("{LOW_LOAD} --seeds seeds.har")));

    // The second is cut off, finds a fault, and is killed before it can report it.
    two.set_link("down");
    two.work.seeds("inbox/fault.har", &["GET /books?per_page=0", "GET /known-to-two"]);
    eventually("the second found it", || {
        holds(&two.work, "findings", DIVISION) && holds(&two.work, "corpus", "known-to-two")
    });
    second.end(Signal::KILL);
    fs::remove_file(two.work.path("inbox/fault.har")).unwrap();

    // The third joins with no seeds, is cut off, continues, and merges when the link is back.
    let third = joined(&mut three.run(LOW_LOAD));
    eventually("the third caught up", || holds(&three.work, "corpus", "/stacks/locate"));
    three.set_link("down");
    three.work.seeds(
        "inbox/fault.har",
        &[r#"POST /books {"title":"Emma","barcode":"L-1","copies":2,"tags":[7]}"#, "GET /known-to-three"],
    );
    one.work.seeds("inbox/more.har", &["GET /known-to-one"]);
    third.await_output("going on without it");
    three.work.await_requests(50);
    eventually("both continued", || {
        holds(&three.work, "findings", "POST /books")
            && holds(&three.work, "corpus", "known-to-three")
            && holds(&one.work, "corpus", "known-to-one")
    });
    assert!(!holds(&one.work, "corpus", "known-to-t") && !holds(&three.work, "corpus", "known-to-one"));
    three.set_link("up");
    two.set_link("up");
    hub.crash_broker();
    let second = joined(&mut two.run(LOW_LOAD));
    eventually("every node had every entry and finding", || {
        [&one, &two, &three].iter().all(|site| {
            ["one", "two", "three"]
                .iter()
                .all(|name| holds(&site.work, "corpus", &format!("known-to-{name}")))
                && [DIVISION, "POST /books"].iter().all(|text| holds(&site.work, "findings", text))
        })
    });

    // Each node syncs as it ends. A run with no requests then fetches what the others found after it had stopped.
    for running in [first, second, third] {
        assert!(!running.end(Signal::TERM).exits(1).stderr.contains("not synced"));
    }
    for site in [&one, &two, &three] {
        Ran::from(site.run("--requests 0").output().unwrap()).exits(1);
    }
    let (coverage, findings) = (reach(&three.work), ids(&three.work));
    assert!(coverage.all["library"].len() > 20 && findings.len() >= 2);
    fs::rename(three.work.path("spanfuzz-out"), three.work.path("own")).unwrap();
    Ran::from(three.command("report").output().unwrap()).exits(0);
    for site in [&one, &two, &three] {
        assert_eq!((&reach(&site.work), &ids(&site.work)), (&coverage, &findings));
    }
    let lines =
        |site: &network::Site| fs::read_to_string(site.work.path("spanfuzz-out/coverage.lcov")).unwrap();
    assert!(lines(&one).contains("DA:") && lines(&one) == lines(&two) && lines(&one) == lines(&three));
}

#[test]
fn a_late_node_gets_entries_values_and_findings_of_any_size_and_the_report_counts_all() {
    let broker = Broker::with(Workspace::new(), "max_payload: 2048");
    let respond = |line: &str, plans: &str| match line {
        "GET /plans" => (200, plans.to_owned()),
        "GET /broken" => (500, format!("the ledger is closed\n{}", "at ledger\n".repeat(500))),
        _ => (200, String::new()),
    };
    let [one, two, three] = [(); 3].map(|()| Workspace::new());
    let order = format!(r#"POST /orders {{"plan":"basic","note":"{}"}}"#, "long ".repeat(1000));
    three.seeds("seeds.har", &[&order, "GET /broken"]);
    let with_value = Mock::start(move |seen| respond(&seen.line, r#"{"plan":"founders-club"}"#));
    let run = |service: &Mock| format!("run --url {} {}", service.url(), broker.flags());
    // Only the first node ever receives the value, and it has no order to put it into.
    one.seeds("plans.har", &["GET /plans"]);
    one.spanfuzz(&format!("{} --seeds plans.har --requests 100", run(&with_value))).exits(0);
    let without_value = Mock::start(move |seen| respond(&seen.line, "{}"));
    three.spanfuzz(&format!("{} --seeds seeds.har --requests 200", run(&without_value))).exits(1);

    let healthy = Mock::start(|_| (200, String::new()));
    let late = joined(&mut two.command(&format!("{} --without learned", run(&healthy))));
    eventually("it sent the value that only another node received", || {
        healthy
            .seen()
            .iter()
            .any(|seen| seen.line.starts_with("POST /orders") && seen.body.contains("founders-club"))
    });
    late.end(Signal::TERM).exits(1).says("the ledger is closed");
    let essentials =
        |work: &Workspace| ["id", "message", "steps"].map(|field| work.findings()[0][field].clone());
    assert_eq!(essentials(&two), essentials(&three));

    let requests: u64 =
        [&one, &two, &three].iter().map(|work| work.summary()["requests"].as_u64().unwrap()).sum();
    let reader = Workspace::new();
    reader.spanfuzz(&format!("report {}", broker.flags())).exits(0);
    assert_eq!((ids(&reader), &reader.summary()["requests"]), (ids(&two), &requests.into()));
    assert!(
        two.spanfuzz("report").exits(0).stdout.replace(',', "").contains(&format!(" {requests} requests"))
    );
    reader.spanfuzz(&format!("report {}-typo", broker.flags())).exits(2).says("has no campaign test-typo");
}

#[test]
fn a_node_refills_a_broker_that_has_lost_everything_and_runs_without_one() {
    let (broker, work) = (Broker::start(), Workspace::new());
    let service = Mock::start(|seen| (if seen.line == "GET /broken" { 500 } else { 200 }, String::new()));
    work.seeds("seeds.har", &["GET /broken", "GET /fine"]);
    let flags = broker.flags();
    let run = format!("run --url {} --seeds seeds.har {flags}", service.url());
    let running = joined(&mut work.command(&format!("{run} {LOW_LOAD}")));
    eventually("it found the fault", || !ids(&work).is_empty());

    broker.ask(async |context| context.delete_stream("spanfuzz-news-test").await.unwrap());
    running.await_output("is reachable again");
    running.end(Signal::TERM).exits(1);
    let reader = Workspace::new();
    reader.spanfuzz(&format!("report {flags}")).exits(0);
    assert_eq!((reach(&reader), ids(&reader)), (reach(&work), ids(&work)));
    assert!(holds(&reader, "corpus", "/fine"));

    let gone = format!(
        "run --url {} --seeds seeds.har --cluster {} --campaign test --requests 50",
        service.url(),
        CLOSED
    );
    work.spanfuzz(&gone).exits(1).says("going on without it").says("not synced");
    assert_eq!(work.summary()["last_run"]["requests"], 50);
    work.spanfuzz(&format!("{gone} --out new")).exits(3).says("is unreachable");
}

#[test]
fn the_coverage_of_another_build_is_measured_again() {
    let broker = Broker::start();
    let start = |build| {
        Service::start("library", Command::new(BINARY).arg("demo-service").env("SPANFUZZ_BUILD", build))
    };
    let ((old, one), (new, two)) = ((start("old"), Workspace::new()), (start("new"), Workspace::new()));
    one.seeds("seeds.har", &["GET /books?page=1&per_page=10"]);
    let ran =
        one.spanfuzz(&format!("run {} {} --seeds seeds.har --requests 40", old.flags(), broker.flags()));
    assert!(reach(&one).all.contains_key("library"), "{}", ran.stderr);

    let run = format!("run {} {}", new.flags(), broker.flags());
    two.spanfuzz(&format!("{run} --requests 0")).says("other builds");
    assert!(!reach(&two).all.contains_key("library") && two.stored("corpus").is_empty());
    let running = joined(&mut two.command(&format!("{run} {LOW_LOAD}")));
    eventually("it ran the entry", || holds(&two, "corpus", "/books"));
    running.end(Signal::TERM);
    assert!(reach(&two).all.contains_key("library"));
}

#[test]
fn bad_messages_are_named_and_those_of_format_1_are_read() {
    let (broker, work, service) = (Broker::start(), Workspace::new(), Mock::start(|_| (200, String::new())));
    let run = format!("run --url {} {}", service.url(), broker.flags());
    let running = joined(&mut work.command(&format!("{run} {LOW_LOAD}"))).says("waiting for its first seeds");

    let stored = |name: &str| fs::read(repository("tests/stored/1/messages").join(name)).unwrap();
    let entry = stored("entry");
    let bad: [(&[u8], _); 4] = [
        (b"hello", "it is not a spanfuzz message"),
        (b"SPFZ-MSG\x02", "it has format 2"),
        (&entry[..entry.len() - 1], "it is cut short or damaged"),
        (&stored("visit"), "it is damaged, or of a kind"),
    ];
    for (number, (message, why)) in bad.iter().enumerate() {
        broker.publish("news", &format!("bad.{number}"), message);
        running.await_output(&format!("of spanfuzz-news-test: {why}"));
    }
    for name in ["entry", "replaced", "values", "finding", "reach", "sources", "tally"] {
        broker.publish("news", name, &stored(name));
    }
    eventually("it fuzzed the entry", || !service.seen().is_empty());
    let ran = running.end(Signal::TERM).exits(1);
    assert_eq!(ran.stderr.matches("skipped message").count(), bad.len(), "{}", ran.stderr);
    assert!(reach(&work).all.contains_key("library") && work.stored("fleet").len() == 2);
}
