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
    for helper in ["yak:52", "x.test/db.Exec:3 update:71"] {
        let through = |caller| {
            site("GET /a", "a:10 yak:50 update:70", |span| span.panics("no", &format!("{helper} {caller}")))
        };
        let (one, other) = (through("a:12"), through("a:15"));
        assert!(one.0 != other.0 && (one.1, other.1) == (12, 15), "{helper}");
    }
}

#[test]
fn a_log_statement_in_a_function_that_works_is_one_site_by_any_route() {
    let logged = |request, route: &str| {
        site(request, &format!("{route} load:50 read:70 read:72 load:53"), |span| span.logs(54, request))
    };
    let one = logged("GET /a", "a:10 a:11");
    assert_eq!((one, one.1), (logged("GET /b", "b:20"), 54));
}

#[test]
fn without_a_stack_or_a_log_the_site_is_the_last_branch_of_each_function() {
    let found = |edges| site("GET /a", edges, |span| span);
    assert_eq!(found("a:10 a:11 a:13 a:16"), found("a:10 a:11? a:16"), "what else the request held");
    assert_eq!(found("a:10 a:16 yak:80 yak:82 elk:90 elk:91").1, 16, "a shared writer");
    assert_ne!(found("a:10 load:50 load:52 a:12"), found("a:10 load:50 load:52? load:55 a:12"));
    assert_eq!(found("a:10 load:50 load:52 a:12? a:16"), found("a:10 load:50 load:52? a:12? a:16"));
    assert_ne!(found("guard:1 guard:2? a:10"), found("guard:1 guard:2? b:20"));
    let late = site("GET /a", "a:10 a:16 work:30 work:31", |span| Span { late_edges: 2, ..span });
    assert_eq!(late, found("a:10 a:16"));
}

#[test]
fn a_branch_that_ran_more_than_once_is_not_the_site() {
    let found = |edges, times| site("GET /a", edges, |span| span.change(|span| span.edges[1].1 = times)).0;
    assert_eq!(found("count:10 count:12", 3), found("count:10 count:15", 3));
    assert_ne!(found("count:10 count:12", 1), found("count:10 count:15", 1));
}

#[test]
fn a_token_is_left_out_of_the_wording_once_three_repeats_differ_in_it() {
    let fixture = Fixture::default();
    let fault = |error: &str, id: &str| {
        let response = format!(r#"500 {{"error":"{error}","ticket":"{id}"}}"#);
        fixture.faults([exchange("GET /a", &response, [])]).remove(0)
    };
    let learn = |samples: [(&str, &str); 3]| {
        fixture.oracles.learn_from_repeats(samples.map(|(error, id)| fault(error, id)).each_ref());
    };
    learn([("full", "one"), ("locked", "one"), ("locked", "one")]);
    assert_ne!(fault("full", "one").signature, fault("locked", "one").signature, "two errors in turn");

    let unlearned = fault("full", "kqzmxhw");
    learn([("full", "req_AtOJpCBmz"), ("full", "brave-otter"), ("full", "x9-Yk_7")]);
    let learned = fault("full", "жщфыв");
    assert_eq!(learned.signature, fault("full", "kqzmxhw").signature);
    assert_ne!(fault("locked", "one").signature, fault("locked", "two").signature, "another error");
    assert!(unlearned.is(&finding_of(&learned, &fixture)), "a replay has learned nothing");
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
            span("yak:5".into()).panics("no shelf", &format!("yak:6 a:{line}")),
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
        let offset = before.signature.spot.unwrap().offset + 3;
        assert_eq!(
            (before.signature.fingerprint, Some(FaultPosition { offset, wording })),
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
            "00a52142a450dd86 00a52142a450dd86 64550de1d67ed0ac None",
        ]
    );
}
