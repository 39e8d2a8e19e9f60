//! Errors that a service reports by a status or a log. No function here has a name that says what it does.

use spanfuzz_observation::ErrorSite;

use super::*;
use crate::site::EdgeHistory;

/// Three layers of helpers with branches of their own, as edges and as frames. The logger has a branch too.
const HELPERS: &str = "fig:100 kiwi:110 lime:200 lime:201 kiwi:112 plum:120";
const HELPER_FRAMES: &str = "net/http.Error:9 plum:122 kiwi:116 fig:101";

/// The library that calls a handler, and the middleware around it.
const OUTER_FRAMES: &str = "x.test/router.Serve:7 owl:3";

/// What runs after every handler.
const DEFERRED: &str = "owl.func1:4 sweep:300 sweep:302 owl.func1:5 owl:8?";

#[derive(Default)]
struct Service {
    fixture: Fixture,
    history: EdgeHistory,
}

impl Service {
    fn passes(&mut self, request: &str, edges: &str) {
        let span = self.fixture.span("app", 1, 200, &format!("owl:1 {edges} {DEFERRED}"));
        self.history.record(&run([exchange(request, "200", [span])]));
    }

    /// `edges` and `frames` are those at the moment when the status is set, without the outer middleware.
    fn fails(&mut self, request: &str, edges: &str, frames: &str) -> Fault {
        let mut span = self.fixture.span("app", 1, 500, &format!("owl:1 {edges} {DEFERRED}"));
        let (stack, edges_before) =
            (go_stack(&format!("{frames} {OUTER_FRAMES}")), 1 + edges.split_whitespace().count());
        span.error_site = Some(ErrorSite { status: 500, stack, edges_before });
        self.fault(exchange(request, "500 Internal Server Error", [span]))
    }

    fn fails_in_helper(&mut self, request: &str, edges: &str, frames: &str) -> Fault {
        self.fails(request, &format!("{edges} {HELPERS}"), &format!("{HELPER_FRAMES} {frames}"))
    }

    fn fault(&mut self, exchange: Exchange) -> Fault {
        self.history.record(&run([exchange.clone()]));
        let [mut fault] = self.fixture.faults([exchange]).try_into().unwrap();
        fault.locate(&self.history);
        fault
    }
}

fn place(fault: &Fault) -> String {
    fault.location.as_ref().unwrap().to_string().replace("a.test/app/main.go:", "")
}

fn assert_distinct(faults: &[&Fault]) {
    for (at, fault) in faults.iter().enumerate() {
        for other in &faults[..at] {
            let (one, two) = (fault.signature, other.signature);
            assert_ne!(one.id, two.id, "{} and {}", place(fault), place(other));
            assert_ne!((one.fingerprint, one.spot), (two.fingerprint, two.spot));
        }
    }
}

#[test]
fn each_call_of_a_shared_helper_is_a_site_from_the_first_failure_on() {
    let mut service = Service::default();
    let first = service.fails_in_helper("GET /a", "a:10 a:12", "a:13");
    assert_eq!(place(&first), "13 (a guess)");

    service.passes("GET /a", "a:10 a:12? a:15? plum:120");
    let again = service.fails_in_helper("GET /a", "a:10 a:11 a:12", "a:13");
    assert_eq!((again.signature, &*place(&again)), (first.signature, "13"));

    let second = service.fails_in_helper("GET /a", "a:10 a:12? a:15", "a:16");
    let other = service.fails_in_helper("GET /b", "b:40 b:42", "b:43");
    assert_eq!([place(&second), place(&other)], ["16", "43 (a guess)"]);
    assert_distinct(&[&first, &second, &other]);
}

#[test]
fn a_handler_that_reaches_the_helper_by_taking_no_branch_is_still_the_site() {
    let mut service = Service::default();
    service.passes("GET /a", "a:10 a:12 plum:120");
    let one = service.fails_in_helper("GET /a", "a:10 a:12?", "a:16");
    assert_eq!(place(&one), "16");
    assert_distinct(&[&one, &service.fails_in_helper("GET /b", "b:40 b:42?", "b:46")]);
}

