//! Responses and runs are judged truthfully.

use std::sync::Mutex;

use crate::harness::{Mock, Seen, Workspace};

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
