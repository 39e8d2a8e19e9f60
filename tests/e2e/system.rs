//! One trace across several services, and the commands that show it.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use url::form_urlencoded::byte_serialize;

use crate::harness::{CLOSED, Language, Mock, Probe, Seen, Service, Workspace, plain_get};

/// Returns the request target that makes a specimen call this URL.
fn calling(url: &str) -> String {
    format!("/call?url={}", byte_serialize(url.as_bytes()).collect::<String>())
}

/// Forwards a request's tag as a service with no agent would. No response header is passed back.
fn forward(seen: &Seen, service: &str, target: &str) {
    plain_get(service, target, &format!("baggage: tenant=7,{}\r\n", seen.header("baggage")));
}

#[test]
fn a_request_brings_back_its_edges_from_all_three_languages() {
    let [go, java, rust] = [Language::Go, Language::Java, Language::Rust].map(Language::start);
    let chain = calling(&format!("{}{}", java.url(), calling(&format!("{}/late", rust.url()))));
    let work = Workspace::new();
    work.seeds("chain.har", &[&format!("GET {chain}")]);
    let flags = format!(
        "{} --agent {} --agent {} --linger 30s --trace-timeout 60s --timeout 60s",
        go.flags(),
        java.agent,
        rust.agent
    );

    let listing = work.spanfuzz(&format!("trace chain.har {flags} --json")).exits(0).json();
    let step = &listing["sequences"][0]["steps"][0];
    assert_eq!((&step["status"], &step["complete"]), (&200.into(), &true.into()));
    assert_eq!(step["edges"].as_object().unwrap().keys().collect::<Vec<_>>(), ["go", "java", "rust"]);
    assert!(step["edges"]["rust"].to_string().contains("late_work"));

    let tree = work.spanfuzz(&format!("trace chain.har {flags}")).exits(0);
    tree.says("\n  go: 200, ")
        .says("\n      java: 200, ")
        .says("\n          rust: 200, ")
        .says("Specimen.java: ");
    work.spanfuzz(&format!("doctor --seeds chain.har {flags}"))
        .exits(0)
        .says("ok    the tag arrives at rust");

    // An agent that is not subscribed to does not make the trace incomplete.
    let probe = Probe::new(&[&go, &rust]);
    let services: BTreeSet<_> =
        probe.get(&chain).trace.spans.iter().map(|span| probe.service(span)).collect();
    assert_eq!(services, ["go".into(), "rust".into()].into());
}

#[test]
fn spans_behind_a_hop_with_no_agent_are_found_with_their_retries() {
    let (front, back) = (Language::Go.start(), Language::Rust.start());
    let address = back.address.clone();
    let hop = Mock::start(move |seen| {
        for target in ["/status?n=503", "/branch?n=1"] {
            forward(seen, &address, target);
        }
        (200, String::new())
    });
    let probe = Probe::new(&[&front, &back]);
    for _ in 0..30 {
        let trace = probe.get(&calling(&hop.url())).trace;
        let call = &trace.spans.iter().find(|span| probe.service(span) == "go").unwrap().calls[0];
        let statuses: BTreeSet<u16> = trace.callees(call.id).map(|span| span.status).collect();
        assert_eq!((call.ack, statuses), (0, [200, 503].into()));
    }
}

#[test]
fn replicas_behind_one_name_are_one_service() {
    let replicas = [Language::Go.start(), Language::Go.start()];
    let (addresses, turn) = (replicas.each_ref().map(|replica| replica.address.clone()), AtomicUsize::new(0));
    let balancer = Mock::start(move |seen| {
        forward(seen, &addresses[turn.fetch_add(1, Relaxed) % 2], "/branch?n=1");
        (200, String::new())
    });
    let work = Workspace::new();
    work.seeds("twice.har", &["GET /a", "GET /b"]);
    let agents = format!("--agent {} --agent {}", replicas[0].agent, replicas[1].agent);
    let listing =
        work.spanfuzz(&format!("trace twice.har --json --url {} {agents}", balancer.url())).exits(0).json();
    let steps = &listing["sequences"][0]["steps"];
    assert!(steps[0]["edges"]["go"][0].is_string());
    assert_eq!(steps[0]["edges"], steps[1]["edges"]);
}

#[test]
fn a_fault_behind_a_front_that_responds_with_200_is_found_in_its_own_service() {
    let (front, back) = (Language::Rust.start(), Language::Go.start());
    let work = Workspace::new();
    work.seeds("panic.har", &[&format!("GET {}", calling(&(back.url() + "/panic")))]);
    let flags = format!("{} --agent {}", front.flags(), back.agent);
    // Priming alone uses up this budget, so no mutant makes the front call another address.
    work.spanfuzz(&format!("run --seeds panic.har {flags} --requests 5")).exits(1);
    let [finding] = &work.findings()[..] else { panic!("{:?}", work.findings()) };
    assert_eq!((&finding["kind"], &finding["service"]), (&"panic".into(), &"go".into()));
    assert!(finding["message"].as_str().unwrap().contains("specimen panic"));
    work.spanfuzz(&format!("replay {} {flags}", work.stored("findings")[0].display())).exits(1);
}

#[test]
fn doctor_names_the_fix_for_each_failure() {
    let service = Service::demo();
    let work = Workspace::new();
    work.seeds("books.har", &["GET /books"]);
    work.spanfuzz(&format!("doctor --url http://{CLOSED} --agent {CLOSED} --agent {}", service.agent))
        .exits(3)
        .says("FAIL  cannot connect to")
        .says("Start it with SPANFUZZ_LISTEN")
        .says("ok    the rust agent of library is connected");

    let locked =
        Mock::start(|seen| (if seen.header("x-key") == "sesame" { 200 } else { 401 }, String::new()));
    let doctor = format!("doctor --seeds books.har --url {}", locked.url());
    work.spanfuzz(&format!("{doctor} --agent {}", service.agent))
        .exits(3)
        .says("FAIL  no tag arrives at library")
        .says("FAIL  the credentials are not accepted");
    work.spanfuzz(&format!("{doctor} --header X-Key:sesame")).exits(0);
}
