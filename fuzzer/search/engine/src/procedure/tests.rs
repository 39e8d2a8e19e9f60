//! The procedures, against made-up services.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use spanfuzz_executor::{Execute, Runtime};
use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Codec, Descend, Mark, Reference, Sequence, StepId, Value};
use spanfuzz_observation::{EdgeId, EdgeTable, Feature, Observation};
use spanfuzz_oracle::{Fault, Oracles};

use super::prime::{Primed, is_stale};
use super::reduce::reduce;
use super::reproduce::{Examiner, Trial, reproduce};
use super::triage::triage;
use crate::TaskContext;
use crate::tests::fake::{context, exchange, sequence};

/// Responds to each request with a status, or 0 to hang, and one edge, given the number of the run.
struct Service<F> {
    respond: F,
    runs: Cell<u64>,
}

fn service<F: Fn(&Request, u64) -> (u16, u32)>(respond: F) -> Service<F> {
    Service { respond, runs: Cell::new(0) }
}

impl<F> Run for Service<F> {
    fn look_up(&self, _: &Reference) -> Option<Value> {
        None
    }

    fn nonce(&self) -> u64 {
        self.runs.get()
    }

    fn now_ms(&self) -> i64 {
        0
    }
}

impl<F: Fn(&Request, u64) -> (u16, u32)> Execute for Service<F> {
    async fn execute(&self, sequence: &Sequence) -> Observation {
        self.runs.update(|runs| runs + 1);
        let exchanges = sequence.steps.iter().map(|step| {
            let request = Request::from_tree(&bind(&step.request, self));
            let (status, edge) = (self.respond)(&request, self.runs.get());
            exchange(step, request, status, EdgeId(edge))
        });
        Observation { exchanges: exchanges.collect(), ..Observation::default() }
    }
}

fn finish<T>(task: impl Future<Output = T>) -> T {
    Runtime::new().unwrap().block_on(task)
}

fn faults(run: &Observation) -> Vec<Fault> {
    Oracles::default().faults(run, &EdgeTable::default())
}

async fn prime(executor: &impl Execute, seed: &Sequence) -> Option<Primed> {
    super::prime::prime(executor, seed, &executor.execute(seed).await).await
}

/// The smaller forms of a sequence whose last step fails.
fn reduced(executor: &impl Execute, context: &TaskContext, input: &Sequence) -> Vec<Sequence> {
    let run = finish(executor.execute(input));
    finish(reduce(executor, context, &run, &faults(&run)[0], |run| !faults(run).is_empty()))
}

fn operations(sequence: &Sequence) -> Vec<&str> {
    sequence.steps.iter().map(|step| &*step.operation).collect()
}

fn fresh_values(sequence: &Sequence) -> Vec<String> {
    let mut values = Vec::new();
    for step in &sequence.steps {
        step.request.walk(|node, _| {
            if matches!(node, Value::Marked(marked) if marked.mark == Mark::Fresh) {
                values.push(node.to_text().to_string());
            }
            Descend::Yes
        });
    }
    values
}

#[test]
fn an_edge_is_stable_if_three_of_five_runs_show_it() {
    let new = [Feature::of(EdgeId(7), 1)];
    for (shown, is_stable, runs) in
        [("xxx", true, 3), ("x-x-x", true, 5), ("x---", false, 4), ("xx---", false, 5)]
    {
        let executor =
            service(|_, run| (200, if shown.as_bytes()[run as usize - 1] == b'x' { 7 } else { 0 }));
        let input = sequence(&["GET /a"]);
        let first = finish(executor.execute(&input));
        let stable = finish(triage(&executor, input, first, &new)).unwrap();
        assert_eq!((stable.has(&new[0]), executor.runs.get()), (is_stable, runs), "{shown}");
    }
}

#[test]
fn triage_keeps_only_the_steps_that_the_new_edge_needs() {
    let opened = Cell::new(0);
    let executor = service(|request, run| match request.path() {
        b"/open" => {
            opened.set(run);
            (200, 0)
        }
        b"/enter" if opened.get() == run => (200, 7),
        _ => (200, 0),
    });
    let input = sequence(&["GET /a", "POST /open", "GET /b", "POST /enter", "GET /c"]);
    let first = finish(executor.execute(&input));
    let stable = finish(triage(&executor, input, first, &[Feature::of(EdgeId(7), 1)])).unwrap();
    assert_eq!(operations(&stable.sequence), ["POST /open", "POST /enter"]);
}

