//! The Rust agent in an optimised build of `instrumentation/rust/testdata/service`, observed over its connection.

mod actix;
mod on_request;
mod protocols;
mod queues;
mod service;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use service::{PREFIX, Service, get};

const WAYS: [&str; 8] = ["here", "task", "set", "blocking", "thread", "select", "body", "late"];

#[test]
fn work_counts_for_its_request_wherever_it_runs() {
    let mut service = Service::start();
    let expected = [1, 2].map(|n| service.work_edges(&format!("/here/{n}")));
    assert_ne!(expected[0], expected[1]);
    for way in WAYS {
        assert_eq!([1, 2].map(|n| service.work_edges(&format!("/{way}/{n}"))), expected, "{way}");
    }
    assert_eq!(service.work_edges("/detached/1"), [""; 0]);
}

#[test]
fn futures_that_never_wait_and_look_alike_functions_have_edges_of_their_own() {
    let mut service = Service::start();
    let distinct: BTreeSet<_> = (0..8).map(|n| service.edges(&format!("/shape/{n}"))).collect();
    assert_eq!(distinct.len(), 8, "{distinct:#?}");
}

#[test]
fn with_opentelemetry_each_span_is_a_child_of_its_own_call() {
    let reports = Service::of("traced").send("/front");
    let front = reports.iter().find(|report| report.call == 1).unwrap();
    assert_eq!((front.status, front.calls.len()), (200, 2), "{reports:?}");
    assert_ne!(front.calls[0].id, front.calls[1].id);
    for call in &front.calls {
        let downstream: Vec<_> = reports.iter().filter(|report| report.call == call.id).collect();
        assert!(matches!(downstream[..], [report] if report.span == call.ack && !report.edges.is_empty()));
    }
}

#[test]
fn edges_and_hits_are_the_same_in_another_process_under_load() {
    let mut idle = Service::start();
    let mut loaded = Service::start();
    let address = loaded.address.clone();
    std::thread::scope(|scope| {
        for way in WAYS {
            let address = &address;
            let is_untraced =
                move || !get(address, &format!("/{way}/2"), PREFIX + 1).contains("spanfuzz-ack");
            scope.spawn(move || assert!((0..100).all(|_| is_untraced())));
        }
        for path in WAYS.map(|way| format!("/{way}/1")) {
            let expected = idle.edges(&path);
            for _ in 0..8 {
                assert_eq!(loaded.edges(&path), expected, "{path}");
            }
        }
    });
}

#[test]
fn a_call_is_reported_once_and_its_connection_does_not_hold_the_span() {
    for path in ["/call/0", "/layer/0"] {
        let mut service = Service::start();
        let reports = service.send(path);
        let calls: Vec<_> = reports.iter().flat_map(|report| &report.calls).collect();
        let [call] = calls[..] else { panic!("{path}: {calls:?}") };
        assert_eq!((&call.operation, call.status), (&format!("GET {}/here/1", service.address), 200));
        assert!(reports.iter().any(|report| (report.call, report.span) == (call.id, call.ack)));
    }
}

#[test]
fn errors_are_reported_from_both_logging_crates() {
    let reports = Service::start().send("/log/3");
    let logs: Vec<_> = reports[0].logs.iter().map(|log| (log.message.as_str(), log.file.as_str())).collect();
    assert_eq!(logs, [("from log 3", "src/main.rs"), ("from tracing n=3", "src/main.rs")]);
}

#[test]
fn a_panic_in_a_task_is_reported_with_its_stack() {
    let reports = Service::start().send("/panic/1");
    let [panic] = &reports[0].panics[..] else { panic!("{reports:?}") };
    assert_eq!(panic.message, "in a task");
    assert!(panic.stack.contains("service::handle"), "{}", panic.stack);
}

#[test]
fn a_panic_that_aborts_is_reported_before_the_process_ends() {
    let program = service::build("aborting", "aborting").join("aborting");
    let mut service = Service::run(Command::new(program).stdin(Stdio::piped()));
    service.expect("lines", "this", Default::default());
    service.process.stdin.as_ref().unwrap().write_all(b"\nthis\n").unwrap();
    let reports = service.reports(1);
    assert_eq!((reports[0].status, &*reports[0].panics[0].message), (0, "cannot take this"));
    assert!(!reports[0].edges.is_empty());
    assert_eq!(
        service.process.wait().unwrap().code(),
        None,
        "the process should have been killed by a signal"
    );
}

#[test]
fn a_late_task_passes_on_a_tag_that_has_no_subscriber() {
    let service = Service::start();
    let downstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let path = format!("/later/{}", downstream.local_addr().unwrap().port());
    assert!(!get(&service.address, &path, PREFIX + 1).contains("spanfuzz-ack"));
    let lines = BufReader::new(downstream.accept().unwrap().0).lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    assert!(
        head.contains(&format!("baggage: spanfuzz={:016x}{1:016x}-{1:016x}-00", PREFIX + 1, 1)),
        "{head:?}"
    );
}
