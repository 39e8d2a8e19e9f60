//! Which faults end up as findings, when the service is unwell or holds the data of earlier sequences.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use spanfuzz_executor::Runtime;
use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Codec, Mark, Sequence, StepFlag};
use spanfuzz_observation::Finding;

use super::fake::{FakeBackend, context, integer, sequence};
use super::fuzzing::{ORDER, config, fuzz, orders, seeds};
use crate::job::evaluate::check_unmutated;
use crate::job::runner::Runner;
use crate::{Backend, Event};

/// What the events leave in the out folder.
fn stored(events: &[Event]) -> Vec<(&Finding, &Sequence)> {
    let mut by_id = BTreeMap::new();
    for event in events {
        if let Event::Finding { finding, sequence, .. } = event {
            by_id.insert(&finding.id, (&**finding, sequence));
        } else if let Event::Withdrawn { id, .. } = event {
            by_id.remove(id);
        }
    }
    by_id.into_values().collect()
}

/// The status of each finding, and whether it is reproduced.
fn verdicts(events: &[Event]) -> Vec<(u16, bool)> {
    stored(events).iter().map(|(finding, _)| (finding.status, finding.reproduced)).collect()
}

/// A backend whose service also gets the number of each request.
fn counting(requests: u64, service: impl Fn(&Request, u64) -> (u16, String) + 'static) -> FakeBackend {
    let count = Cell::new(0);
    FakeBackend::new(requests, move |request| service(request, count.replace(count.get() + 1)))
}

fn status(status: u16) -> (u16, String) {
    (status, status.to_string())
}

/// Sends the seeds once and then the mutant, and lets the confirmation of its faults go on until nothing is left to do
/// but wait.
fn confirm(backend: FakeBackend, seeds: &[Sequence], mutant: &Sequence) -> Vec<Event> {
    let runner = Rc::new(Runner::new(backend, Rc::new(context()), "target".into()));
    Runtime::new().unwrap().block_on(async {
        for seed in seeds {
            let rng = &mut fastrand::Rng::with_seed(1);
            runner.context.knowledge.borrow_mut().grammar.learn(seed, |_| true, true, rng);
        }
        for sequence in seeds.iter().chain([mutant]) {
            let run = runner.backend.run_in_isolation(sequence).await;
            check_unmutated(&runner, sequence.clone(), &run, false);
        }
        runner.wait_until(|| runner.priorities.pending_faults.get() == 0).await;
        runner.abort_jobs();
    });
    runner.context.take_events()
}

#[test]
fn an_outage_leaves_no_finding_whatever_it_looks_like() {
    for failure in [500, 502, 503, 0] {
        let backend =
            counting(1500, move |_, number| status(if (100..140).contains(&number) { failure } else { 200 }));
        let outcome = fuzz(backend, config(), seeds(&[&[ORDER], &["GET /a"], &["GET /b"]]));
        assert_eq!(verdicts(&outcome.events), [], "{failure}");
    }
}

#[test]
fn an_outage_of_some_operations_leaves_no_finding() {
    for failure in [500, 503] {
        let backend = counting(6000, move |request, number| {
            let is_down = (100..1500).contains(&number) && request.path() != b"/a";
            (if is_down { failure } else { 200 }, request.method.to_string())
        });
        let outcome = fuzz(backend, config(), seeds(&[&[ORDER], &["GET /a"]]));
        assert_eq!(verdicts(&outcome.events), [], "{failure}");
    }
}

#[test]
fn a_real_fault_with_the_id_of_an_outage_is_found_afterwards() {
    for failure in [500, 502] {
        let backend = counting(6000, move |request, number| {
            let is_down = number < 1200 && (100..120).contains(&(number % 600));
            let is_faulty = number >= 1200 && integer(request, "count").is_some_and(|count| count < 0);
            if number == 1200 {
                // A fault that has been dismissed twice is ignored for a while.
                std::thread::sleep(std::time::Duration::from_millis(1100));
            }
            status(if is_down || is_faulty { failure } else { 200 })
        });
        assert_eq!(verdicts(&fuzz(backend, config(), seeds(&[&[ORDER]])).events), [(failure, true)]);
    }
}

#[test]
fn a_cold_start_costs_no_seed_and_leaves_no_finding() {
    for failure in [500, 503, 0] {
        let backend = counting(2000, move |_, number| status(if number < 60 { failure } else { 200 }));
        let outcome = fuzz(backend, config(), seeds(&[&[ORDER, "GET /a"]]));
        assert_eq!(verdicts(&outcome.events), [], "{failure}");
        let is_whole = |it: &Event| matches!(it, Event::Kept(entry) if entry.sequence.steps.len() == 2);
        assert!(outcome.events.iter().any(is_whole), "{failure}");
    }
}