#[test]
fn one_line_of_a_handler_is_one_fault_however_its_callee_failed() {
    let mut service = Service::default();
    let [one, other] = ["save:60 save:62", "save:60 save:62? save:65"]
        .map(|callee| service.fails_in_helper("GET /a", &format!("a:10 {callee} a:12"), "a:13"));
    assert_eq!(one.signature, other.signature);
}

#[test]
fn a_function_that_fails_for_several_handlers_is_one_site() {
    let mut service = Service::default();
    let work = "work:50 save:60 save:62 work:52";
    let one = service.fails_in_helper("GET /a", &format!("a:10 {work}"), "work:53 a:11");
    let other = service.fails_in_helper("GET /b", &format!("b:40 b:41? {work}"), "work:53 b:44");
    assert_eq!((one.signature.id, &*place(&other)), (other.signature.id, "53 (a guess)"));
}

#[test]
fn a_helper_that_tests_the_error_for_its_callers_is_not_their_site() {
    let mut service = Service::default();
    let [one, other] =
        [("a:10 save:60 save:62", "a:12"), ("b:40 load:70 load:72", "b:42")].map(|(edges, frame)| {
            service.fails(
                frame.replace(':', " /").as_str(),
                &format!("{edges} yak:90 yak:91"),
                &format!("yak:92 {frame}"),
            )
        });
    assert_distinct(&[&one, &other]);
}

#[test]
fn a_writer_that_a_library_calls_back_is_not_the_site() {
    for writer in ["yak:90", "yak:90 yak:91"] {
        let mut service = Service::default();
        let [one, other] = [("a:10 a:12", "a:13"), ("a:10 a:12? a:15", "a:16")].map(|(edges, frame)| {
            service.fails(
                "GET /a",
                &format!("{edges} {writer}"),
                &format!("yak:92 x.test/lib.Render:4 {frame}"),
            )
        });
        assert_distinct(&[&one, &other]);
    }
}

#[test]
fn a_middleware_that_fails_is_one_site_in_every_operation() {
    let mut service = Service::default();
    service.passes("GET /a", "elk.func1:80 load:70 load:72? elk.func1:82? a:10");
    service.passes("GET /b", "cat:20 cat:21 elk.func1:80 load:70 load:72? elk.func1:82? b:40");
    let edges = "elk.func1:80 load:70 load:72 elk.func1:82";
    let one = service.fails_in_helper("GET /a", edges, "elk.func1:83");
    let frames = "elk.func1:83 net/http.HandlerFunc.ServeHTTP:5 cat:22";
    let other = service.fails_in_helper("GET /b", &format!("cat:20 cat:21 {edges}"), frames);
    assert_eq!((one.signature.id, &*place(&other)), (other.signature.id, "83"));
}

#[test]
fn behind_a_central_error_handler_the_site_is_the_branch_that_returned_the_error() {
    // What runs around the handler, and the stack: an adapter, the same with a logger and a test of the error, a
    // function that a library calls afterwards, and a library that sets the status by itself.
    for (before, after, frames) in [
        ("elk.func1:80", "elk.func1:82", "net/http.Error:9 elk.func1:83"),
        ("elk.func1:80", "elk.func1:82 lime:200 lime:201 elk.func1:85", "net/http.Error:9 elk.func1:86"),
        ("", "yak:90 yak:92? yak:94", "net/http.Error:9 yak:95"),
        ("", "", "x.test/router.Fail:9"),
    ] {
        let mut service = Service::default();
        let passed = if before.is_empty() { "" } else { "elk.func1:82?" };
        service.passes("GET /a", &format!("{before} a:10 a:12? a:15? shut:250 shut:251 {passed}"));
        service.passes("GET /b", &format!("{before} b:40 b:42? shut:250 shut:251 {passed}"));
        let mut fails = |request, edges| {
            service.fails(request, &format!("{before} {edges} shut:250 shut:251 {after}"), frames)
        };
        let (first, second) = (fails("GET /a", "a:10 a:12"), fails("GET /a", "a:10 a:12? a:15"));
        let other = fails("GET /b", "b:40 b:42");
        assert_distinct(&[&first, &second, &other]);
        let again = fails("GET /a", "a:10 a:11 a:12");
        assert_eq!(again.signature, first.signature, "{frames}");
        assert_eq!([place(&again), place(&second), place(&other)], ["12", "15", "42"], "{after}");
    }
}

