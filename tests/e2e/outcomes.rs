//! Responses and runs are judged truthfully.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Mutex;

use crate::harness::{BINARY, CLOSED, Language, Mock, Probe, Ran, Seen, Service, Workspace, get};

const LOGIN: &str = "[auth.login]\nurl = '/entrar'\nform = { user = 'ada', password = 'right-password' }";

/// The status and the header lines with which a service turns away a request that has no session.
const DENIALS: [(u16, &str); 4] = [
    (401, ""),
    (403, ""),
    (302, "Location: /entrar\r\n"),
    (303, "Location: https://id.example.test/sso\r\n"),
];

fn run(mock: &Mock, requests: usize) -> String {
    format!("run --url {} --seeds seeds.har --requests {requests} --timeout 60s", mock.url())
}

fn with_seeds(lines: &[&str]) -> Workspace {
    let work = Workspace::new();
    work.seeds("seeds.har", lines);
    work
}

fn responses(work: &Workspace, operation: &str, status: u16) -> u64 {
    work.summary()["operations"][operation]["statuses"][status.to_string()].as_u64().unwrap_or_default()
}

/// A service with a public health check, whose sessions end after 200 requests. Session 0 exists from the start.
fn with_short_sessions((status, headers): (u16, &'static str)) -> Mock {
    let uses = Mutex::new(vec![0]);
    Mock::with_headers(move |seen: &Seen| {
        let mut uses = uses.lock().unwrap();
        if seen.line == "POST /entrar" {
            uses.push(0);
            return (200, format!("Set-Cookie: sid={}\r\n", uses.len() - 1).leak(), "{}".into());
        }
        if seen.line.starts_with("GET /health") {
            return (200, "", "{}".into());
        }
        let session =
            seen.header("cookie").strip_prefix("sid=").and_then(|number| number.parse::<usize>().ok());
        match session.and_then(|session| uses.get_mut(session)) {
            Some(uses) if *uses < 200 => {
                *uses += 1;
                (200, "", "{}".into())
            }
            _ => (status, headers, "{}".into()),
        }
    })
}

const READS: [&str; 3] = ["GET /notes?page=1", "GET /tags?page=1", "GET /health"];

#[test]
fn a_run_in_which_nothing_succeeds_says_why_and_does_not_pass() {
    for (status, headers, advice) in [
        (401, "", "Give valid credentials"),
        (404, "", "Check the path of --url"),
        (302, "Location: /pforte\r\n", "Give valid credentials"),
        (301, "Location: https://app.example.test/notes\r\n", "Check the scheme"),
    ] {
        let mock = Mock::with_headers(move |_| (status, headers, "{}".into()));
        let work = with_seeds(&["GET /notes?page=1"]);
        let ran = work.spanfuzz(&format!("{} --fail-on low", run(&mock, 60)));
        let ran = ran.exits(2).says("no operation succeeded").says(advice).says("INCONCLUSIVE");
        assert!(!ran.stdout.contains("a longer --time"));
        let junit = std::fs::read_to_string(work.path("spanfuzz-out/junit.xml")).unwrap();
        assert!(junit.contains(r#"<failure type="inconclusive""#));
    }
}

#[test]
fn a_public_health_check_alone_does_not_pass() {
    for denial in DENIALS {
        let (mock, work) = (with_short_sessions(denial), with_seeds(&READS));
        work.spanfuzz(&run(&mock, 150)).exits(2).says("only GET /health succeeded");
    }
}

#[test]
fn a_session_that_expires_is_renewed() {
    for denial in DENIALS {
        let (mock, work) = (with_short_sessions(denial), with_seeds(&READS));
        work.write("spanfuzz.toml", LOGIN);
        work.spanfuzz(&format!("{} --in-flight 4", run(&mock, 1500))).exits(0);
        let served = responses(&work, "GET /notes", 200) + responses(&work, "GET /tags", 200);
        assert!(served > 400, "{denial:?}: {}", work.summary()["operations"]);
    }
}

#[test]
fn a_session_that_cannot_be_renewed_does_not_pass() {
    for denial in DENIALS {
        let (mock, work) = (with_short_sessions(denial), with_seeds(&READS));
        work.write("spanfuzz.toml", "[auth.cookies]\nsid = '0'");
        work.spanfuzz(&run(&mock, 1000)).exits(2).says("the session expired during the run");
    }
}

#[test]
fn denied_mutants_are_not_an_expired_session() {
    let mock = Mock::start(|seen| (if seen.line == "GET /notes?page=1" { 200 } else { 403 }, "{}".into()));
    with_seeds(&READS[..1]).spanfuzz(&format!("{} -H X-Key:made-up-key", run(&mock, 600))).exits(0);
}

#[test]
fn a_redirect_after_a_write_is_a_success_and_one_after_a_wrong_password_is_not() {
    let mock = Mock::with_headers(move |seen| match &*seen.line {
        "POST /entrar" if seen.body.contains("right") => {
            (302, "Location: /notes\r\nSet-Cookie: sid=in\r\n", "".into())
        }
        "POST /entrar" => (302, "Location: /notes\r\nSet-Cookie: sid=out\r\n", "".into()),
        _ if seen.header("cookie") != "sid=in" => (302, "Location: /entrar\r\n", "".into()),
        line if line.starts_with("POST") => (303, "Location: /notes\r\n", "".into()),
        _ => (200, "", "[]".into()),
    });
    let work = with_seeds(&["GET /notes", r#"POST /notes {"title":"a"}"#, r#"POST /tags {"name":"a"}"#]);
    work.write("spanfuzz.toml", LOGIN);
    work.spanfuzz(&format!("{} --disposable --require-success 100%", run(&mock, 200))).exits(0);
    assert!(responses(&work, "POST /tags", 303) > 0);

    work.write("spanfuzz.toml", LOGIN.replace("right", "wrong"));
    work.spanfuzz(&run(&mock, 200)).exits(2).says("it returned the login page again");
}

/// Serves each connection on a thread of its own, once its first bytes have come. Returns the address.
fn serve_raw(serve: fn(&[u8], &mut TcpStream) -> std::io::Result<()>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            std::thread::spawn(move || {
                let mut request = vec![0; 1 << 17];
                let length = socket.read(&mut request)?;
                serve(&request[..length], &mut socket)?;
                std::io::copy(&mut socket, &mut std::io::sink())
            });
        }
    });
    address
}

#[test]
fn an_event_stream_is_fuzzed_and_is_no_hang() {
    let address = serve_raw(|_, socket| {
        socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n")
    });
    let work = with_seeds(&["GET /events?since=1"]);
    work.spanfuzz(&format!("run --url http://{address} --seeds seeds.har --requests 100")).exits(0);
    assert!(responses(&work, "GET /events", 200) > 20);
}

#[test]
fn the_report_of_a_stream_is_not_awaited_if_its_handler_never_ends() {
    let address = serve_raw(|_, socket| {
        socket.write_all(b"HTTP/1.1 200 OK\r\nSpanfuzz-Ack: 00000000000000ab\r\nContent-Type: application/x-ndjson\r\n\r\n{}\n")
    });
    let service = Service::demo();
    let mut setup = Probe::setup(&[&service]);
    setup.target = setup.protocols.target(&format!("http://{address}"), &Default::default()).unwrap();
    assert!(Probe::with(&setup).get("/watch").succeeded());
}

#[test]
fn an_agent_that_sends_no_reports_fails_a_resumed_run() {
    let (service, work) = (Service::demo(), with_seeds(&["GET /books?page=1"]));
    work.spanfuzz(&format!("run {} --seeds seeds.har --requests 20", service.flags())).completes();
    for (header, why) in [("X-Other", "no instrumented code"), ("Spanfuzz-Ack", "fell silent")] {
        let mock = Mock::with_headers(move |seen| {
            let serial = &seen.header("traceparent")[19..35];
            (200, format!("{header}: {serial}\r\n").leak(), "{}".into())
        });
        work.spanfuzz(&format!("{} --agent {} --trace-timeout 50ms", run(&mock, 20), service.agent))
            .exits(3)
            .says(why);
    }
}

#[test]
fn a_port_that_speaks_only_http2_is_an_error_and_no_finding() {
    let address = serve_raw(|request, socket| {
        if request.starts_with(b"PRI * HTTP/2.0") {
            socket.write_all(b"\0\0\0\x04\0\0\0\0\0")?;
        }
        socket.shutdown(std::net::Shutdown::Both)
    });
    let (work, flags) = (with_seeds(&READS), format!("--url http://{address} --seeds seeds.har"));
    work.spanfuzz(&format!("run {flags} --requests 100")).exits(2).says("speaks only HTTP/2");
    assert!(work.findings().is_empty());
    work.spanfuzz(&format!("doctor {flags}")).says("speaks only HTTP/2");
}

#[test]
fn a_low_limit_on_open_files_is_not_an_outage() {
    let (mock, work) = (Mock::start(|_| (200, "{}".into())), with_seeds(&READS));
    let line = format!("ulimit -n 48 && exec \"$0\" {} --in-flight 512", run(&mock, 2000));
    let output = Command::new("sh").args(["-c", &line, BINARY]).current_dir(work.path("")).output().unwrap();
    let ran = Ran::from(output).exits(0).says("2,000 requests");
    assert!(!ran.stderr.contains("cannot connect"), "{}", ran.stderr);
}

#[test]
fn a_failed_call_to_a_supplied_address_is_no_finding() {
    let service = Language::Go.start();
    let probe = Probe::new(&[&service]);
    let run = probe.run(&get(&format!("/call?url=http%3A%2F%2F{}%2Fa", CLOSED.replace(':', "%3A"))));
    assert_eq!(run.exchanges[0].trace.spans[0].calls[0].status, 0);
    let faults = spanfuzz_oracle::Oracles::default().faults(&run, &probe.executor.agents().edges().borrow());
    assert!(faults.is_empty(), "{faults:?}");
}
