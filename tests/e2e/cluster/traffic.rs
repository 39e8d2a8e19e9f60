//! From a recorder, through the broker, to the boxes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::broker::Broker;
use super::{GENTLY, joined};
use crate::harness::{Mock, Running, Workspace, eventually, plain_get, repository};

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
    recorder.end(libc::SIGTERM).exits(0).says("to the campaign test");
}

fn answer() -> (u16, String) {
    (200, r#"{"cart":"live-51d0e6b4"}"#.into())
}

#[test]
fn each_visit_goes_whole_to_one_box_and_to_another_if_that_one_dies() {
    let broker = Broker::start();
    let users = ["ada", "grace", "edsger", "barbara", "donald", "alan"].map(String::from);
    let run =
        |service: &Mock| format!("run --url {} {} {GENTLY} --timeout 100s", service.url(), broker.flags());

    // This box takes the first users, and never gets an answer.
    let is_over = Arc::new(AtomicBool::new(false));
    let stalled = Mock::start({
        let is_over = is_over.clone();
        move |_| {
            eventually("the test went on", || is_over.load(Relaxed));
            answer()
        }
    });
    record(&broker, &users[..3]);
    let doomed_work = Workspace::new();
    let doomed = joined(&mut doomed_work.command(&run(&stalled)));
    eventually("it took them", || broker.visits().1 > 0);
    doomed.end(libc::SIGKILL);
    is_over.store(true, Relaxed);

    let boxes = [(); 2].map(|()| (Mock::start(|_| answer()), Workspace::new()));
    let running = boxes.each_ref().map(|(service, work)| joined(&mut work.command(&run(service))));
    record(&broker, &users[3..]);
    eventually("every user's requests were sent, with the live cart", || {
        let seen: Vec<_> = boxes.iter().flat_map(|(service, _)| service.seen()).collect();
        assert!(!format!("{seen:?}").contains("s3cr3t"));
        users
            .iter()
            .all(|user| seen.iter().any(|seen| seen.line == format!("GET /{user}?cart=live-51d0e6b4")))
    });
    eventually("no visit was left to be given again", || broker.visits().1 == 0);

    broker.publish("traffic", "bad", b"hello");
    broker.publish("traffic", "old", &std::fs::read(repository("tests/stored/1/messages/visit")).unwrap());
    let said = || running.iter().map(|running| running.said()).collect::<String>();
    eventually("a bad visit was named", || {
        said().contains("of spanfuzz-traffic-test: it is not a spanfuzz message")
    });
    eventually("a visit of format 1 was sent", || {
        boxes.iter().flat_map(|(service, _)| service.seen()).any(|seen| seen.line.starts_with("GET /books"))
    });
    assert_eq!(said().matches("skipped").count(), 1, "only one box gets a visit\n{}", said());
}