#[test]
fn an_agent_that_reports_no_site_still_tells_faults_apart_behind_deferred_code() {
    let mut service = Service::default();
    service.passes("GET /a", "a:10 a:12? a:15? plum:120");
    let mut fails = |edges| {
        let span = service.fixture.span("app", 1, 500, &format!("owl:1 {edges} fig:100 plum:120 {DEFERRED}"));
        service.fault(exchange("GET /a", "500", [span]))
    };
    let (first, second, again) = (fails("a:10 a:12"), fails("a:10 a:12? a:15"), fails("a:10 a:11 a:12"));
    assert_distinct(&[&first, &second]);
    assert_eq!([place(&first), place(&second)], ["12", "15"]);
    assert_eq!(again.signature, first.signature);
}

#[test]
fn a_services_own_logger_is_not_the_site_with_or_without_a_stack() {
    for has_stack in [true, false] {
        let mut service = Service::default();
        service.passes("GET /a", "a:10 a:12? a:15?");
        let mut logs = |status: u16, edges: &str, line: u64| {
            let span = service.fixture.span("app", 1, status, &format!("{edges} lime:200 lime:201"));
            let mut span = span.logs(202, "it failed");
            if has_stack {
                span.logs[0].stack = go_stack(&format!("lime:202 a:{line}"));
            }
            service.fault(exchange("GET /a", &status.to_string(), [span]))
        };
        for status in [200, 500] {
            let (first, second) = (logs(status, "a:10 a:12", 12), logs(status, "a:10 a:12? a:15", 15));
            assert_distinct(&[&first, &second]);
            assert_eq!([place(&first), place(&second)], ["12", "15"]);
        }
    }
}

#[test]
fn a_logger_that_shows_no_caller_keeps_errors_apart_by_their_words() {
    let mut service = Service::default();
    let [one, same, other] = ["no shelf 3", "no shelf 4", "no disk"].map(|message| {
        let span = service.fixture.span("app", 1, 200, "a:10 a:12? lime:200").logs(201, message);
        service.fault(exchange("GET /a", "200", [span]))
    });
    assert_eq!((one.signature, &*place(&one)), (same.signature, "201 (a guess)"));
    assert_distinct(&[&one, &other]);
}

/// Returns a span of a Java service, whose edges are `Class.method:line`.
fn java_span(fixture: &mut Fixture, status: u16, edges: &str) -> Span {
    let service = fixture.edges.service("app");
    let edges = edges.split_whitespace().map(|edge| {
        let (function, line) = edge.split_once(':').unwrap();
        let file = format!("a/{}.java", function.split('.').next().unwrap());
        let (function, line) = (format!("a.{function}"), line.parse().unwrap());
        (fixture.edges.define(service, EdgeKey { file, function, line, column: 0, ordinal: 0 }), 1)
    });
    Span { service, id: 1, call: 1, status, edges: edges.collect(), ..Span::default() }
}

#[test]
fn a_root_cause_at_one_frame_is_one_fault_behind_a_catch_all_handler() {
    let mut service = Service::default();
    let mut fails = |method: &str, line: u64| {
        let stack = format!(
            "a.Wrapped: cannot {method}\n\tat a.Api.{method}(Api.java:20)\n\t... 41 more\n\
             Caused by: java.sql.SQLException: too long\n\tat org.db.X.y(X.java:1)\n\tat a.Dao.insert(Dao.java:{line})\n"
        );
        let edges = format!("Api.{method}:15 Dao.insert:5 Advice.any:30 Advice.any:32");
        let mut span = java_span(&mut service.fixture, 500, &edges);
        span.error_site = Some(ErrorSite { status: 500, stack, edges_before: 4 });
        service.fault(exchange(&format!("POST /{method}"), "500", [span]))
    };
    let (one, same, other) = (fails("add", 9), fails("edit", 9), fails("add", 12));
    assert_eq!((one.signature.id, &*place(&same)), (same.signature.id, "a/Dao.java:9"));
    assert_distinct(&[&one, &other]);
}

