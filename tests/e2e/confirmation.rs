//! Only real faults are reported, and none is lost.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use crate::harness::{Mock, PATIENCE, Running, Service, Signal, Workspace, eventually};

fn messages(work: &Workspace) -> Vec<String> {
    work.findings()
        .iter()
        .map(|finding| format!("{} {}", finding["message"], finding["reproduced"]))
        .collect()
}

#[test]
fn a_rate_limit_of_503s_is_obeyed_and_hides_no_fault() {
    let bucket = Mutex::new((20.0, Instant::now()));
    let service = Mock::start(move |seen| {
        let (tokens, filled) = &mut *bucket.lock().unwrap();
        *tokens = f64::min(
            20.0,
            *tokens + std::mem::replace(filled, Instant::now()).elapsed().as_secs_f64() * 100.0,
        );
        if *tokens < 1.0 {
            return (503, "slow down".into());
        }
        *tokens -= 1.0;
        if seen.line.contains("n=0") { (500, "no row".into()) } else { (200, String::new()) }
    });
    let work = Workspace::new();
    work.seeds("seeds.har", &["GET /rows?n=2"]);
    let run = format!("run --url {} --seeds seeds.har --requests 20000", service.url());
    work.fuzz_until(&run, || messages(&work) == [r#""500 no row" true"#] && service.seen().len() > 400)
        .exits(1);
}

#[test]
fn an_outage_in_mid_run_leaves_nothing_in_the_out_folder() {
    let requests = AtomicUsize::new(0);
    let service = Mock::start(move |_| match requests.fetch_add(1, Relaxed) {
        200..320 => (500, "the database is away".into()),
        _ => (200, String::new()),
    });
    let work = Workspace::new();
    work.seeds("seeds.har", &["GET /rows?n=2", r#"POST /rows {"n":2}"#, "GET /about"]);
    // With a wide window, the outage could be over before the first control is sent.
    work.spanfuzz(&format!(
        "run --url {} --seeds seeds.har --requests 2000 --rate 400 --in-flight 2",
        service.url()
    ))
    .exits(0);
    assert!(work.stored("findings").is_empty());
}

#[test]
fn a_fluke_fails_only_the_run_that_saw_it() {
    // Only a mutant's first run is certain to be checked for faults.
    let lines = Mutex::new(HashSet::new());
    let service = Mock::start(move |seen| {
        let mut lines = lines.lock().unwrap();
        let is_fluke =
            seen.line.starts_with("GET /rows?") && lines.insert(seen.line.clone()) && lines.len() == 20;
        (if is_fluke { 500 } else { 200 }, String::new())
    });
    let work = Workspace::new();
    work.seeds("seeds.har", &["GET /rows?n=2"]);
    let run = format!("run --url {} --seeds seeds.har --requests 300", service.url());
    work.spanfuzz(&run).exits(1);
    work.spanfuzz(&run).exits(0);
    assert_eq!(messages(&work), [r#""500" false"#]);
}

/// A service that never responds to one of the first mutants. Also returns that request, once it has come.
fn hanging() -> (Mock, Arc<Mutex<Option<String>>>) {
    let (requests, fatal) = (AtomicUsize::new(0), Arc::new(Mutex::new(None)));
    let chosen = fatal.clone();
    let service = Mock::start(move |seen| {
        if requests.fetch_add(1, Relaxed) >= 20
            && seen.line.starts_with("GET /rows?")
            && seen.line != "GET /rows?n=2"
        {
            let hangs = *chosen.lock().unwrap().get_or_insert_with(|| seen.line.clone()) == seen.line;
            sleep(if hangs { PATIENCE } else { Duration::ZERO });
        }
        (200, String::new())
    });
    (service, fatal)
}

#[test]
fn a_hang_that_outlasts_the_deadline_is_kept_and_a_resumed_run_confirms_it() {
    let ((service, _), work) = (hanging(), Workspace::new());
    work.seeds("seeds.har", &["GET /rows?n=2"]);
    let run = format!("run --url {} --seeds seeds.har --disposable", service.url());
    work.spanfuzz(&format!("{run} --rate 200 --time 2s --timeout 4s")).exits(1);
    assert!(matches!(&work.findings()[..], [hang] if hang["kind"] == "hang" && hang["reproduced"] == false));
    // Without a rate, mutants would use up the budget while the confirmation waits for its timeouts.
    work.fuzz_for(1, &format!("{run} --requests 160 --rate 20 --timeout 500ms"));
}

#[test]
fn ctrl_c_does_not_wait_for_a_request_that_hangs() {
    let ((service, fatal), work) = (hanging(), Workspace::new());
    work.seeds("seeds.har", &["GET /rows?n=2"]);
    let running = Running::spawn(
        &work,
        &format!("run --url {} --seeds seeds.har --rate 200 --timeout 100s", service.url()),
    );
    eventually("a request hung", || fatal.lock().unwrap().is_some());
    let interrupted = Instant::now();
    running.end(Signal::INT).exits(0);
    assert!(interrupted.elapsed() < Duration::from_secs(50));
}

#[test]
fn a_run_that_has_lost_a_back_end_for_good_does_not_pass() {
    let (front, back, work) = (Service::demo(), Service::demo(), Workspace::new());
    work.seeds("seeds.har", &["GET /books"]);
    let flags = format!("{} --agent {} --seeds seeds.har --rate 100", front.flags(), back.agent);
    let running = Running::start(&work, &format!("run {flags}"));
    drop(back);
    let seconds = work.summary()["seconds"].as_f64().unwrap();
    eventually("the run saved three times more", || work.summary()["seconds"].as_f64() > Some(seconds + 5.0));
    running.end(Signal::INT).exits(3).says("has not come back");
}

/// Forwards connections to an agent.
struct Relay {
    address: String,
    links: Arc<Mutex<Vec<Link>>>,
}

struct Link {
    socket: TcpStream,
    /// Whether it has stopped forwarding.
    is_silent: Arc<AtomicBool>,
}

impl Relay {
    fn to(agent: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { address: listener.local_addr().unwrap().to_string(), links: Arc::default() };
        let (agent, links) = (agent.to_owned(), relay.links.clone());
        spawn(move || -> io::Result<()> {
            for near in listener.incoming().flatten() {
                let (far, is_silent) = (TcpStream::connect(&agent)?, Arc::new(AtomicBool::new(false)));
                links.lock().unwrap().push(Link { socket: near.try_clone()?, is_silent: is_silent.clone() });
                for (from, to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
                    let is_silent = is_silent.clone();
                    spawn(move || forward(from, to, &is_silent));
                }
            }
            Ok(())
        });
        relay
    }

    /// Does something to the newest link, and waits for the one that replaces it.
    fn disturb(&self, action: impl FnOnce(&TcpStream, &AtomicBool)) {
        let links = self.links.lock().unwrap();
        let (count, Link { socket, is_silent }) = (links.len(), links.last().unwrap());
        action(socket, is_silent);
        drop(links);
        eventually("the agent was dialled again", || self.links.lock().unwrap().len() > count);
    }
}

fn forward(mut from: TcpStream, mut to: TcpStream, is_silent: &AtomicBool) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = from.read(&mut buffer)? {
        if !is_silent.load(Relaxed) {
            to.write_all(&buffer[..length])?;
        }
    }
    to.shutdown(Shutdown::Both)
}

#[test]
fn a_link_that_is_cut_or_falls_silent_is_dialled_again_and_is_no_death() {
    let (service, work) = (Service::demo(), Workspace::new());
    let relay = Relay::to(&service.agent);
    let running = Running::start(
        &work,
        &format!("{} --rate 200", service.demo_run().replace(&service.agent, &relay.address)),
    );
    for _ in 0..5 {
        relay.disturb(|socket, _| socket.shutdown(Shutdown::Both).unwrap());
    }
    // Silence during the handshake would be a failed dial, and not a lost link.
    work.await_fresh_requests();
    relay.disturb(|_, is_silent| is_silent.store(true, Relaxed));
    work.await_requests(50);
    running.end(Signal::INT).completes().says("did not respond within 5 seconds");
    assert!(work.findings().iter().all(|finding| finding["kind"] != "death"), "{:?}", work.findings());
}

#[test]
fn a_cached_acknowledgement_is_waited_for_only_once() {
    let (agent, work) = (Service::demo(), Workspace::new());
    let cache = Mock::with_headers(|_| (200, "Spanfuzz-Ack: 00000000000000aa\r\n", String::new()));
    work.seeds("seeds.har", &["GET /books?page=1"]);
    let flags =
        format!("--url {} --agent {} --seeds seeds.har --trace-timeout 200ms", cache.url(), agent.agent);
    work.spanfuzz(&format!("run {flags} --requests 50")).says("came from a cache");
    assert_eq!(work.summary()["incomplete_traces"], 1);
}
