//! The cap on created objects, their ledger, `spanfuzz cleanup`, and the reset command.

use std::fs;

use crate::harness::{Mock, Running, Seen, Workspace, eventually, is_alive, repository};
use crate::safety::{KEY, Staging, THEIRS};

/// No seed deletes, so it takes the convention.
const CREATE: &str = r#"POST /notes {"text":"Buy tea"} -> {"id":48213}"#;

fn ours(staging: &Staging) -> usize {
    staging.notes().ids.range(THEIRS + 1..).count()
}

#[test]
fn the_cap_holds_as_the_run_goes_and_cleanup_takes_the_rest() {
    let staging = Staging::new(&[CREATE]);
    staging.run("--requests 3000 --cores 2 --in-flight 2 --max-objects 20 --disposable").exits(0);
    assert_eq!(staging.mock.seen().len(), 3000);
    let deleted = staging.notes().writes["DELETE"];
    assert!(deleted > 3 * ours(&staging), "{deleted} were deleted, and {} stand", ours(&staging));

    let standing = ours(&staging);
    staging.work.spanfuzz("cleanup --dry-run").exits(0).says("would be deleted");
    assert_eq!(ours(&staging), standing);
    staging.work.spanfuzz("cleanup").exits(0);
    let is_create = |seen: &Seen| seen.line.starts_with("POST") && seen.line != "POST /notes";
    // A create at a mutated path is not known for one.
    assert!(ours(&staging) <= staging.mock.seen().iter().filter(|seen| is_create(seen)).count());
    assert!(ours(&staging) < standing);
    staging.work.spanfuzz("cleanup").exits(0).says("0 objects deleted");
    assert!(staging.notes().damage.iter().all(|request| !request.starts_with("DELETE")));
}

#[test]
fn the_ledger_outlives_a_kill_and_cleanup_lists_what_stays() {
    let staging = Staging::new(&[CREATE]);
    let running = Running::start(
        &staging.work,
        "run --seeds traffic.har --max-objects 1000000 --in-flight 1 --rate 500",
    );
    staging.work.spanfuzz("cleanup").exits(2).says("End the run first");
    eventually("there are notes", || ours(&staging) > 200);
    let clients = running.clients();
    running.end(libc::SIGKILL);
    eventually("the clients have died", || !clients.iter().any(|&pid| is_alive(pid)));
    for file in staging.work.stored("objects") {
        assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains(KEY));
    }

    let other = Mock::start(|_| (200, "{}".into()));
    staging.work.spanfuzz(&format!("cleanup --url {}", other.url())).exits(1).says("it was made at");
    assert!(other.seen().is_empty());
    staging.notes().refusal = Some(409);
    staging.work.spanfuzz("cleanup").exits(1).says("left: DELETE /notes/").says("it is locked");
    staging.notes().refusal = None;
    staging.work.spanfuzz("cleanup").exits(0);
    // Only those whose answers were on their way at the kill are unknown.
    assert!(ours(&staging) < 64, "{} stand", ours(&staging));
    assert_eq!(staging.notes().damage, [""; 0]);
}

#[test]
fn nothing_is_sent_during_a_reset_so_what_it_breaks_is_no_finding() {
    let work = Workspace::new();
    let broken = work.path("broken");
    let mock = Mock::start(move |_| (if broken.exists() { 500 } else { 200 }, "{}".into()));
    work.seeds("traffic.har", &["GET /notes?page=1"]);
    work.write(
        "spanfuzz.toml",
        "reset = 'touch broken; sleep 0.2; rm broken; echo >> resets'\nreset-every = '300ms'",
    );
    let running = Running::start(&work, &format!("run --url {} --seeds traffic.har --cores 2", mock.url()));
    eventually("there were resets", || fs::read(work.path("resets")).is_ok_and(|lines| lines.len() >= 3));
    work.await_requests(10);
    running.end(libc::SIGINT).exits(0);
    assert!(work.findings().is_empty());
}

#[test]
fn a_ledger_of_format_1_is_read_and_a_later_one_refused() {
    let work = Workspace::new();
    let mock = Mock::start(|_| (200, "{}".into()));
    let stored = |name: &str| fs::read(repository("tests/stored/1/objects").join(name)).unwrap();
    let ledger = String::from_utf8(stored("0.jsonl")).unwrap().replace("127.0.0.1:8080", &mock.address);
    work.write("spanfuzz-out/objects/0.jsonl", ledger);
    work.write("spanfuzz-out/objects/seeded", stored("seeded"));
    let cleanup = || work.spanfuzz(&format!("cleanup --url {}", mock.url()));
    cleanup().exits(0).says("2 objects deleted").says("POST /hooks made");
    let sent: Vec<String> = mock.seen().iter().map(|seen| format!("{} {}", seen.line, seen.body)).collect();
    assert_eq!(sent, [r#"POST /notes/delete {"id":43}"#, "DELETE /tags/t-7 "]);

    work.write("spanfuzz-out/objects/0.jsonl", "{\"format\":2}\n");
    cleanup().exits(2).says("has format 2");
}
