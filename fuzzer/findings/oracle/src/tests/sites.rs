use spanfuzz_observation::FaultPosition;

use super::*;
use crate::FaultSignature;

/// Returns the ID and the line of the only fault in a span that returns 500.
fn site(request: &str, edges: &str, build: impl FnOnce(Span) -> Span) -> (u64, u64) {
    let mut fixture = Fixture::default();
    let span = build(fixture.span("app", 1, 500, edges));
    let [fault] = &fixture.faults([exchange(request, &format!("500 {request}"), [span])])[..] else {
        panic!()
    };
    (fault.signature.id, fault.location.as_ref().unwrap().line)
}

#[test]
fn a_panic_is_one_fault_by_any_route_and_with_any_value() {
    let one = site("GET /a", "a:10 pick:50", |span| span.panics("runtime error: index [3]", "pick:51 a:12"));
    let other =
        site("GET /b", "b:20 pick:50", |span| span.panics("runtime error: slice bounds", "pick:51 b:22"));
    assert_eq!((one, one.1), (other, 51));

    let beside =
        site("GET /a", "a:10 pick:50", |span| span.panics("runtime error: integer divide", "pick:51 a:12"));
    assert_ne!(one, beside, "another error on the same line");

    let parsing = |frames| site("GET /a", "a:10 b:20 load:50", |span| span.panics("bad input", frames));
    assert_eq!(parsing("x.test/lib.Number:3 load:60 a:12"), parsing("x.test/lib.Text:9 load:60 b:22"));
}

#[test]
fn two_faults_that_pass_through_one_helper_stay_two() {
    for helper in ["must:52", "x.test/db.Exec:3 update:71"] {
        let through = |caller| {
            site("GET /a", "a:10 must:50 update:70", |span| span.panics("no", &format!("{helper} {caller}")))
        };
        let (one, other) = (through("a:12"), through("a:15"));
        assert!(one.0 != other.0 && (one.1, other.1) == (12, 15), "{helper}");
    }
}

#[test]
fn a_log_statement_is_a_site_unless_it_logs_for_others() {
    let logged = |request, edges, line| site(request, edges, |span| span.logs(line, request));
    assert_eq!(
        logged("GET /a", "a:10 a:11 load:50 load:53", 54),
        logged("GET /b", "b:20 load:50 load:53", 54)
    );
    let (one, other) =
        (logged("GET /a", "a:10 a:11 fail:80", 81), logged("GET /a", "a:10 a:11? a:14 fail:80", 81));
    assert!(one.0 != other.0 && (one.1, other.1) == (11, 14));
    assert_eq!(logged("GET /a", "a:10 a:11 oops:80", 81).1, 11, "it logs whatever it is given");
    assert_eq!(logged("GET /a", "a:10 a:11 write:80 write:83", 84).1, 84, "it decided by itself");
}

#[test]
fn middleware_that_logs_every_error_does_not_make_them_one() {
    let logged = |edges, message| {
        let edges = format!("newInterceptor.func1:90 {edges} newInterceptor.func1:95");
        site("GET /a", &edges, |span| span.logs(96, message))
    };
    let lease = logged("a:10 a:11", "no lease 7");
    assert_eq!((lease, lease.1), (logged("a:10 a:11", "no lease 8"), 11));
    assert_ne!(lease, logged("a:10 a:11", "not the leader"));
    assert_ne!(lease, logged("a:10 a:11? a:14", "no lease 7"));

    let mut fixture = Fixture::default();
    let silent = fixture.span("app", 1, 500, "middleware:90 a:10 a:11 middleware:95");
    let id = |response| fixture.faults([exchange("GET /a", response, [silent.clone()])])[0].signature.id;
    assert!(id("500 no lease 7") == id("500 no lease 8") && id("500 no lease") != id("500 no leader"));
}

#[test]
fn without_a_stack_or_a_log_the_site_is_the_branch_that_decided() {
    let line = |edges| site("GET /a", edges, |span| span).1;
    assert_eq!(line("a:10 a:11 a:13 a:16"), 16, "what else the request held");
    assert_eq!(line("a:10 a:16 writeError:80 writeError:82 escape:90 escape:91"), 16, "a shared writer");
    assert_eq!(line("serve:1 a:10 a:16 answer:80 serve.func1:2 serve.func1:3?"), 16, "a deferred call");
    assert_eq!(line("serve:1 a:10 a:16 answer:80 serve:5"), 16, "middleware that looks at the status");
    assert_eq!(line("a:10 load:50 load:52? load:55 a:12 fail:80"), 55, "an error that is passed on");
    assert_eq!(line("a:10 load:50 load:52 a:12? a:16 fail:80"), 16, "a callee that succeeded");
    assert_eq!(line("a:10 a:11 a:16? fail:80"), 16, "a branch that is not taken");
    assert_eq!(
        site("GET /a", "a:10 a:16 work:30 work:31", |span| Span { late_edges: 2, ..span }).1,
        16,
        "late work"
    );

    let by_route = |request, edges| site(request, edges, |span| span);
    assert_eq!(
        by_route("GET /a", "a:10 load:50 load:55 a:12"),
        by_route("GET /b", "b:20 b:21 load:50 load:55 b:24")
    );
    assert_ne!(by_route("GET /a", "guard:1 guard:2? a:10"), by_route("GET /b", "guard:1 guard:2? b:20"));
}

