use super::*;

const NONE: [&str; 0] = [];
const NO_HOST: &str = "dial tcp: lookup example.test on 127.0.0.53:53: no such host";
const HOOK: &str = r#"POST /hooks {"url":"http://example.test/a"}"#;

#[test]
fn a_call_to_a_supplied_host_is_no_fault_anywhere_along_the_trace() {
    let mut fixture = Fixture::default();
    let back = fixture
        .span("back", 2, 500, "send:1")
        .calls(3, "POST example.test/a", NO_HOST)
        .logs(3, "hook failed");
    let front =
        fixture.span("front", 1, 502, "pass:1").calls(2, "POST back/hooks", "500").logs(4, "back failed");
    let spans = [front, back];
    assert_eq!(fixture.kinds(exchange(HOOK, "502", spans.clone())), NONE);
    assert!(
        fixture.faults([exchange(HOOK, "201", []), exchange("POST /fire", "502", spans.clone())]).is_empty()
    );
    assert_eq!(fixture.kinds(exchange("POST /fire", "502", spans)), ["failed-call back"]);
}

#[test]
fn a_loopback_call_is_excused_only_for_a_supplied_port() {
    let mut fixture = Fixture::default();
    let span = fixture.span("app", 1, 500, "get:1");
    for (body, callee, outcome, is_fault) in [
        ("http://localhost:81/", "127.0.0.1:81", "connection refused", false),
        ("http://[::1]:81/", "[::1]:81", "i/o timeout", false),
        ("127.0.0.1", "127.0.0.1", "connection refused", false),
        ("127.0.0.1", "127.0.0.1:5432", "connection refused", true),
        ("http://127.0.0.1:81/", "127.0.0.1:8100", "connection refused", true),
        ("http://127.0.0.1:81/", "127.0.0.1:81", "500", true),
        ("http://example.test/", "stock.example.test", "no such host", true),
    ] {
        let span = span.clone().calls(2, &format!("GET {callee}/"), outcome);
        let kinds = fixture.kinds(exchange(&format!("POST /a {body}"), "500", [span]));
        assert_eq!(!kinds.is_empty(), is_fault, "{body} {callee}");
    }
}

#[test]
fn a_panic_after_the_failed_call_is_still_a_fault() {
    let mut fixture = Fixture::default();
    let span = fixture.span("app", 1, 500, "send:1").calls(2, "POST example.test/a", NO_HOST);
    for message in ["runtime error: invalid memory address or nil pointer dereference", NO_HOST] {
        assert_eq!(
            fixture.kinds(exchange(HOOK, "500", [span.clone().panics(message, "send:2")])),
            ["panic app"]
        );
    }
    let thrown = span.panics("java.net.UnknownHostException: example.test", "");
    assert_eq!(fixture.kinds(exchange(HOOK, "500", [thrown])), NONE);
}

#[test]
fn a_log_or_a_response_that_names_the_supplied_host_is_enough() {
    let mut fixture = Fixture::default();
    let logged = fixture.span("app", 1, 200, "send:1").logs(3, NO_HOST);
    assert_eq!(fixture.kinds(exchange(HOOK, "200", [logged.clone()])), NONE);
    assert_eq!(
        fixture.kinds(exchange(HOOK, "200", [logged.logs(9, "the table is missing")])),
        ["error-log app"]
    );
    for (body, is_fault) in [
        (NO_HOST, false),
        ("<urlopen error [Errno -2] Name or service not known>", false),
        ("dial tcp 10.0.0.8:5432: connection refused", true),
        ("dial tcp: lookup db on 127.0.0.53:53: no such host", true),
        ("cannot store http://example.test/a: column too short", true),
    ] {
        assert_eq!(!fixture.kinds(exchange(HOOK, &format!("500 {body}"), [])).is_empty(), is_fault, "{body}");
    }
}

#[test]
fn an_error_page_with_no_failure_behind_it_is_no_fault() {
    let mut fixture = Fixture::default();
    let (filtered, untouched) = (fixture.span("app", 1, 500, "filter:1"), fixture.span("app", 1, 500, ""));
    let empty = r#"500 {"timestamp":"2026-01-05T09:00:00Z","status":999,"error":"None"}"#;
    assert_eq!(fixture.kinds(exchange("GET /error", empty, [])), NONE);
    assert_eq!(fixture.kinds(exchange("GET /fehler", empty, [filtered.clone()])), NONE);
    assert_eq!(fixture.kinds(exchange("GET /error", empty, [filtered.clone().logs(3, "no view")])).len(), 1);
    assert_eq!(fixture.kinds(exchange("GET /error", r#"500 {"status":500,"error":"Oops"}"#, [])).len(), 1);

    let guessed = |span: &Span| {
        let mut guessed = exchange("GET /oops", "500", [span.clone()]);
        guessed.step.operation = spanfuzz_api::UNLISTED.into();
        fixture.kinds(guessed)
    };
    assert_eq!((guessed(&untouched).len(), guessed(&filtered).len()), (0, 1));
    assert_eq!(fixture.kinds(exchange("GET /pets", "500", [untouched])), ["server-error app"]);
}