#[test]
fn a_handled_runtime_error_is_one_finding_behind_any_status() {
    let mut service = Service::default();
    let faults = [200, 400, 500].map(|status| {
        let mut span = java_span(&mut service.fixture, status, "Api.add:15").logs(3, "it failed");
        let message = "java.util.ConcurrentModificationException".to_owned();
        span.handled.push(Panic { stack: format!("{message}\n\tat a.Api.add(Api.java:16)\n"), message });
        service.fault(exchange("POST /a", &status.to_string(), [span]))
    });
    assert_eq!(faults.each_ref().map(|fault| fault.severity.name()), ["medium", "low", "high"]);
    for fault in &faults {
        assert_eq!((fault.signature.id, &*place(fault)), (faults[0].signature.id, "a/Api.java:16"));
    }
}

#[test]
fn runtime_errors_whose_stacks_the_jvm_left_out_are_told_apart_by_their_edges() {
    let mut service = Service::default();
    let [whole, bare, other] =
        [("add", "\tat a.Api.add(Api.java:16)"), ("add", ""), ("edit", "")].map(|(method, at)| {
            let mut span = java_span(&mut service.fixture, 500, &format!("Api.{method}:15"));
            let message = "java.lang.NullPointerException".to_owned();
            span.panics.push(Panic { stack: format!("{message}\n{at}"), message });
            service.fault(exchange(&format!("POST /{method}"), "500", [span]))
        });
    assert_distinct(&[&bare, &other]);
    let finding = finding_of(&whole, &service.fixture);
    assert!(bare.is(&finding) && !other.is(&finding));
}

#[test]
fn a_stored_finding_is_recognised_after_an_edit_and_under_a_former_id() {
    let mut service = Service::default();
    let fault = service.fails_in_helper("GET /a", "a:10 a:12", "a:13");
    let finding = finding_of(&fault, &service.fixture);
    let moved = service.fails_in_helper("GET /a", "a:20 a:24", "a:25");
    let other = service.fails_in_helper("GET /a", "b:40 b:42", "b:43");
    assert_eq!([&fault, &moved, &other].map(|it| it.is(&finding)), [true, true, false]);

    let former = Finding { id: "0".repeat(16), fingerprint: "0".repeat(16), grouping: 1, ..finding };
    assert!(fault.is(&former));
    assert!(!fault.is(&Finding { operation: "GET /b".into(), ..former.clone() }));
    assert!(!fault.is(&Finding { spot: None, message: "500 no shelf".into(), ..former }));
}

#[test]
fn any_path_and_any_stack_give_a_site_without_a_panic() {
    let mut rng = fastrand::Rng::with_seed(19);
    let functions = ["a", "a.func1", "b", "T.ServeHTTP", "T.WriteHeader", "x.test/lib.F"];
    for _ in 0..3000 {
        let mut list = |most: usize, endings: &[&str]| {
            let items = (0..rng.usize(..most)).map(|_| {
                let (function, ending) = (rng.choice(functions).unwrap(), rng.choice(endings).unwrap());
                format!("{function}:{}{ending}", rng.u8(..30))
            });
            items.collect::<Vec<_>>().join(" ")
        };
        let (edges, frames, logged) = (list(25, &["", "?"]), list(6, &[""]), list(4, &[""]));
        let mut service = Service::default();
        let mut span = service.fixture.span("app", 1, 500, &edges);
        span.edges.iter_mut().for_each(|edge| edge.1 = rng.u8(1..3));
        let edges_before = rng.usize(..=span.edges.len());
        span.error_site =
            rng.bool().then(|| ErrorSite { status: 500, stack: go_stack(&frames), edges_before });
        if rng.bool() {
            span = span.logs(rng.u64(..30), "it failed").change(|it| it.logs[0].stack = go_stack(&logged));
        }
        if rng.u8(..4) == 0 {
            span = span.panics("boom", &frames);
        }
        service.fault(exchange("GET /a", "500", [span]));
    }
}
