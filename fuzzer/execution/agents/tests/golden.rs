//! The fuzzer reads and writes the golden frames, and survives damaged ones.

use spanfuzz_agents::frame::{self, Frame, Gap, GapKind, Malformed, Report};
use spanfuzz_agents::{Tag, TraceFlags};
use spanfuzz_observation::{
    Body, Call, ComparisonKind, Constants, DescribeRequest, EnumSet, ErrorSite, Level, Log, Panic, Payload,
    RecordType, Requirement, RequirementKind, Route,
};

const FROM_AGENTS: [&str; 20] = [
    "hello",
    "hello-build",
    "refusal",
    "keys",
    "report-empty",
    "report-full",
    "report-late",
    "synced",
    "keys-implicit",
    "constants",
    "enums",
    "records",
    "routes",
    "report-requirements",
    "total",
    "health",
    "report-asked",
    "report-error-site",
    "report-handled",
    "report-log-stack",
];

fn golden(name: &str) -> Vec<u8> {
    let path = format!("{}/../../../instrumentation/protocol/golden/{name}.hex", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    let words = text.lines().flat_map(|line| line.split('#').next().unwrap().split_whitespace());
    words.map(|word| u8::from_str_radix(word, 16).unwrap()).collect()
}

fn read(name: &str) -> Frame {
    let bytes = golden(name);
    let (frame, length) = frame::decode(&bytes).unwrap().unwrap();
    assert_eq!(length, bytes.len());
    frame
}

#[test]
fn the_fuzzer_writes_the_golden_frames() {
    assert_eq!(frame::PREAMBLE, golden("preamble"));
    assert_eq!(frame::subscribe(0x0123_4567_89ab_cdef, "sesame", 1000), golden("subscribe"));
    assert_eq!(frame::sync(300), golden("sync"));
    assert_eq!(
        frame::describe(DescribeRequest { words: true, keys: true, total: false }),
        golden("describe")
    );
    let tag = Tag {
        prefix: 1,
        serial: 0xfedc_ba98_7654_3210,
        flags: TraceFlags { comparisons: true, payloads: false },
    };
    assert_eq!(frame::expect(b"a/b", b"hello", tag), golden("expect"));
}

#[test]
fn the_fuzzer_reads_what_it_asked_for() {
    let words = |words: [&str; 2]| words.map(Vec::from).to_vec();
    let (strings, integers) = (words(["gift", "express"]), words(["-40", "86400"]));
    assert_eq!(
        read("constants"),
        Frame::Constants(vec![Constants { file: "shop/cart.go".into(), strings, integers }])
    );
    assert_eq!(
        read("enums"),
        Frame::Enums(vec![EnumSet { name: "Colour".into(), members: words(["RED", "GREEN"]) }])
    );
    let fields = vec![("note".into(), "text".into()), ("lines".into(), "[Line".into())];
    assert_eq!(read("records"), Frame::Records(vec![RecordType { name: "Order".into(), fields }]));
    let route = Route {
        group: "api".into(),
        operation: "PUT /carts/{id}".into(),
        query: vec!["dry".into()],
        body: "Order".into(),
    };
    assert_eq!(read("routes"), Frame::Routes(vec![route]));
    let Frame::Report(report) = read("report-requirements") else { panic!("it is no report") };
    let pattern =
        Requirement { kind: RequirementKind::Pattern, value: "ab".into(), expected: r"^\d+$".into() };
    assert_eq!((report.requirements, report.found_rows), (vec![pattern], vec![0x3b0f_5efa_b9c5_1d93]));
    assert_eq!(read("total"), Frame::Total(vec![5, 300]));
    let gap = Gap { kind: GapKind::LostWork, name: "pool".into(), count: 300, advice: "fix".into() };
    assert_eq!(read("health"), Frame::Health(vec![gap]));
    assert!(matches!(read("keys-implicit"), Frame::Keys { implicit, .. } if implicit == [300]));

    let Frame::Report(report) = read("report-asked") else { panic!("no report") };
    let compared: Vec<_> =
        report.comparisons.iter().map(|it| (it.site, it.test, &*it.left, &*it.right)).collect();
    assert_eq!(
        compared,
        [
            (700, ComparisonKind::Integers, &b"-3"[..], &b"1000"[..]),
            (9, ComparisonKind::Prefix, b"basic", b"pre-")
        ]
    );
    let body = |media_type: &str, bytes: &str| Body { media_type: media_type.into(), bytes: bytes.into() };
    let payload = Payload {
        call: 0xc1,
        served: false,
        protocol: "http".into(),
        operation: "POST pay:80/charges?now=1".into(),
        request: body("application/json", r#"{"amount":42}"#),
        response: body("text/plain", "ok"),
    };
    assert_eq!(report.payloads, [payload]);
}

#[test]
fn the_fuzzer_reads_the_golden_frames() {
    for (name, build) in [("hello", ""), ("hello-build", "5e1f")] {
        let (service, language, build) = ("orders".into(), "go".into(), build.into());
        assert_eq!(read(name), Frame::Hello { service, language, edges: 70000, build });
    }
    assert_eq!(read("refusal"), Frame::Refusal { code: 1, message: "wrong token".into() });
    assert_eq!(read("synced"), Frame::Synced { serial: 300, dropped: 7, edges: 70000, skipped: 2 });

    let Frame::Keys { keys, .. } = read("keys") else { panic!("not keys") };
    let keys: Vec<_> = keys.iter().map(|(index, key)| format!("{index} {key}")).collect();
    assert_eq!(keys, ["5 shop/cart.go:41:2:Cart.Add#0", "300 shop/größe.go:1200:0:size#3"]);

    let span = || Report {
        serial: 0xfedc_ba98_7654_3210,
        call: 1,
        span: 0xa1a2_a3a4_a5a6_a7a8,
        ..Report::default()
    };
    let call = |id, ack, operation: &str, status, error: &str| Call {
        id,
        ack,
        protocol: "http".into(),
        operation: operation.into(),
        status,
        error: error.into(),
    };
    assert_eq!(read("report-empty"), Frame::Report(Report { status: 404, ..span() }));
    assert_eq!(read("report-late"), Frame::Report(Report { edges: vec![(5, 2)], ..span() }));
    let full = Report {
        more: true,
        status: 500,
        edges: vec![(300, 255), (5, 1)],
        calls: vec![
            call(0xc1, 0xb1b2_b3b4_b5b6_b7b8, "POST pay:80/charges", 201, ""),
            call(0xc2, 0, "GET stock:80/", 0, "refused"),
        ],
        logs: vec![Log {
            level: Level::Error,
            message: "no stock".into(),
            file: "shop/cart.go".into(),
            line: 44,
            stack: String::new(),
        }],
        panics: vec![Panic { message: "boom".into(), stack: "Cart.Add\nmain".into() }],
        ..span()
    };
    assert_eq!(read("report-full"), Frame::Report(full));
}

#[test]
fn the_fuzzer_reads_where_an_error_came_from() {
    let report = |name| match read(name) {
        Frame::Report(report) => report,
        other => panic!("{other:?}"),
    };
    let stack = || String::from("Cart.Add\nmain");
    let site = ErrorSite { status: 503, stack: stack(), edges_before: 1 };
    assert_eq!(report("report-error-site").error_site, Some(site));
    assert_eq!(report("report-handled").handled, [Panic { message: "boom".into(), stack: stack() }]);
    assert_eq!(report("report-log-stack").logs[0].stack, stack());
}

#[test]
fn an_error_site_never_points_past_the_edges() {
    let mut bytes = golden("report-error-site");
    let position = bytes.len() - "Cart.Add\nmain".len() - 2;
    bytes[position] = 100;
    let Ok(Some((Frame::Report(report), _))) = frame::decode(&bytes) else { panic!("no report") };
    assert_eq!(report.error_site.unwrap().edges_before, 2);
}

#[test]
fn additions_from_a_newer_agent_are_skipped() {
    assert_eq!(frame::decode(&[0, 0, 0, 2, 0xee, 9]), Ok(Some((Frame::Unknown, 6))));
    for name in ["hello-build", "report-late"] {
        let mut longer = [golden(name), vec![99, 2, 7, 7]].concat();
        longer[3] += 4;
        assert_eq!(frame::decode(&longer).unwrap().unwrap().0, read(name));
    }
}

#[test]
fn a_partial_frame_waits_and_a_corrupt_one_stays_in_bounds() {
    assert_eq!(frame::decode(&[0, 0, 0, 0]), Err(Malformed::Length(0)));
    assert_eq!(frame::decode(&[0, 0x40, 0, 1]), Err(Malformed::Length(frame::MAX_LENGTH + 1)));
    assert_eq!(frame::decode(&[0, 0, 0, 3, 0x81, 9, b'a']), Err(Malformed::Body(0x81)));
    let mut rng = fastrand::Rng::with_seed(6);
    for intact in FROM_AGENTS.map(golden) {
        assert!((0..intact.len()).all(|length| frame::decode(&intact[..length]) == Ok(None)));
        for _ in 0..3000 {
            let mut bytes = intact.clone();
            for _ in 0..3 {
                bytes[rng.usize(4..intact.len())] = rng.u8(..);
            }
            assert!(matches!(frame::decode(&bytes), Err(Malformed::Body(_)) | Ok(Some((_, 5..)))));
        }
    }
}