#[test]
fn triage_drops_unrelated_steps_with_one_run_to_spare() {
    let executor = service(|request, _| (200, if request.path() == b"/b" { 7 } else { 0 }));
    let input = sequence(&["GET /a", "POST /a", "GET /b", "GET /c", "GET /d"]);
    let first = finish(executor.execute(&input));
    let stable = finish(triage(&executor, input, first, &[Feature::of(EdgeId(7), 1)])).unwrap();
    assert_eq!((operations(&stable.sequence), executor.runs.get()), (vec!["GET /b"], 4));
}

#[test]
fn triage_can_drop_a_login_but_never_the_step_that_made_an_object() {
    let mut input = sequence(&["POST /login", "POST /orders", r#"POST /pay {"token":"***","order":7}"#]);
    for source in 0..2 {
        let reference = Reference { step: StepId(source), hops: Vec::new() };
        input.steps[2].request.mark(&[2, 0, source], Mark::Reference(reference));
    }
    let executor = service(|request, _| (200, if request.path() == b"/pay" { 7 } else { 0 }));
    let first = finish(executor.execute(&input));
    let stable = finish(triage(&executor, input, first, &[Feature::of(EdgeId(7), 1)])).unwrap();
    assert_eq!(stable.sequence.steps.iter().map(|step| step.id.0).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn priming_finds_the_values_that_must_not_repeat_even_if_the_seed_cleans_up() {
    let taken = RefCell::new(HashSet::new());
    let executor = service(|request, _| {
        let body = Codec::Json.decode(request.body.as_deref().unwrap_or(b"{}")).unwrap();
        let unique = ["name", "mail"].map(|key| body.field(key).cloned());
        match &*request.method {
            b"DELETE" => taken.borrow_mut().clear(),
            b"POST" if body.field("role") != Some(&Value::text("admin")) => return (400, 0),
            b"POST" if unique.iter().any(|value| taken.borrow().contains(value)) => return (409, 0),
            b"POST" => taken.borrow_mut().extend(unique),
            _ => {}
        }
        (200, 0)
    });
    let create =
        r#"POST /users {"role":"admin","name":"ada","town":"Bath","mail":"ada@example.test","age":36}"#;
    let primed =
        finish(prime(&executor, &sequence(&[create, "GET /users/ada", "DELETE /users/ada"]))).unwrap();
    assert_eq!(fresh_values(&primed.stable.sequence), ["ada", "ada@example.test", "ada", "ada"]);
    assert!(primed.stable.last_run.exchanges.iter().all(|exchange| exchange.status() == 200));
}

#[test]
fn a_step_that_hangs_does_not_cost_its_seed() {
    let executor = service(|request, _| (if request.path() == b"/events" { 0 } else { 200 }, 7));
    let stable = finish(prime(&executor, &sequence(&["GET /events", "GET /a"]))).unwrap().stable;
    assert!(operations(&stable.sequence) == ["GET /a"] && stable.has(&Feature::of(EdgeId(7), 1)));
}

#[test]
fn a_step_is_dropped_only_if_it_times_out_twice_more_in_isolation() {
    /// The first run times out, and so do this many runs in isolation.
    struct Slow(usize, Cell<usize>, Cell<bool>);

    impl Execute for Slow {
        async fn execute(&self, sequence: &Sequence) -> Observation {
            let is_first = !self.2.replace(true);
            service(|it, _| (if is_first && it.path() == b"/slow" { 0 } else { 200 }, 7))
                .execute(sequence)
                .await
        }

        async fn execute_in_isolation(&self, sequence: &Sequence) -> Observation {
            let hangs = self.1.replace(self.1.get() + 1) < self.0;
            service(|_, _| (if hangs { 0 } else { 200 }, 7)).execute(sequence).await
        }
    }

    for (timeouts, retries, steps) in [(0, 1, 2), (1, 2, 2), (2, 2, 1)] {
        let executor = Slow(timeouts, Cell::new(0), Cell::new(false));
        let primed = finish(prime(&executor, &sequence(&["GET /slow", "GET /a"]))).unwrap();
        assert_eq!((executor.1.get(), primed.stable.sequence.steps.len()), (retries, steps), "{timeouts}");
    }
}

#[test]
fn a_fresh_value_is_replaced_wherever_it_is_used_but_not_in_a_route() {
    let (names, seen) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
    let executor = service(|request, _| {
        let body = String::from_utf8_lossy(request.body.as_deref().unwrap_or_default()).into_owned();
        let path = String::from_utf8_lossy(request.path()).into_owned();
        seen.borrow_mut().push(format!("{path} {body}").trim().to_owned());
        if path == "/demo/repos" {
            let name = Codec::Json.decode(body.as_bytes()).unwrap().field("name").unwrap().to_text();
            if names.borrow().contains(&name) {
                return (409, 0);
            }
            names.borrow_mut().push(name);
        }
        (if path.starts_with("/help/") && path != "/help/demo" { 404 } else { 200 }, 0)
    });
    let mut seed = sequence(&[
        r#"POST /demo/repos {"name":"demo"}"#,
        "GET /demo/repos/demo/demo",
        "GET /git/demo.git",
        "GET /help/demo",
        r#"POST /links {"to":"al/demo","url":"http://demo.test/al/demo.git?a=demo","other":"demo-2"}"#,
    ]);
    for step in &mut seed.steps {
        for index in 0..spanfuzz_api::request::segments(&step.request).len() {
            step.request.mark(&[1, 0, index as u32], Mark::Rare);
        }
    }
    seed.steps[4].request.mark(&[2, 0, 0], Mark::Hint(Default::default()));

    let primed = finish(prime(&executor, &seed)).unwrap().stable.sequence;
    assert_eq!(
        operations(&primed)[1..4],
        ["GET /demo/repos/{id}/demo", "GET /git/{id}.git", "GET /help/demo"]
    );
    let name = names.borrow().last().unwrap().to_string();
    let last_run: Vec<String> =
        seen.borrow().last_chunk::<4>().unwrap().iter().map(|it| it.replace(&name, "NEW")).collect();
    assert_eq!(
        last_run,
        [
            "/demo/repos/NEW/demo",
            "/git/NEW.git",
            "/help/demo",
            r#"/links {"to":"al/NEW","url":"http://demo.test/al/NEW.git?a=NEW","other":"demo-2"}"#
        ]
    );
}

#[test]
fn a_conflict_that_no_value_avoids_marks_nothing() {
    let executor = service(|_, _| (409, 0));
    let primed = finish(prime(&executor, &sequence(&[r#"POST /pay {"order":"a-1","amount":5}"#]))).unwrap();
    assert!(fresh_values(&primed.stable.sequence).is_empty() && !primed.succeeded);
}

#[test]
fn a_confirmed_fault_keeps_its_writes_and_loses_its_reads() {
    let executor = service(|request, _| match request.path() {
        b"/fail" => (500, 0),
        b"/rejected" => (400, 0),
        _ => (200, 0),
    });
    let input = sequence(&["GET /a", "POST /write", "POST /rejected", "GET /fail"]);
    assert_eq!(operations(&reduced(&executor, &context(), &input)[0]), ["POST /write", "GET /fail"]);
}

#[test]
fn a_create_is_kept_whole_although_its_object_exists_already() {
    for conflict in [409, 422] {
        let executor = service(|request, _| (if request.path() == b"/tags" { conflict } else { 500 }, 0));
        let input = sequence(&["GET /tags", r#"POST /tags {"name":"x","colour":"red"}"#, "GET /tags/x"]);
        assert_eq!(reduced(&executor, &context(), &input)[0].steps, input.steps[1..], "{conflict}");
    }
}

#[test]
fn a_hang_that_misses_must_show_more_often_and_a_run_that_is_cut_short_does_not_count() {
    struct Healthy(Fault);

    impl Examiner for Healthy {
        fn fault(&self) -> &Fault {
            &self.0
        }

        fn shows(&self, run: &Observation) -> bool {
            !run.cut_short && !faults(run).is_empty()
        }

        async fn failed_control(&self) -> Option<Observation> {
            None
        }
    }

    /// A letter for each run: it hangs, is answered, hangs under the brake, or is answered beside a dead service.
    struct Scripted(&'static str, Cell<usize>);

    impl Execute for Scripted {
        async fn execute(&self, sequence: &Sequence) -> Observation {
            let letter = self.0.as_bytes()[self.1.replace(self.1.get() + 1)];
            let run =
                service(|_, _| (if b"ad".contains(&letter) { 200 } else { 0 }, 0)).execute(sequence).await;
            Observation { cut_short: b"bd".contains(&letter), ..run }
        }
    }

    let input = sequence(&["GET /wait"]);
    let examiner = Healthy(faults(&finish(service(|_, _| (0, 0)).execute(&input))).remove(0));
    for (runs, is_confirmed) in
        [("hhh", true), ("bhbbhdh", true), ("hhahahahh", true), ("aaaaaaaa", false), ("bbbhbbbb", false)]
    {
        let executor = Scripted(runs, Cell::new(0));
        let trial = finish(reproduce(&executor, &input, &examiner));
        assert_eq!(
            (matches!(trial, Trial::Reproduced(_)), executor.1.get()),
            (is_confirmed, runs.len()),
            "{runs}"
        );
    }
}

#[test]
fn only_rejections_make_a_seed_stale() {
    for (status, stale) in [(404, true), (422, true), (200, false), (401, false), (429, false), (503, false)]
    {
        assert_eq!(finish(is_stale(&service(|_, _| (status, 0)), &sequence(&["GET /a"]))), Some(stale));
    }
}

#[test]
fn a_fault_that_needs_a_repeat_keeps_both_writes() {
    let taken = Cell::new(false);
    let executor = service(|_, _| (if taken.replace(true) { 500 } else { 200 }, 0));
    let input = sequence(&[r#"POST /users {"name":"ada"}"#; 2]);
    assert!(reduced(&executor, &context(), &input).is_empty());
}

#[test]
fn a_finding_gets_the_seeds_values_back_and_never_grows() {
    let seed = sequence(&[r#"POST /a {"name":"ada","options":{}}"#, "POST /b {}"]);
    let context = context();
    context.knowledge.borrow_mut().grammar.learn(&seed, |_| true, true, &mut context.rng.borrow_mut());
    let executor = service(|request, _| {
        let has_name = request.body.as_ref().is_some_and(|body| body.windows(4).any(|word| word == b"name"));
        (if has_name || request.path() == b"/b" { 500 } else { 200 }, 0)
    });
    for (position, body, smallest) in
        [(0, r#"{"name":"%s%n","options":{}}"#, r#"{"name":"ada"}"#), (1, r#"{"a":1}"#, "{}")]
    {
        let mut input = seed.slice(position);
        *input.steps[0].request.edit(&[2]).unwrap() = Codec::Json.wrap(body.as_bytes()).unwrap();
        let run = finish(executor.execute(&reduced(&executor, &context, &input)[0]));
        assert_eq!(run.exchanges[0].request.body.as_deref(), Some(smallest.as_bytes()));
    }
}

#[test]
fn the_fields_that_no_earlier_finding_needed_go_in_one_run_unless_this_one_needs_them() {
    let input = sequence(&[r#"POST /a {"a":1,"b":1,"c":1,"name":1,"d":1,"e":1,"f":1}"#]);
    let context = context();
    let minimise = |needed: &[&str]| {
        let executor = service(|request, _| {
            let body = Codec::Json.decode(request.body.as_deref().unwrap()).unwrap();
            (if needed.iter().all(|key| body.field(key).is_some()) { 500 } else { 200 }, 0)
        });
        let smallest = reduced(&executor, &context, &input).remove(0);
        let runs = executor.runs.get();
        let body = finish(executor.execute(&smallest)).exchanges[0].request.body.clone().unwrap();
        (String::from_utf8(body.to_vec()).unwrap(), runs)
    };
    assert_eq!(minimise(&["name"]), (r#"{"name":1}"#.into(), 8));
    assert_eq!(minimise(&["name"]), (r#"{"name":1}"#.into(), 3));
    assert_eq!(minimise(&["name", "e"]).0, r#"{"name":1,"e":1}"#);
    assert_eq!(minimise(&["b"]).0, r#"{"b":1}"#);
}