#[test]
fn a_fault_in_one_replica_is_reproduced_but_a_replica_that_is_down_is_no_finding() {
    let (seed, mutant) = (sequence(&[ORDER]), sequence(&[r#"POST /orders {"count":-1}"#]));
    for (replicas, failure) in [(2, 502), (3, 502), (4, 0), (3, 500)] {
        let backend = counting(5000, move |request, number| {
            status(if number % replicas == 1 && orders(request).0 == 500 { failure } else { 200 })
        });
        assert_eq!(
            verdicts(&confirm(backend, std::slice::from_ref(&seed), &mutant)),
            [(failure, true)],
            "{replicas}"
        );
    }
    for replicas in [2, 3] {
        let backend = counting(1500, move |_, number| status(if number % replicas == 1 { 502 } else { 200 }));
        let outcome = fuzz(backend, config(), seeds(&[&[ORDER]]));
        assert!(!verdicts(&outcome.events).contains(&(502, true)), "{replicas}");
    }
}

#[test]
fn a_request_that_takes_the_service_down_each_time_is_a_finding() {
    let down_until = Cell::new(0);
    let backend = counting(3000, move |request, number| {
        if number >= down_until.get() && orders(request).0 == 500 {
            down_until.set(number + 12);
        }
        status(if number < down_until.get() { 502 } else { 200 })
    });
    assert_eq!(verdicts(&fuzz(backend, config(), seeds(&[&[ORDER]])).events), [(502, true)]);
}

#[test]
fn a_hang_in_the_last_request_of_the_budget_is_kept_as_unconfirmed() {
    let backend = counting(100, |_, number| status(if number == 99 { 0 } else { 200 }));
    // A mutant of several steps could be cut short after the hang, and such a run shows nothing.
    let mut config = config();
    config.strategy.mutation = crate::Mutation::Bytes;
    assert_eq!(verdicts(&fuzz(backend, config, seeds(&[&["GET /a"]])).events), [(0, false)]);
}

/// Users are created by name. A name that is taken gets the status `conflict`, and a user's report always fails.
fn users(conflict: u16, existing: &str) -> FakeBackend {
    let names = RefCell::new(HashSet::from([existing.as_bytes().to_vec()]));
    FakeBackend::new(500, move |request| {
        let segments: Vec<_> = request.path().split(|&byte| byte == b'/').collect();
        let body = Codec::Json.decode(request.body.as_deref().unwrap_or(b"{}"));
        let name = body.and_then(|body| Some(body.field("name")?.bytes().to_vec()));
        status(match (&segments[2..], name) {
            ([], Some(name)) if names.borrow_mut().insert(name.clone()) => 201,
            ([], Some(_)) => conflict,
            ([b"-1", ..], _) => 500,
            ([name, ..], _) if !names.borrow().contains(*name) => 404,
            ([_], _) if request.body.is_some() => 500,
            _ => 200,
        })
    })
}

/// Gives the steps the operations of the `users` service.
fn user_steps(lines: &[&str]) -> Sequence {
    let mut steps = sequence(lines);
    for step in &mut steps.steps {
        step.operation = if step.is_read() { "GET /users/{name}" } else { "POST /users" }.into();
    }
    steps
}

fn user_seed() -> Sequence {
    let mut seed = user_steps(&[r#"POST /users {"name":"ada"}"#, "GET /users/ada"]);
    seed.steps[0].request.mark(&[2, 0, 0], Mark::Fresh);
    seed.steps[1].request.mark(&[1, 0, 1], Mark::Fresh);
    seed
}

/// Whether the only finding is called reproduced, and whether it replays on an empty instance.
fn claim_and_truth(events: &[Event], conflict: u16) -> (bool, bool) {
    let [(finding, sequence)] = stored(events)[..] else { panic!("{:?}", stored(events)) };
    let replay = Runtime::new().unwrap().block_on(users(conflict, "").run_in_isolation(sequence));
    (finding.reproduced, replay.exchanges.last().unwrap().status() == 500)
}

#[test]
fn a_fault_on_a_leftover_object_is_not_called_reproduced_but_one_on_an_odd_key_is() {
    for (line, expected) in [("GET /users/bob {}", (false, false)), ("GET /users/-1", (true, true))] {
        let events = confirm(users(409, "bob"), &[user_seed()], &user_steps(&[line]));
        assert_eq!(claim_and_truth(&events, 409), expected, "{line}");
    }
}

#[test]
fn a_fault_on_an_issued_id_is_not_called_reproduced_even_if_no_create_is_known() {
    let id = "3f2504e0-4f89-41d3-9a0c-0305e82c3301";
    let mut steps = user_steps(&[&format!("GET /users/{id} {{}}")]);
    StepFlag::Generated.set(&mut steps.steps[0].request);
    let events = confirm(users(409, id), std::slice::from_ref(&steps), &steps);
    assert_eq!(claim_and_truth(&events, 409), (false, false));
}

#[test]
fn a_create_that_fails_on_a_leftover_gets_the_create_of_that_leftover() {
    let events = confirm(users(500, "bob"), &[user_seed()], &user_steps(&[r#"POST /users {"name":"bob"}"#]));
    assert_eq!(claim_and_truth(&events, 500), (true, true));
}

#[test]
fn a_create_with_a_literal_key_is_confirmed_on_a_new_object() {
    let mutant = user_steps(&[r#"POST /users {"name":"bob"}"#, "GET /users/bob {}"]);
    let events = confirm(users(409, "bob"), &[user_seed()], &mutant);
    assert_eq!(claim_and_truth(&events, 409), (true, true));
    assert_eq!(stored(&events)[0].0.steps[0].status, 201);
}

#[test]
fn a_sequence_that_has_lost_the_create_of_its_seed_gets_it_back() {
    let seed = user_steps(&[r#"POST /users {"name":"ada"}"#, "GET /users/ada"]);
    let events = confirm(users(200, ""), &[seed], &user_steps(&["GET /users/ada {}"]));
    assert_eq!(claim_and_truth(&events, 200), (true, true));
}
