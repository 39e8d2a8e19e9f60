//! How much load a run causes: the window, the rate, the brake, and a service's requests to wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::harness::{Mock, Running, Signal, Workspace, eventually};

const FOR_A_MINUTE: &str = "Retry-After: 60\r\n";

fn with_seeds(lines: &[&str]) -> Workspace {
    let work = Workspace::new();
    work.seeds("seeds.har", lines);
    work
}

fn run(mock: &Mock, flags: &str) -> String {
    format!("run --url {} --seeds seeds.har {flags}", mock.url())
}

fn brake(work: &Workspace) -> String {
    work.summary()["last_run"]["brake"].as_str().unwrap_or_default().into()
}

fn count(mock: &Mock, start: &str) -> usize {
    mock.seen().iter().filter(|seen| seen.line.starts_with(start)).count()
}

/// Starts a slow service. Also returns the peak number of its concurrent requests.
fn slow(millis: u64) -> (Mock, Arc<AtomicUsize>) {
    let (inside, peak) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let most = peak.clone();
    let mock = Mock::start(move |_| {
        most.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
        sleep(Duration::from_millis(millis));
        inside.fetch_sub(1, SeqCst);
        (200, "{}".into())
    });
    (mock, peak)
}

#[test]
fn the_window_widens_for_a_slow_service() {
    let ((mock, peak), work) = (slow(300), with_seeds(&["GET /items?page=1"]));
    let running = Running::spawn(&work, &run(&mock, "--timeout 60s"));
    eventually("the window grew", || {
        work.summary()["last_run"]["window"].as_u64() > Some(60) && peak.load(SeqCst) > 60
    });
    running.end(Signal::INT).exits(0);
}

#[test]
fn a_window_that_is_given_stays() {
    let ((mock, peak), work) = (slow(5), with_seeds(&["GET /items?page=1"]));
    work.spanfuzz(&run(&mock, "--in-flight 3 --requests 400 --timeout 60s")).exits(0);
    assert!(peak.load(SeqCst) <= 3 && work.summary()["last_run"]["window"] == 3);
}

#[test]
fn the_rate_holds_over_all_clients() {
    let (mock, work) = (slow(0).0, with_seeds(&["GET /items?page=1"]));
    let start = Instant::now();
    work.spanfuzz(&run(&mock, "--cores 3 --rate 50 --requests 101 --timeout 60s")).exits(0);
    // A slow machine can only make this longer.
    assert!(start.elapsed() >= Duration::from_secs(2) && work.summary()["requests"] == 101);
}

#[test]
fn a_very_low_rate_does_not_delay_a_stop_or_send_more_requests() {
    let (mock, work) = (slow(0).0, with_seeds(&["GET /items?page=1"]));
    let ran = Running::start(&work, &run(&mock, "--cores 3 --rate 0.01")).end(Signal::INT).exits(0);
    assert!(mock.seen().len() == 1 && !ran.stderr.contains("died"), "{}", ran.stderr);
}

#[test]
fn all_clients_pause_while_the_health_url_fails_and_its_errors_are_not_findings() {
    let is_swamped = Arc::new(AtomicBool::new(false));
    let state = is_swamped.clone();
    let mock = Mock::start(move |_| (if state.load(SeqCst) { 500 } else { 200 }, "{}".into()));
    let work = with_seeds(&["GET /items?page=1"]);
    let flags = "--health /ready?key=hunter2 --cores 2 --in-flight 4 --rate 200 --timeout 60s --disposable";
    let running = Running::start(&work, &run(&mock, flags));
    let fuzzed = || mock.seen().iter().filter(|seen| !seen.line.starts_with("GET /ready")).count();

    is_swamped.store(true, SeqCst);
    let paused = format!("paused: {}/ready returns 500", mock.url());
    eventually("it paused", || brake(&work) == paused);
    let (before, checks) = (fuzzed(), count(&mock, "GET /ready"));
    eventually("it checked again", || count(&mock, "GET /ready") > checks + 2);
    assert!(fuzzed() <= before + 8, "more than both windows held");

    is_swamped.store(false, SeqCst);
    eventually("it continued", || fuzzed() > before + 50);
    let ran = running.end(Signal::INT).exits(0).says("slowed: ").says(&paused).says("has recovered");
    assert!(work.findings().is_empty() && !ran.stderr.contains("hunter2"));
}

#[test]
fn a_fault_of_a_healthy_service_is_still_found() {
    let mock =
        Mock::start(|seen| (if seen.line.starts_with("GET /broken") { 500 } else { 200 }, "{}".into()));
    let work = with_seeds(&["GET /broken"]);
    let running = Running::spawn(&work, &run(&mock, "--health /ready --rate 100"));
    eventually("it was found", || work.summary()["findings"].as_u64() > Some(0));
    running.end(Signal::INT).exits(1);
}

#[test]
fn a_health_url_elsewhere_gets_no_credentials_and_is_not_followed() {
    let (mock, work) = (slow(0).0, with_seeds(&["GET /items"]));
    let location = format!("Location: {}/moved\r\n", mock.url()).leak();
    let monitor = Mock::with_headers(|_| (302, location, String::new()));
    let flags = format!("--health {}/ready -H X-Key:hunter2", monitor.url());
    let running = Running::spawn(&work, &run(&mock, &flags));
    eventually("it paused", || brake(&work).contains("returns 302"));
    running.end(Signal::INT).exits(3).says("nothing was sent, since");
    work.spanfuzz(&run(&mock, &format!("{flags} --time 1s"))).says("0 requests");
    assert!(mock.seen().is_empty() && monitor.seen().iter().all(|seen| seen.header("x-key").is_empty()));
}

