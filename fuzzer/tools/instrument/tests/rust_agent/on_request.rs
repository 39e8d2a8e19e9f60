//! What the agent reports only when the tag's flags request it.

use std::collections::BTreeSet;

use crate::service::Service;

const COMPARISONS: u8 = 1;
pub const PAYLOADS: u8 = 2;

#[test]
fn each_way_to_compare_gives_its_operands_with_the_constant_on_the_right() {
    let mut service = Service::start();
    assert_eq!(service.send("/compare/42")[0].comparisons, []);
    let reports = service.send_with_flags("/compare/42", COMPARISONS);
    let comparisons = || reports.iter().flat_map(|report| &report.comparisons);
    let text = String::from_utf8_lossy;
    let seen: Vec<_> = comparisons()
        .map(|comparison| {
            format!("{:?} {} {}", comparison.test, text(&comparison.left), text(&comparison.right))
        })
        .collect();

    let integers = [500, 501, 502, 504, 505, 506, 507, 508].map(|n| format!("Integers 42 {n}"));
    let words = ["plain", "turned", "owned", "cow", "optional", "first", "second", "arm", "bytes", "vec"];
    let others = [
        "Integers -84 -503",
        "Reals 42 0.25",
        "Prefix w42 pre",
        "Suffix w42 é",
        "Contains w42 part",
        "CaseInsensitive w42 Blind",
    ];
    let strings = words.map(|word| format!("Strings w42 {word}"));
    for expected in integers.iter().chain(&strings).map(String::as_str).chain(others) {
        assert!(seen.iter().any(|comparison| comparison == expected), "no {expected} in {seen:#?}");
    }
    assert!(!seen.iter().any(|comparison| comparison.contains("key")), "{seen:#?}");

    // Calls into one function of a library keep their own sites.
    let through_libraries =
        comparisons().filter(|comparison| [&b"optional"[..], b"first"].contains(&&*comparison.right));
    assert_eq!(through_libraries.map(|comparison| comparison.site).collect::<BTreeSet<_>>().len(), 2);
}

#[test]
fn a_missing_else_is_implicit_and_its_then_is_not() {
    let mut service = Service::start();
    let [then, otherwise] = [500, 499].map(|n| {
        let edges = service.send(&format!("/compare/{n}")).into_iter().flat_map(|report| report.edges);
        edges.map(|(index, _)| index).collect::<BTreeSet<_>>()
    });
    let are_implicit = |these: &BTreeSet<u32>, others| -> Vec<_> {
        these.difference(others).map(|index| service.implicit.contains(index)).collect()
    };
    assert_eq!([are_implicit(&then, &otherwise), are_implicit(&otherwise, &then)], [[false], [true]]);
}

#[test]
fn served_bodies_are_reported_and_cut_to_fit() {
    let mut service = Service::start();
    assert_eq!(service.post("/repeat/2", "abc", 0)[0].payloads, []);
    for (body, times) in [("abc".to_owned(), 2), ("0123456789".repeat(2000), 1)] {
        let reports = service.post(&format!("/repeat/{times}?a=b"), &body, PAYLOADS);
        let payloads: Vec<_> = reports.iter().flat_map(|report| &report.payloads).collect();
        let [payload] = payloads[..] else { panic!("{reports:?}") };
        assert_eq!((payload.call, payload.served), (1, true));
        assert_eq!(payload.operation, format!("POST /repeat/{times}?a=b"));
        assert_eq!(payload.request.media_type, "text/plain");
        let kept = &body.as_bytes()[..body.len().min(16 << 10)];
        assert!(payload.request.bytes == kept && payload.response.bytes == kept.repeat(times));
    }
}
