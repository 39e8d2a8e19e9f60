//! The cap on created objects, the log of them, `spanfuzz cleanup`, and the reset command.

use std::fs;

use crate::harness::{Mock, Running, Seen, Signal, Workspace, eventually, is_alive, repository};
use crate::safety::{KEY, Staging, THEIRS};

/// No seed deletes a note, so the fuzzer must infer the request from REST conventions.
const CREATE: &str = r#"POST /notes {"text":"Buy tea"} -> {"id":48213}"#;

fn our_notes(staging: &Staging) -> usize {
    staging.notes().ids.range(THEIRS + 1..).count()
}

#[test]
fn the_cap_holds_during_the_run_and_cleanup_deletes_the_rest() {
    let staging = Staging::new(&[CREATE]);
    staging.run("--requests 3000 --cores 2 --in-flight 2 --max-objects 20 --disposable").exits(0);
    assert_eq!(staging.mock.seen().len(), 3000);
    let deleted = staging.notes().writes["DELETE"];
    assert!(deleted > 3 * our_notes(&staging), "{deleted} were deleted, and {} remain", our_notes(&staging));

    let remaining = our_notes(&staging);
    staging.work.spanfuzz("cleanup --dry-run").exits(0).says("would be deleted");
    assert_eq!(our_notes(&staging), remaining);
    staging.work.spanfuzz("cleanup --disposable").exits(0);
    let is_create = |seen: &Seen| seen.line.starts_with("POST") && seen.line != "POST /notes";
    // A create at a mutated path is not recognised as a create.
    assert!(our_notes(&staging) <= staging.mock.seen().iter().filter(|seen| is_create(seen)).count());
    assert!(our_notes(&staging) < remaining);
    staging.work.spanfuzz("cleanup").exits(0).says("0 objects deleted");
    assert!(staging.notes().damage.iter().all(|request| !request.starts_with("DELETE")));
}

#[test]
fn the_object_log_survives_a_kill_and_cleanup_lists_what_remains() {
    let staging = Staging::new(&[CREATE]);
    let running = Running::start(
        &staging.work,
        "run --seeds traffic.har --max-objects 1000000 --in-flight 1 --rate 500",
    );
    staging.work.spanfuzz("cleanup").exits(2).says("End the run first");
    eventually("there are notes", || our_notes(&staging) > 200);
    let clients = running.clients();
    running.end(Signal::KILL);
    eventually("the clients have died", || !clients.iter().any(|&pid| is_alive(pid)));
    for file in staging.work.stored("objects") {
        assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains(KEY));
    }

    let other = Mock::start(|_| (200, "{}".into()));
    staging.work.spanfuzz(&format!("cleanup --url {}", other.url())).exits(1).says("it was created at");
    assert!(other.seen().is_empty());
    staging.notes().delete_status = Some(409);
    // These notes have nothing but a number, so nothing can prove that they are ours.
    staging.work.spanfuzz("cleanup --disposable").exits(1).says("left: DELETE /notes/").says("it is locked");
    staging.notes().delete_status = None;
    staging.work.spanfuzz("cleanup --disposable").exits(0);
    // Only the notes whose responses were in flight at the kill are unknown.
    assert!(our_notes(&staging) < 64, "{} remain", our_notes(&staging));
    assert_eq!(staging.notes().damage, [""; 0]);
}

#[test]
fn nothing_is_sent_during_a_reset_so_what_it_breaks_is_not_a_finding() {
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
    running.end(Signal::INT).exits(0);
    assert!(work.findings().is_empty());
}

#[test]
fn an_object_log_of_format_1_is_read_and_a_later_one_rejected() {
    let work = Workspace::new();
    let mock = Mock::start(|_| (200, "{}".into()));
    let stored = |name: &str| fs::read(repository("tests/stored/1/objects").join(name)).unwrap();
    let log = String::from_utf8(stored("0.jsonl")).unwrap().replace("127.0.0.1:8080", &mock.address);
    work.write("spanfuzz-out/objects/0.jsonl", log);
    work.write("spanfuzz-out/objects/seeded", stored("seeded"));
    let cleanup = || work.spanfuzz(&format!("cleanup --url {}", mock.url()));
    let deletes = || -> Vec<String> {
        let writes = mock.seen().into_iter().filter(|seen| !seen.line.starts_with("GET"));
        writes.map(|seen| format!("{} {}", seen.line, seen.body)).collect()
    };
    cleanup().exits(1).says("no proof of ownership for 2 objects").says("POST /hooks created");
    assert_eq!(deletes(), [""; 0]);
    work.spanfuzz(&format!("cleanup --url {} --disposable", mock.url())).exits(0).says("2 objects deleted");
    assert_eq!(deletes(), [r#"POST /notes/delete {"id":43}"#, "DELETE /tags/t-7 "]);

    work.write("spanfuzz-out/objects/0.jsonl", "{\"format\":2}\n");
    cleanup().exits(2).says("has format 2");
}