#[test]
fn a_health_path_stays_on_the_target_and_has_its_credentials() {
    let mock = Mock::start(|seen| (if seen.header("x-key") == "hunter2" { 200 } else { 401 }, "{}".into()));
    let (other, work) = (slow(0).0, with_seeds(&["GET /items"]));
    work.spanfuzz(&run(&mock, &format!("--health //{}/ready -H X-Key:hunter2 --requests 5", other.address)))
        .exits(0);
    assert!(other.seen().is_empty() && mock.seen()[0].line == format!("GET //{}/ready", other.address));
}

#[test]
fn invalid_brake_settings_are_rejected() {
    let (mock, work) = (slow(0).0, with_seeds(&["GET /items"]));
    for (flags, why) in [
        ("--health ready".into(), "neither a path nor an HTTP URL"),
        (format!("--health http://ada:hunter2@{}/", mock.address), "no user name or password"),
        ("--max-latency 0s".into(), "must be greater than 0"),
    ] {
        assert!(!work.spanfuzz(&run(&mock, &flags)).exits(2).says(why).stderr.contains("hunter2"));
    }
}

#[test]
fn it_pauses_while_responses_are_slow() {
    let is_slow = Arc::new(AtomicBool::new(true));
    let state = is_slow.clone();
    let mock = Mock::start(move |_| {
        sleep(Duration::from_millis(if state.load(SeqCst) { 260 } else { 0 }));
        (200, "{}".into())
    });
    let work = with_seeds(&["GET /items?page=1"]);
    let running = Running::spawn(&work, &run(&mock, "--max-latency 250ms --timeout 60s --rate 200"));
    eventually("it paused", || brake(&work) == "paused: most responses take over 250ms");
    is_slow.store(false, SeqCst);
    eventually("it continued", || !brake(&work).starts_with("paused"));
    running.end(Signal::INT).exits(0).says("slowed or paused for");
}

#[test]
fn a_steep_rise_in_latency_brakes_unless_the_system_is_disposable() {
    const QUICK: usize = 100;
    let start = |flags| {
        let (served, work) = (AtomicUsize::new(0), with_seeds(&["GET /items?page=1"]));
        let mock = Mock::start(move |_| {
            sleep(Duration::from_millis(if served.fetch_add(1, SeqCst) < QUICK { 0 } else { 1100 }));
            (200, "{}".into())
        });
        (Running::spawn(&work, &run(&mock, &format!("--in-flight 16 --timeout 60s {flags}"))), mock, work)
    };
    let ((careful, _mock, work), (careless, mock, other)) = (start(""), start("--disposable"));
    eventually("it braked", || brake(&work).contains("ten times as long"));
    eventually("the other continued", || mock.seen().len() > QUICK + 3 * 16);
    careful.end(Signal::INT).exits(0);
    careless.end(Signal::INT).exits(0);
    assert_eq!(other.summary()["last_run"]["braked_seconds"], 0.0);
}

#[test]
fn all_clients_obey_retry_after() {
    const SERVED: usize = 60;
    const IN_FLIGHT: usize = 6;
    for status in [429, 503] {
        let (served, work) = (AtomicUsize::new(0), with_seeds(&["GET /items?page=1"]));
        let mock = Mock::with_headers(move |_| match served.fetch_add(1, SeqCst) {
            ..SERVED => (200, "", "{}".into()),
            _ => (status, FOR_A_MINUTE, "{}".into()),
        });
        let running = Running::spawn(&work, &run(&mock, "--cores 3 --in-flight 2 --timeout 60s"));
        eventually("it waited", || brake(&work).contains("as the service asks"));
        // The count starts here, since the wait is ignored for as long as the mutants happen to contain the status.
        let seconds = || work.summary()["seconds"].as_f64().unwrap();
        let (sent, began) = (mock.seen().len(), seconds());
        eventually("the run went on", || seconds() > began);
        running.end(Signal::INT).exits(0);
        assert!(mock.seen().len() <= sent + IN_FLIGHT, "{} after {sent}", mock.seen().len());
    }
}

#[test]
fn a_limit_on_one_operation_leaves_the_others_free() {
    let mock = Mock::with_headers(|seen| {
        if seen.line.starts_with("GET /export") {
            (429, FOR_A_MINUTE, "{}".into())
        } else {
            (200, "", "{}".into())
        }
    });
    let work = with_seeds(&["GET /export?all=1", "GET /items?page=1"]);
    work.spanfuzz(&run(&mock, "--requests 600 --in-flight 4 --time 100s --timeout 60s")).exits(0);
    let summary = work.summary();
    let rejected = summary["operations"]["GET /export"]["statuses"]["429"].as_u64().unwrap();
    assert!(rejected < 20 && summary["requests"] == 600, "{summary}");
}

#[test]
fn a_wait_that_the_fuzzer_itself_asked_for_is_not_obeyed() {
    let mock = Mock::with_headers(|seen| {
        if seen.line.ends_with("?status=429") {
            (429, FOR_A_MINUTE, "{}".into())
        } else {
            (200, "", "{}".into())
        }
    });
    let work = with_seeds(&["GET /echo?status=429"]);
    work.spanfuzz(&run(&mock, "--requests 300 --time 55s --timeout 60s")).exits(0);
    assert_eq!(work.summary()["requests"], 300);
}
