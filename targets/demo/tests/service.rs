//! The demo as its README describes it, after a plain `cargo test`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

const HELLO: u8 = 0x81;
const REPORT: u8 = 0x84;
const SYNCED: u8 = 0x85;

struct Demo {
    process: Child,
    address: String,
    agent: String,
}

impl Demo {
    fn start() -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_spanfuzz-demo"));
        command.env("LISTEN", "127.0.0.1:0").env("SPANFUZZ_LISTEN", "127.0.0.1:0");
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let agent = last_word(process.stderr.as_mut().unwrap());
        Self { address: last_word(process.stdout.as_mut().unwrap()), process, agent }
    }

    fn send(&self, operation: &str, body: &str) -> (u16, String) {
        let kind = if body.starts_with('{') { "json" } else { "x-www-form-urlencoded" };
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let head = format!(
            "{operation} HTTP/1.1\r\nconnection: close\r\nbaggage: spanfuzz={:032x}-{:016x}-03\r\n\
             content-type: application/{kind}\r\ncontent-length: {}\r\n\r\n",
            0,
            1,
            body.len()
        );
        stream.write_all((head + body).as_bytes()).unwrap();
        let response = std::io::read_to_string(stream).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn create(&self, operation: &str, body: &str) -> String {
        let (status, body) = self.send(operation, body);
        assert_eq!(status, 201, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["id"].as_str().unwrap().into()
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

struct Link(TcpStream);

impl Link {
    fn subscribe(demo: &Demo) -> Self {
        let mut link = Self(TcpStream::connect(&demo.agent).unwrap());
        link.0.write_all(&[&b"SPANFUZZ 1\n\0\0\0\x0b\x01"[..], &[0; 10]].concat()).unwrap();
        link.0.read_exact(&mut [0; 11]).unwrap();
        link.read_until(HELLO);
        link
    }

    /// The frames up to and with one of this kind, as text.
    fn read_until(&mut self, kind: u8) -> String {
        let mut text = String::new();
        loop {
            let mut length = [0; 4];
            self.0.read_exact(&mut length).unwrap();
            let mut frame = vec![0; u32::from_be_bytes(length) as usize];
            self.0.read_exact(&mut frame).unwrap();
            text += &String::from_utf8_lossy(&frame);
            if frame[0] == kind {
                return text;
            }
        }
    }
}

fn last_word(output: impl Read) -> String {
    BufReader::new(output).lines().next().unwrap().unwrap().rsplit(' ').next().unwrap().into()
}

#[test]
fn the_seeds_get_their_recorded_responses() {
    let demo = Demo::start();
    let har: Value = serde_json::from_str(spanfuzz_demo::SEEDS).unwrap();
    for entry in har["log"]["entries"].as_array().unwrap() {
        let text = |pointer| entry.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let target = text("/request/url").strip_prefix("http://127.0.0.1:8080").unwrap();
        let (status, body) =
            demo.send(&format!("{} {target}", text("/request/method")), text("/request/postData/text"));
        let parse = |body: &str| serde_json::from_str::<Value>(body).ok();
        assert!(status < 300 && entry["response"]["status"] == status, "{target}: {status}");
        assert_eq!(parse(&body), parse(text("/response/content/text")));
    }
}

#[test]
fn each_planted_fault_answers_500_and_prints_nothing() {
    let mut demo = Demo::start();
    let emma = r#"{"title":"Emma","barcode":"LIB-1","copies":2,"tags":[]}"#;
    let book = demo.create("POST /books", emma);
    assert_eq!(demo.send("POST /books", emma).0, 409);
    let loan = demo.create("POST /loans", &format!("book={book}&reader=Ada&plan=standard"));
    let fails = |operation: &str, body: &str, evidence: &str| {
        let (status, body) = demo.send(operation, body);
        assert!(status == 500 && body.contains(evidence), "{operation}: {status} {body}");
    };
    fails("GET /books?per_page=0", "", "divide by zero");
    fails("POST /books", &emma.replace("[]", "[7]"), "a tag is text");
    fails(&format!("PUT /books/{book}"), r#"{"title":"Emma","copies":0}"#, "overflow");
    fails("POST /loans", &format!("book={book}&reader=Ada&plan=founders-club"), "tariff");
    fails("POST /stacks/locate", r#"{"place":[11,6,13,9,5]}"#, "rare books");
    assert_eq!(demo.send(&format!("DELETE /books/{book}"), "").0, 204);
    fails(&format!("POST /loans/{loan}/return"), "", "book is gone");

    demo.process.kill().unwrap();
    assert_eq!(std::io::read_to_string(demo.process.stderr.take().unwrap()).unwrap(), "");
}

#[test]
fn each_level_of_the_tables_is_a_new_edge() {
    let demo = Demo::start();
    let mut link = Link::subscribe(&demo);
    let mut place = [0; 5];
    let levels = [(11, "wing"), (6, "floor"), (13, "aisle"), (9, "bay"), (5, "shelf")];
    for (level, (number, function)) in levels.into_iter().enumerate() {
        place[level] = number;
        demo.send("POST /stacks/locate", &json!({ "place": place }).to_string());
        let new_keys = link.read_until(REPORT);
        assert!(new_keys.contains("targets/demo/library/stacks.rs"));
        for (_, name) in levels {
            assert_eq!(new_keys.contains(&format!("stacks::{name}")), name == function, "{new_keys}");
        }
    }
}

#[test]
fn the_magic_string_is_among_the_constants_and_the_comparisons() {
    let demo = Demo::start();
    let book = demo.create("POST /books", r#"{"title":"Emma","barcode":"LIB-1","copies":2,"tags":[]}"#);
    let mut link = Link::subscribe(&demo);
    let (describe, sync) = (b"\0\0\0\x02\x03\x01", b"\0\0\0\x02\x02\x01");
    link.0.write_all(&[*describe, *sync].concat()).unwrap();
    let constants = link.read_until(SYNCED);
    assert!(constants.contains("founders-club") && !constants.contains("a tag is text"), "{constants}");

    let form = format!("book={book}&reader=Ada&plan=odd");
    demo.send("POST /loans", &form);
    let report = link.read_until(REPORT);
    assert!(report.contains("\x02\x03odd\x0dfounders-club") && report.contains(&form), "{report:?}");
}
