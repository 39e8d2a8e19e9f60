//! The metrics of a running campaign, as Prometheus's own parser reads them.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::Value;

use crate::harness::{Mock, Ran, Running, Signal, Workspace, eventually, plain_get};

/// The system's Python, which can import the `prometheus_client` that apt installs.
const PYTHON: &str = "/usr/bin/python3";
const PARSER: &str = "
import json, sys
from prometheus_client.parser import text_string_to_metric_families as parse
print(json.dumps([[s.name, family.type, s.labels, s.value] for family in parse(sys.argv[1]) for s in family.samples]))
";

fn scrape(address: &str) -> Vec<Value> {
    let response = plain_get(address, "/metrics", "");
    let (head, page) = response.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.1 200") && head.contains("text/plain; version=0.0.4"), "{head}");
    let parsed = Ran::from(Command::new(PYTHON).args(["-c", PARSER, page]).output().unwrap());
    serde_json::from_value(parsed.exits(0).json()).unwrap()
}

#[test]
fn a_running_campaign_serves_its_figures() {
    let (mock, work) = (Mock::start(|_| (200, "{}".into())), Workspace::new());
    work.write("seeds.http", "GET /it\"e\\ms?page=1\n");
    let flags = "--seeds seeds.http --metrics 127.0.0.1:0 --cores 2 --in-flight 7 --rate 200";
    let (running, address) = Running::listening(&work, &format!("run --url {} {flags}", mock.url()));

    // Neither a silent peer nor an invalid request blocks the server.
    let _silent = TcpStream::connect(&address).unwrap();
    TcpStream::connect(&address).unwrap().write_all(b"\xff\0\r\n\r\n").unwrap();
    assert!(plain_get(&address, "/", "").starts_with("HTTP/1.1 404"));

    eventually("requests were counted", || work.summary()["requests"].as_u64() > Some(0));
    let samples = scrape(&address);
    let named = |name: &'static str| samples.iter().filter(move |sample| sample[0] == name);
    let sum = |name| named(name).filter_map(|sample| sample[3].as_f64()).sum::<f64>();
    assert!(sum("spanfuzz_requests_total") > 0.0);
    assert_eq!(sum("spanfuzz_requests_total"), sum("spanfuzz_answers_total"));
    assert_eq!((sum("spanfuzz_clients"), sum("spanfuzz_window_sequences")), (2.0, 7.0));
    assert!(samples.iter().all(|sample| sample[1] == "counter" || sample[1] == "gauge"));

    running.end(Signal::INT).exits(0);
    let operations = named("spanfuzz_answers_total").filter_map(|sample| sample[2]["operation"].as_str());
    let operation = operations.max().unwrap();
    assert!(operation.contains('"') && work.summary()["operations"].get(operation).is_some(), "{operation}");
}

#[test]
fn an_address_that_cannot_be_bound_is_an_error() {
    let (mock, work) = (Mock::start(|_| (200, "{}".into())), Workspace::new());
    work.seeds("seeds.har", &["GET /items"]);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for address in [taken.local_addr().unwrap().to_string(), "9464".into()] {
        let line = format!("run --url {} --seeds seeds.har --metrics {address}", mock.url());
        work.spanfuzz(&line).exits(2).says("Give --metrics a free HOST:PORT");
    }
    assert!(mock.seen().is_empty());
}
