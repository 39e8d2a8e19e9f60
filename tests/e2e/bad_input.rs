//! Bad input gets a clear error and the right exit code, and the out folder stays as it was.

use std::io::{Read, Write};
use std::net::TcpListener;

use crate::harness::{CLOSED, Mock, Service, Workspace};

/// Starts a fake agent that sends these bytes on each connection and closes it. Returns its address.
fn impostor(bytes: &'static [u8]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let _ = socket.write_all(bytes).and_then(|()| socket.shutdown(std::net::Shutdown::Write));
            let _ = socket.read_to_end(&mut Vec::new());
        }
    });
    address
}

#[test]
fn each_mistake_is_named_and_leaves_the_out_folder_unchanged() {
    let service = Service::demo();
    let url = service.url();
    let work = Workspace::new();
    work.seeds("good.har", &["GET /books?page=1"]);
    work.write("cut.har", "{\"log\": {\"entries\": [\n{\"request\": ");
    work.write("typo.toml", "\nurll = 'a'");
    work.spanfuzz(&format!("run --url {url} --seeds good.har --requests 10 --exclude /books*"))
        .exits(2)
        .says("no seed could be sent");
    work.spanfuzz(&format!("run --url {url} --seeds good.har --requests 4")).exits(0);
    let folder = || (work.summary(), work.stored("corpus"), work.stored("").len());
    let before = folder();

    let good = format!("--url {url} --seeds good.har");
    let mistakes = [
        (format!("--url {url} --seeds cut.har"), 2, "cut.har"),
        (format!("--url {url} --seeds absent.har"), 2, "absent.har"),
        (format!("--url {url} --out empty"), 2, "nothing to fuzz"),
        ("--seeds good.har".into(), 2, "Give --url"),
        ("--url localhost:80 --seeds good.har".into(), 2, "must start with http://"),
        (format!("{good} --config typo.toml"), 2, "typo.toml:2:1: unknown field `urll`"),
        (format!("{good} --time soon"), 2, "expected a time such as"),
        (format!("{good} --cores 0"), 2, "--cores must be"),
        (format!("{good} --agent 7701"), 2, "not HOST:PORT"),
        (format!("{good} --out good.har"), 2, "cannot write good.har"),
        (format!("--url http://{CLOSED} --seeds good.har"), 3, "cannot connect to http://127.0.0.1:1"),
        (format!("{good} --agent {CLOSED}"), 3, "cannot connect to the agent at 127.0.0.1:1"),
        (format!("{good} --agent {}", service.address), 3, "is not an agent"),
        (format!("{good} --agent {}", impostor(b"SPANFUZZ 2\n")), 3, "speaks version 2"),
        (
            format!("{good} --agent {}", impostor(b"SPANFUZZ 1\n\0\0\0\x09\x81\x02")),
            3,
            "ends in the middle of a frame",
        ),
        (format!("{good} --agent {}", impostor(b"SPANFUZZ 1\n\0\0\0\x02\x81\x09")), 3, "is truncated"),
        (
            format!("{good} --agent {}", impostor(b"SPANFUZZ 1\n\xff\xff\xff\xff")),
            3,
            "claims 4294967295 bytes",
        ),
    ];
    for (flags, code, text) in mistakes {
        work.spanfuzz(&format!("run {flags} --requests 10")).exits(code).says("error: ").says(text);
        assert_eq!(folder(), before, "{flags}");
    }
    assert!(!work.path("empty").exists());
}

#[test]
fn a_target_that_gives_no_coverage_is_an_error() {
    let (elsewhere, target) = (Service::demo(), Mock::start(|_| (200, String::new())));
    let work = Workspace::new();
    work.seeds("good.har", &["GET /books?page=1"]);
    let run = format!("run --url {} --agent {} --seeds good.har", target.url(), elsewhere.agent);
    work.spanfuzz(&run).exits(3).says("reached no instrumented code").says("spanfuzz doctor");
}

#[test]
fn a_build_by_another_tool_is_rejected() {
    Workspace::new().spanfuzz("build -- make all").exits(2).says("`go` or a `cargo` command");
}
