use super::*;

pub fn golden(name: &str) -> Vec<u8> {
    let path = format!("{}/../protocol/golden/{name}.hex", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    let digits = text.lines().flat_map(|line| line.split('#').next().unwrap().split_whitespace());
    digits.map(|pair| u8::from_str_radix(pair, 16).unwrap()).collect()
}

pub fn report(flags: u8, status: u16, work: Work) -> Report {
    Report { serial: 0xfedcba9876543210, call: 1, span: 0xa1a2a3a4a5a6a7a8, flags, status, work }
}

fn written(write: impl FnOnce(&mut Frames)) -> Vec<u8> {
    let mut frames = Frames::default();
    write(&mut frames);
    frames.0
}

#[test]
fn writes_the_golden_frames() {
    assert_eq!(golden("preamble"), PREAMBLE);
    assert_eq!(golden("hello-build"), written(|out| out.hello("orders", "go", 70000, "5e1f")));
    assert_eq!(golden("refusal"), written(|out| out.refusal(Refusal::WrongToken)));
    assert_eq!(golden("synced"), written(|out| out.synced(300, 7, 70000, 2)));
    let add =
        Key { file: "shop/cart.go", function: "Cart.Add", line: 41, column: 2, ordinal: 0, implicit: false };
    let size =
        Key { file: "shop/größe.go", function: "size", line: 1200, column: 0, ordinal: 3, implicit: false };
    assert_eq!(golden("keys"), written(|out| out.keys(&[(5, &add), (300, &size)])));
    let size = Key { implicit: true, ..size };
    assert_eq!(golden("keys-implicit"), written(|out| out.keys(&[(5, &add), (300, &size)])));
    let gap = Gap { kind: 1, name: "pool", count: 300, advice: "fix" };
    assert_eq!(golden("health"), written(|out| out.health(&[gap])));
    assert_eq!(golden("total"), written(|out| out.total(&[5, 300])));
}

#[test]
fn writes_the_golden_reports() {
    let call = |id, ack, operation: &str, status, error: &str| Call {
        id,
        ack,
        protocol: "http",
        operation: operation.into(),
        status,
        error: error.into(),
    };
    let full = Work {
        edges: vec![(300, 255), (5, 1)],
        calls: vec![
            call(0xc1, 0xb1b2b3b4b5b6b7b8, "POST pay:80/charges", 201, ""),
            call(0xc2, 0, "GET stock:80/", 0, "refused"),
        ],
        logs: vec![Log { message: "no stock".into(), file: "shop/cart.go".into(), line: 44 }],
        panics: vec![Panic { message: "boom".into(), stack: "Cart.Add\nmain".into() }],
        ..Work::default()
    };
    let late = Work { edges: vec![(5, 2)], ..Work::default() };
    assert_eq!(golden("report-full"), written(|out| out.report(&report(Report::MORE, 500, full))));
    assert_eq!(golden("report-late"), written(|out| out.report(&report(Report::LATE, 0, late))));
    assert_eq!(golden("report-empty"), written(|out| out.report(&report(0, 404, Work::default()))));
}

#[test]
fn writes_the_golden_error_site() {
    let site = ErrorSite { status: 503, edges_before: 1, stack: "Cart.Add\nmain".into() };
    let work = Work { edges: vec![(300, 255), (5, 1)], error_site: Some(site), ..Work::default() };
    assert_eq!(golden("report-error-site"), written(|out| out.report(&report(0, 500, work))));
}

#[test]
fn writes_the_golden_comparisons_and_payloads() {
    let mut comparisons = Comparisons::default();
    comparisons.push(700, 1, b"-3", b"1000");
    comparisons.push(9, 3, b"basic", b"pre-");
    let content =
        |media_type: &str, text: &str| Content { media_type: media_type.into(), bytes: text.into() };
    let payload = Payload {
        call: 0xc1,
        served: false,
        protocol: "http",
        operation: "POST pay:80/charges?now=1".into(),
        request: content("application/json", r#"{"amount":42}"#),
        response: content("text/plain", "ok"),
    };
    let work = Work { comparisons, payloads: vec![payload], ..Work::default() };
    assert_eq!(golden("report-asked"), written(|out| out.report(&report(0, 200, work))));
}

#[test]
fn writes_the_golden_requirements_and_found_rows() {
    let work = Work {
        requirements: vec![Requirement { kind: 1, value: "ab".into(), expected: r"^\d+$".into() }],
        found_rows: vec![crate::hooks::sql::query_digest("SELECT a1 FROM t WHERE b = 'x'")],
        ..Work::default()
    };
    assert_eq!(golden("report-requirements"), written(|out| out.report(&report(0, 400, work))));
}

#[test]
fn reads_the_golden_commands() {
    let read = |name| Command::read(&mut golden(name).as_slice()).unwrap();
    let subscribe =
        Command::Subscribe { prefix: 0x0123456789abcdef, token: "sesame".into(), linger_ms: 1000 };
    assert_eq!(read("subscribe"), subscribe);
    assert_eq!(read("subscribe-extended"), subscribe);
    assert_eq!(read("sync"), Command::Sync { serial: 300 });
    assert_eq!(
        read("describe"),
        Command::Describe { constants: true, keys: true, total: false, health: false }
    );
    assert_eq!(
        read("expect"),
        Command::Expect { digest: 0x71521fa7f169d891, serial: 0xfedcba9876543210, flags: 1 }
    );
    assert_eq!(read("hello"), Command::Unknown);
}

#[test]
fn a_body_that_ends_early_is_an_error() {
    let mut frame = golden("subscribe");
    for length in 0..frame[3] {
        frame[3] = length;
        assert!(Command::read(&mut frame.as_slice()).is_err(), "{length}");
    }
}

#[test]
fn a_damaged_command_is_read_to_its_stated_end_or_rejected() {
    let mut random = fastrand::Rng::with_seed(4);
    let whole = golden("subscribe-extended");
    for _ in 0..10_000 {
        let mut frame = whole.clone();
        for _ in 0..3 {
            frame[random.usize(..whole.len())] = random.u8(..);
        }
        let mut rest = frame.as_slice();
        if Command::read(&mut rest).is_ok() {
            assert_eq!(frame.len() - rest.len(), 4 + usize::from(frame[3]));
        }
    }
}

#[test]
fn numbers_come_back_as_written() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..10_000 {
        let value = random.u64(..) >> random.u32(..64);
        assert_eq!(read_uint(&mut written(|out| _ = out.uint(value)).as_slice()).unwrap(), value);
    }
    for index in (0..0x4100).chain([u32::MAX]) {
        assert_eq!(
            written(|out| out.hits(&[(index, 9)])),
            written(|out| _ = out.byte(1).uint(index).byte(9))
        );
    }
    assert!(read_uint(&mut [0x80; 11].as_slice()).is_err());
}

#[test]
fn text_is_cut_between_characters() {
    assert_eq!(cut("größe".into(), 3), "gr");
}