#[test]
fn a_branch_that_ran_more_than_once_is_not_the_site() {
    let id = |edges, times, response: &str| {
        let mut fixture = Fixture::default();
        let span = fixture.span("app", 1, 500, edges).change(|span| span.edges[1].1 = times);
        fixture.faults([exchange(&format!("GET /{times}"), &format!("500 {response}"), [span])])[0]
            .signature
            .id
    };
    let (one, other) = ("count:10 count:12", "weigh:20 weigh:23");
    let text = "could not gather the daily figures: one row is broken";
    assert_eq!(id(one, 3, text), id(other, 9, "could not gather the daily figures: many rows are"));
    assert_ne!(id(one, 3, text), id(one, 3, "could not open the file with prices"));
    assert_ne!(id(one, 1, text), id(other, 1, text), "each ran once");
    assert_ne!(
        id(one, 3, "internal error"),
        id(other, 3, "internal error"),
        "the response has too few words"
    );
}

#[test]
fn wording_tells_faults_apart_only_where_no_agent_can() {
    let id =
        |response| Fixture::default().faults([exchange("POST /a lovelace", response, [])])[0].signature.id;
    assert_eq!(id("500 no shelf 3 for lovelace"), id("500 no shelf 4 for"));
    assert_ne!(id("500 no shelf"), id("500 no book"));
}

#[test]
fn a_fingerprint_stays_when_lines_move_and_the_id_does_not() {
    // The handler starts at `start`, and the fault is `offset` lines into it.
    let faults = |start: u64, offset: u64| {
        let (mut fixture, line) = (Fixture::default(), start + offset);
        let mut span = |edges: String| fixture.span("app", 1, 500, &format!("a:{start} {edges}"));
        let spans = [
            span(String::new()).panics("runtime error: index [3]", &format!("a:{line}")),
            span("must:5".into()).panics("no shelf", &format!("must:6 a:{line}")),
            span(format!("a:{}", line - 1)).logs(line, "no shelf"),
            span(format!("a:{line}")),
        ];
        spans.map(|span| fixture.faults([exchange("GET /a", "500 no shelf", [span])]).remove(0))
    };
    for ((before, moved), edited) in faults(20, 6).into_iter().zip(faults(50, 6)).zip(faults(50, 9)) {
        assert_ne!(before.signature.id, moved.signature.id);
        assert_eq!(
            (before.signature.fingerprint, before.signature.spot),
            (moved.signature.fingerprint, moved.signature.spot),
            "{before:?}"
        );
        let wording = before.signature.spot.unwrap().wording;
        assert_eq!(
            (before.signature.fingerprint, Some(FaultPosition { offset: 9, wording })),
            (edited.signature.fingerprint, edited.signature.spot),
            "{before:?}"
        );
    }
}

/// Stored findings, baselines and `[[silence]]` rules contain these hashes.
#[test]
fn signatures_keep_their_released_values() {
    let mut fixture = Fixture::default();
    let spans = [
        fixture.span("app", 1, 500, "a:20").panics("runtime error: index [3]", "a:26"),
        fixture.span("app", 1, 500, "a:20 a:25").logs(26, "no shelf"),
        fixture.span("app", 1, 500, "a:20 a:26"),
    ];
    let exchanges = spans.map(|span| exchange("GET /a", "500 no shelf", [span]));
    let faults = fixture.faults(exchanges.into_iter().chain([exchange("GET /a", "hangs", [])]));
    let show = |fault: &Fault| {
        let FaultSignature { id, fingerprint, family, spot } = fault.signature;
        format!(
            "{id:016x} {fingerprint:016x} {family:016x} {:?}",
            spot.map(|spot| (spot.offset, spot.wording))
        )
    };
    assert_eq!(
        faults.iter().map(show).collect::<Vec<_>>(),
        [
            "8222dff56cf6b08c 3b359f899bd7874c b3e5542ca49a376a Some((6, 953390274))",
            "a7ba77c751a27379 05cd995763dc83fd 0601fcb1b3b9b32b Some((6, 1443853627))",
            "4c4d61832abd5e1c bf92b5ad40c658a4 622a93772d99385a Some((6, 1443853627))",
            "00a52142a450dd86 00a52142a450dd86 64550de1d67ed0ac None",
        ]
    );
}
