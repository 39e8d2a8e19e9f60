//! Recorded traffic on its way from a recorder, through the broker, to the nodes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::broker::Broker;
use super::{LOW_LOAD, joined};
use crate::harness::{Mock, Running, Signal, Workspace, eventually, plain_get, repository};

/// Each user opens a cart, and then reads it by a route of their own.
fn record(broker: &Broker, users: &[String]) {
    let shop = Mock::start(|_| (200, r#"{"cart":"recorded-7f3a91c2"}"#.into()));
    let work = Workspace::new();
    let (recorder, address) = Running::recorder(&work, &format!("--url {} {}", shop.url(), broker.flags()));
    for user in users {
        for path in ["/open".into(), format!("/{user}?cart=recorded-7f3a91c2")] {
            plain_get(&address, &path, &format!("Authorization: Bearer s3cr3t-0f-{user}\r\n"));
        }
    }
    recorder.end(Signal::TERM).exits(0).says("to the campaign test");
}

fn response() -> (u16, String) {
    (200, r#"{"cart":"live-51d0e6b4"}"#.into())
}

#[test]
fn each_visit_goes_whole_to_one_node_and_to_another_if_that_one_dies() {
    let broker = Broker::start();
    let users = ["ada", "grace", "edsger", "barbara", "donald", "alan"].map(String::from);
    let run =
        |service: &Mock| format!("run --url {} {} {LOW_LOAD} --timeout 100s", service.url(), broker.flags());

    // This node takes the first users, and never gets a response.
    let is_over = Arc::new(AtomicBool::new(false));
    let stalled = Mock::start({
        let is_over = is_over.clone();
        move |_| {
            eventually("the node was killed", || is_over.load(Relaxed));
            response()
        }
    });
    record(&broker, &users[..3]);
    let doomed_work = Workspace::new();
    let doomed = joined(&mut doomed_work.command(&run(&stalled)));
    eventually("it took them", || broker.visits().1 > 0);
    doomed.end(Signal::KILL);
    is_over.store(true, Relaxed);

    let nodes = [(); 2].map(|()| (Mock::start(|_| response()), Workspace::new()));
    let running = nodes.each_ref().map(|(service, work)| joined(&mut work.command(&run(service))));
    record(&broker, &users[3..]);
    eventually("every user's requests were sent, with the live cart", || {
        let seen: Vec<_> = nodes.iter().flat_map(|(service, _)| service.seen()).collect();
        assert!(!format!("{seen:?}").contains("s3cr3t"));
        users
            .iter()
            .all(|user| seen.iter().any(|seen| seen.line == format!("GET /{user}?cart=live-51d0e6b4")))
    });
    eventually("no visit was left to be redelivered", || broker.visits().1 == 0);

    broker.publish("traffic", "bad", b"hello");
    broker.publish("traffic", "old", &std::fs::read(repository("tests/stored/1/messages/visit")).unwrap());
    let output = || running.iter().map(|running| running.output()).collect::<String>();
    eventually("a bad visit was named", || {
        output().contains("of spanfuzz-traffic-test: it is not a spanfuzz message")
    });
    eventually("a visit of format 1 was sent", || {
        nodes.iter().flat_map(|(service, _)| service.seen()).any(|seen| seen.line.starts_with("GET /books"))
    });
    assert_eq!(output().matches("skipped").count(), 1, "only one node gets a visit\n{}", output());
}
