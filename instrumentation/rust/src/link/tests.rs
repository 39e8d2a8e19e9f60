use std::io::Read;

use super::*;
use crate::frames::tests::{golden, report};
use crate::frames::{Key, MAX_STACK, Panic, Work};
use crate::span::{Hold, Span};

/// The prefix in the golden Subscribe.
const PREFIX: u64 = 0x0123456789abcdef;

fn listen(token: &str) -> (&'static Links, SocketAddr) {
    let keys = vec![Key { file: "a.rs", function: "f", line: 1, column: 1, ordinal: 0, implicit: false }];
    Links::listen(
        "127.0.0.1:0",
        Settings { service: "orders".into(), build: "b".into(), token: Some(token.into()), identity: None },
        Table { keys, constants: "enum\t\ta\tb".into(), ..Table::default() },
    )
    .unwrap()
}

fn dial(address: SocketAddr, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    assert_eq!(&read_array(&mut stream).unwrap(), PREAMBLE);
    stream.write_all(bytes).unwrap();
    stream
}

fn subscribe(address: SocketAddr) -> TcpStream {
    let mut stream = dial(address, &[golden("preamble"), golden("subscribe")].concat());
    assert_eq!(next_frame(&mut stream).unwrap(), b"\x81\x06orders\x04rust\x01\x01b");
    stream
}

/// Returns the next frame's type and body, or `None` once the connection is closed.
fn next_frame(stream: &mut TcpStream) -> Option<Vec<u8>> {
    let mut frame = vec![0; u32::from_be_bytes(read_array(stream).ok()?) as usize];
    stream.read_exact(&mut frame).ok().map(|()| frame)
}

/// Returns the frames up to and including Synced.
fn sync(stream: &mut TcpStream) -> Vec<Vec<u8>> {
    stream.write_all(&golden("sync")).unwrap();
    let mut frames = vec![next_frame(stream).unwrap()];
    while frames.last().unwrap()[0] != 0x85 {
        frames.push(next_frame(stream).unwrap());
    }
    frames
}

#[test]
fn a_key_comes_once_and_before_its_first_report() {
    let (links, address) = listen("sesame");
    let mut stream = subscribe(address);
    stream.write_all(&[golden("subscribe"), golden("hello")].concat()).unwrap();
    for _ in 0..2 {
        links.subscriber(PREFIX).unwrap().report(&report(
            0,
            200,
            Work { edges: vec![(0, 1)], ..Work::default() },
        ));
    }
    assert_eq!(sync(&mut stream).iter().map(|frame| frame[0]).collect::<Vec<_>>(), [0x83, 0x84, 0x84, 0x85]);
}

#[test]
fn describe_sends_only_the_keys_that_were_not_sent_before() {
    let mut stream = subscribe(listen("sesame").1);
    for expected in [&[0x87, 0x83, 0x85][..], &[0x85]] {
        stream.write_all(&golden("describe")).unwrap();
        assert_eq!(sync(&mut stream).iter().map(|frame| frame[0]).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_wrong_token_is_rejected() {
    for secret in ["sesam", "sesame!", "Sesame"] {
        let (links, address) = listen(secret);
        let mut stream = dial(address, &[golden("preamble"), golden("subscribe")].concat());
        assert_eq!(next_frame(&mut stream).unwrap(), golden("refusal")[4..]);
        assert_eq!(next_frame(&mut stream), None);
        assert!(links.subscriber(PREFIX).is_none());
    }
}

#[test]
fn a_bad_address_or_a_missing_token_is_explained() {
    let refusal = |address| Links::listen(address, Settings::default(), Table::default()).err().unwrap();
    assert!(refusal("0.0.0.0:0").contains("SPANFUZZ_TOKEN must be set"));
    assert!(refusal("7701").contains("is not like 127.0.0.1:7701"));
    assert!(refusal(&listen("sesame").1.to_string()).contains("cannot listen"));
}

#[test]
fn garbage_closes_only_its_own_link() {
    let (_, address) = listen("sesame");
    let mut good = subscribe(address);
    for garbage in [b"SPANFUZZ 2\n".to_vec(), [golden("preamble"), golden("sync")].concat(), vec![0xff; 64]] {
        assert_eq!(next_frame(&mut dial(address, &garbage)), None);
    }
    assert_eq!(sync(&mut good).len(), 1);
    good.write_all(&[0xff; 4]).unwrap();
    assert_eq!(next_frame(&mut good), None);
}

#[test]
fn a_new_subscription_replaces_the_old() {
    let (links, address) = listen("sesame");
    let mut old = subscribe(address);
    let mut new = subscribe(address);
    assert_eq!(next_frame(&mut old), None);
    links.subscriber(PREFIX).unwrap().report(&report(0, 404, Work::default()));
    assert_eq!(sync(&mut new)[0], golden("report-empty")[4..]);
}

#[test]
fn reports_for_a_subscriber_that_does_not_read_are_dropped_and_counted() {
    const SENT: usize = 120;
    let (links, address) = listen("sesame");
    let mut stream = subscribe(address);
    // Far more than the queue and the sockets' buffers hold.
    let panics = (0..64).map(|_| Panic { message: String::new(), stack: "x".repeat(MAX_STACK) }).collect();
    let big = report(0, 500, Work { panics, ..Work::default() });
    for _ in 0..SENT {
        links.subscriber(PREFIX).unwrap().report(&big);
    }
    let frames = sync(&mut stream);
    let (synced, reports) = frames.split_last().unwrap();
    assert!(reports.len() < SENT);
    assert_eq!(usize::from(synced[3]), SENT - reports.len());
}

#[test]
fn a_held_span_reports_again_when_released_or_overdue() {
    const FLAGS: usize = 25;
    let (links, address) = listen("sesame");
    let mut stream = subscribe(address);
    for let_go in [true, false] {
        let span =
            Span::open(Some(Tag { prefix: PREFIX, serial: 1, call: 1, flags: 0 }), links.subscriber(PREFIX));
        let mut hold = Some(Hold::new(span.clone()));
        span.end_handler(200);
        hold.take_if(|_| let_go);
        assert_eq!([(); 2].map(|()| next_frame(&mut stream).unwrap()[FLAGS]), [1, 2]);
        assert!(!span.is_open());
        drop(hold);
        assert_eq!(sync(&mut stream).len(), 1);
    }
}
