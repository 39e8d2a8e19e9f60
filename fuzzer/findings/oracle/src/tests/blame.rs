use super::*;

const NONE: [&str; 0] = [];

#[test]
fn a_fault_that_passes_through_three_services_is_one_whatever_the_order_of_reports() {
    let mut fixture = Fixture::default();
    let spans = vec![
        fixture.span("front", 1, 502, "").calls(2, "GET middle/a", "500").logs(3, "the middle failed"),
        fixture.span("middle", 2, 500, "").calls(3, "GET back/a", "EOF").panics("the back is gone", "get:3"),
        fixture.span("back", 3, 0, "get:1").panics("boom", "get:2").logs(9, "recovered"),
    ];
    for spans in [spans.clone(), spans.into_iter().rev().collect()] {
        assert_eq!(fixture.kinds(exchange("GET /a", "502", spans)), ["panic back"]);
    }
}

#[test]
fn independent_faults_in_one_trace_are_each_found() {
    let mut fixture = Fixture::default();
    let front =
        fixture.span("front", 1, 500, "").calls(2, "GET left/a", "500").calls(3, "GET right/a", "200");
    let spans = [
        front.panics("runtime error: index out of range [2]", "get:3"),
        fixture.span("left", 2, 500, ""),
        fixture.span("right", 3, 200, "").panics("in late work", "work:3"),
    ];
    assert_eq!(
        fixture.kinds(exchange("GET /a", "500", spans)),
        ["panic front", "server-error left", "panic right"]
    );
}

#[test]
fn a_call_to_a_service_with_no_agent_fails_behind_a_successful_response() {
    let mut fixture = Fixture::default();
    let front = fixture.span("front", 1, 200, "").logs(3, "no stock figures");
    let fault = |operation, outcome| {
        fixture.faults([exchange("GET /a", "200", [front.clone().calls(2, operation, outcome)])]).remove(0)
    };
    let failed = fault("GET stock:81/items/7", "500");
    assert_eq!((failed.kind.name(), failed.may_be_overload()), ("failed-call", false));
    assert!(failed.message.contains("no stock figures"));
    assert_eq!(failed.signature.id, fault("GET stock:82/items/8", "500").signature.id);
    assert_ne!(failed.signature.id, fault("GET stock:81/shelves/7", "500").signature.id);
    assert!(fault("GET stock/items", "connection refused").may_be_overload());
    for outcome in ["404", "501", "context canceled"] {
        assert_eq!(fault("GET stock/items", outcome).kind.name(), "error-log");
    }
}

#[test]
fn a_timeout_is_one_fault_whether_or_not_the_callee_logs_it() {
    let mut fixture = Fixture::default();
    let front = fixture.span("front", 1, 504, "").calls(2, "GET back/a", "context deadline exceeded");
    let back = fixture.span("back", 2, 500, "").logs(3, "context canceled");
    let [alone, both] = [vec![front.clone()], vec![front, back]]
        .map(|spans| fixture.faults([exchange("GET /a", "504", spans)]));
    assert_eq!(
        (alone.len(), both.len(), alone[0].signature.id, alone[0].kind.name()),
        (1, 1, both[0].signature.id, "hang")
    );
}

#[test]
fn an_error_log_is_a_note_in_a_rejection_and_a_finding_in_a_success() {
    let mut fixture = Fixture::default();
    let mut logged = |status: u16| {
        let span = fixture.span("app", 1, status, "get:1").logs(3, "bad name: it has no letters");
        let span = span.logs(9, "cannot serve: bad name: it has no letters");
        let [fault] = &fixture.faults([exchange("GET /a", &status.to_string(), [span])])[..] else {
            panic!()
        };
        (fault.kind.clone(), fault.severity.name(), fault.signature.id)
    };
    let (rejected, unknown, served) = (logged(400), logged(501), logged(200));
    assert_eq!((rejected.0.name(), rejected.1, served.1, &rejected), ("error-log", "note", "low", &unknown));
    assert_ne!(rejected.2, served.2);
    assert_eq!(logged(500).0.name(), "server-error");
}

#[test]
fn the_response_alone_shows_hangs_slowness_and_dropped_connections() {
    let fixture = Fixture::with("");
    let taking = |response, millis| Exchange {
        took: Duration::from_millis(millis),
        ..exchange("GET /a", response, [])
    };
    let [hang, slow, dropped] = [taking("hangs", 5001), taking("200", 1200), taking("drops", 0)]
        .map(|it| fixture.faults([it]).remove(0));
    assert_eq!([hang.kind.name(), slow.kind.name(), dropped.kind.name()], ["hang", "slow", "dropped"]);
    assert!(
        hang.signature.id == slow.signature.id
            && hang.is_slow()
            && !dropped.is_slow()
            && dropped.may_be_overload()
    );
    assert_eq!([&hang, &slow].map(|it| it.time_limit.unwrap().as_millis()), [5000, 1000]);
    assert_eq!(fixture.kinds(taking("200", 900)), NONE);
    assert_eq!(fixture.kinds(taking("500", 1200)), ["server-error -"]);
    assert_eq!(fixture.kinds(exchange(&format!("GET /{}", "a".repeat(9000)), "drops", [])), NONE);
}

#[test]
fn a_malformed_request_is_a_fault_only_with_a_panic_or_a_5xx() {
    let mut fixture = Fixture::default();
    let span = fixture.span("app", 1, 400, "");
    let kinds = |response, span: Option<Span>| {
        let mut sent = exchange("GET /a", response, span);
        sent.request.malformed = true;
        fixture.kinds(sent)
    };
    for response in ["hangs", "drops", "400", "501", "505"] {
        assert_eq!(kinds(response, Some(span.clone().logs(3, "bad line"))), NONE);
    }
    assert_eq!(kinds("500", None), ["server-error -"]);
    assert_eq!(kinds("drops", Some(Span { status: 0, ..span }.panics("boom", ""))), ["panic app"]);
}

#[test]
fn no_fault_is_reported_while_the_callees_span_is_missing() {
    let mut fixture = Fixture::default();
    let front =
        fixture.span("front", 1, 500, "").calls(2, "GET back/a", "500").change(|span| span.calls[0].ack = 2);
    assert_eq!(fixture.kinds(exchange("GET /a", "500", [front])), NONE);
}

#[test]
fn a_death_is_located_by_its_last_panic() {
    let mut fixture = Fixture::default();
    let span = fixture.span("app", 1, 0, "get:1");
    let death = |request, span: Option<Span>| {
        Fault::death(Some("app"), &exchange(request, "drops", span), &fixture.edges)
    };
    let [one, other] =
        ["GET /a", "GET /b"].map(|request| death(request, Some(span.clone().panics("boom", "get:7"))));
    assert_eq!(
        (one.signature.id, one.location.unwrap().line, one.severity.name()),
        (other.signature.id, 7, "critical")
    );
    assert_ne!(death("GET /a", None).signature.id, death("GET /b", None).signature.id);
}

#[test]
fn a_lost_response_to_an_oversized_request_is_not_a_fault() {
    let mut fixture = Fixture::default();
    let span = fixture.span("front", spanfuzz_observation::ROOT_CALL, 307, "route:1");
    let lost = |path: &str| fixture.kinds(exchange(&format!("GET /{path}"), "drops", [span.clone()]));
    assert_eq!(lost("a"), ["dropped front"]);
    assert_eq!(lost(&"a".repeat(70_000)), [""; 0]);
}

#[test]
fn errors_are_ignored_when_a_long_response_is_not_read_to_the_end() {
    let mut fixture = Fixture::default();
    let front =
        fixture.span("front", 1, 200, "").panics("write: broken pipe", "list:3").logs(9, "cannot write");
    let whole = exchange("GET /a", "200", [front]);
    assert_eq!(fixture.kinds(Exchange { was_truncated: true, ..whole.clone() }), NONE);
    assert_eq!(fixture.kinds(whole), ["panic front"]);
}

#[test]
fn a_503_that_says_when_to_retry_is_not_a_fault() {
    let mut fixture = Fixture::default();
    for spans in [vec![], vec![fixture.span("front", 1, 503, "handle:1")]] {
        let mut throttled = exchange("GET /items", "503 {}", spans);
        assert_eq!(fixture.kinds(throttled.clone()).len(), 1);
        throttled.response.as_mut().unwrap().headers.push(("Retry-After".into(), "60".into()));
        assert!(fixture.kinds(throttled).is_empty());
    }
}
